"""/v1/chat/completions, beside completions of the joined turns."""

import json

import pytest
from programs import CONTEXT, END_OF_TEXT, PIECES, copy_model, events
from serving import CHAT, DIALOGPT, parse
from serving import events as stream_events

BOTH_WAYS = pytest.mark.parametrize("stream", [False, True])
OTHER = "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}{% endfor %}"
HELLO = [{"role": "user", "content": "hello"}]
MESSAGES = [
    {"role": "system", "content": "be brief"},
    {
        "role": "user",
        "name": "someone",
        "content": [{"type": "text", "text": "über"}, {"type": "text", "text": '"東京"'}],
    },
    {"role": "assistant", "content": "", "tool_calls": [], "refusal": None},
    {"role": "developer", "content": " so?"},
]
JOINED = 'be brief<|endoftext|>über\n"東京"<|endoftext|><|endoftext|> so?<|endoftext|>'


@BOTH_WAYS
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0},
        {"seed": 3, "n": 3, "top_k": 50, "repetition_penalty": 1.2},
        {"seed": 4, "stop": ["a", "e"]},
        {"seed": 5, "truncate_prompt_tokens": 6},
    ],
)
def test_a_chat_is_the_completion_of_its_joined_turns(server, stream, settings):
    answers = server.choices(CHAT, messages=MESSAGES, max_completion_tokens=20, stream=stream, **settings)
    expected = server.choices(prompt=JOINED, max_tokens=20, **settings)
    for choice in expected:
        choice["delta" if stream else "message"] = {"role": "assistant", "content": choice.pop("text")}
    assert answers == expected


def test_the_objects_are_those_of_a_chat(server):
    body = {"messages": HELLO, "max_tokens": 30, "ignore_eos": True, "n": 2}
    reply = server.json(CHAT, body)
    assert reply["object"] == "chat.completion" and reply["id"].startswith("chatcmpl-")
    assert reply["mesh"]["runs"][0]["prompt_tokens"][-1] == END_OF_TEXT
    data = server.call({**body, "stream": True, "stream_options": {"include_usage": True}}, CHAT).data
    *chunks, last, _ = stream_events(data)
    assert {chunk["object"] for chunk in [*chunks, last]} == {"chat.completion.chunk"}
    assert last["choices"] == [] and last["usage"] == reply["usage"]
    for index in range(2):
        first, *rest = [
            part["delta"] for chunk in chunks for part in chunk["choices"] if part["index"] == index
        ]
        assert first["role"] == "assistant" and not any("role" in delta for delta in rest)


def test_an_answer_may_fill_the_context(server):
    reply = server.json(CHAT, {"messages": HELLO, "ignore_eos": True})
    assert reply["usage"]["total_tokens"] == CONTEXT + 1 and reply["choices"][0]["finish_reason"] == "length"


@BOTH_WAYS
def test_logprobs_equal_mesh_gen(server, program, stream):
    settings = {"max_tokens": 12, "seed": 1, "stream": stream}
    choice = server.choice(CHAT, messages=MESSAGES, logprobs=True, top_logprobs=3, **settings)
    run = program("mesh-gen").record(
        "--prompt", JOINED, "--steps", 12, "--seed", 1, "--temperature", 1, "--top-logprobs", 3
    )
    content = choice["logprobs"]["content"]
    for name, listed, top in [("id", "tokens", "top_tokens"), ("logprob", "logprobs", "top_logprobs")]:
        assert [token[name] for token in content] == run[listed]
        assert [[other[name] for other in token["top_logprobs"]] for token in content] == run[top]
    for entry in [*content, *(other for token in content for other in token["top_logprobs"])]:
        assert bytes(entry["bytes"]) == PIECES[entry["id"]]

    completion = server.choice(prompt=JOINED, logprobs=3, token_details=True, **settings)
    assert completion["logprobs"] == choice["logprobs"]
    assert completion["prompt_token_ids"] == run["prompt_tokens"]
    names = server.choice(prompt=JOINED, logprobs=0, **settings)["logprobs"]["tokens"]
    assert [token["token"] for token in content] == names


