"""Model.compress and its kin give what mesh-zip does."""

import io
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

TEXT = b"the dog ran after the cart and the cart went on\r\n" * 12 + b"\xff"


@pytest.fixture(scope="module")
def i8(meshlm, tiny):
    return meshlm.Model(tiny, precision="i8", threads=1)


@pytest.fixture(scope="module")
def packed(program):
    return program("zip")(stdin=TEXT).bytes


@pytest.mark.parametrize("options", [{}, {"precision": "i8"}, {"precision": "q8", "sparse_pages": 0}])
def test_a_model_of_any_arithmetic_gives_the_programs_bytes(meshlm, tiny, packed, options, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    with meshlm.Model(tiny.name, threads=1, **options) as model:
        monkeypatch.chdir("/")
        assert model.compress(bytearray(TEXT)) == packed
        assert model.decompress(memoryview(packed)) == TEXT
        assert model.decompress(model.compress(b"")) == b""
    with pytest.raises(ValueError, match="closed"):
        model.compress(TEXT)


def test_streams_read_files_and_iterables(i8, packed):
    assert b"".join(i8.compress_stream(io.BytesIO(TEXT))) == packed
    assert b"".join(i8.decompress_stream(i8.compress_stream([TEXT[:9], b"", TEXT[9:]]))) == TEXT
    source = io.BytesIO(b"\1" * (8 << 20))
    assert len(next(i8.decompress_stream(i8.compress_stream(source)))) == 1 << 20
    assert source.tell() < 2 << 20


def test_errors(i8, packed):
    for call, argument in [(i8.compress, "text"), (i8.decompress, 5), (i8.compress_stream, TEXT)]:
        with pytest.raises(TypeError, match="must be"):
            call(argument)
    for source in (io.StringIO("text"), io.StringIO(), ["text"]):
        with pytest.raises(TypeError, match="must be bytes, not str"):
            list(i8.compress_stream(source))
    with pytest.raises(ValueError, match="cut short"):
        i8.decompress(packed[:-1])
    with pytest.raises(ValueError, match="another model"):
        i8.decompress(packed[:5] + bytes(8) + packed[13:])


def test_threads_share_the_model(i8, packed):
    calls = [
        lambda: i8.compress(TEXT),
        lambda: i8.decompress(packed),
        lambda: i8.generate("the", steps=200, ignore_eos=True).digest,
        lambda: i8.score(TEXT[:40]).digest,
    ]
    expected = [call() for call in calls]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda call: call(), calls * 3)) == expected * 3


def test_a_signal_interrupts_it_and_the_model_stays_usable(i8, packed):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            i8.compress(TEXT * 50_000)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert i8.compress(TEXT) == packed
