"""Seeded mixes of steering settings, made from what the model says unsteered, so that they matter."""

import random


def draw(seed, model, prompt, steps, beams):
    rng = random.Random(seed)
    plain = model.generate(prompt, steps=steps, ignore_eos=True, top_logprobs=4)
    tokens, likely = plain.tokens.tolist(), sorted(set(plain.top_tokens.ravel().tolist()))

    def text(ids):
        return model.tokenizer.decode_bytes(ids).decode("ascii", "ignore").replace("\0", "") or " a"

    def phrase():
        start = rng.randrange(steps // 2)
        return text(tokens[start : start + rng.randint(1, 4)])

    def allowed(generated):
        salt = sum(generated) + len(generated)
        return [token for token in range(model.info.vocabulary) if (token + salt) % 5 > 3 * (salt % 2)]

    def choices():
        first = text(rng.sample(likely, 2))
        texts = [first, first + text(rng.sample(likely, 2)), text(tokens[1:4]), text(rng.sample(likely, 3))]
        return [each.replace("<|endoftext|>", " end") for each in texts]  # a choice may hold no end token

    makers = [
        (0.5, "logit_bias", lambda: {t: rng.choice([-100, -2.5, 1.25, 3]) for t in rng.sample(likely, 6)}),
        (0.5, "ban", lambda: [phrase(), phrase(), phrase().strip() or "the"]),
        (0.4, "eos_token", lambda: [tokens[rng.randrange(2, steps)], *rng.sample(likely, rng.randint(0, 3))]),
        (0.4, "min_steps", lambda: rng.randint(1, steps)),
        (0.3, "presence_penalty", lambda: rng.choice([-0.5, 0.7, 2])),
        (0.3, "frequency_penalty", lambda: rng.choice([-0.25, 0.4, 1.5])),
        (0.3, "repeat_penalty", lambda: rng.choice([0.9, 1.3])),
        (0.4, "no_repeat_ngram", lambda: rng.randint(1, 4)),
        (0.2, "allowed_tokens", lambda: allowed),
        (0.2, "stop", lambda: ["e ", "ti"]),
        (0.6 * (beams > 1), "length_penalty", lambda: rng.choice([-0.5, 0, 0.6, 2])),
    ]
    if seed % 6 == 5:
        makers = [(1, "choice", choices), *(maker for maker in makers if "penalty" in maker[1])]
    return {"steps": steps, "beams": beams} | {name: make() for p, name, make in makers if rng.random() < p}


def banned_sequences(settings, encode):
    texts = settings.get("ban", [])
    return [encode(text) for text in texts + [" " + text for text in texts if not text[0].isspace()]]


def allowed_by(settings, encode, ends, generated):
    """None if any token is."""
    if "choice" not in settings:
        return settings["allowed_tokens"](generated) if "allowed_tokens" in settings else None
    rests = [
        ids[len(generated) :] for ids in map(encode, settings["choice"]) if ids[: len(generated)] == generated
    ]
    return [rest[0] for rest in rests if rest] + (ends if [] in rests else [])
