"""Steering as users reach it: from Python, mesh-gen and records."""

import json
import threading

import numpy as np
import pytest
from programs import CONTEXT, END_OF_TEXT, batch_line, ids, jsonl, long_prompt

PROMPT = "the old man"
SETTINGS = {
    "biases": {"logit_bias": {"97": 2.5, "98": "-inf", "300": 100}, "frequency_penalty": 30},
    "bans": {"logit_bias": {"300": 100, "301": 90}, "ban": ["as", "atat"], "presence_penalty": 5},
    "choices": {"choice": [" yes", " yes please", " no"], "temperature": 5, "seed": 4},
    "endings": {"eos_token": [5, 300], "logit_bias": {"300": 100}, "min_steps": 4},
    "repeats": {"no_repeat_ngram": 1},
    "beams": {"beams": 3, "length_penalty": 0.5, "no_repeat_ngram": 2},
    "slide": {"slide": True, "steps": CONTEXT + 20, "ignore_eos": True},
}


def flags_of(settings):
    for name, value in settings.items():
        listed = map("{0[0]}={0[1]}".format, value.items()) if isinstance(value, dict) else value
        for item in listed if isinstance(value, dict | list) else [json.dumps(value)]:
            yield f"--{name.replace('_', '-')}={item}"


def verdicts(program, records, status=0):
    outcome = program("diff")("--replay", "-", "--json", stdin=jsonl(records), status=status)
    return [event["result"] for event in outcome.records if event["kind"] == "REPLAY"]


@pytest.fixture(scope="module")
def records(program):
    lines = [batch_line({"prompt": PROMPT, **settings}) for settings in SETTINGS.values()]
    outcome = program("gen")("--batch", "-", "--json", "--steps", 9, "--top-logprobs", 2, stdin=jsonl(lines))
    return dict(zip(SETTINGS, outcome.records, strict=True))


@pytest.mark.parametrize("name", SETTINGS)
def test_flags_lines_and_python_agree(program, model, records, name):
    settings, record = {"steps": 9, **SETTINGS[name]}, records[name]
    by_flags = program("gen").record("--prompt", PROMPT, "--top-logprobs", 2, *flags_of(settings))
    assert {"line": record["line"], **by_flags} == record
    assert record["format"] == 3 and {key: record[key] for key in settings} == settings
    generation = model.generate(PROMPT, **settings)
    assert (generation.tokens.tolist(), generation.digest) == (record["tokens"], record["digest"])
    assert record["tokens"] != model.generate(PROMPT, steps=settings["steps"]).tokens.tolist()
    assert "".join(piece.text for piece in model.stream(PROMPT, **settings)) == record["text"]


def test_endings(records):
    assert (records["endings"]["tokens"][4:], records["endings"]["finish_reason"]) == ([300], "eos")
    assert records["choices"]["text"] in SETTINGS["choices"]["choice"]
    assert records["choices"]["tokens"][-1] == END_OF_TEXT


def test_records_replay_and_show_a_changed_setting(program, records):
    assert verdicts(program, records.values()) == ["same"] * len(records)
    changed = [
        {**records["biases"], "frequency_penalty": 0},
        {**records["bans"], "ban": []},
        {**records["endings"], "min_steps": 1},
        {**records["beams"], "beam_rank": 1},
        {**records["slide"], "steps": CONTEXT},
        {**records["beams"], "logprobs": [0] * len(records["beams"]["tokens"])},
    ]
    assert verdicts(program, changed, 1) == ["different_tokens"] * 4 + [
        "different_digest",
        "different_scores",
    ]


def test_an_unsteered_record_keeps_format_1_and_its_meaning(program):
    record = program("gen").record("--prompt", PROMPT, "--steps", 5, "--beams", 1, "--min-steps", 0)
    assert record["format"] == 1 and "beams" not in record
    assert verdicts(program, [{**record, "choice": 2, "beams": "oak"}]) == ["same"]


def test_a_line_replaces_the_lists_of_the_flags(program):
    lines = [{"prompt": PROMPT}, {"prompt": PROMPT, "steering": {"choice": "b"}}, {"prompt": PROMPT}]
    many = [f"--choice=a{i}" for i in range(200)]
    texts = [r["text"] for r in program("gen")("--batch", "-", "--json", *many, stdin=jsonl(lines)).records]
    assert texts[0] == texts[2] and texts[0][0] == "a" and texts[1] == "b"


