from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NoReturn, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Floats, Name, Text, choice, flag, float_array, integer, limit
from ._classification import Classification, classification_of, classify_requests
from ._compression import Data, Source, chunks_of_data, chunks_of_source, zip_stream
from ._download import fetch
from ._edits import Edit
from ._engine import Engine, Kind, ModelInfo, item_requests, items_of
from ._generation import (
    Generation,
    GenerationSettings,
    Stream,
    generation_of,
    generation_requests,
    samples_of,
)
from ._inspection import (
    Inspection,
    InspectSettings,
    Pool,
    embed_requests,
    embedding_of,
    inspect_requests,
    inspections,
)
from ._scoring import Score, ScoreSettings, Word, Words, score_of, score_requests
from ._tokenizer import Tokenizer
from ._warnings import warn_of_prompt

if TYPE_CHECKING:
    from typing_extensions import Unpack

Items: TypeAlias = Iterable[Text | Mapping[str, object]]


class Model:
    """A GPT-2 model. Threads may share one, and their calls then run as one batch.

    `name` is a folder, or a Hugging Face name, which is downloaded unless the cache has it. The options are
    the flags that mesh's programs share. Wherever a call takes a text, it also takes bytes or token ids.
    """

    def __init__(
        self,
        name: Name = "gpt2",
        *,
        revision: str | None = None,
        backend: str | None = None,
        device: int = 0,
        precision: str | None = None,
        draft: str | None = None,
        sparse_pages: int | None = None,
        threads: int | None = None,
        isa: str | None = None,
        offload: str | None = None,
        portable_gpu: bool = False,
        cache_mb: int | None = None,
        batch_size: int | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        threads = 0 if threads is None else integer("threads", threads)
        model_options = (
            choice("backend", backend),
            choice("isa", isa),
            choice("offload", offload),
            choice("precision", precision),
            integer("device", device),
            threads,
            flag("portable_gpu", portable_gpu),
            choice("draft", "lazy" if draft is None else draft),
            sparse_pages is not None,
            0 if sparse_pages is None else integer("sparse_pages", sparse_pages),
        )
        context_options = (
            threads,
            limit("batch_size", batch_size),
            limit("batch_tokens", batch_tokens),
            limit("cache_mb", cache_mb) << 20,
        )
        model = _native.open_model(fetch(name, revision, "model"), *model_options)
        engine = Engine(model, os.fsencode(name), context_options)
        self._open_engine: Engine | None = engine
        self._info = engine.info
        self._i8_copy: Model | None = None
        self._open_i8_copy = functools.partial(
            Model,
            os.path.abspath(engine.info.folder),
            backend=backend if engine.info.exact else None,
            device=device,
            precision="i8",
            draft="none",
            threads=threads,
            isa=isa,
            offload=offload,
            portable_gpu=portable_gpu,
            cache_mb=cache_mb,
            batch_size=batch_size,
            batch_tokens=batch_tokens,
        )

    @property
    def _engine(self) -> Engine:
        engine = self._open_engine
        if engine is None:
            raise ValueError("the model is closed")
        return engine

    @property
    def info(self) -> ModelInfo:
        return self._info

    @property
    def tokenizer(self) -> Tokenizer:
        """Raises an error that says why, if the model has none that mesh can use."""
        return Tokenizer._of_model(self._engine.model, self._info.vocabulary)

    def identity(self) -> str:
        """A hash of the settings and weights that decide the logits. It reads the model's files again."""
        return _native.identify_model(self._engine.model)

    @overload
    def generate(
        self, prompt: Text, *, samples: None = None, **settings: Unpack[GenerationSettings]
    ) -> Generation: ...

    @overload
    def generate(
        self, prompt: Text, *, samples: int, **settings: Unpack[GenerationSettings]
    ) -> list[Generation]: ...

    def generate(
        self, prompt: Text, *, samples: int | None = None, **settings: Unpack[GenerationSettings]
    ) -> Generation | list[Generation]:
        """Continues a prompt, greedily unless a temperature is given.

        With `samples`, it gives a list of so many continuations, and computes the prompt once. Each has the
        seed that gives it alone. With `beams`, they are the best that the search finds, in order.
        """
        engine = self._engine
        request = generation_requests(engine, settings, samples)(prompt)
        generations = samples_of(request, engine.run(request))
        return generations[0] if samples is None else generations

    def stream(self, prompt: Text, **settings: Unpack[GenerationSettings]) -> Stream:
        """Like `generate`, but gives the continuation piece by piece."""
        engine = self._engine
        request = generation_requests(engine, settings)(prompt)
        warn_of_prompt(request.prompt)
        return Stream(engine, request)

    @overload
    def generate_batch(
        self,
        prompts: Items,
        *,
        samples: None = None,
        return_exceptions: Literal[False] = False,
        **settings: Unpack[GenerationSettings],
    ) -> list[Generation]: ...

    @overload
    def generate_batch(
        self,
        prompts: Items,
        *,
        samples: None = None,
        return_exceptions: bool,
        **settings: Unpack[GenerationSettings],
    ) -> list[Generation | Exception]: ...

    @overload
    def generate_batch(
        self,
        prompts: Items,
        *,
        samples: int,
        return_exceptions: Literal[False] = False,
        **settings: Unpack[GenerationSettings],
    ) -> list[list[Generation]]: ...

    @overload
    def generate_batch(
        self, prompts: Items, *, samples: int, return_exceptions: bool, **settings: Unpack[GenerationSettings]
    ) -> list[list[Generation] | Exception]: ...

    def generate_batch(
        self,
        prompts: Items,
        *,
        samples: int | None = None,
        return_exceptions: bool = False,
        **settings: Unpack[GenerationSettings],
    ) -> Sequence[Generation | list[Generation] | Exception]:
        """What `generate` gives for each prompt, in order.

        An item may be a mapping with "prompt" and settings of its own. With `return_exceptions`, a bad item
        gets its exception in place of a result, and the rest go on.
        """
        engine = self._engine
        request = item_requests(
            engine, functools.partial(generation_requests, samples=samples), "prompt", settings
        )
        items = items_of("prompts", prompts)
        if samples is None:
            return engine.run_all(items, request, generation_of, return_exceptions)
        return engine.run_all(items, request, samples_of, return_exceptions)

    def score(self, text: Text, **settings: Unpack[ScoreSettings]) -> Score:
        """How likely the model finds each token of a text of any length."""
        engine = self._engine
        request = score_requests(engine, settings)(text)
        return score_of(request, engine.run(request))

    @overload
    def score_batch(
        self, texts: Items, *, return_exceptions: Literal[False] = False, **settings: Unpack[ScoreSettings]
    ) -> list[Score]: ...

    @overload
    def score_batch(
        self, texts: Items, *, return_exceptions: bool, **settings: Unpack[ScoreSettings]
    ) -> list[Score | Exception]: ...

    def score_batch(
        self, texts: Items, *, return_exceptions: bool = False, **settings: Unpack[ScoreSettings]
    ) -> list[Score] | list[Score | Exception]:
        """What `score` gives for each text, in order. It works as `generate_batch`, with the key "text"."""
        engine = self._engine
        request = item_requests(engine, score_requests, "text", settings)
        return engine.run_all(items_of("texts", texts), request, score_of, return_exceptions)

    def score_words(
        self,
        text_or_regions: Text | Sequence[str | bytes],
        bos: bool = True,
        *,
        context: Text | None = None,
        window: int | None = None,
        stride: int | None = None,
        plain: bool = False,
        edits: Sequence[Edit] | None = None,
    ) -> Words:
        """How likely the model finds each word of a text, or each of a list of regions.

        Regions are joined with one space. Without `bos` or a context, the first word is unscored.
        """
        engine = self._engine
        settings = {"bos": bos, "context": context, "window": window, "stride": stride, "plain": plain}
        request = score_requests(engine, {**settings, "edits": edits}, Kind.SCORE_WORDS)(text_or_regions)
        (result,) = engine.run(request)
        return Words(map(Word._make, result.words), result.record)

    @overload
    def classify(
        self,
        texts: Items,
        *,
        bos: bool = False,
        plain: bool = False,
        edits: Sequence[Edit] | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[Classification]: ...

    @overload
    def classify(
        self,
        texts: Items,
        *,
        bos: bool = False,
        plain: bool = False,
        edits: Sequence[Edit] | None = None,
        return_exceptions: bool,
    ) -> list[Classification | Exception]: ...

    def classify(
        self,
        texts: Items,
        *,
        bos: bool = False,
        plain: bool = False,
        edits: Sequence[Edit] | None = None,
        return_exceptions: bool = False,
    ) -> list[Classification] | list[Classification | Exception]:
        """Each text's label and logits, from a GPT2ForSequenceClassification. It works as `score_batch`."""
        engine = self._engine
        settings = {"bos": bos, "plain": plain, "edits": edits}
        request = item_requests(engine, classify_requests, "text", settings)
        return engine.run_all(items_of("texts", texts), request, classification_of, return_exceptions)

    def inspect(self, text: Text, **settings: Unpack[InspectSettings]) -> Inspection:
        """Runs a text, and gives the values at the points that `capture` names, after any edits."""
        engine = self._engine
        request = inspect_requests(engine, settings)(text)
        return inspections(lambda: self._engine)(request, engine.run(request))

    @overload
    def inspect_batch(
        self, texts: Items, *, return_exceptions: Literal[False] = False, **settings: Unpack[InspectSettings]
    ) -> list[Inspection]: ...

    @overload
    def inspect_batch(
        self, texts: Items, *, return_exceptions: bool, **settings: Unpack[InspectSettings]
    ) -> list[Inspection | Exception]: ...

    def inspect_batch(
        self, texts: Items, *, return_exceptions: bool = False, **settings: Unpack[InspectSettings]
    ) -> list[Inspection] | list[Inspection | Exception]:
        """What `inspect` gives for each text, in order. It works as `score_batch`."""
        engine = self._engine
        request = item_requests(engine, inspect_requests, "text", settings)
        inspection_of = inspections(lambda: self._engine)
        return engine.run_all(items_of("texts", texts), request, inspection_of, return_exceptions)

    def embed(
        self,
        texts: Items,
        layer: int = -1,
        pool: Pool = "mean",
        *,
        edits: Sequence[Edit] | None = None,
        plain: bool = False,
    ) -> Floats:
        """[texts, width]: entry `layer` of each text's `hidden_states`, pooled over its tokens."""
        engine = self._engine
        settings = {"layer": layer, "pool": pool, "edits": edits, "plain": plain}
        request = item_requests(engine, embed_requests, "text", settings)
        rows = engine.run_all(items_of("texts", texts), request, embedding_of, False)
        return np.array(rows, np.float32).reshape(-1, self._info.width)

    def unembed(self, states: ArrayLike) -> Floats:
        """The logit lens: the final norm and the head, from [..., width] to [..., vocabulary]."""
        array = float_array("states", states)
        if array.shape[-1:] != (self._info.width,):
            raise ValueError(f"states must be [..., {self._info.width}], but its shape is {array.shape}")
        logits = np.frombuffer(_native.unembed(self._engine.runner(), array.tobytes()), np.float32)
        return logits.reshape(*array.shape[:-1], self._info.vocabulary)

    def logits(self, text: Text, *, plain: bool = False) -> Floats:
        """[tokens, vocabulary]. Row i predicts token i + 1."""
        self._engine.warn_if_classifier()
        return self._evaluate(text, plain, hidden=False).reshape(-1, self._info.vocabulary)

    def hidden_states(self, text: Text, *, plain: bool = False) -> Floats:
        """[layers + 1, tokens, width]: the embedding first, and the final norm applied to the last."""
        return self._evaluate(text, plain, hidden=True).reshape(self._info.layers + 1, -1, self._info.width)

    def _evaluate(self, text: Text, plain: bool, hidden: bool) -> Floats:
        engine = self._engine
        prompt = engine.prompt("text", text, flag("plain", plain))
        warn_of_prompt(prompt)
        return np.frombuffer(_native.evaluate(engine.runner(), prompt, hidden), np.float32)

    def compress(self, data: Data) -> bytes:
        """What mesh-zip makes of any bytes. Unless the model is `i8`, this loads an `i8` copy, once."""
        return b"".join(zip_stream(self._i8_engine(), chunks_of_data("data", data), decompress=False))

    def decompress(self, data: Data) -> bytes:
        """Undoes `compress`. Raises ValueError if the data is damaged, cut short or another model's."""
        return b"".join(zip_stream(self._i8_engine(), chunks_of_data("data", data), decompress=True))

    def compress_stream(self, source: Source) -> Iterator[bytes]:
        """Like `compress`, in flat memory: reads a binary file or an iterable of bytes, and gives parts."""
        return zip_stream(self._i8_engine(), chunks_of_source(source), decompress=False)

    def decompress_stream(self, source: Source) -> Iterator[bytes]:
        """Like `decompress`, in flat memory. Each part has passed its checksum."""
        return zip_stream(self._i8_engine(), chunks_of_source(source), decompress=True)

    def _i8_engine(self) -> Engine:
        engine = self._engine
        if engine.info.precision == "i8":
            return engine
        self._i8_copy = copy = self._i8_copy or self._open_i8_copy()
        return copy._engine

    def close(self) -> None:
        """Frees the model, as soon as no call, stream or tokenizer uses it. Dropping it does the same."""
        self._open_engine = self._i8_copy = None

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<meshlm.Model {self._info.folder!r} on {self._info.backend}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Model cannot be pickled or copied: open one in each process")
