"""Steering in completions and chats, beside mesh-gen."""

import pytest
from programs import END_OF_TEXT, batch_line, events, jsonl
from serving import CHAT, COMPLETIONS

STEERINGS = [
    {
        "logit_bias": {"300": 100, "301": 95.5},
        "presence_penalty": 2,
        "frequency_penalty": 2,
        "temperature": 0,
    },
    {
        "logit_bias": {"300": 100, "301": 95.5},
        "ban": ["as"],
        "no_repeat_ngram": 2,
        "temperature": 1,
        "seed": 2,
    },
    {"logit_bias": {"300": 100}, "eos_token": 300, "min_steps": 3, "temperature": 0},
    {"choice": [" yes", " no"], "temperature": 3, "seed": 5},
    {"beams": 3, "length_penalty": 2, "no_repeat_ngram": 2},
]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("settings", STEERINGS)
def test_both_routes_give_what_mesh_gen_gives_and_replay(server, program, settings, stream):
    line = jsonl([batch_line({"ids": [97, END_OF_TEXT], "steps": 8, **settings})])
    expected = program("mesh-gen")("--batch", "-", "--json", "--samples", 2, stdin=line).records
    body = {name.replace("steps", "tokens"): value for name, value in settings.items()}
    body |= {"max_tokens": 8, "n": 2, "stream": stream}
    for path, own in [
        (COMPLETIONS, {"prompt": [97, END_OF_TEXT], "logprobs": 1}),
        (CHAT, {"messages": [{"role": "user", "content": "a"}], "logprobs": True}),
    ]:
        found = [(choice["token_ids"], choice["digest"]) for choice in server.choices(path, **body, **own)]
        assert found == [(record["tokens"], record["digest"]) for record in expected]
        replay = program("mesh-diff")("--replay", "-", "--json", stdin=server.call(body | own, path).data)
        assert [event["result"] for event in events(replay)["REPLAY"]] == ["same"] * 2


def test_an_echoed_prompt_is_scored_unsteered_and_replays(server, program):
    body = {"prompt": "the old man", "max_tokens": 3, "echo": True, "logprobs": 2, "temperature": 0}
    plain = server.choice(**body)["logprobs"]["token_logprobs"][:-3]
    body |= {"beams": 2, "logit_bias": {"97": 100}}
    steered = server.choice(**body)
    assert (steered["text"], steered["logprobs"]["token_logprobs"][:-3]) == ("the old manaaa", plain)
    replay = program("mesh-diff")("--replay", "-", "--json", stdin=server.call(body).data)
    assert [event["result"] for event in events(replay)["REPLAY"]] == ["same"]


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"logit_bias": {"1000": 1}}, "id 1000, outside the model's vocabulary"),
        ({"eos_token": [1, 1.5]}, 'item 2 of "eos_token" is not a token id'),
        ({"choice": "a", "ban": "a"}, "no choice is left"),
        ({"choice": "Q!" * 9}, "18 tokens, but the request may generate only 16"),
        ({"beams": 2, "temperature": 1}, "does not sample"),
        ({"beams": 2, "n": 3}, "at most 2 samples"),
        ({"beams": 32, "n": 32, "prompt": ["a", "b"], "max_tokens": 200}, "the limit is 262144"),
    ],
)
def test_what_cannot_be_done_is_the_clients_error(server, settings, saying):
    server.refuses({"prompt": "a", **settings}, saying=saying)
    server.wait_until_idle()
