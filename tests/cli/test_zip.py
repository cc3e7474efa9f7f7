"""mesh-zip's files and flags. tests/zip has the streams themselves."""

import ctypes
import fcntl
import os
import pty
import resource
import select
import signal
import subprocess
import sys
import tarfile
import time

import programs
import pytest

TEXT = b"the dog ran after the cart and the cart went on\n" * 4
LONG = TEXT * 20_000


@pytest.fixture
def mesh_zip(build, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(TEXT)
    return programs.Program(build / "mesh-zip", tiny)


@pytest.fixture(scope="module")
def packed(build, tiny):
    return programs.Program(build / "mesh-zip", tiny)(stdin=TEXT).bytes


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_file_is_replaced_and_keeps_its_permissions_and_time(mesh_zip, packed, tmp_path):
    os.chmod("a", 0o640)
    os.utime("a", ns=(1, 1_234_567_000_000_000))
    assert mesh_zip("a").errors == ""
    assert files(tmp_path) == {"a.mesh": packed}
    assert len(packed) < len(TEXT)
    mesh_zip("-d", "a.mesh")
    assert files(tmp_path) == {"a": TEXT}
    assert (os.stat("a").st_mode & 0o777, os.stat("a").st_mtime_ns) == (0o640, 1_234_567_000_000_000)


def test_gzips_flags(mesh_zip, packed, tmp_path):
    assert f"a: {len(TEXT)} to {len(packed)} bytes" in mesh_zip("-kv", "a").errors
    assert mesh_zip("--stdout", "a", "-", stdin=TEXT).bytes == packed * 2
    assert mesh_zip("-dc", "a.mesh", "-", stdin=packed * 2).bytes == TEXT * 3
    assert mesh_zip("-t", "a.mesh").bytes == b""
    assert files(tmp_path) == {"a": TEXT, "a.mesh": packed}
    mesh_zip.refuses("-dx", "a.mesh", saying="unknown flag -dx")


@pytest.mark.parametrize("flag", ["--best", "--fast", "-1", "-9", "-k9"])
def test_there_are_no_levels(mesh_zip, flag):
    mesh_zip.refuses(flag, "a", saying=f"{flag}; there are no levels")


def test_a_tar_costs_little_more_than_its_text(mesh_zip, packed, tmp_path):
    with tarfile.open("a.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        tar.add("a")
    data = (tmp_path / "a.tar").read_bytes() + bytes(10240)
    small = mesh_zip(stdin=data).bytes
    assert len(small) < len(packed) + 250
    assert mesh_zip("-d", stdin=small).bytes == data


@pytest.mark.parametrize("length", [244, 250])
def test_the_longest_names(mesh_zip, tmp_path, length):
    name = "n" * length
    os.rename("a", name)
    mesh_zip(name)
    mesh_zip("-d", tmp_path / f"{name}.mesh")
    assert files(tmp_path) == {name: TEXT}


def test_a_name_with_no_room_for_the_suffix_is_refused_before_the_work(mesh_zip, tmp_path):
    os.rename("a", name := "n" * 251)
    assert "tokens" not in mesh_zip.refuses("-v", name, saying="File name too long").errors
    assert files(tmp_path) == {name: TEXT}


def test_a_read_only_folder_does_not_stop_the_rest(mesh_zip, packed, tmp_path):
    def make_root_obey_permissions():
        pr_capbset_drop, cap_dac_override = 24, 1
        ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0)

    os.mkdir("locked")
    (tmp_path / "locked/b").write_bytes(TEXT)
    os.chmod("locked", 0o555)
    mesh_zip.refuses("locked/b", "a", preexec_fn=make_root_obey_permissions, saying="Permission denied")
    assert (files(tmp_path), files(tmp_path / "locked")) == ({"a.mesh": packed}, {"b": TEXT})


def test_only_force_removes_a_file_with_other_hard_links(mesh_zip, packed, tmp_path):
    os.link("a", "b")
    mesh_zip.refuses("a", saying="a has other hard links")
    assert mesh_zip("-c", "a").bytes == packed
    assert files(tmp_path) == {"a": TEXT, "b": TEXT}
    mesh_zip("-k", "b")
    mesh_zip("-f", "a")
    assert files(tmp_path) == {"a.mesh": packed, "b": TEXT, "b.mesh": packed}


def test_any_number_of_files_and_a_bad_one_does_not_stop_the_rest(mesh_zip, tmp_path):
    names = [f"-{number}" for number in range(100)]
    for name in names:
        (tmp_path / name).write_bytes(b"")
    os.mkdir("folder")
    mesh_zip.refuses("gone", "folder", "--", *names, saying=["cannot open gone", "folder is a folder"])
    assert set(files(tmp_path)) == {"a", *(f"{name}.mesh" for name in names)}


def test_only_force_replaces_a_file_and_never_what_a_link_points_to(mesh_zip, packed, tmp_path):
    os.symlink("a", "a.mesh")
    mesh_zip.refuses("a", saying="a.mesh already exists")
    mesh_zip("-fk", "a")
    assert files(tmp_path) == {"a": TEXT, "a.mesh": packed}


def test_what_gzip_leaves_alone(mesh_zip, packed, tmp_path):
    (tmp_path / "b.mesh").write_bytes(packed)
    os.symlink("a", "link")
    os.mkfifo("pipe")
    before = files(tmp_path)
    mesh_zip.refuses("b.mesh", "link", "pipe", saying=["already ends", "link; -f", "not a regular"])
    mesh_zip.refuses("-d", "a", saying="does not end in .mesh")
    with open("a", "ab") as output:
        mesh_zip.refuses("-c", "a", stdout=output, saying="also the output")
    primary, terminal = pty.openpty()
    mesh_zip.refuses("-c", "a", stdout=terminal, saying="not written to a terminal")
    os.close(primary), os.close(terminal)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:], "damaged"),
        (lambda data: data + b"\n", "other bytes follow"),
        (lambda data: TEXT, "not in mesh-zip's format"),
    ],
)
def test_a_bad_file_is_named_and_kept(mesh_zip, packed, tmp_path, change, words):
    (tmp_path / "b.mesh").write_bytes(change(packed))
    for flag in ("-d", "-t"):
        mesh_zip.refuses(flag, "b.mesh", saying=["b.mesh: ", words])
    assert files(tmp_path) == {"a": TEXT, "b.mesh": change(packed)}


