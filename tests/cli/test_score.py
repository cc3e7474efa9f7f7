"""mesh-score's values, against NumPy on the model's logits."""

import json
import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from programs import CONTEXT, END_OF_TEXT, PIECES, copy_model, ids, log_softmax, long_prompt, spell

TEXT = "the old man, über alles, rows 3 boats."
SPACED = np.array([piece.startswith(b" ") for piece in PIECES])
ENDS = np.arange(len(PIECES)) == END_OF_TEXT


@pytest.fixture
def predict(gen, tmp_path):
    """Row i is the log-probabilities after tokens[: i + 1]."""

    def run(tokens):
        gen("--ids", ids(tokens), "--steps", 0, "--logits", tmp_path / "logits.npy")
        return log_softmax(np.load(tmp_path / "logits.npy"))

    return run


def predict_in_windows(predict, tokens, window, stride):
    """Row i predicts token i, or is NaN. The last row predicts what follows the text."""
    rows = np.full((len(tokens) + 1, len(PIECES)), np.nan)
    done = 0
    for start in range(0, len(tokens), stride):
        end = min(start + window, len(tokens))
        predicted = predict(tokens[start:end])
        for index in range(max(done, start + 1), end + (end == len(tokens))):
            rows[index] = predicted[index - start - 1]
        done = end
        if end == len(tokens):
            return rows


def assert_close(found, expected):
    np.testing.assert_allclose(np.array(found, float), expected, atol=5e-5, equal_nan=True)


def test_per_token(score, predict):
    record = score.record("--text", TEXT, "--per", "token", "--top-logprobs", 2)
    tokens, data = record["tokens"], TEXT.encode()
    rows = predict(tokens)[:-1]
    chosen = rows[np.arange(len(rows)), tokens[1:]]
    assert [record[key][0] for key in ["logprobs", "ranks", "entropies", "top_tokens", "top_logprobs"]] == [
        None
    ] * 5
    assert_close(record["logprobs"][1:], chosen)
    assert_close(record["entropies"][1:], -(np.exp(rows) * rows).sum(axis=1))
    assert_close(record["top_logprobs"][1:], -np.sort(-rows)[:, :2])
    assert record["top_tokens"][1:] == np.argsort(-rows)[:, :2].tolist()
    assert record["ranks"][1:] == ((rows > chosen[:, None]).sum(axis=1) + 1).tolist()
    pieces = [PIECES[token] for token in tokens]
    assert [data[start:end] for start, end in record["offsets"]] == pieces
    assert [bytes.fromhex(item) for item in record["bytes"]] == pieces
    assert record["pieces"] == [piece.decode(errors="replace") for piece in pieces]
    assert (record["n_tokens"], record["n_scored"]) == (len(tokens), len(tokens) - 1)
    assert record["logprob"] == sum(float(np.float32(value)) for value in record["logprobs"][1:])
    assert record["perplexity"] == pytest.approx(math.exp(-chosen.mean()), rel=1e-4)
    assert record["n_scored_bytes"] == len(data) - len(pieces[0])
    assert record["bits_per_byte"] == pytest.approx(-chosen.sum() / math.log(2) / record["n_scored_bytes"])


def test_bits(score):
    nats, bits = (score.record("--text", TEXT, "--bos", "--per", "token", *unit) for unit in [[], ["--bits"]])
    assert (nats["unit"], bits["unit"]) == ("nats", "bits")
    for key in ["logprob", "logprobs", "entropies"]:
        assert_close(np.array(bits[key]) * math.log(2), nats[key])
    assert all(bits[key] == nats[key] for key in ["perplexity", "bits_per_byte", "digest"])


def test_bos_is_context_and_is_never_doubled(score, tiny, tmp_path):
    record = score.record("--text", TEXT, "--bos", "--per", "token")
    assert record["n_scored"] == record["n_tokens"] == len(record["tokens"])
    assert record["digest"] == score.record("--text", "<|endoftext|>" + TEXT)["digest"]
    assert record["digest"] != score.record("--text", "<|endoftext|>" + TEXT, "--plain")["digest"]
    adding = copy_model(tiny, tmp_path / "adding")
    (adding / "tokenizer_config.json").write_text(json.dumps({"add_bos_token": True}))
    for bos in [[], ["--bos"]]:
        assert score.record("--model", adding, "--text", TEXT, "--per", "token", *bos) == record


def test_a_continuation_scores_as_it_was_generated(score, gen):
    made = gen("--prompt", "the dog", "--steps", 30, "--temperature", 1, "--seed", 1, "--logprobs", "--json")
    fields = ["--field", "tokens", "--context-field", "prompt_tokens"]
    record = score.record("-", "--jsonl", *fields, "--per", "token", stdin=made.bytes)
    assert (record["digest"], record["logprobs"]) == (made.records[0]["digest"], made.records[0]["logprobs"])


def test_context(score):
    whole = score.record("--text", "the old man", "--per", "token")
    tail = score.record("--context", "the old", "--text", " man", "--per", "token")
    assert spell(tail["tokens"]) == b" man" and tail["logprobs"] == whole["logprobs"][-tail["n_tokens"] :]


