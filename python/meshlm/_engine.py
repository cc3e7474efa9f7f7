"""A loaded model, and the running of requests on it."""

from __future__ import annotations

import dataclasses
import enum
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _native
from ._arguments import Floats, Integers, text_bytes, token_ids, wrong_type
from ._steering import CallbackThread, Steering
from ._warnings import warn, warn_of_prompt

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class ModelInfo:
    folder: str
    backend: str
    isa: str | None
    offload: str | None
    device: str
    precision: str
    exact: bool
    layers: int
    heads: int
    width: int
    context_length: int
    vocabulary: int
    bos_token: int
    """The config's, or -1 if it names none; likewise `eos_token`."""
    eos_token: int
    parameters: int
    draft: str
    sparse_pages: int | None
    eos_tokens: tuple[int, ...]
    """Generating stops at any of these."""
    scoring_bos_token: int
    """The tokenizer's if it names one, and otherwise the config's; likewise `scoring_eos_token`."""
    scoring_eos_token: int
    classifier: bool
    commit: str | None
    """On the hub, if the model was opened by name."""
    inner_width: int
    """How many neurons an MLP has."""
    labels: tuple[str, ...]
    """Those of `Model.classify`. There are none unless the model has a head for it."""


class Kind(enum.IntEnum):
    GENERATE = 0
    SCORE = 1
    SCORE_WORDS = 2
    INSPECT = 3
    EMBED = 4
    CLASSIFY = 5


class Sites(NamedTuple):
    """Where a request reads and edits the model."""

    watches: bytes = b""
    """An array of mesh_site."""
    edits: bytes = b""
    """An array of mesh_edit, without the pointers."""
    added: bytes = b""
    """The values that the edits add, in their order."""
    pooled_layer: int = 0
    pooling: int = 0


class Request(NamedTuple):
    """A prompt, and the task to start on it. Each stop string ends in a NUL."""

    prompt: _native.PromptHandle | None
    kind: Kind
    top_count: int = 0
    window: int = 0
    stride: int = 0
    samples: int = 1
    truncate: bool = False
    steps: int = 0
    stops: bytes = b""
    ignore_eos: bool = False
    logprobs: bool = False
    temperature: float = 0
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    repeat_penalty: float = 1
    seed: int = 0
    sites: Sites = Sites()
    steering: Steering | None = None

    def callback_error(self) -> BaseException | None:
        """What `allowed_tokens` has raised, and so what has really ended the request."""
        return self.steering.constraint.error if self.steering and self.steering.constraint else None


RequestMaker = Callable[[object], Request]
"""Turns a text into a request, under settings that were checked when it was made."""


class Result(NamedTuple):
    """What a task gave. The arrays from `tokens` on cover the generated tokens, or the scored text."""

    text: str
    finish: int
    digest: int
    seed: int
    prompt_tokens: bytearray
    truncated: int
    tokens: bytearray
    logprobs: bytearray
    entropies: bytearray
    ranks: bytearray
    top_tokens: bytearray
    top_logprobs: bytearray
    top_count: int
    scored_count: int
    logprob: float
    words: list[tuple[str, int, int, int, float, float]]
    record: str
    captures: tuple[tuple[bytearray, int, int, int, int], ...]
    """The fields of each mesh_capture."""
    label: str
    label_logits: bytearray

    def top_lists(self) -> tuple[Integers, Floats] | tuple[None, None]:
        if not self.top_count:
            return None, None
        return (
            np.frombuffer(self.top_tokens, np.int32).reshape(-1, self.top_count),
            np.frombuffer(self.top_logprobs, np.float32).reshape(-1, self.top_count),
        )