def test_a_lines_own_fields_stay_its_own(program):
    own = {"choice": "b", "slide": 3, "ban": True, "steering": "left"}
    plain, beside = (
        program("gen")("--batch", "-", "--json", "--steps=3", stdin=jsonl([{"prompt": PROMPT, **fields}]))
        for fields in ({}, own)
    )
    assert beside.records == [{**plain.records[0], "extra": own}]
    assert 'did you mean "choice" inside "steering"?' in beside.errors
    assert "it steers only as an object" in beside.errors


@pytest.mark.parametrize(
    ("steering", "message"),
    [('{"bans": "a"}', 'no field "bans"'), ('{"presence_penalty": NaN}', "must not be NaN")],
)
def test_a_mistake_inside_steering_fails_its_line(program, steering, message):
    line = f'{{"prompt": "a", "steering": {steering}}}'
    assert message in program("gen")("--batch", "-", "--json", stdin=line, status=2).records[0]["error"]


def test_samples_are_the_best_beams_and_may_slide(program, model):
    beams = program("gen")("--prompt", PROMPT, "--json", "--steps=5", "--beams=3", "--samples=3").records
    assert [record["beam_rank"] for record in beams] == [0, 1, 2]
    assert len({record["digest"] for record in beams}) == 3 and verdicts(program, beams) == ["same"] * 3
    settings = {"steps": 4, "slide": True, "temperature": 1.0}
    for sample in model.generate(long_prompt(CONTEXT), samples=3, seed=1, **settings):
        assert sample.digest == model.generate(long_prompt(CONTEXT), seed=sample.seed, **settings).digest


@pytest.mark.parametrize(
    "obstacle", [{"ban": "!"}, {"ban": "Q!"}, {"ban": "Q!Z"}, {"logit_bias": {90: -np.inf}}, {"min_steps": 4}]
)
def test_a_choice_that_cannot_be_finished_is_not_begun(model, obstacle):
    settings = {"choice": ["Q!Z", "X?X?X"], "steps": 9, "logit_bias": {ord("Q"): 100}}
    assert model.generate(PROMPT, **settings).text == "Q!Z"
    biases = settings["logit_bias"] | obstacle.get("logit_bias", {})
    assert model.generate(PROMPT, **settings | obstacle | {"logit_bias": biases}).text == "X?X?X"


def test_a_choice_may_take_all_the_steps_but_no_more(model):
    assert model.generate(PROMPT, choice="Q!Z", steps=3, min_steps=5).text == "Q!Z"
    with pytest.raises(ValueError, match="3 tokens, but the context has room for only 2"):
        model.generate(long_prompt(CONTEXT - 1), choice="Q!Z")


def test_a_beam_that_was_not_found_shows_no_text(program):
    flags = ["--choice=a", "--choice=b", "--beams=4", "--samples=4"]
    outcome = program("gen")("--prompt", PROMPT, *flags, status=2)
    assert sorted(outcome.text.splitlines()) == ["---", PROMPT + "a", PROMPT + "b"]
    assert "ask for at most 2" in outcome.errors and "line 1" not in outcome.errors


def test_a_replay_notes_the_settings_that_it_ignores(program, records):
    line = jsonl([records["bans"]])
    errors = program("diff")("--replay", "-", "--ban", "dog", "--top-k", 3, stdin=line).errors
    assert "--ban is ignored" in errors and "--top-k is ignored" in errors
    assert "ignored" not in program("diff")("--replay", "-", stdin=line).errors


def test_a_search_ends_with_the_context(program):
    record = program("gen").record("--ids", ids(long_prompt(CONTEXT - 1)), "--beams", 2, "--logprobs")
    assert (len(record["logprobs"]), record["finish_reason"]) == (2, "context_full")


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["--logit-bias", "dog=5"], "as in 50256=-100, not 'dog=5'"),
        (["--logit-bias", "5=inf"], "a logit bias must be a number"),
        (["--logit-bias", "1000=1"], "id 1000, outside the model's vocabulary"),
        (["--ban", ""], "--ban must not be empty"),
        (["--eos-token", "."], "--eos-token must list token ids"),
        (["--choice", "a", "--ban", "a"], "no choice is left"),
        (["--choice", "a", "--logit-bias", f"{END_OF_TEXT}=-inf"], "no choice is left"),
        (["--choice", "a.b", "--eos-token", "46"], "'a.b' holds the end token 46"),
        (["--choice", "a", "--choice", "1 2 3", "--steps", "2"], "the request may generate only 2"),
        (["--logit-bias", "13=5,11=2"], "repeat the flag"),
        (["--logit-bias", "13=5", "--logit-bias", "11=1", "--logit-bias", "13=2"], "token 13 has more"),
        (["--choice", "a", "--min-steps", "3", "--beams", "2"], "no choice is left"),
        (["--choice", "a", "--beams", "2", "--samples", "2"], "found only 1 continuation"),
        (["--beams", "2", "--samples", "3"], "cannot be more"),
        (["--beams", "2", "--temperature", "1"], "does not sample"),
        (["--slide", "--logits", "unused.npy"], "so not --slide"),
        (["--num-beams", "2"], "did you mean --beams?"),
    ],
)
def test_mesh_gen_names_what_is_wrong(program, arguments, saying):
    program("gen").refuses("--prompt", PROMPT, *arguments, saying=saying)


