"""mesh-diff --replay on scores, and its choice of model."""

import copy
import json

import numpy as np
import pytest
from programs import Program, add_to_weight, copy_model, events, jsonl

TEXT = "the old man,\nüber alles, rows 3 boats."
JOBS = [
    ["--text", TEXT],
    ["--text", TEXT, "--bos", "--bits", "--per", "token", "--top-logprobs", 3],
    ["--text", TEXT, "--bos", "--bits", "--per", "word"],
    ["--text", " " + TEXT, "--context", "so", "--per", "word", "--window", 8, "--stride", 3],
    ["--text", TEXT, "--per", "token", "--window", 8, "--stride", 8],
    ["--text", "a<|endoftext|>b", "--plain", "--per", "word"],
    ["--text", "", "--context", "so", "--per", "token"],
    ["--ids", "5"],
]


@pytest.fixture(scope="module")
def results(score):
    return [score.record(*job) for job in JOBS]


def replay(diff, records, *arguments, status=0):
    return events(diff("--replay", "-", "--json", *arguments, stdin=jsonl(records), status=status))["REPLAY"]


def nudged(record, *path):
    """A copy in which the number at that path is the next binary32."""
    place = record = copy.deepcopy(record)
    for key in path[:-1]:
        place = place[key]
    value = place[path[-1]]
    following = np.nextafter(np.float32(value), np.float32(np.inf))
    place[path[-1]] = value + 1 if isinstance(value, int) else float(following)
    return record


def test_a_score_says_how_it_was_made(results, gen):
    made = dict(results[3]["mesh"])
    assert len(made.pop("tokens")) == results[3]["n_tokens"]
    assert made == {
        "format": 1,
        "task": "score_words",
        "model": "",
        "model_identity": gen.record("--ids", 1, "--steps", 0)["model_identity"],
        "precision": "f32",
        "backend": "cpu",
        "window": 8,
        "stride": 3,
        "bos": False,
        "plain": False,
        "per": "word",
        "prompt_tokens": gen.record("--prompt", "so", "--steps", 0)["prompt_tokens"],
        "digest": results[3]["digest"],
        "logprob": results[3]["logprob"],
    }


def test_scores_replay_whole_or_as_the_key_alone(diff, results):
    alone = [result["mesh"] for result in results]
    records = [*results, *alone, *({"mesh": made} for made in alone)]
    found = replay(diff, records, "--backend", "ref", "--batch-tokens", 7)
    assert [event["digest"] for event in found] == [result["digest"] for result in results] * 3


def test_the_last_bit_of_any_score_is_checked(diff, gen, results):
    run = gen.record("--prompt", "the", "--steps", 5, "--top-logprobs", 2, "--temperature", 1, "--seed", 1)
    cases = [
        (results[0], ["logprob"]),
        (results[0]["mesh"], ["logprob"]),
        (results[1], ["logprobs", 4]),
        (results[1], ["entropies", 0]),
        (results[1], ["ranks", 2]),
        (results[1], ["top_logprobs", 5, 2]),
        (results[1], ["top_tokens", 1, 0]),
        (results[2], ["words", 0, "logprob"]),
        (results[3], ["words", 7, "corrected_logprob"]),
        (run, ["logprobs", 3]),
        (run, ["top_logprobs", 4, 1]),
    ]
    same, *found = replay(diff, [run, *(nudged(record, *path) for record, path in cases)], status=1)
    assert same["result"] == "same"
    assert [(event["result"], event["field"], event["index"]) for event in found] == [
        ("different_scores", path[0], [*path, 0][1]) for _, path in cases
    ]


def test_other_tokens_or_windows_give_another_digest(diff, results):
    changed = [nudged(results[1], "tokens", 3), nudged(results[3], "mesh", "stride")]
    assert [event["result"] for event in replay(diff, changed, status=1)] == ["different_digest"] * 2


def test_fields_of_the_input_are_not_taken_for_results(diff, score):
    given = {"text": "a b", "mesh": 1, "format": 7, "tokens": [1], "logprobs": [0], "words": [{}]}
    result = score.record("-", "--jsonl", stdin=json.dumps(given))
    assert result["input_mesh"] == 1
    assert replay(diff, [result])[0]["result"] == "same"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task": "translate"}, "update mesh"),
        ({"window": 1}, "window"),
        ({"tokens": [1000]}, "1000"),
        ({"region_tokens": [2, 999]}, "more tokens than the text"),
        ({"region_tokens": [-1]}, "list of counts"),
        ({"runs": []}, '"runs"'),
    ],
)
def test_a_bad_key_is_an_error(diff, results, change, words):
    spoilt = {**results[2], "mesh": {**results[2]["mesh"], **change}}
    outcome = diff.refuses("--replay", "-", stdin=jsonl([spoilt, results[0]]), saying=["line 1", words])
    assert outcome.text.count("result=same") == 1


def test_each_record_gets_its_own_model_and_arithmetic(build, diff, score, gen, tiny, tmp_path):
    repository = tmp_path / "hub/models--lab--other"
    add_to_weight(copy_model(tiny, repository / "snapshots" / ("a" * 40)), "wpe.weight", 0, 1)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    env = {"HF_HUB_CACHE": tmp_path / "hub"}
    other = score.record("--text", TEXT, "--model", "lab/other", "--precision", "i8", env=env)
    run = gen.record("--ids", 1, "--steps", 2)
    stdin = jsonl([other, run, score.record("--ids", "1,2"), other])
    unnamed = Program(build / "mesh-diff", None)
    del unnamed.prefix[1:3]
    assert unnamed("--replay", "-", stdin=stdin, env=env).text.count("result=same") == 4
    assert diff("--replay", "-", stdin=stdin, env=env, status=1).text.count("result=different_model") == 2

    absent = {**other["mesh"], "model": "lab/absent"}
    outcome = unnamed("--replay", "-", stdin=jsonl([run, absent]), env=env, status=1)
    assert f"lab/absent@{'a' * 40} is not on this machine" in outcome.errors
    assert "different_model" in outcome.text
