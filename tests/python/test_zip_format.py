"""The decoder of docs/reference/zip-format.md, written a second time, on a model's logits."""

import ctypes
import re
import shutil

import definitions
import numpy as np
import programs
import pytest

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64
POINTS = 2**32


class Decoder:
    def __init__(self, code):
        self.rest = list(code[8:] + bytes(7 - max(0, 8 - len(code))))
        self.value, self.range = int.from_bytes(code[:8].ljust(8, b"\0"), "big"), 2**64 - 1
        self.counts, self.escapes = {}, 0

    def peek(self, total):
        return self.value // (self.range // total)

    def narrow(self, first, end, total):
        unit = self.range // total
        self.value, self.range = self.value - unit * first, unit * (end - first)
        while self.range < 2**56:
            self.value, self.range = self.value * 256 + self.rest.pop(0), self.range * 256

    def uniform(self, total):
        value = self.peek(total)
        self.narrow(value, value + 1, total)
        return value

    def bit(self, name):
        counts = self.counts.setdefault(name, [0, 0])
        zeros, total = 2 * counts[0] + 1, 2 * sum(counts) + 2
        bit = self.peek(total) >= zeros
        self.narrow(*((zeros, total) if bit else (0, zeros)), total)
        counts[bit] += 1
        return bit

    def token(self, logits):
        total = POINTS + len(logits)
        if self.peek(total) >= POINTS:
            self.escapes += 1
            return self.uniform(total) - POINTS
        sums = np.cumsum(definitions.mass(definitions.exp(logits - logits.max()))).tolist()
        token = int(np.searchsorted(sums, sums[-1] * self.peek(total) // POINTS, side="right"))
        first, end = (-(-mass * POINTS // sums[-1]) for mass in [0, *sums][token : token + 2])
        self.narrow(first, end, total)
        return token


def columns(text):
    return sum(byte & 0xC0 != 0x80 for byte in text)


def decode_text(decoder, size, model, spellings):
    window = model.info.context_length
    stride = window - -(-window // 4)
    length = 1 + decoder.uniform(size)
    tokens = [decoder.uniform(len(spellings))]
    while len(text := b"".join(spellings[token] for token in tokens)) < length:
        start = 0 if len(tokens) < window else ((len(tokens) - window) // stride + 1) * stride
        tokens.append(decoder.token(model.logits(tokens[start:])[-1]))
    return text


def decode_lines(decoder, size, text):
    width, indent, data = decoder.uniform(256), 0, b""
    for at, byte in enumerate(text):
        if byte == 0:
            data += bytes(2 + decoder.uniform(size) if decoder.bit("long run") else 1)
            continue
        word = columns(re.match(rb"[^ \r\n]*", text[at + 1 :])[0]) if width and byte == 32 else 0
        overrun = columns(data.rpartition(b"\n")[2]) + 1 + word - width
        wraps = word > 0 and decoder.bit(min(max(overrun, -8), 3))
        data += (b"\r\n" if decoder.bit("crlf") else b"\n") if wraps or byte == 10 else bytes([byte])
        if wraps:
            indent = decoder.uniform(64) if decoder.bit("indent") else indent
            data += b" " * indent
    return data


def decode(file, model):
    """Returns the data of a file that has one coded block, and how many tokens were escaped."""
    spellings = [model.tokenizer.decode_bytes([token]) for token in range(model.info.vocabulary)]
    spelling = 0
    for text in spellings:
        spelling = XXH3(text, len(text), spelling)
    assert file[:17].hex() == f"894d534801{model.identity()[:16]}{spelling % 2**32:08x}"
    size = int.from_bytes(file[17:20], "big") - 2**23 - 2**22
    assert int.from_bytes(file[20:22], "big") == len(file[22:-4])
    decoder = Decoder(file[22:-4])
    data = decode_lines(decoder, size, decode_text(decoder, size, model, spellings))
    assert (len(data), decoder.rest, decoder.value >> 56) == (size, [], 0)
    assert XXH3(data, size, 1) % 2**32 == int.from_bytes(file[-4:], "big")
    return data, decoder.escapes


@pytest.fixture
def folder(bare, source, tmp_path):
    programs.copy_model(bare, tmp_path / "model")
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(source / "tests/zip/fixtures" / name, tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("packed", "original"), [("keeper.tiny.mesh", "keeper.txt"), ("tar.tiny.mesh", "keeper.tar")]
)
def test_the_released_files(meshlm, folder, source, packed, original):
    fixtures = source / "tests/zip/fixtures"
    model = meshlm.Model(folder, precision="i8", threads=1)
    data, _ = decode((fixtures / packed).read_bytes(), model)
    assert data == (fixtures / original).read_bytes()


def test_tokens_that_the_model_rules_out_are_escaped(meshlm, folder, source):
    programs.weights(folder, "ln_f.weight", "r+")[:] *= 4
    model = meshlm.Model(folder, precision="i8", threads=1)
    text = (source / "tests/zip/fixtures/keeper.txt").read_bytes()[20:260]
    packed = model.compress(text)
    data, escapes = decode(packed, model)
    assert data == text == model.decompress(packed)
    assert escapes > 0
