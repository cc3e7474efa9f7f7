from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from . import _native
from ._arguments import Floats, Integers, check_names, flag, integer, limit, number
from ._edits import Edit, edit_sites
from ._engine import Engine, Kind, Request, RequestMaker, Result, results_of
from ._record import Record, record_of
from ._steering import SteeringSettings, packed_texts, steering_of

FinishReason = Literal["length", "eos", "stop", "context_full"]
FINISH_REASONS: dict[int, FinishReason] = {1: "length", 2: "eos", 3: "stop", 4: "context_full"}


class GenerationSettings(SteeringSettings, total=False):
    """The flags of mesh-gen, with the same defaults: 128 greedy steps."""

    steps: int
    ignore_eos: bool
    stop: str | Sequence[str] | None
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    seed: int | None
    logprobs: bool
    top_logprobs: int
    plain: bool
    truncate: bool
    edits: Sequence[Edit] | None


@dataclasses.dataclass(eq=False, slots=True)
class Generation:
    text: str
    """The continuation, with U+FFFD for bytes that are not UTF-8. Empty if the model has no tokenizer."""
    finish_reason: FinishReason
    digest: str
    seed: int
    prompt_tokens: Integers
    tokens: Integers
    logprobs: Floats | None
    """One for each new token, in nats, if the settings ask for them."""
    top_tokens: Integers | None
    """[tokens, top_logprobs], likeliest first."""
    top_logprobs: Floats | None
    truncated: int = 0
    """How many tokens `truncate` dropped from the start of the prompt."""
    _record: str = dataclasses.field(default="{}", repr=False)

    @property
    def mesh(self) -> Record:
        """How it was made: a record for `mesh-diff --replay`, with any log-probabilities."""
        return record_of(
            self._record, logprobs=self.logprobs, top_tokens=self.top_tokens, top_logprobs=self.top_logprobs
        )


class Piece(NamedTuple):
    """What is new in a stream. Text lags behind while it is half a character, or may become a stop string."""

    text: str
    tokens: list[int]


def generation_requests(
    engine: Engine, settings: Mapping[str, object], samples: int | None = None
) -> RequestMaker:
    check_names(settings, GenerationSettings.__annotations__)
    engine.warn_if_classifier()
    get = settings.get
    plain = flag("plain", get("plain", False))
    top_count = integer("top_logprobs", get("top_logprobs", 0), 0, _native.MAX_TOP)
    shared = Request(
        prompt=None,
        kind=Kind.GENERATE,
        samples=limit("samples", samples) or 1,
        truncate=flag("truncate", get("truncate", False)),
        top_count=top_count,
        steps=integer("steps", get("steps", 128)),
        stops=packed_texts("stop", "a stop string", get("stop")),
        ignore_eos=flag("ignore_eos", get("ignore_eos", False)),
        logprobs=flag("logprobs", get("logprobs", False)) or top_count > 0,
        temperature=number("temperature", get("temperature", 0.0)),
        top_k=integer("top_k", get("top_k", 0)),
        top_p=number("top_p", get("top_p", 1.0)),
        min_p=number("min_p", get("min_p", 0.0)),
        repeat_penalty=number("repeat_penalty", get("repeat_penalty", 1.0)),
        seed=0 if get("seed") is None else integer("seed", get("seed"), 0, 2**64 - 1),
    )
    draws_seed = get("seed") is None and shared.temperature > 0
    edited = edit_sites(engine, get("edits"), shared.steps, shared.truncate)
    steering = steering_of(settings, engine.info.vocabulary, engine.callback_thread)

    def request(prompt: object) -> Request:
        seed = secrets.randbits(53) if draws_seed else shared.seed
        handle = engine.prompt("prompt", prompt, plain)
        return shared._replace(prompt=handle, seed=seed, sites=edited(handle), steering=steering())

    return request


def sample_of(request: Request, result: Result) -> Generation:
    top_tokens, top_logprobs = result.top_lists()
    return Generation(
        result.text,
        FINISH_REASONS[result.finish],
        f"{result.digest:016x}",
        result.seed,
        np.frombuffer(result.prompt_tokens, np.int32),
        np.frombuffer(result.tokens, np.int32),
        np.frombuffer(result.logprobs, np.float32) if request.logprobs else None,
        top_tokens,
        top_logprobs,
        result.truncated,
        result.record,
    )


def samples_of(request: Request, results: list[Result]) -> list[Generation]:
    return [sample_of(request, result) for result in results]


def generation_of(request: Request, results: list[Result]) -> Generation:
    return sample_of(request, results[0])


def pieces_of(
    batch: _native.BatchHandle, request: Request, finished: list[Generation]
) -> Generator[Piece, None, None]:
    try:
        _native.add_request(batch, 0, *request)
        while True:
            ended = _native.advance(batch)
            piece = _native.take_piece(batch)
            if ended:
                break
            if piece is not None:
                yield Piece._make(piece)
    finally:
        _native.clear_batch(batch)
    outcome = request.callback_error() or ended[0][1]
    if not isinstance(outcome, BaseException):
        finished.append(generation_of(request, results_of(outcome)))
    if piece is not None:
        yield Piece._make(piece)
    if isinstance(outcome, BaseException):
        raise outcome


class Stream(Iterator[Piece]):
    """The pieces of one generation, from `Model.stream`. Closing or dropping it ends the work."""

    def __init__(self, engine: Engine, request: Request) -> None:
        # The generator must not refer to the stream, or dropping the stream would not end it at once.
        self._finished: list[Generation] = []
        self._pieces = pieces_of(_native.open_batch(engine.runner(), True), request, self._finished)

    def __next__(self) -> Piece:
        return next(self._pieces)

    @property
    def result(self) -> Generation:
        """What `Model.generate` would have returned, once the stream has run to its end."""
        if not self._finished:
            raise RuntimeError("the stream has not run to its end")
        return self._finished[0]

    def close(self) -> None:
        self._pieces.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
