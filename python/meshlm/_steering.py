"""The settings that steer generation, checked and packed for libmesh."""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple, SupportsIndex, TypeAlias, TypedDict

import numpy as np

from . import _native
from ._arguments import Ids, flag, integer, number, packed_strings, token_ids, wrong_type

AllowedTokens: TypeAlias = Callable[[list[int]], Ids | Set[int] | Iterator[int] | None]
"""From the tokens generated so far to those that may follow: ids, a mask of booleans, or None for all."""

FLOAT32_MAX = float(np.finfo(np.float32).max)


class SteeringSettings(TypedDict, total=False):
    logit_bias: Mapping[int, float] | None
    ban: str | Sequence[str] | None
    choice: str | Sequence[str] | None
    eos_token: int | Ids | None
    min_steps: int
    presence_penalty: float
    frequency_penalty: float
    no_repeat_ngram: int
    beams: int
    length_penalty: float
    slide: bool
    allowed_tokens: AllowedTokens | None


class CallbackThread(threading.local):
    """Says whether this thread is inside a callback of one model, and so in the middle of a step."""

    inside = False


class Constraint:
    """The callback of one request. libmesh calls it in mid-step, so it keeps what it cannot raise there."""

    def __init__(self, callback: AllowedTokens, vocabulary: int, thread: CallbackThread) -> None:
        self._callback = callback
        self._vocabulary = vocabulary
        self._thread = thread
        self.error: BaseException | None = None

    def __call__(self, generated: bytes) -> bytes | None:
        """A byte for each token. None cancels the request."""
        try:
            self._thread.inside = True
            if self.error is None:
                return self._mask(self._callback(np.frombuffer(generated, np.int32).tolist()))
        except BaseException as error:
            self.error = error
        finally:
            self._thread.inside = False
        return None

    def _mask(self, allowed: object) -> bytes:
        name = "the result of allowed_tokens"
        if allowed is None:
            return b"\1" * self._vocabulary
        if "bool" in str(getattr(allowed, "dtype", "")):
            given = np.asarray(allowed)
            if given.shape != (self._vocabulary,):
                raise ValueError(f"{name} is a mask of shape {given.shape}, not ({self._vocabulary},)")
            return given.tobytes()
        ids = list(allowed) if isinstance(allowed, Set | Iterator) else allowed
        mask = np.zeros(self._vocabulary, np.uint8)
        mask[np.frombuffer(token_ids(name, ids, self._vocabulary), np.int32)] = 1
        return mask.tobytes()


class Steering(NamedTuple):
    logit_biases: bytes
    """An array of mesh_logit_bias."""
    bans: bytes
    choices: bytes
    eos_tokens: bytes
    min_steps: int
    presence_penalty: float
    frequency_penalty: float
    no_repeat_ngram: int
    beams: int
    length_penalty: float
    slide: bool
    constraint: Constraint | None = None


def packed_texts(name: str, each: str, value: object) -> bytes:
    """Of a setting that is one text or a list."""
    if value is None:
        return b""
    texts = [value] if isinstance(value, str | bytes) else value
    if not isinstance(texts, Sequence):
        raise wrong_type(name, "a string or a list of strings", value)
    if any(isinstance(text, str | bytes) and not text for text in texts):
        raise ValueError(f"{each} must not be empty")
    return packed_strings(each, texts)


def packed_biases(biases: object, vocabulary: int) -> bytes:
    if biases is None:
        return b""
    if not isinstance(biases, Mapping):
        raise wrong_type("logit_bias", "a mapping from token ids to numbers", biases)
    packed = []
    for key, value in biases.items():
        # JSON, and so OpenAI and a record, have the ids as strings, and no infinity.
        given = int(key) if isinstance(key, str) and key.isdecimal() else key
        token = integer("a token id of logit_bias", given, 0, vocabulary - 1)
        bias = -math.inf if value == "-inf" else number(f"logit_bias[{token}]", value)
        if bias != -math.inf and not abs(bias) <= FLOAT32_MAX:
            raise ValueError(f"logit_bias[{token}] is {bias}; it must be finite in float32, or -inf")
        packed.append(struct.pack("if", token, bias))
    return b"".join(packed)


def packed_eos_tokens(tokens: object, vocabulary: int) -> bytes:
    if tokens is None:
        return b""
    is_one = isinstance(tokens, SupportsIndex) and not getattr(tokens, "ndim", 0)
    return token_ids("eos_token", [tokens] if is_one else tokens, vocabulary)


def steering_of(
    settings: Mapping[str, object], vocabulary: int, thread: CallbackThread
) -> Callable[[], Steering | None]:
    """Checks the settings, and gives what makes the steering of each request."""
    if settings.keys().isdisjoint(SteeringSettings.__annotations__):
        return lambda: None
    get = settings.get
    shared = Steering(
        packed_biases(get("logit_bias"), vocabulary),
        packed_texts("ban", "a banned text", get("ban")),
        packed_texts("choice", "a choice", get("choice")),
        packed_eos_tokens(get("eos_token"), vocabulary),
        integer("min_steps", get("min_steps", 0)),
        number("presence_penalty", get("presence_penalty", 0.0)),
        number("frequency_penalty", get("frequency_penalty", 0.0)),
        integer("no_repeat_ngram", get("no_repeat_ngram", 0)),
        integer("beams", get("beams", 1), 1, _native.MAX_BEAMS),
        number("length_penalty", get("length_penalty", 1.0)),
        flag("slide", get("slide", False)),
    )
    if get("choice") is not None and not shared.choices:
        raise ValueError("choice is an empty list, so there is nothing to choose")
    callback = get("allowed_tokens")
    if callback is None:
        return lambda: shared
    if not callable(callback):
        raise wrong_type("allowed_tokens", "a function", callback)
    return lambda: shared._replace(constraint=Constraint(callback, vocabulary, thread))
