from typing import Any, NewType

ModelHandle = NewType("ModelHandle", object)
TokenizerHandle = NewType("TokenizerHandle", object)
PromptHandle = NewType("PromptHandle", object)
RunnerHandle = NewType("RunnerHandle", object)
BatchHandle = NewType("BatchHandle", object)
ZipHandle = NewType("ZipHandle", object)

VERSION: str
MAX_TOP: int
MAX_BEAMS: int

def make_error(status: int, message: bytes, /) -> Exception: ...
def open_model(
    name: bytes,
    backend: str | None,
    isa: str | None,
    offload: str | None,
    precision: str | None,
    device: int,
    threads: int,
    portable_gpu: bool,
    draft: str | None,
    sparse: bool,
    sparse_pages: int,
    /,
) -> ModelHandle: ...
def describe_model(model: ModelHandle, /) -> tuple[Any, ...]:
    """The fields of ModelInfo."""

def identify_model(model: ModelHandle, /) -> str: ...
def open_runner(
    model: ModelHandle,
    name: bytes,
    identity: str,
    threads: int,
    max_sequences: int,
    max_rows: int,
    cache_bytes: int,
    /,
) -> tuple[RunnerHandle, int]:
    """Also returns the most sequences in a step."""

def survey_cache(name: bytes, weights: bool, /) -> tuple[str | None, bool]:
    """What there is to ask the hub for, if anything, and whether the cached files would load without it."""

def open_tokenizer(name: bytes, /) -> TokenizerHandle: ...
def borrow_tokenizer(model: ModelHandle, /) -> TokenizerHandle: ...
def count_tokens(tokenizer: TokenizerHandle, /) -> int: ...
def tokenize(tokenizer: TokenizerHandle, text: bytes, plain: bool, /) -> tuple[bytearray, bytearray]:
    """Ids and offsets."""

def spell(tokenizer: TokenizerHandle, tokens: bytes, /) -> bytes: ...
def create_prompt(
    model: ModelHandle,
    text: bytes | None,
    tokens: bytes,
    regions: bytes,
    context: PromptHandle | None,
    plain: bool,
    bos: bool,
    with_text: bool,
    /,
) -> PromptHandle:
    """Each region ends in a NUL. add_request and evaluate use the prompt up."""

def prompt_warnings(prompt: PromptHandle, /) -> int: ...
def prompt_length(prompt: PromptHandle, /) -> int: ...
def fit_prompt(model: ModelHandle, prompt: PromptHandle, steps: int, /) -> None:
    """Gives a prompt the tokens that it will have when it generates, as add_request does later."""

def choose_windows(model: ModelHandle, window: int, stride: int, /) -> tuple[int, int]: ...
def open_batch(runner: RunnerHandle, streams: bool, /) -> BatchHandle: ...
def add_request(batch: BatchHandle, number: int, /, *request: object) -> None:
    """Takes the fields of Request."""

def advance(batch: BatchHandle, /) -> list[tuple[int, list[tuple[Any, ...]] | Exception]]:
    """Works until there is an update, or for a moment. Gives each ended request's Results, as tuples."""

def take_piece(batch: BatchHandle, /) -> tuple[str, list[int]] | None: ...
def clear_batch(batch: BatchHandle, /) -> None: ...
def evaluate(runner: RunnerHandle, prompt: PromptHandle, hidden: bool, /) -> bytearray: ...
def point_name(point: int, /) -> str:
    """Empty past the last point."""

def unembed(runner: RunnerHandle, states: bytes, /) -> bytearray: ...
def open_zip(runner: RunnerHandle, decompress: bool, /) -> ZipHandle: ...
def feed_zip(stream: ZipHandle, data: bytes, last: bool, /) -> None: ...
def advance_zip(stream: ZipHandle, /) -> tuple[bytes, bool, bool]:
    """Works for a moment. Gives the output, and whether the stream wants input, and has finished."""
