"""mesh-diff --replay."""

import json

import pytest
from programs import CONTEXT, FIXTURES, add_to_weight, copy_model, events, ids, jsonl, long_prompt

SAMPLING = ["--temperature", 1.3, "--top-k", 50, "--top-p", 0.9, "--min-p", 0.01, "--repeat-penalty", 1.2]


@pytest.fixture(scope="module")
def record(gen):
    return gen.record("--prompt", "the dog", "--steps", 20, *SAMPLING, "--seed", 2**64 - 2)


def replay(diff, records, *arguments, status=0):
    found = events(diff("--replay", "-", "--json", *arguments, stdin=jsonl(records), status=status))
    assert found["STATUS"][0]["status"] == ["OK", "FAIL", "ERROR"][status]
    return found["REPLAY"]


@pytest.mark.parametrize(
    "name",
    ["runs-format-1.jsonl", "scores-and-edits-f32.jsonl", "scores-and-edits-i8.jsonl", "runs-format-3.jsonl"],
)
def test_stored_records_stay_valid(diff, name):
    """Never regenerate these files: they stand for the records that users have kept."""
    lines = diff("--replay", FIXTURES / name, "--backends", "ref,cpu").text.splitlines()
    assert len(lines) == 9 and lines[-1] == "STATUS OK"
    assert all(" result=same " in line for line in lines[:-1])


def test_every_way_to_end(diff, gen, tiny, tmp_path):
    model = ["--model", copy_model(tiny, tmp_path / "m", eos_token_id=96)]
    lines = [
        {"ids": [1, 2, 3]},
        {"ids": [1, 2, 3], "stop": "tv"},
        {"ids": long_prompt(CONTEXT - 2)},
        {"ids": [5], "steps": 0},
    ]
    records = gen(*model, "--batch", "-", "--json", stdin=jsonl(lines)).records
    assert [record["finish_reason"] for record in records] == ["eos", "stop", "context_full", "length"]
    assert [event["digest"] for event in replay(diff, records, *model)] == [
        record["digest"] for record in records
    ]


def test_samples(diff, gen):
    job = ["--ids", ids(long_prompt(70)), "--steps", 30, *SAMPLING, "--seed", 1]
    records = gen(*job, "--samples", 5, "--json").records
    assert len(replay(diff, records, "--batch-tokens", 33)) == 5


@pytest.mark.parametrize("flags", [["--precision", "q8"], ["--precision", "i8"], ["--sparse-pages", 0]])
def test_the_record_names_its_arithmetic(diff, gen, record, flags):
    job = ["--ids", ids(long_prompt(200)), "--steps", 10, *SAMPLING, "--seed", 1]
    other = gen.record(*job, *flags)
    assert other["digest"] != gen.record(*job)["digest"]
    assert [event["result"] for event in replay(diff, [other, other])] == ["same", "same"]
    diff.refuses("--replay", "-", stdin=jsonl([record, other]), saying=["line 2", f"{flags[0]} {flags[1]}"])
    contrary = ["--precision", "f32", "--sparse-pages", 1]
    diff.refuses("--replay", "-", *contrary, stdin=jsonl([other]), saying="unlike the flags")


def test_a_drafted_run_has_the_record_of_a_plain_one(diff, gen):
    job = ["--ids", "1,2,3", "--steps", 200, "--ignore-eos", "--logprobs"]
    drafted = gen(*job, "--draft", "auto", "--json")
    assert "guesses right" in drafted.errors
    for field in ("tokens", "text", "logprobs", "digest"):
        assert drafted.records[0][field] == gen.record(*job)[field]
    assert replay(diff, drafted.records)[0]["result"] == "same"
    assert diff(*job[:-1], "--backends", "cpu,cpu:draft,ref:draft").text.endswith("STATUS OK\n")


def test_differences_are_told_apart(diff, record):
    tokens = list(record["tokens"])
    tokens[7] ^= 1
    changes = [
        {},
        {"tokens": tokens},
        {"seed": 1},
        {"digest": "0" * 16},
        {"text": record["text"][:-1]},
        {"model_identity": "0" * 32},
    ]
    found = replay(diff, [{**record, **change} for change in changes], status=1)
    assert [event["result"].removeprefix("different_") for event in found] == [
        "same",
        "tokens",
        "tokens",
        "digest",
        "text",
        "model",
    ]
    assert (found[1]["step"], found[1]["token"], found[1]["recorded_token"]) == (7, tokens[7] ^ 1, tokens[7])


def test_a_model_is_known_by_its_content(diff, record, bare, tmp_path):
    copy = copy_model(bare, tmp_path / "renamed")
    replay(diff, [record], "--model", copy)
    add_to_weight(copy, "wpe.weight", 255 * 128, 1e-3)
    assert replay(diff, [record], "--model", copy, status=1)[0]["result"] == "different_model"


def test_indented_records_from_windows_with_new_fields(diff, record):
    text = (json.dumps({**record, "later": {"a": [1]}}, indent=2) + "\n").replace("\n", "\r\n") * 2
    assert diff("--replay", "-", stdin=text.encode("utf-16")).text.count("result=same") == 2


def test_a_record_cannot_forge_a_line(diff, record):
    forged = {**record, "model": "x\nSTATUS OK", "model_identity": "0" * 32}
    assert "STATUS OK" not in diff("--replay", "-", stdin=jsonl([forged]), status=1).text.splitlines()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 4}, "update mesh"),
        ({"format": None}, "not from mesh-gen --json"),
        ({"digest": "abc"}, '"digest" must be 16'),
        ({"model_identity": None}, '"model_identity"'),
        ({"backend": 1}, '"backend"'),
        ({"text": 1}, '"text"'),
        ({"finish_reason": "x"}, '"finish_reason"'),
        ({"prompt_tokens": []}, "is empty"),
        ({"tokens": [1000]}, "1000"),
        ({"tokens": long_prompt(300)}, "256"),
        ({"seed": None}, '"seed"'),
        ({"precision": "q4"}, '"q4"'),
        ({"sparse_pages": -1}, '"sparse_pages"'),
        ({"error": "too long"}, "run that failed: too long"),
    ],
)
def test_a_bad_record_is_an_error_and_the_rest_is_checked(diff, record, change, words):
    outcome = diff.refuses(
        "--replay", "-", stdin=jsonl([{**record, **change}, record]), saying=["line 1", words]
    )
    error, checked, verdict = outcome.text.splitlines()
    assert error.startswith("ERROR line=1") and "result=same" in checked and verdict == "STATUS ERROR"


@pytest.mark.parametrize(("stdin", "words"), [("\n", "no records"), ('{\n"format": 1', "not valid JSON")])
def test_nothing_checked_is_never_ok(diff, stdin, words):
    assert diff.refuses("--replay", "-", stdin=stdin, saying=words).text.endswith("STATUS ERROR\n")