def test_a_wrong_model_is_named(mesh_zip, packed, tiny, bare, tmp_path):
    (tmp_path / "b.mesh").write_bytes(packed)
    programs.add_to_weight(programs.copy_model(tiny, tmp_path / "other"), "ln_f.bias", 0, 1)
    mesh_zip.refuses("-d", "b.mesh", "--model", "other", saying=["another model", packed[5:13].hex()])
    assert mesh_zip.refuses("a", "a", "--model", bare, saying="needs a tokenizer").errors.count("\n") == 1
    mesh_zip.refuses("a", "--precision", "f32", saying="needs the precision i8")
    assert files(tmp_path) == {"a": TEXT, "b.mesh": packed}


def test_no_room_for_the_output(mesh_zip, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    mesh_zip.refuses("a", preexec_fn=limit, status=3, saying="cannot write to a.mesh")
    with open("/dev/full", "wb") as full:
        mesh_zip.refuses("-c", "a", stdout=full, status=3, saying="No space left")
    assert files(tmp_path) == {"a": TEXT}


def test_progress_and_ctrl_c(mesh_zip, tmp_path):
    (tmp_path / "a").write_bytes(LONG)
    primary, terminal = pty.openpty()
    shown = b""
    with mesh_zip.start("a", stderr=terminal) as process:
        for words in (b"s left", b"interrupted"):
            while words not in shown:
                assert select.select([primary], [], [], programs.TIMEOUT)[0]
                shown += os.read(primary, 1000)
            process.send_signal(signal.SIGINT)
    os.close(primary), os.close(terminal)
    assert process.returncode == -signal.SIGINT
    assert files(tmp_path) == {"a": LONG}


@pytest.mark.parametrize(("name", "words"), [("a", b"a changed while"), ("a.mesh", b"already exists")])
def test_what_is_written_meanwhile_is_not_lost(mesh_zip, tmp_path, name, words):
    """A full pipe holds the program at its report, which comes after the work and before the renaming."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with mesh_zip.start("-v", "a", stderr=writer) as process, open(reader, "rb") as errors:
        os.close(writer)
        while not any(tmp_path.glob("a.mesh.*")):
            assert process.poll() is None
            time.sleep(0.002)
        with open(name, "ab") as file:
            file.write(b"more")
        assert words in errors.read()
    assert process.returncode == 2
    assert files(tmp_path) == ({"a": TEXT + b"more"} if name == "a" else {"a": TEXT, "a.mesh": b"more"})


@pytest.mark.parametrize("byte", [b"\0", b"\1"], ids=["coded", "stored"])
def test_memory_stays_flat(mesh_zip, byte):
    def peak(process, data):
        process.stdin.write(data)
        with open(f"/proc/{process.pid}/status") as status:
            return int(next(line for line in status if line.startswith("VmHWM")).split()[1])

    env = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}
    with open(os.devnull, "wb") as nowhere, mesh_zip.start(stdout=nowhere, env=env) as process:
        early, late = peak(process, byte * (4 << 20)), peak(process, byte * (40 << 20))
    assert process.returncode == 0
    assert late - early < 20 << 10


def test_a_tokenizer_that_changes_text_loses_nothing(mesh_zip, bare, source, tmp_path):
    model = programs.copy_model(bare, tmp_path / "model")
    for path in (source / "tests/text/kinds/wordpiece_lines").glob("[tv]*"):
        (model / path.name).write_bytes(path.read_bytes())
    outcome = mesh_zip("--model", model, stdin=TEXT.title(), status=None)
    if "needs utf8proc" in outcome.errors:
        pytest.skip("this build has no utf8proc")
    stored = outcome.bytes
    assert TEXT.title() in stored
    assert mesh_zip("-d", "--model", model, stdin=stored).bytes == TEXT.title()


def test_the_benchmark_runs(mesh_zip, build, source, tiny, packed):
    command = [sys.executable, source / "tools/bench-zip", "a", "--build", build, "--model", tiny]
    report = subprocess.check_output([*command, "--threads=1", "--rounds=1"], text=True)
    assert f"| mesh-zip | {len(packed)} |" in report
    assert f"| {10 * len(TEXT)} |" in report


SLOW = pytest.mark.skipif(not os.environ.get("MESH_TEST_SLOW"), reason="takes 20 s: run `tools/test --slow`")


@pytest.mark.parametrize(("length", "times"), [(200, 1), pytest.param(None, 6, marks=SLOW)])
def test_released_files_of_gpt2(mesh_zip, gpt2, source, length, times):
    fixtures = source / "tests/zip/fixtures"
    text = (fixtures / "keeper.txt").read_bytes()[:length] * times
    released = (fixtures / ("short.gpt2.mesh" if length else "windows.gpt2.mesh")).read_bytes()
    assert mesh_zip("-d", "--model", gpt2, stdin=released).bytes == text
    assert length or mesh_zip("--model", gpt2, stdin=text).bytes == released
