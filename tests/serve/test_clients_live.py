"""Other people's clients, with the real GPT-2. `tools/test --reference` runs this."""

import json

import pytest
from serving import CHAT, DIALOGPT

KEY = "sesame"
DOG = " was found in a field near the intersection of West and West Streets.\n\nThe dog"
TURNS = [("system", "Be brief."), ("user", "Grüß dich 🙂"), ("assistant", "Hello."), ("user", "Who are you?")]
QUESTIONS = [
    ("The capital of France is", ["Paris", "a banana", "Zürich"]),
    ("One, two, three, four,", ["five", "seven", "3½"]),
    ("She poured the milk into a", ["glass", "mountain", "東京"]),
    ("The president of the United", ["States", "Kingdom of cats"]),
    ("Thank you very", ["much", "little , is n't it ?"]),
    ("The opposite of hot is", ["cold", "green 🙂"]),
]
TASKS = {
    "multiple_choice": {"doc_to_choice": "answers", "doc_to_target": 0, "metric_list": [{"metric": "acc"}]},
    "loglikelihood": {"doc_to_target": " {{answers[0]}}", "metric_list": [{"metric": "acc"}]},
    "loglikelihood_rolling": {"doc_to_target": "question", "metric_list": [{"metric": "word_perplexity"}]},
    "generate_until": {
        "doc_to_target": " {{answers[0]}}",
        "generation_kwargs": {"until": [",", "."], "max_gen_toks": 12, "do_sample": False},
        "metric_list": [{"metric": "exact_match"}],
    },
}


@pytest.fixture(scope="module")
def real(serve, gpt2):
    with serve("--model", gpt2, "--model-name", "gpt2", env={"MESH_API_KEY": KEY}) as server:
        yield server


@pytest.fixture(scope="module")
def answer(program, gpt2):
    """What mesh-gen makes of TURNS."""
    joined = "".join(f"{text}<|endoftext|>" for _, text in TURNS)
    return program("mesh-gen").record("--model", gpt2, "--prompt", joined, "--steps", 8, "--top-logprobs", 2)


@pytest.fixture(autouse=True)
def keep_to_this_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def test_the_openai_client(request):
    openai = pytest.importorskip("openai")
    url = request.getfixturevalue("real").url + "/v1"
    client = openai.OpenAI(base_url=url, max_retries=0)
    assert [model.id for model in client.models.list()] == [client.models.retrieve("gpt2").id] == ["gpt2"]

    def create(**options):
        return client.completions.create(
            **{"model": "gpt2", "prompt": "The dog", "max_tokens": 18, "temperature": 0, **options}
        )

    reply = create(logprobs=2)
    (choice,) = reply.choices
    assert (choice.text, choice.finish_reason, choice.digest) == (DOG, "length", "0df888cc699107f9")
    assert "".join(choice.logprobs.tokens) == DOG and reply.usage.total_tokens == 20
    *chunks, last = create(stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].text for chunk in chunks) == DOG and last.usage == reply.usage
    assert len(chunks) > 1 and chunks[-1].choices[0].digest == choice.digest

    for stop, text in [("nd in a", " was fou"), (" found out", DOG)]:
        assert create(stop=stop).choices[0].text == text
        assert "".join(chunk.choices[0].text for chunk in create(stop=stop, stream=True)) == text
    emoji = {"prompt": "🙂" * 8, "max_tokens": 4}
    assert create(**emoji).choices[0].token_ids[0] == 8582
    assert "".join(chunk.choices[0].text for chunk in create(**emoji, stream=True)) == "🙂🙂"
    assert (
        len({choice.text for choice in create(temperature=1, seed=1, n=3, extra_body={"top_k": 40}).choices})
        == 3
    )

    biased = {"logit_bias": {3290: 100, 3797: 98}, "max_tokens": 20}
    assert set(create(**biased).choices[0].token_ids) <= {3290, 3797}
    assert set(create(**biased, presence_penalty=2, frequency_penalty=2).choices[0].token_ids) == {3290, 3797}

    with pytest.raises(openai.BadRequestError) as refusal:
        create(suffix="end")
    assert refusal.value.param == "suffix"
    with pytest.raises(openai.NotFoundError):
        create(model="gpt2-xl")
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=url, api_key="wrong").models.list()


