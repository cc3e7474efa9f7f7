"""Steering, beam search and sliding as docs/reference/numerics.md has them, written again in NumPy."""

import collections

import numpy as np
import pytest
import steerings
from definitions import F, exp, log, mass, noise
from programs import CONTEXT, END_OF_TEXT, long_prompt, spell

PROMPT = long_prompt(6)
STEPS = 10


def ends_of(settings):
    return settings.get("eos_token", [END_OF_TEXT])


def steer(values, settings, model, sequence, generated):
    def encode(text):
        return model.tokenizer.encode(text).tolist()

    z = values.copy()
    for token, bias in settings.get("logit_bias", {}).items():
        z[token] += F(bias)
    penalty = F(settings.get("repeat_penalty", 1))
    for token in set(sequence):
        z[token] = z[token] * penalty if z[token] < 0 else z[token] / penalty
    frequency, presence = F(settings.get("frequency_penalty", 0)), F(settings.get("presence_penalty", 0))
    for token, count in collections.Counter(sequence[max(0, len(sequence) - len(generated)) :]).items():
        z[token] -= F(count) * frequency + presence

    phrases = steerings.banned_sequences(settings, encode)
    if size := settings.get("no_repeat_ngram"):
        phrases += [sequence[i : i + size] for i in range(len(sequence) - size + 1)]
    z[[last for *start, last in phrases if not start or sequence[-len(start) :] == start]] = -np.inf
    if len(generated) < settings.get("min_steps", 0):
        z[ends_of(settings)] = -np.inf
    allowed = steerings.allowed_by(settings, encode, ends_of(settings), generated)
    return z if allowed is None else np.where(np.isin(np.arange(len(z)), allowed), z, F(-np.inf))


def has_ended(settings, generated):
    stops = any(stop.encode() in spell(generated) for stop in settings.get("stop", []))
    return stops or len(generated) == settings["steps"] or generated[-1] in ends_of(settings)


def generate(model, prompt, settings):
    sequence, generated = list(prompt), []
    while not generated or not has_ended(settings, generated):
        sequence = sequence[-CONTEXT // 2 :] if len(sequence) > CONTEXT else sequence
        z = steer(model.logits(sequence)[-1], settings, model, sequence, generated)
        if "temperature" in settings:
            drawn = noise(settings["seed"], len(prompt) + len(generated), len(z))
            z = (z - z.max()) / F(settings["temperature"]) + drawn
        generated.append(int(z.argmax()))
        sequence.append(generated[-1])
    return generated


def search(model, settings):
    width = settings["beams"]
    considered = max(2, 1 + len(ends_of(settings))) * width

    def final(score, tokens):
        return score / exp(F(settings.get("length_penalty", 1)) * log(len(tokens)))[0]

    beams, ended = [(F(0), [])], []
    while beams:
        candidates = []
        for score, tokens in beams:
            logits = model.logits(PROMPT + tokens)[-1]
            gaps = logits - logits.max()
            logprobs = gaps - log(F(mass(exp(gaps)).sum()) * F(2.0**-40))[0]
            z = steer(logprobs, settings, model, PROMPT + tokens, tokens)
            offered = sorted(np.argsort(-z, kind="stable")[: min(considered, 64)].tolist())
            candidates += [(score + z[token], [*tokens, token]) for token in offered if z[token] > -np.inf]
        candidates = sorted(candidates, key=lambda candidate: -candidate[0])[:considered]
        ended += [(final(*each), each[1]) for each in candidates[:width] if has_ended(settings, each[1])]
        ended = sorted(ended, key=lambda each: -each[0])[:width]
        beams = [each for each in candidates if not has_ended(settings, each[1])][:width]
        if beams and len(ended) == width and final(*beams[0]) <= ended[-1][0]:
            break
    return [tokens for _, tokens in ended]


@pytest.mark.parametrize("seed", range(24))
def test_each_choice_is_as_defined(model, seed):
    settings = steerings.draw(seed, model, PROMPT, STEPS, 1)
    settings |= {"temperature": 1.5, "seed": seed} if seed % 4 == 3 else {}
    assert model.generate(PROMPT, **settings).tokens.tolist() == generate(model, PROMPT, settings)


@pytest.mark.parametrize("seed", range(100, 118))
def test_the_search_is_as_defined(model, seed):
    settings = steerings.draw(seed, model, PROMPT, STEPS, 2 + seed % 3)
    expected = search(model, settings)
    found = model.generate(PROMPT, samples=len(expected), logprobs=seed % 2 == 0, **settings)
    assert [generation.tokens.tolist() for generation in found] == expected
    scored = model.score(found[0].tokens, context=PROMPT)
    assert found[0].digest == scored.digest
    assert seed % 2 or np.array_equal(found[0].logprobs, scored.logprobs)


def test_sliding_is_as_defined(model):
    prompt = long_prompt(CONTEXT - 2)
    settings = {"steps": 8, "temperature": 1.0, "seed": 3, "no_repeat_ngram": 1, "frequency_penalty": 1.0}
    slid = model.generate(prompt, slide=True, **settings)
    assert (slid.tokens.tolist(), slid.finish_reason) == (generate(model, prompt, settings), "length")
    assert model.generate(prompt, **settings).tokens.tolist() == slid.tokens[:3].tolist()


def test_each_later_slide_keeps_half_a_context_too(model):
    prompt = long_prompt(CONTEXT)
    slid = model.generate(
        prompt, slide=True, steps=300, temperature=1.0, seed=1, ignore_eos=True, logprobs=True
    )
    tokens, half = prompt + slid.tokens.tolist(), CONTEXT // 2
    assert len(slid.tokens) == 300
    for first in range(CONTEXT + 1, len(tokens), half + 1):
        expected = model.score(tokens[first : first + half], context=tokens[first - half : first]).logprobs
        assert np.array_equal(slid.logprobs[first - CONTEXT :][:half], expected)
