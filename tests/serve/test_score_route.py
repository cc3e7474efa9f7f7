"""/score, beside mesh-score."""

import json

import pytest
from programs import CONTEXT, events, long_prompt

SCORE = "/score"
TEXT = "the old man,\nüber  alles, rows 3 boats. "


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("text", [TEXT, "a", TEXT * (CONTEXT // 10)], ids=["short", "one token", "windows"])
def test_scores_equal_mesh_score(server, program, text, bos):
    flags = ["--text", text, *(["--bos"] if bos else [])]
    by_word = program("mesh-score").record(*flags, "--per", "word")
    by_token = program("mesh-score").record(*flags, "--per", "token", "--top-logprobs", 2)
    choice = server.choice(SCORE, prompt=text, bos=bos, logprobs=2)
    assert (choice["text"], choice["words"], choice["digest"]) == (text, by_word["words"], by_word["digest"])
    content = choice["logprobs"]["content"][bos:]
    assert [token["id"] for token in content] == by_token["tokens"]
    assert [token["logprob"] for token in content] == by_token["logprobs"]
    assert [[other["id"] for other in token["top_logprobs"]] or None for token in content] == by_token[
        "top_tokens"
    ]
    assert b"".join(bytes(token["bytes"]) for token in content) == text.encode()


@pytest.mark.parametrize("bos", [False, True])
def test_a_reply_replays(server, program, bos):
    replies = [server.json(SCORE, {"prompt": TEXT, "bos": bos}) for _ in range(3)]
    replies[1]["choices"][0]["words"][2]["corrected_logprob"] -= 0.001
    replies[2]["choices"][0]["logprobs"]["content"][4]["logprob"] -= 0.001
    stdin = "\n".join(map(json.dumps, replies))
    found = events(program("mesh-diff")("--replay", "-", "--json", stdin=stdin, status=1))["REPLAY"]
    assert [(event["result"], event.get("field")) for event in found] == [
        ("same", None),
        ("different_scores", "words"),
        ("different_scores", "logprobs"),
    ]


def test_ids_are_scored_as_their_text(server):
    tokens = server.json("/tokenize", {"prompt": TEXT})["tokens"]
    assert server.choice(SCORE, prompt=tokens) == server.choice(SCORE, prompt=TEXT)


def test_bad_requests(server, serve, models):
    for body in [{}, {"prompt": ""}, {"prompt": [], "bos": True}]:
        server.refuses(body, SCORE, saying="nothing to score")
    server.refuses({"prompt": ["a", "b"]}, SCORE, saying="not a token id")
    server.refuses({"prompt": "a", "max_tokens": 1}, SCORE, saying="not a parameter")
    server.refuses({"prompt": long_prompt(2**14 + 1)}, SCORE, saying="the limit is 16384")
    with serve("--model", models / "bare") as bare:
        bare.refuses({"prompt": [1, 2]}, SCORE, saying="tokenizer")