class Engine:
    def __init__(
        self, model: _native.ModelHandle, name: bytes, context_options: tuple[int, int, int, int]
    ) -> None:
        self.model = model
        self.info = ModelInfo(*_native.describe_model(model))
        self._runner_options = (name, _native.identify_model(model), *context_options)
        self.callback_thread = CallbackThread()
        self._open_runner()

    def _open_runner(self) -> None:
        self._runner, self._batch_size = _native.open_runner(self.model, *self._runner_options)
        self._process = os.getpid()

    def warn_if_classifier(self) -> None:
        if self.info.classifier:
            remedy = (
                "classify() uses that head" if self.info.labels else "use the model that it was trained from"
            )
            warn(
                f"{self.info.folder} is a classifier, not a language model. Its own head is not used, "
                f"so its text and scores mean little; {remedy}"
            )

    def runner(self) -> _native.RunnerHandle:
        """A child of fork() has none of its parent's threads, and gets a context of its own."""
        if self.callback_thread.inside:
            raise RuntimeError("allowed_tokens must not run the model that is waiting for its answer")
        if self._process != os.getpid():
            if self.info.backend == "cuda" or self.info.offload:
                raise RuntimeError("CUDA does not survive fork(): start processes with the method 'spawn'")
            self._open_runner()
        return self._runner

    def prompt(
        self,
        name: str,
        text: object,
        plain: bool,
        context: _native.PromptHandle | None = None,
        bos: bool = False,
        with_text: bool = False,
    ) -> _native.PromptHandle:
        """From a text or ids."""
        if isinstance(text, (str, bytes)):
            data, tokens = text_bytes(name, text), b""
        else:
            data, tokens = None, token_ids(name, text, self.info.vocabulary, or_text=True)
        return _native.create_prompt(self.model, data, tokens, b"", context, plain, bos, with_text)

    def run(self, request: Request) -> list[Result]:
        """One result for each sample."""
        warn_of_prompt(request.prompt)
        batch = _native.open_batch(self.runner(), False)
        try:
            _native.add_request(batch, 0, *request)
            while not (ended := _native.advance(batch)):
                pass
        finally:
            _native.clear_batch(batch)
        return results_of(request.callback_error() or ended[0][1])

    def run_all(
        self,
        items: Iterator[object],
        make_request: RequestMaker,
        make_answer: Callable[[Request, list[Result]], T],
        return_exceptions: bool,
    ) -> list[T | Exception]:
        """Keeps two steps' worth of requests submitted, so that a GPU works while Python does."""
        answers: dict[int, T | Exception] = {}
        running: dict[int, Request] = {}
        numbered = enumerate(items)
        warned = 0

        def fail(index: int, error: Exception) -> None:
            if not return_exceptions:
                kind = ValueError if isinstance(error, UnicodeError) else type(error)
                raise kind(f"item {index}: {error}") from None
            answers[index] = error.with_traceback(None)

        batch = _native.open_batch(self.runner(), False)
        try:
            while True:
                handled = len(answers)
                for index, item in itertools.islice(numbered, 2 * self._batch_size - len(running)):
                    try:
                        request = make_request(item)
                        warned = warn_of_prompt(request.prompt, warned, index)
                        _native.add_request(batch, index, *request)
                    except (TypeError, ValueError, OverflowError) as error:
                        fail(index, error)
                    else:
                        running[index] = request
                if not running and len(answers) == handled:
                    return [answers[index] for index in range(handled)]
                for index, outcome in _native.advance(batch):
                    request = running.pop(index)
                    if (raised := request.callback_error()) is not None:
                        if not return_exceptions or not isinstance(raised, Exception):
                            raise raised
                        answers[index] = raised
                    elif isinstance(outcome, Exception):
                        fail(index, outcome)
                    else:
                        answers[index] = make_answer(request, results_of(outcome))
        finally:
            _native.clear_batch(batch)


def results_of(outcome: list[tuple[Any, ...]] | BaseException) -> list[Result]:
    if isinstance(outcome, BaseException):
        raise outcome
    return [Result._make(fields) for fields in outcome]


def items_of(name: str, items: object) -> Iterator[object]:
    """A string is iterable too, and a set has no order for the results to follow."""
    if isinstance(items, str | bytes | Mapping | set | frozenset) or not isinstance(items, Iterable):
        raise wrong_type(name, "a list or another ordered iterable", items)
    return iter(items)


def item_requests(
    engine: Engine,
    requests: Callable[[Engine, Mapping[str, object]], RequestMaker],
    key: str,
    settings: Mapping[str, object],
) -> RequestMaker:
    """An item of a batch is a text, or a mapping with a text under `key` and settings of its own."""
    usual = requests(engine, settings)

    def request(item: object) -> Request:
        if isinstance(item, (str, list)) or not isinstance(item, Mapping):
            return usual(item)
        if key not in item:
            raise ValueError(f"the mapping has no {key!r}")
        own = {name: value for name, value in item.items() if name != key}
        return (requests(engine, {**settings, **own}) if own else usual)(item[key])

    return request
