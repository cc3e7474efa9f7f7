"""Steered greedy decoding and beam search beside transformers. `tools/test --reference` runs this."""

import collections

import pytest
import steerings

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PROMPTS = ["The dog", "In 1969, the first people to", "She said no, no, no. He said", "def main():\n"]
STEPS = 14
END_OF_TEXT = 50256


@pytest.fixture(scope="module", params=["gpt2", "distilgpt2"])
def pair(request, meshlm):
    folder = request.getfixturevalue(request.param)
    theirs = transformers.GPT2LMHeadModel.from_pretrained(folder).float().eval().requires_grad_(False)
    with meshlm.Model(folder, threads=torch.get_num_threads()) as ours:
        yield ours, theirs, transformers.AutoTokenizer.from_pretrained(folder)


def openai_penalties(settings, given):
    """transformers has none, so this is OpenAI's formula."""

    def process(ids, scores):
        scores = scores.clone()
        for row, sequence in zip(scores, ids, strict=True):
            for token, count in collections.Counter(sequence[given:].tolist()).items():
                row[token] -= count * settings.get("frequency_penalty", 0) + settings.get(
                    "presence_penalty", 0
                )
        return scores

    return process


def their_arguments(settings, tokenizer, given):
    ends = settings.get("eos_token", [END_OF_TEXT])

    def allowed(_, ids):
        """A beam that has left the choices is dead already, but must be given something."""
        return steerings.allowed_by(settings, tokenizer.encode, ends, ids[given:].tolist()) or ends

    arguments = {
        "do_sample": False,
        "max_new_tokens": settings["steps"],
        "num_beams": settings["beams"],
        "length_penalty": settings.get("length_penalty"),
        "sequence_bias": [[[token], float(bias)] for token, bias in settings.get("logit_bias", {}).items()],
        "bad_words_ids": steerings.banned_sequences(settings, tokenizer.encode),
        "eos_token_id": ends,
        "pad_token_id": END_OF_TEXT,
        "min_new_tokens": settings.get("min_steps"),
        "repetition_penalty": settings.get("repeat_penalty"),
        "no_repeat_ngram_size": settings.get("no_repeat_ngram"),
        "stop_strings": settings.get("stop"),
        "tokenizer": tokenizer,
        "prefix_allowed_tokens_fn": allowed if settings.keys() & {"choice", "allowed_tokens"} else None,
        "logits_processor": transformers.LogitsProcessorList([openai_penalties(settings, given)]),
    }
    return {name: value for name, value in arguments.items() if value is not None and value != []}


@pytest.mark.parametrize("seed", range(30))
def test_tokens_equal_those_of_transformers(pair, seed):
    ours, theirs, tokenizer = pair
    prompt = tokenizer.encode(PROMPTS[seed % len(PROMPTS)])
    beams = [1, 4, 1, 2, 5][seed % 5]
    settings = steerings.draw(seed, ours, prompt, STEPS, beams)
    arguments = their_arguments(settings, tokenizer, len(prompt))
    samples = min(beams, 2)
    ids = torch.tensor([prompt])
    expected = theirs.generate(
        ids, attention_mask=torch.ones_like(ids), num_return_sequences=samples, **arguments
    )
    for generation, row in zip(ours.generate(prompt, samples=samples, **settings), expected, strict=True):
        tokens, padded = generation.tokens.tolist(), row[len(prompt) :].tolist()
        assert padded == tokens + [END_OF_TEXT] * (len(padded) - len(tokens)), settings
