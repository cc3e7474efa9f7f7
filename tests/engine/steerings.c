#include "steerings.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "subject.h"

enum {
    VOCABULARY = 1000 /* every test model has at least these */
};

static bool chance(uint64_t *random, int percent) {
    return random_between(random, 1, 100) <= percent;
}

/* Few, about half or nearly all, depending on every token so far. */
static bool allow_by_hash(void *user, const int32_t *generated, size_t count, uint8_t *allowed) {
    (void)user;
    uint64_t hash = 1;
    for (size_t i = 0; i < count; i++) {
        hash = mesh_mix(hash + (uint64_t)generated[i]);
    }
    const uint64_t percent = (uint64_t[]){2, 50, 97}[hash % 3];
    for (uint64_t token = 0; token < VOCABULARY; token++) {
        allowed[token] = mesh_mix(hash + token) % 100 < percent;
    }
    return true;
}

/* Large biases on the first few ids make the texts, which are spelled with those, come up. */
static void draw_biases(uint64_t *random, steering_lists *lists, mesh_request *request) {
    const bool favors_letters = chance(random, 60);
    const int gap = chance(random, 20) ? 1 : 200;
    for (int token = 0; token < VOCABULARY; token += token < 20 ? 1 : random_between(random, 1, gap)) {
        const float bias =
            (float)random_between(random, -20, 20) / 10 + (favors_letters && token < 20 ? 30.0f : 0);
        lists->biases[request->logit_bias_count++] =
            (mesh_logit_bias){token, chance(random, 10) ? -INFINITY : bias};
    }
    request->logit_biases = lists->biases;
}

static void draw_endings(uint64_t *random, steering_lists *lists, mesh_request *request) {
    static const char *const choices[] = {"abcabdacbdab", "abcabd", "abcabdddcca", "dcdcdcdcdaab", "c"};
    request->ignore_eos = false;
    request->eos_tokens = lists->eos_tokens;
    request->eos_token_count = chance(random, 70) ? 2 : MESH_COUNT(lists->eos_tokens);
    for (size_t i = 0; i < request->eos_token_count; i++) {
        lists->eos_tokens[i] = random_between(random, 0, i == 0 ? 19 : VOCABULARY - 1);
    }
    request->min_steps = chance(random, 50) ? (size_t)random_between(random, 1, 8) : 0;
    request->choices = choices;
    request->choice_count = chance(random, 30) ? (size_t)random_between(random, 1, MESH_COUNT(choices)) : 0;
}

void draw_steering(uint64_t *random, bool may_slide, steering_lists *lists, mesh_request *request) {
    static const char *const bans[] = {"a", "abc", "bab", "ddcc", "cdcdab", "bbbbbb", "dadada"};
    if (chance(random, 60)) {
        draw_biases(random, lists, request);
    }
    if (chance(random, 40)) {
        draw_endings(random, lists, request);
    }
    request->bans = bans;
    request->ban_count = chance(random, 40) ? MESH_COUNT(bans) : 0;
    request->presence_penalty = chance(random, 30) ? 0.7f : 0;
    request->frequency_penalty = chance(random, 30) ? (float)random_between(random, -1, 3) / 4 : 0;
    request->no_repeat_ngram = chance(random, 40) ? random_between(random, 1, 4) : 0;
    request->allowed_tokens = chance(random, 15) ? allow_by_hash : NULL;
    request->slide = may_slide && request->observer == NULL && chance(random, 70);
    if (!request->slide && request->observer == NULL && chance(random, 30)) {
        request->beams = random_between(random, 2, 5);
        request->beam_rank = chance(random, 70) ? 0 : request->beams - 1;
        request->length_penalty = (float)random_between(random, -1, 4) / 2;
        request->temperature = 0;
    }
}