def test_the_openai_client_chats(request):
    openai = pytest.importorskip("openai")
    url, answer = request.getfixturevalue("real").url + "/v1", request.getfixturevalue("answer")
    # The client then checks each reply against its types.
    chat = openai.OpenAI(base_url=url, max_retries=0, _strict_response_validation=True).chat.completions
    messages = [{"role": role, "content": text} for role, text in TURNS]
    body = {"model": "gpt2", "messages": messages, "max_completion_tokens": 8, "temperature": 0}

    reply = chat.create(**body, logprobs=True, top_logprobs=2)
    (choice,) = reply.choices
    assert (choice.message.role, choice.message.content) == ("assistant", answer["text"])
    assert (choice.finish_reason, choice.digest) == ("length", answer["digest"])
    tops = [[other.logprob for other in token.top_logprobs] for token in choice.logprobs.content]
    assert tops == answer["top_logprobs"] and reply.usage.prompt_tokens == len(answer["prompt_tokens"])

    *chunks, last = chat.create(**body, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == answer["text"]
    assert len(chunks) > 1 and chunks[-1].choices[0].digest == answer["digest"] and last.usage == reply.usage
    with chat.stream(**body, logprobs=True, top_logprobs=2) as stream:
        for _ in stream:
            pass
        (joined,) = stream.current_completion_snapshot.choices
    assert (joined.message.role, joined.message.content) == ("assistant", answer["text"])
    assert joined.logprobs.model_dump() == choice.logprobs.model_dump()

    follow_up = [*messages, choice.message, {"role": "user", "content": "Go on."}]
    assert chat.create(**{**body, "messages": follow_up}).usage.prompt_tokens > reply.usage.total_tokens
    with pytest.raises(openai.BadRequestError) as refusal:
        chat.create(**body, tools=[{"type": "function", "function": {"name": "add"}}])
    assert refusal.value.param == "tools"


def test_a_chat_has_the_tokens_of_dialogpts_template(request, gpt2):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(gpt2)
    messages = [{"role": role, "content": text} for role, text in TURNS]
    expected = tokenizer.apply_chat_template(messages, chat_template=DIALOGPT, return_dict=False)
    reply = request.getfixturevalue("real").json(
        CHAT, {"messages": messages, "max_tokens": 1}, headers={"Authorization": f"Bearer {KEY}"}
    )
    assert reply["mesh"]["runs"][0]["prompt_tokens"] == expected


def test_langchain_completes(request):
    langchain = pytest.importorskip("langchain_openai")
    url = request.getfixturevalue("real").url + "/v1"
    model = langchain.OpenAI(base_url=url, model="gpt2", max_tokens=18, temperature=0, max_retries=0)
    assert model.invoke("The dog") == DOG and model.invoke("The dog", stop=[" in"]) == " was found"
    pieces = list(model.stream("The dog"))
    assert len(pieces) > 1 and "".join(pieces) == DOG
    assert model.batch(["The dog", "The dog was"], stop=[" in"]) == [" was found", " found"]


def test_langchain_chats(request):
    langchain = pytest.importorskip("langchain_openai")
    url, answer = request.getfixturevalue("real").url + "/v1", request.getfixturevalue("answer")
    model = langchain.ChatOpenAI(base_url=url, model="gpt2", max_tokens=8, temperature=0, max_retries=0)
    reply = model.invoke(TURNS)
    assert (reply.content, reply.response_metadata["finish_reason"]) == (answer["text"], "length")
    assert reply.usage_metadata["input_tokens"] == len(answer["prompt_tokens"])
    first, *rest = model.stream(TURNS, stream_usage=True)
    joined = sum(rest, first)
    assert len(rest) > 2 and (joined.content, joined.usage_metadata) == (reply.content, reply.usage_metadata)
    follow_up = model.invoke([*TURNS, reply, ("user", "Go on.")])
    assert follow_up.usage_metadata["input_tokens"] > reply.usage_metadata["total_tokens"]


def test_prometheus_reads_the_metrics(request):
    parser = pytest.importorskip("prometheus_client.parser")
    server = request.getfixturevalue("server")
    server.choices(prompt="a")
    server.wait_for(completion_seconds_count=1)
    families = list(parser.text_string_to_metric_families(server.call(path="/metrics").data.decode()))
    assert {family.type for family in families} == {"counter", "gauge", "histogram"}
    assert all(family.samples and family.documentation for family in families)


def test_lm_evaluation_harness_agrees_with_its_own_backend(request, gpt2, tmp_path):
    lm_eval = pytest.importorskip("lm_eval")
    server = request.getfixturevalue("real")
    url = server.url + "/v1/completions"
    data = tmp_path / "questions.jsonl"
    data.write_text("".join(json.dumps({"question": q, "answers": a}) + "\n" for q, a in QUESTIONS))
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}},
        "test_split": "test",
    }
    for kind, task in TASKS.items():
        config = {"task": kind, "output_type": kind, "doc_to_text": "question", **common, **task}
        (tmp_path / f"{kind}.yaml").write_text(json.dumps(config))

    def evaluate(model, arguments):
        manager = pytest.importorskip("lm_eval.tasks").TaskManager(
            include_path=str(tmp_path), include_defaults=False
        )
        outcome = lm_eval.simple_evaluate(
            model, arguments, list(TASKS), batch_size=4, device="cpu", task_manager=manager, bootstrap_iters=0
        )
        samples = outcome["samples"]
        answers = {kind: [item for doc in samples[kind] for (item,) in doc["resps"]] for kind in TASKS}
        return outcome["results"], answers

    served = f"model=gpt2,base_url={url},max_length=1025,auth_token={KEY}"
    results, ours = evaluate("local-completions", served)
    metrics = server.call(path="/metrics", headers={"Authorization": f"Bearer {KEY}"}).data
    assert b'route="/tokenize",status="200"' in metrics
    their_results, theirs = evaluate("hf", f"pretrained={gpt2},dtype=float32")
    print(results, their_results, ours, theirs, sep="\n")

    # The two compute in different orders, so sums of log-probabilities agree closely but not exactly.
    for kind in ["multiple_choice", "loglikelihood"]:
        assert [total for total, _ in ours[kind]] == pytest.approx(
            [total for total, _ in theirs[kind]], abs=1e-3
        )
        assert [greedy for _, greedy in ours[kind]] == [greedy for _, greedy in theirs[kind]]
        assert {greedy for _, greedy in ours[kind]} == {False, True}
        assert results[kind]["acc,none"] == their_results[kind]["acc,none"]
    assert ours["loglikelihood_rolling"] == pytest.approx(theirs["loglikelihood_rolling"], abs=1e-3)
    assert ours["generate_until"] == theirs["generate_until"] and len(ours["generate_until"]) == len(
        QUESTIONS
    )
