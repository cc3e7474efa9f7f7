"""What the routes answer, beside mesh-gen and mesh-score."""

import json
import math
import shutil

import pytest
from programs import (
    CONTEXT,
    END_OF_TEXT,
    PIECES,
    add_to_weight,
    copy_model,
    ids,
    jsonl,
    long_prompt,
    spell,
    weights,
)
from serving import COMPLETIONS, events

BOTH_WAYS = pytest.mark.parametrize("stream", [False, True])
REASONS = {"length": "length", "context_full": "length", "eos": "stop", "stop": "stop"}


def name_of(token):
    try:
        return PIECES[token].decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in PIECES[token])


def assert_same_runs(choices, runs):
    assert [choice["index"] for choice in choices] == list(range(len(runs)))
    for choice, run in zip(choices, runs, strict=True):
        assert (choice["text"], choice["token_ids"]) == (run["text"], run["tokens"])
        assert (choice["digest"], choice["finish_reason"]) == (run["digest"], REASONS[run["finish_reason"]])
        assert choice.get("seed") == (run["seed"] if run["temperature"] else None)


def assert_same_logprobs(logprobs, tokens, record):
    assert logprobs["tokens"] == [name_of(token) for token in tokens]
    assert logprobs["token_logprobs"] == record["logprobs"]
    rows = zip(tokens, record["logprobs"], record["top_tokens"], record["top_logprobs"], strict=True)
    assert logprobs["top_logprobs"] == [
        top and {**dict(zip(map(name_of, top), values, strict=True)), name_of(token): logprob}
        for token, logprob, top, values in rows
    ]


@BOTH_WAYS
def test_choices_equal_mesh_gen(server, program, stream):
    cases = [
        {},
        {"prompt": ""},
        {"prompt": 'Zürich 東京 a<|endoftext|>\0"\n'},
        {"prompt": [5, 6, 7]},
        {"prompt": long_prompt(CONTEXT - 4)},
        {"prompt": long_prompt(CONTEXT)},
        {"temperature": 0.8, "seed": 2**64 - 1},
        {"temperature": 2, "seed": 1, "top_k": 9},
        {"temperature": 2, "seed": 1, "top_p": 0.5},
        {"temperature": 2, "seed": 1, "min_p": 0.3},
        {"temperature": 2, "seed": 1, "stop": ["e", "zz"]},
        {"repeat_penalty": 1.7},
    ]
    cases = [{"prompt": "the dog", "temperature": 0, **case} for case in cases]
    runs = program("mesh-gen")("--batch", "-", "--json", "--steps", 40, stdin=jsonl(cases)).records
    assert {"length", "context_full", "stop"} <= {run["finish_reason"] for run in runs}
    for case, run in zip(cases, runs, strict=True):
        assert_same_runs(server.choices(**case, max_tokens=40, stream=stream), [run])


@BOTH_WAYS
@pytest.mark.parametrize("steps", [0, 1, 9])
def test_lists_of_prompts_and_n_equal_mesh_gen_samples(server, program, stream, steps):
    prompts = ["the dog", [3], long_prompt(130), ""]
    settings = {"temperature": 1.5, "seed": 7, "repeat_penalty": 1.2}
    lines = jsonl({"prompt": prompt, "steps": steps, **settings} for prompt in prompts)
    runs = program("mesh-gen")("--batch", "-", "--json", "--samples", 20, stdin=lines).records
    assert_same_runs(server.choices(prompt=prompts, n=20, max_tokens=steps, stream=stream, **settings), runs)
    server.wait_until_idle()


@pytest.mark.parametrize("flags", [["--draft", "auto"], ["--precision", "q8"], ["--precision", "i8"]])
def test_engine_flags(serve, program, flags):
    prompt = [1, 2, 3] * 9
    arguments = ["--ids", ids(prompt), "--steps", 60, "--samples", 2, "--top-logprobs", 1, "--json"]
    runs = program("mesh-gen")(*arguments, *flags).records
    with serve(*flags) as flagged:
        choices = flagged.choices(prompt=prompt, max_tokens=60, n=2, logprobs=1, temperature=0, stream=True)
    assert_same_runs(choices, runs)
    assert_same_logprobs(choices[1]["logprobs"], runs[1]["tokens"], runs[1])