@pytest.mark.parametrize(
    ("settings", "error", "saying"),
    [
        ({"logit_bias": [1]}, TypeError, "a mapping"),
        ({"logit_bias": {"dog": 1}}, TypeError, "a token id of logit_bias"),
        ({"logit_bias": {1: 1e39}}, ValueError, "finite in float32"),
        ({"ban": [[1, 2]]}, TypeError, "a banned text must be str or bytes"),
        ({"choice": []}, ValueError, "nothing to choose"),
        ({"eos_token": 1000}, ValueError, "outside the vocabulary"),
        ({"beams": 2, "samples": 3}, ValueError, "2 beams give at most 2 samples"),
        ({"allowed_tokens": [1]}, TypeError, "a function"),
        ({"allowed_tokens": lambda _: []}, ValueError, "no token is left at step 1"),
        ({"allowed_tokens": lambda _: [1000]}, ValueError, "outside the vocabulary"),
        ({"allowed_tokens": lambda _: np.ones(5, bool)}, ValueError, r"a mask of shape \(5,\)"),
    ],
)
def test_python_names_what_is_wrong(model, settings, error, saying):
    with pytest.raises(error, match=saying):
        model.generate(PROMPT, **settings)


def test_a_callback_may_give_ids_a_mask_or_none(model):
    answers = [[7], {8}, np.array([9]), np.arange(1000) == 10, range(11, 12), iter([12]), None]
    tokens = model.generate(PROMPT, steps=7, allowed_tokens=lambda made: answers[len(made)]).tokens.tolist()
    rest = model.generate([*model.tokenizer.encode(PROMPT), *range(7, 13)], steps=1).tokens.tolist()
    assert tokens == [*range(7, 13), *rest]
    assert model.generate(PROMPT, choice=["a", "b"], allowed_tokens=lambda _: [97, END_OF_TEXT]).text == "a"


@pytest.mark.parametrize("beams", [1, 3])
def test_a_record_holds_the_answers_of_its_callback(program, model, beams):
    def allowed(made):
        return [3, *range(10 + sum(made) % 7, 20), 999]

    record = model.generate(PROMPT, steps=6, min_steps=6, beams=beams, allowed_tokens=allowed).mesh
    assert record["allowed_tokens"][0] == "3 10-19 999" and len(record["allowed_tokens"]) == 1 + 5 * beams
    assert verdicts(program, [record]) == ["same"]
    assert verdicts(program, [{**record, "allowed_tokens": ["500"]}], 1) == ["different_tokens"]
    program("diff").refuses(
        "--replay", "-", stdin=jsonl([{**record, "allowed_tokens": ["3-"]}]), saying="13 198"
    )


def test_what_a_callback_raises_reaches_its_own_caller(model):
    def fail(made):
        return {0: None}[len(made)]

    with pytest.raises(KeyError):
        model.generate(PROMPT, allowed_tokens=fail)
    with pytest.raises(KeyError):
        list(model.stream(PROMPT, allowed_tokens=fail))
    items = [{"prompt": PROMPT, "allowed_tokens": fail}, PROMPT]
    failed, plain = model.generate_batch(items, steps=4, return_exceptions=True)
    assert isinstance(failed, KeyError) and plain.digest == model.generate(PROMPT, steps=4).digest
    with pytest.raises(RuntimeError, match="must not run the model"):
        model.generate(PROMPT, allowed_tokens=lambda _: model.generate(PROMPT).tokens)


def test_threads_run_each_others_callbacks(model):
    found = {}

    def work(first):
        found[first] = model.generate(
            PROMPT, steps=30, allowed_tokens=lambda made: [first + len(made)]
        ).tokens

    threads = [threading.Thread(target=work, args=[first]) for first in (0, 100, 200)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(found[first].tolist() == list(range(first, first + 30)) for first in (0, 100, 200))