def test_a_reply_replays(server, program):
    def replay(data, status=0):
        outcome = program("mesh-diff")("--replay", "-", "--json", stdin=data, status=status)
        return [event["result"] for event in events(outcome)["REPLAY"]]

    body = {"messages": MESSAGES, "max_tokens": 9, "n": 2, "seed": 1, "logprobs": True, "top_logprobs": 2}
    data = server.call(body, CHAT).data
    assert replay(data) == replay(server.call({**body, "stream": True}, CHAT).data) == ["same"] * 2
    reply = parse(data)
    reply["choices"][0]["message"]["content"] += "!"
    reply["choices"][1]["logprobs"]["content"][4]["logprob"] -= 0.001
    assert replay(json.dumps(reply), status=1) == ["different_text", "different_scores"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": None}, "a list of one or more"),
        ({"messages": []}, "a list of one or more"),
        ({"messages": "hello"}, "a list of one or more"),
        ({"messages": ["hello"]}, 'message 1: its "role"'),
        ({"messages": [*HELLO, {"role": "tool", "content": "4"}]}, 'message 2: its "role"'),
        ({"messages": [{"role": "user"}]}, "must be a string"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "text": "a"}]}]},
            "must be a string",
        ),
        ({"messages": [{"role": "user", "content": "a\0b"}]}, "NUL"),
        ({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}, "tool_calls"),
        ({"top_logprobs": 2}, '"logprobs" to be true'),
        ({"logprobs": 2}, "true or false"),
        ({"max_completion_tokens": -1}, "from 0"),
        ({"tools": [{"type": "function"}]}, "leave it out, or give []"),
        ({"response_format": {"type": "json_object"}}, "not supported"),
        ({"response_format": "text"}, "not supported"),
        ({"tool_choice": "auto"}, "not supported"),
        ({"store": True}, "not supported"),
        ({"metadata": {"a": "b"}}, "not supported"),
        ({"prompt": "a"}, "not a parameter"),
        ({"echo": True}, "not a parameter"),
    ],
)
def test_bad_requests(server, fields, words):
    assert server.refuses({"messages": HELLO, **fields}, CHAT, saying=words)["param"] == next(iter(fields))


@pytest.mark.parametrize("turns", [CONTEXT, 20 * CONTEXT])
def test_a_long_conversation_is_refused_or_loses_its_start(server, turns):
    body = {"messages": HELLO * turns, "max_tokens": 1}
    assert server.refuses(body, CHAT, saying="truncate_prompt_tokens")["code"] == "context_length_exceeded"
    assert server.json(CHAT, {**body, "truncate_prompt_tokens": -1})["usage"]["prompt_tokens"] == CONTEXT


@pytest.mark.parametrize(
    ("in_config", "in_file", "at_fault"),
    [
        (DIALOGPT, None, None),
        ([{"name": "tools", "template": OTHER}, {"name": "default", "template": DIALOGPT}], None, None),
        (OTHER, DIALOGPT + "\n", None),
        (OTHER, None, "tokenizer_config.json"),
        (DIALOGPT, OTHER, "chat_template.jinja"),
    ],
)
def test_only_the_template_of_dialogpt_is_followed(
    serve, server, models, tmp_path, in_config, in_file, at_fault
):
    folder = copy_model(models / "tiny", tmp_path / "model")
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": in_config}))
    if in_file:
        (folder / "chat_template.jinja").write_text(in_file)
    body = {"messages": HELLO, "max_tokens": 3, "seed": 1}
    with serve("--model", folder) as other:
        if at_fault:
            other.refuses(body, CHAT, saying=f"a chat template of its own, in {at_fault}")
            assert other.choice(prompt="a", seed=1) == server.choice(prompt="a", seed=1)
        else:
            assert other.choice(CHAT, **body) == server.choice(CHAT, **body)


def test_a_chat_needs_a_tokenizer(serve, models):
    with serve("--model", models / "bare") as bare:
        bare.refuses({"messages": HELLO}, CHAT, saying="needs a tokenizer")


def test_neutral_values_change_nothing(server):
    body = {"messages": HELLO, "max_tokens": 3, "seed": 1}
    neutral = {"tools": [], "tool_choice": "none", "store": False, "metadata": {}}
    found = server.choices(CHAT, **body, **neutral, response_format={"type": "text"})
    assert found == server.choices(CHAT, **body)


def test_a_path_without_its_version_is_pointed_to_the_route(server):
    reply = server.call({"messages": HELLO}, "/chat/completions", status=404)
    assert CHAT.encode() in reply.data