def test_prompts_are_computed_once(server):
    def rows_for(**body):
        server.wait_until_idle()
        before = server.metrics()["rows_computed_total"]
        server.choices(**body, max_tokens=1)
        server.wait_until_idle()
        return server.metrics()["rows_computed_total"] - before

    prompt = list(range(300, 450))
    assert rows_for(prompt=prompt, n=10) == 150 + 9
    assert rows_for(prompt=prompt) <= 150 - 128


def test_the_envelope_and_the_defaults(server, program):
    reply = server.json(COMPLETIONS, {"model": "tiny", "prompt": [[1, 2], [3]], "n": 2, "ignore_eos": True})
    assert (reply["object"], reply["model"], reply["id"][:5]) == ("text_completion", "tiny", "cmpl-")
    assert reply["usage"] == {"prompt_tokens": 3, "completion_tokens": 64, "total_tokens": 67}
    assert len({choice["seed"] for choice in reply["choices"]}) == 4
    last = reply["choices"][3]
    flags = ["--steps", 16, "--temperature", 1, "--ignore-eos", "--seed", last["seed"]]
    assert_same_runs([{**last, "index": 0}], [program("mesh-gen").record("--ids", 3, *flags)])


def test_usage_in_a_stream(server):
    body = {"prompt": [1, 2], "temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
    response = server.call(body)
    assert response.headers["Content-Type"].startswith("text/event-stream")
    *chunks, usage, _ = events(response.data)
    assert {chunk["usage"] for chunk in chunks} == {None} and usage["choices"] == []
    assert usage["usage"] == {"prompt_tokens": 2, "completion_tokens": 16, "total_tokens": 18}


@BOTH_WAYS
def test_logprobs_equal_mesh_gen(server, program, stream):
    flags = ["--steps", 30, "--temperature", 3, "--seed", 1, "--samples", 2, "--top-logprobs", 64, "--json"]
    runs = program("mesh-gen")("--prompt", "a dog", *flags).records
    choices = server.choices(
        prompt="a dog", max_tokens=30, temperature=3, seed=1, n=2, logprobs=64, stream=stream
    )
    assert_same_runs(choices, runs)
    for choice, run in zip(choices, runs, strict=True):
        assert_same_logprobs(choice["logprobs"], run["tokens"], run)


@BOTH_WAYS
@pytest.mark.parametrize(("length", "steps", "top"), [(70, 0, 2), (70, 5, 2), (CONTEXT - 1, 1, 64)])
def test_echoed_logprobs_equal_mesh_score(server, program, stream, length, steps, top):
    prompt = list(range(length))
    body = {"prompt": prompt, "max_tokens": steps, "echo": True, "logprobs": top, "n": 2, "seed": 1}
    for choice in server.choices(**body, ignore_eos=True, stream=stream):
        tokens = prompt + choice["token_ids"]
        score = program("mesh-score").record("--ids", ids(tokens), "--per", "token", "--top-logprobs", top)
        assert_same_logprobs(choice["logprobs"], tokens, score)
        assert (choice["digest"], choice["text"]) == (score["digest"], spell(tokens).decode(errors="replace"))


def test_one_token_has_nothing_to_score(server):
    logprobs = server.choice(prompt="a", max_tokens=0, echo=True, logprobs=0)["logprobs"]
    assert logprobs == {"tokens": ["a"], "token_logprobs": [None], "top_logprobs": [None], "text_offset": [0]}


def test_offsets_count_characters(server):
    prompt = [*"é東".encode(), 0x80, 0xE2, 0x82, 256, 0]
    choice = server.choice(prompt=prompt, max_tokens=0, echo=True, logprobs=0)
    assert choice["text"] == "é東\ufffd\ufffd a\0"
    assert choice["logprobs"]["text_offset"] == [0, 0, 1, 1, 1, 2, 3, 3, 4, 6]


@BOTH_WAYS
def test_offsets_stay_within_a_text_that_a_stop_string_cuts(serve, server, stream):
    body = {"prompt": "a", "echo": True, "logprobs": 0, "temperature": 3, "seed": 2, "max_tokens": 40}
    whole = server.choice(**body)
    text, offsets = whole["text"], whole["logprobs"]["text_offset"]
    spans = [(offsets[i] + 1, offsets[i + 4]) for i in range(2, len(offsets) - 4)]
    start, end = next(span for span in spans if not {"\ufffd", "\0"} & set(text[span[0] - 1 : span[1]]))
    with serve("--backend", "ref") as slow:
        cut = slow.choice(**body, stop=text[start:end], stream=stream)
    count = len(cut["token_ids"]) + 1
    assert cut["text"] == text[:start] and offsets[count - 1] > start
    assert cut["logprobs"]["text_offset"] == [min(offset, start) for offset in offsets[:count]]


def test_a_streamed_echo_keeps_characters_whole(serve):
    body = {"prompt": [0xE2], "echo": True, "n": 50, "temperature": 100, "seed": 1, "max_tokens": 3}
    with serve("--backend", "ref", "--batch-size", 1) as slow:
        choices = slow.choices(**body, ignore_eos=True, stream=True)
    spelt = [spell([0xE2, *choice["token_ids"]]).decode(errors="replace") for choice in choices]
    assert [choice["text"] for choice in choices] == spelt
    assert any(0x80 <= choice["token_ids"][0] < 0xC0 for choice in choices)


def test_end_of_text_is_listed_but_not_spelt(serve, server, models, tmp_path):
    first = server.choice(prompt=[1, 2], temperature=0)["token_ids"][0]
    with serve("--model", copy_model(models / "tiny", tmp_path / "m", eos_token_id=first)) as ending:
        choice = ending.choice(prompt=[1, 2], temperature=0, max_tokens=1, echo=True, logprobs=1)
        assert len(ending.choice(prompt=[1, 2], temperature=0, ignore_eos=True)["token_ids"]) == 16
    assert (choice["text"], choice["finish_reason"]) == ("\1\2", "stop")
    assert [len(values) for values in choice["logprobs"].values()] == [3] * 4


def test_tokens_with_the_same_text_or_none_have_their_own_keys(serve, models, tmp_path):
    folder = copy_model(models / "tiny", tmp_path / "m")
    vocabulary = json.loads((folder / "vocab.json").read_text())
    del vocabulary["<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({**vocabulary, "<|endoftext|>": 1001}))
    (folder / "added_tokens.json").write_text(json.dumps({" a": END_OF_TEXT}))
    table = weights(folder, "wte.weight", "r+")
    table[END_OF_TEXT] = table[256]
    table.flush()
    with serve("--model", folder) as twins:
        logprobs = twins.choice(prompt=long_prompt(200), max_tokens=0, echo=True, logprobs=64)["logprobs"]
    assert any({" a", "token_id:999"} <= set(top) for top in logprobs["top_logprobs"][1:])


def test_a_model_without_a_tokenizer_takes_ids(serve, server, models):
    expected = server.choice(prompt=[1, 2], seed=1)
    with serve("--model", models / "bare") as bare:
        choice = bare.choice(prompt=[1, 2], seed=1, logprobs=1, stream=True, skip_special_tokens=True)
        bare.refuses({"prompt": "a"}, saying="needs a tokenizer")
        bare.refuses({"prompt": [1], "stop": "a"}, saying="needs a tokenizer")
        bare.refuses(None, "/tokenizer_info", saying="needs a tokenizer")
    assert (choice["text"], choice["digest"]) == (None, expected["digest"])
    assert choice["logprobs"]["tokens"] == [f"token_id:{token}" for token in expected["token_ids"]]


def test_a_failure_ends_one_request_alone(serve, server, models, tmp_path):
    folder = copy_model(models / "tiny", tmp_path / "m")
    add_to_weight(folder, "wpe.weight", 100 * 128, math.nan)
    body = {"prompt": [1], "max_tokens": 250, "n": 3, "ignore_eos": True}
    with serve("--model", folder, "--backend", "ref", "--batch-size", 1) as broken:
        assert broken.refuses(body, status=500, saying="NaN")["type"] == "server_error"
        broken.refuses({"prompt": long_prompt(101), "stream": True}, status=500, saying="NaN")
        *chunks, last = events(broken.call({**body, "stream": True}).data)
        assert chunks and "NaN" in last["error"]["message"]
        assert broken.choices(prompt="a", seed=1) == server.choices(prompt="a", seed=1)
        broken.wait_until_idle()


def test_neutral_values_change_nothing(server):
    neutral = {"best_of": 1, "presence_penalty": 0, "frequency_penalty": 0.0, "logit_bias": {}, "suffix": ""}
    absent = dict.fromkeys(["model", "max_tokens", "stop", "logprobs", "stream_options", "tools"])
    expected = server.choices(prompt="a", seed=1, n=2)
    assert server.choices(prompt="a", seed=1, n=2, user="me", **neutral, **absent) == expected


def test_vllms_spellings(server):
    body = {"prompt": "a dog", "seed": 1, "temperature": 2}
    for theirs, ours in [
        ({"repetition_penalty": 5, "temperature": 0}, {"repeat_penalty": 5, "temperature": 0}),
        ({"repetition_penalty": 5, "repeat_penalty": 5}, {"repeat_penalty": 5}),
        ({"top_k": -1}, {"top_k": 0}),
        ({"seed": -2}, {"seed": 2**64 - 2}),
        ({"seed": -(2**63)}, {"seed": 2**63}),
        ({"prompt": None}, {"prompt": ""}),
        ({"add_special_tokens": True, "skip_special_tokens": False}, {}),
    ]:
        assert server.choices(**{**body, **theirs}) == server.choices(**{**body, **ours})
    assert len({server.choice(prompt="a", seed=-1)["seed"] for _ in range(2)}) == 2
    server.refuses({**body, "repetition_penalty": 2, "repeat_penalty": 3}, saying="give only one")
    server.refuses({"seed": 1}, saying='"prompt" is missing')


@BOTH_WAYS
def test_special_tokens_can_be_left_out_of_the_text(server, stream):
    body = {"prompt": [END_OF_TEXT], "n": 100, "max_tokens": 30, "temperature": 100, "seed": 1, "echo": True}
    choices = server.choices(**body, ignore_eos=True, skip_special_tokens=True, stream=stream)
    assert any(END_OF_TEXT in choice["token_ids"] for choice in choices)
    for choice in choices:
        kept = [token for token in choice["token_ids"] if token != END_OF_TEXT]
        assert choice["text"] == spell([END_OF_TEXT, *kept]).decode(errors="replace")


def test_continuous_usage_is_that_of_each_events_choice(server):
    body = {"prompt": [[1, 2], [3]], "temperature": 0, "stream": True}
    options = {"continuous_usage_stats": True, "include_usage": True}
    *chunks, total, _ = events(server.call({**body, "stream_options": options}).data)
    made = [0, 0]
    for chunk in chunks:
        index = chunk["choices"][0]["index"]
        made[index] += len(chunk["choices"][0]["token_ids"])
        given = len(body["prompt"][index])
        assert list(chunk["usage"].values()) == [given, made[index], given + made[index]]
    assert total["usage"] == {"prompt_tokens": 3, "completion_tokens": sum(made), "total_tokens": 35}
    alone = events(server.call({**body, "stream_options": {"continuous_usage_stats": True}}).data)
    assert not any("usage" in chunk for chunk in alone)


REFUSED = {
    "prompt": [[None], ["a", None], 7, {}, [1000], [-1], [1.5], [1, "a"], ["a", 1], [[[1]]], [True]],
    "max_tokens": [-1, 1.5, "3", 2**40],
    "n": [0, 1025, True],
    "logprobs": [-1, 65, True],
    "temperature": [-1, "0.5", []],
    "top_p": [1.1],
    "top_k": [-2, -0.5],
    "repetition_penalty": [0, "1"],
    "add_special_tokens": [0],
    "skip_special_tokens": ["no"],
    "seed": [-(2**64), -1.5, 2**64],
    "echo": [1, "true"],
    "stop": ["", [1], "a\0", ["a"] * 65, "a" * 257],
    "stream_options": [True],
    "model": [1],
    "truncate_prompt_tokens": [0, -2, CONTEXT + 1, 1.5, True],
    "best_of": [2],
    "presence_penalty": [1e7],
    "frequency_penalty": [[1], "0"],
    "logit_bias": [[1], {"a": 5}, {"-1": 5}, {"1": "5"}, {"1": 1e39}, dict.fromkeys(range(1025), 1)],
    "min_tokens": [-1],
    "ban": ["", [1], "a" * 20000],
    "choice": [[""]],
    "eos_token": ["a", [-1], {}],
    "beams": [0, 33],
    "suffix": ["end"],
    "steps": [3],
    "messages": [[]],
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_parameter_is_named(server, name):
    for value in REFUSED[name]:
        error = server.refuses({"prompt": "a", name: value}, saying=name)
        assert (error["param"], error["type"]) == (name, "invalid_request_error")


def test_bad_bodies(server):
    for body, cause in [
        (b"", "empty"),
        (b"[1]", "must be a JSON object"),
        (b'{"prompt": "a"', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b"[" * 100, "nested"),
        ('{"prompt": "a"}'.encode("utf-16"), "UTF-8"),
    ]:
        server.refuses(body, saying=cause)
    marked = server.json(COMPLETIONS, b'\xef\xbb\xbf{\r\n"prompt": "a", "seed": 1}\r\n')
    assert marked["choices"] == server.choices(prompt="a", seed=1)


def test_the_work_of_one_request_is_bounded(server):
    error = server.refuses({"prompt": [[1], long_prompt(CONTEXT + 1)]}, saying="number 2: it has 257 tokens")
    assert error["code"] == "context_length_exceeded" and "max_length=257" in error["message"]
    server.refuses({"prompt": ["a", "b"], "n": 513}, saying="1026 choices")
    server.refuses({"prompt": [1], "n": 1024, "max_tokens": 10**9}, saying=f"{1024 * 257} tokens")
    server.refuses({"prompt": [1], "n": 1024, "max_tokens": 17, "logprobs": 64}, saying="log-probabilities")


@BOTH_WAYS
def test_truncation_keeps_the_end_of_each_prompt(server, stream):
    body = {"seed": 1, "n": 2, "echo": True, "logprobs": 1, "stream": stream}
    kept = server.choices(prompt=[long_prompt(300)[-3:], " a b c", [7]], **body)
    assert (
        server.choices(prompt=[long_prompt(300), "x y z a b c", [7]], truncate_prompt_tokens=3, **body)
        == kept
    )
    assert kept[2]["text"].startswith(" a b c")


def test_a_small_cache_changes_no_result(serve, server):
    body = {"prompt": [long_prompt(100), long_prompt(150)[::-1]], "n": 3, "max_tokens": 60, "seed": 1}
    with serve("--cache-mb", 1) as cramped:
        assert cramped.choices(**body) == server.choices(**body)
        assert cramped.metrics()["cache_evictions_total"] > 0


def test_models(server):
    (model,) = server.json("/v1/models")["data"]
    assert (model["id"], model["object"], model["context_length"]) == ("tiny", "model", CONTEXT)
    assert server.json("/v1/models/tiny") == model
    assert server.refuses(None, "/v1/models/other", status=404)["code"] == "model_not_found"
    server.refuses({"prompt": "a", "model": "tiny\0"}, status=404, saying="only 'tiny'")


@pytest.mark.parametrize(
    "names", [["distilgpt2", "distilbert/distilgpt2"], ["openai-community/gpt2", "gpt2"]]
)
def test_a_renamed_repository_goes_by_both_names(serve, names):
    with serve("--model-name", names[0]) as named:
        for name in names:
            assert named.json(COMPLETIONS, {"prompt": "a", "model": name})["model"] == names[0]
            assert named.json(f"/v1/models/{name}")["id"] == names[0]
        for other in ["someone/distilgpt2", "someone/gpt2", "gpt2-medium"]:
            named.refuses({"prompt": "a", "model": other}, status=404)


def test_a_text_is_refused_by_its_bytes_only_if_it_cannot_fit(serve, server, models, tmp_path):
    assert max(map(len, PIECES)) == len("<|endoftext|>")
    fullest = "<|endoftext|>" * CONTEXT
    assert server.json(COMPLETIONS, {"prompt": fullest})["usage"]["prompt_tokens"] == CONTEXT
    server.refuses({"prompt": fullest + "a"}, saying=f"{len(fullest) + 1} bytes")
    folder = shutil.copytree(models / "tiny", tmp_path / "m")
    swallowing = {str(END_OF_TEXT): {"content": "<|endoftext|>", "special": True, "lstrip": True}}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": swallowing}))
    with serve("--model", folder) as stripping:
        reply = stripping.json(COMPLETIONS, {"prompt": " " * len(fullest) + "<|endoftext|>"})
    assert reply["usage"]["prompt_tokens"] == 1


def test_the_tokenizer_routes(server, program):
    assert server.json("/tokenizer_info")["eos_token"] == "<|endoftext|>"
    text = 'Zürich 東京 "a"\r\n\0<|endoftext|>'
    tokens = program("mesh-gen").record("--prompt-file", "-", "--steps", 0, stdin=text)["prompt_tokens"]
    assert server.json("/tokenize", {"prompt": text, "add_special_tokens": False}) == {"tokens": tokens}
    assert server.json("/detokenize", {"tokens": tokens}) == {"prompt": text}
    assert server.json("/detokenize", {"tokens": [0xE2]}) == {"prompt": "\ufffd"}
    server.refuses({"prompt": [1]}, "/tokenize", saying='"prompt"')
    server.refuses({"tokens": [1000]}, "/detokenize", saying="1000")
    server.refuses({"tokens": [END_OF_TEXT] * 330_000}, "/detokenize", saying="spells more than")


def test_the_tokenizers_special_tokens_win_over_a_stale_config(serve, models, tmp_path):
    with serve(
        "--model", copy_model(models / "tiny", tmp_path / "m", bos_token_id=300, eos_token_id=300)
    ) as stale:
        assert stale.json("/tokenizer_info") == {"eos_token": "<|endoftext|>", "bos_token": "<|endoftext|>"}


def test_a_tokenizer_that_adds_bos(serve, models, tmp_path):
    folder = shutil.copytree(models / "tiny", tmp_path / "m")
    (folder / "tokenizer_config.json").write_text('{"add_bos_token": true, "add_prefix_space": true}')
    with serve("--model", folder) as adding:
        assert adding.json("/tokenize", {"prompt": "a"})["tokens"] == [END_OF_TEXT, 256]
        assert adding.json("/tokenize", {"prompt": "a", "add_special_tokens": False})["tokens"] == [256]
        for added, tokens in [(None, [END_OF_TEXT, 256]), (True, [END_OF_TEXT, 256]), (False, [256])]:
            assert adding.choice(prompt="a", seed=1, add_special_tokens=added) == adding.choice(
                prompt=tokens, seed=1
            )
        assert adding.choice(prompt="a", echo=True, max_tokens=0)["text"] == "a"
        assert adding.choice(prompt=[256], echo=True, max_tokens=0, logprobs=0)["logprobs"]["tokens"] == [
            " a"
        ]
