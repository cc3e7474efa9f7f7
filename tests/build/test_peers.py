"""tools/bench-peers, as far as it runs without a peer: its measures of quality, and mesh's own rows."""

import importlib
import json
import math
import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture
def bench_peers(source, build, tmp_path):
    def run(*arguments):
        options = ["--no-install", "--build", build, "--work", tmp_path, "--threads", 2, *arguments]
        command = [sys.executable, source / "tools/bench-peers", *map(str, options)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture
def quality(source, monkeypatch):
    monkeypatch.syspath_prepend(source / "tools")
    return importlib.import_module("peers.quality")


def table_rows(process):
    assert process.returncode == 0, process.stderr
    lines = [line.strip("| ").split(" | ") for line in process.stdout.splitlines() if line.startswith("|")]
    return {title: cells for title, *cells in lines}


def test_wikitext_is_joined_as_the_manual_says(quality):
    assert quality.join_wikitext(b" \n = A = \n \n b \n") == b"\n\n = A = \n\n\n\n\n b \n"


def test_the_measures_of_quality(quality):
    reference = np.log([[0.75, 0.25], [0.1, 0.9], [0.5, 0.5]], dtype=np.float32)
    other = np.log([[0.4, 0.6], [0.1, 0.9], [0.99, 0.01]], dtype=np.float32)
    # The last row predicts nothing, and an offset does not change a distribution.
    measured = quality.compare([1, 0, 1], reference - 100, other + 100)
    divergence = 0.75 * math.log(0.75 / 0.4) + 0.25 * math.log(0.25 / 0.6)
    assert measured == pytest.approx((-math.log(0.4 * 0.9) / 2, divergence / 2, 0.5), abs=1e-4)


def test_perplexities_are_those_of_mesh_score(bench_peers, source, build, tmp_path):
    model = tmp_path / "model"
    subprocess.run([build / "tests/model/make-model", model, "long"], check=True)
    for file in ("vocab.json", "merges.txt"):
        (model / file).write_bytes((source / "tests/text/fixtures/two_files" / file).read_bytes())
    text = tmp_path / "text"
    text.write_text(" ".join(map(str, range(1000))))

    def program(name, *arguments):
        return json.loads(subprocess.check_output([build / name, *arguments, "--model", model, "--json"]))

    window = ",".join(map(str, program("mesh-model", "tokenize", text)["tokens"][:1024]))
    rows = table_rows(bench_peers("--quality", text, "--model", model, "--windows", 1, "--peers", "mesh-q8"))
    for title, precision in [("mesh F32", "f32"), ("mesh q8", "q8")]:
        scored = program("mesh-score", "--ids", window, "--precision", precision)
        assert float(rows[title][0]) == pytest.approx(scored["perplexity"], rel=1e-5)
    assert rows["mesh F32"][1:] == ["+0.00%", "0.00000", "100.00%"]


def test_a_subset_runs_and_is_reported_again(bench_peers, build, tmp_path):
    model = tmp_path / "model"
    subprocess.run([build / "tests/model/make-model", model, "long"], check=True)
    process = bench_peers("--model", model, "--peers", "mesh-q8", "--workloads", "prefill", "--rounds", 1)
    saved = json.loads((tmp_path / "cpu.json").read_text())["rows"]
    assert {name: list(row["cells"]) for name, row in saved.items()} == {
        "mesh": ["prefill"],
        "mesh-q8": ["prefill"],
    }
    (f32,), (q8,) = (row["cells"]["prefill"]["speeds"] for row in saved.values())
    assert table_rows(process)["mesh q8 / mesh F32"] == [f"{q8 / f32:.2f}"]
    assert bench_peers("--report", tmp_path / "cpu.json").stdout == process.stdout
    narrowed = bench_peers("--report", tmp_path / "cpu.json", "--peers", "mesh-i8")
    assert "mesh F32" in table_rows(narrowed) and "mesh q8" not in table_rows(narrowed)