@pytest.mark.parametrize(
    ("count", "window", "stride"), [(40, 16, 5), (33, 16, 16), (17, 16, 1), (CONTEXT + 1, None, None)]
)
def test_windows(score, predict, count, window, stride):
    tokens = long_prompt(count)
    flags = ["--window", window, "--stride", stride] if window else []
    record = score.record("--ids", ids(tokens), "--per", "token", *flags)
    rows = predict_in_windows(predict, tokens, window or CONTEXT, stride or CONTEXT // 2)
    assert_close(record["logprobs"], rows[np.arange(count), tokens])
    assert record["n_scored"] == count - record["logprobs"].count(None)


@pytest.mark.parametrize(
    ("text", "lead", "window", "stride"),
    [
        (TEXT, [END_OF_TEXT], CONTEXT, CONTEXT),
        (TEXT, [], CONTEXT, CONTEXT),
        (TEXT, [END_OF_TEXT], 8, 3),
        (TEXT, [END_OF_TEXT], 8, 8),
        (" one\ntwo  three \n", [END_OF_TEXT], CONTEXT, CONTEXT),
        ("a", [END_OF_TEXT], 2, 1),
        ("xy zz", long_prompt(CONTEXT - 3), CONTEXT, CONTEXT // 2),
        ("xy zz", long_prompt(20), 8, 3),
    ],
)
def test_words(score, predict, text, lead, window, stride):
    arguments = ["-", "--jsonl", "--context-field", "lead", "--window", window, "--stride", stride]
    stdin = json.dumps({"text": text, "lead": lead})
    by_token = score.record(*arguments, "--per", "token", stdin=stdin)
    record = score.record(*arguments, "--per", "word", stdin=stdin)
    assert all(record[key] == by_token[key] for key in ["digest", "logprob", "n_scored"])
    tokens, data = by_token["tokens"], text.encode()
    chances = np.exp(predict_in_windows(predict, lead + tokens, window, stride)[len(lead) :])
    starts = [start for start, _ in by_token["offsets"]] + [len(data)]
    for word, match in zip(record["words"], re.finditer(rb" ?(\S+)", data), strict=True):
        first, end = starts.index(match.start()), starts.index(match.end())
        assert (word["word"], word["start"], word["end"]) == (match[1].decode(), *match.span(1))
        assert word["n_tokens"] == end - first
        plain = chances[range(first, end), tokens[first:end]].prod()
        rivals = SPACED | ENDS if SPACED[tokens[first]] else ~SPACED if first == 0 else ~SPACED & ~ENDS
        corrected = plain * chances[end, SPACED | ENDS].sum() / chances[first, rivals].sum()
        assert_close([word["logprob"], word["corrected_logprob"]], np.log([plain, corrected]))


@pytest.mark.parametrize(("text", "count"), [("", 0), ("a", 1)])
@pytest.mark.parametrize("per", ["token", "word", "text"])
def test_nothing_scored_is_null(score, text, count, per):
    record = score.record("--text", text, "--per", per)
    assert (record["n_tokens"], record["n_scored"]) == (count, 0)
    assert record["logprob"] is record["perplexity"] is record["bits_per_byte"] is None


def test_without_a_tokenizer(score, bare):
    arguments = ["--ids", "1,2,3", "--per", "token"]
    record = score.record("--model", bare, *arguments)
    assert record["logprobs"] == score.record(*arguments)["logprobs"]
    assert record["pieces"] is record["bits_per_byte"] is None
    assert score("--model", bare, *arguments, "--top-logprobs", 1).text.endswith("\tNA\n")
    for flags in [["--text", "a"], ["--ids", "1", "--per", "word"], ["--ids", "1", "--color"]]:
        score.refuses("--model", bare, *flags, saying="needs a tokenizer")


def test_bos_past_the_vocabulary(score, tiny, tmp_path):
    past = ["--model", copy_model(tiny, tmp_path / "past", bos_token_id=50256, eos_token_id=50256)]
    (tmp_path / "past/tokenizer_config.json").write_text('{"bos_token": null, "eos_token": null}')
    score.refuses(*past, "--text", "a", "--bos", saying=["--bos", "50256"])
    assert score.record(*past, "--text", "a b", "--per", "word")["words"][1]["corrected_logprob"] is not None


@pytest.mark.skipif(
    not os.environ.get("MESH_TEST_SLOW"), reason="mesh-bench takes seconds: run `tools/test --slow`"
)
def test_the_corpus_benchmark_runs(source, build, tiny, tmp_path):
    (tmp_path / "text").write_text("the dog ran " * 100)
    command = [sys.executable, source / "tools/bench-corpus", tmp_path / "text", "--build", build]
    sizes = ["--model", tiny, "--megabytes", "0.002", "--rounds", "1", "--", "--per", "token"]
    process = subprocess.run(command + sizes, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert len(re.findall(r"\| \d+% \|", process.stdout)) == 2
