"""The streams of mesh-zip."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeAlias, runtime_checkable

from . import _native
from ._arguments import wrong_type
from ._engine import Engine

CHUNK = 1 << 16

Data: TypeAlias = bytes | bytearray | memoryview


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


Source: TypeAlias = Readable | Iterable[Data]


def chunks_of_data(name: str, data: object) -> Iterator[bytes]:
    if not isinstance(data, Data):
        raise wrong_type(name, "bytes", data)
    whole = bytes(data)
    return (whole[start : start + CHUNK] for start in range(0, len(whole), CHUNK))


def chunks_of_file(file: Readable) -> Iterator[bytes]:
    while (chunk := file.read(CHUNK)) != b"":
        yield from chunks_of_data("what the file gives", chunk)


def chunks_of_source(source: object) -> Iterator[bytes]:
    if isinstance(source, Readable):
        return chunks_of_file(source)
    if isinstance(source, str | Data) or not isinstance(source, Iterable):
        raise wrong_type("source", "a binary file or an iterable of bytes", source)
    return (chunk for item in source for chunk in chunks_of_data("each item of source", item))


def zip_stream(engine: Engine, chunks: Iterator[bytes], *, decompress: bool) -> Iterator[bytes]:
    stream = _native.open_zip(engine.runner(), decompress)
    finished = False
    try:
        while not finished:
            output, wants_input, finished = _native.advance_zip(stream)
            if output:
                yield output
            if wants_input:
                chunk = next(chunks, None)
                _native.feed_zip(stream, chunk or b"", chunk is None)
    finally:
        del stream  # a traceback would keep it, and its sequences would go on with the context's other work
