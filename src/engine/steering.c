/* Checks a request's steering, tokenizes its texts, and prepares what is the same at every step. */
#include "engine/steering.h"

#include "base/memory.h"
#include "base/options.h"

enum {
    MAX_LISTED = 4096 /* bans, choices or end tokens */
};

int mesh_most_adjustments(const mesh_model_info *info) {
    const int constant = info->vocabulary + 2 * MAX_LISTED;
    const int eos = mesh_max(MAX_LISTED, (int)info->eos_token_count);
    return constant + 2 * info->context_length + 2 * eos + MAX_LISTED + info->vocabulary / 2;
}

static int most_adjustments_of(const mesh_steering *steering, int context_length) {
    const mesh_request *request = steering->request;
    const bool counts = request->presence_penalty != 0 || request->frequency_penalty != 0;
    return (int)request->logit_bias_count + steering->bans.count + (counts ? context_length : 0) +
           (request->no_repeat_ngram > 0 ? context_length : 0) +
           (request->min_steps > 0 ? steering->eos_count : 0) +
           (steering->choices.count > 0 ? steering->choices.count + steering->eos_count : 0) +
           (request->allowed_tokens != NULL ? steering->vocabulary / 2 : 0);
}

static mesh_status check_list(const void *list, size_t count, int most, const char *name) {
    if (count > (size_t)most) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "there are %zu %s, and the most is %d", count, name, most);
    }
    return count > 0 ? mesh_require(list, name) : MESH_OK;
}

static mesh_status check_token(const mesh_steering *steering, int32_t token, const char *what) {
    if (token < 0 || token >= steering->vocabulary) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s has the id %d, outside the model's vocabulary of %d", what,
                         token, steering->vocabulary);
    }
    return MESH_OK;
}

static mesh_status take_eos_tokens(mesh_steering *steering, const mesh_model_info *info) {
    const mesh_request *request = steering->request;
    MESH_TRY(check_list(request->eos_tokens, request->eos_token_count, MAX_LISTED, "eos_tokens"));
    if (request->ignore_eos && request->eos_token_count > 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "ignore_eos would ignore the given eos_tokens; give only one");
    }
    const bool given = request->eos_token_count > 0;
    const size_t count = request->ignore_eos ? 0 : given ? request->eos_token_count : info->eos_token_count;
    steering->eos_tokens = mesh_allocate(count, sizeof *steering->eos_tokens);
    if (steering->eos_tokens == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (size_t i = 0; i < count; i++) {
        const int32_t token = given ? request->eos_tokens[i] : info->eos_tokens[i];
        MESH_TRY(given ? check_token(steering, token, "an end token") : MESH_OK);
        if (token >= 0 && token < steering->vocabulary) { /* a small model may keep GPT-2's 50256 */
            steering->eos_tokens[steering->eos_count++] = token;
        }
    }
    return MESH_OK;
}

static mesh_status check_phrase(const mesh_steering *steering, const mesh_encoding *phrase,
                                const char *what) {
    for (size_t i = 0; i < phrase->count; i++) {
        MESH_TRY(check_token(steering, phrase->tokens[i], what));
    }
    return phrase->count > 0 ? MESH_OK : MESH_FAIL(MESH_ERROR_ARGUMENT, "%s has no tokens", what);
}

static mesh_status add_phrase(const mesh_steering *steering, const mesh_model *model, const char *text,
                              const char *what, mesh_phrases *phrases) {
    if (text == NULL || text[0] == '\0') {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must not be empty", what);
    }
    if (model->tokenizer == NULL) {
        return MESH_FAIL(model->tokenizer_status, "%s needs a tokenizer: %s", what, model->tokenizer_error);
    }
    mesh_encoding *phrase = NULL;
    MESH_TRY(mesh_tokenize(model->tokenizer, text, strlen(text), MESH_TOKENIZE_CONTINUATION, &phrase));
    const mesh_status status = check_phrase(steering, phrase, what);
    if (status == MESH_OK) {
        phrases->all[phrases->count++] = phrase;
    } else {
        mesh_encoding_free(phrase);
    }
    return status;
}

/* A word has other tokens after a space, and whoever bans it means both. A vocabulary may have no space. */
static mesh_status add_ban(mesh_steering *steering, const mesh_model *model, const char *text) {
    MESH_TRY(add_phrase(steering, model, text, "a banned text", &steering->bans));
    if (strchr(" \t\n\v\f\r", text[0]) != NULL) {
        return MESH_OK;
    }
    char *spaced = mesh_format(" %s", text);
    const mesh_status status = spaced != NULL
                                   ? add_phrase(steering, model, spaced, "a banned text", &steering->bans)
                                   : MESH_ERROR_MEMORY;
    free(spaced);
    return status == MESH_ERROR_MEMORY ? status : MESH_OK;
}

static mesh_status take_texts(mesh_steering *steering, const mesh_model *model) {
    const mesh_request *request = steering->request;
    MESH_TRY(check_list(request->bans, request->ban_count, MAX_LISTED, "bans"));
    MESH_TRY(check_list(request->choices, request->choice_count, MAX_LISTED, "choices"));
    if (request->ban_count + request->choice_count == 0) {
        return MESH_OK;
    }
    steering->bans.all = mesh_allocate(2 * request->ban_count, sizeof(mesh_encoding *));
    steering->choices.all = mesh_allocate(request->choice_count, sizeof(mesh_encoding *));
    if (steering->bans.all == NULL || steering->choices.all == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (size_t i = 0; i < request->ban_count; i++) {
        MESH_TRY(add_ban(steering, model, request->bans[i]));
    }
    for (size_t i = 0; i < request->choice_count; i++) {
        MESH_TRY(add_phrase(steering, model, request->choices[i], "a choice", &steering->choices));
    }
    if (request->choice_count > 0 && steering->eos_count == 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "a choice ends with an end token, but %s",
                         request->ignore_eos ? "ignore_eos is set" : "the model names none; give one");
    }
    return MESH_OK;
}

/* Each is listed with an amount of 1 at first, so that sorting counts the biases of each token. */
static mesh_status take_biases(mesh_steering *steering) {
    const mesh_request *request = steering->request;
    mesh_adjustment *list = steering->constant;
    const int count = (int)request->logit_bias_count;
    for (int i = 0; i < count; i++) {
        const mesh_logit_bias given = request->logit_biases[i];
        MESH_TRY(check_token(steering, given.token, "a logit bias"));
        if (!(given.bias <= FLT_MAX)) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT,
                             "the logit bias of token %d is %g; it must be finite, or -inf", given.token,
                             (double)given.bias);
        }
        list[i] = (mesh_adjustment){given.token, MESH_ADJUST_BIAS, 1, -1};
    }
    const mesh_adjuster sorted = {.list = list, .count = mesh_sort_adjustments(list, count)};
    for (int i = 0; i < count; i++) {
        const mesh_logit_bias given = request->logit_biases[i];
        mesh_adjustment *entry = &list[mesh_first_adjustment(sorted, given.token)];
        if (entry->amount > 1) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "token %d has more than one logit bias", given.token);
        }
        entry->kind = given.bias == -INFINITY ? MESH_ADJUST_BAN : MESH_ADJUST_BIAS;
        entry->amount = given.bias;
    }
    steering->constant_count = count;
    return MESH_OK;
}

static mesh_status list_constant(mesh_steering *steering) {
    const mesh_request *request = steering->request;
    MESH_TRY(
        check_list(request->logit_biases, request->logit_bias_count, steering->vocabulary, "logit_biases"));
    const size_t most = request->logit_bias_count + (size_t)steering->bans.count;
    if (most == 0) {
        return MESH_OK;
    }
    steering->constant = mesh_allocate(most, sizeof *steering->constant);
    if (steering->constant == NULL) {
        return MESH_ERROR_MEMORY;
    }
    MESH_TRY(take_biases(steering));
    for (int i = 0; i < steering->bans.count; i++) {
        const mesh_encoding *ban = steering->bans.all[i];
        if (ban->count <= 2) {
            steering->constant[steering->constant_count++] = (mesh_adjustment){
                ban->tokens[ban->count - 1], MESH_ADJUST_BAN, 0, ban->count == 2 ? ban->tokens[0] : -1};
        }
    }
    steering->constant_count = mesh_sort_adjustments(steering->constant, steering->constant_count);
    return MESH_OK;
}

mesh_status mesh_steering_open(mesh_steering *steering, const mesh_model *model,
                               const mesh_request *request) {
    steering->request = request;
    steering->vocabulary = model->info.vocabulary;
    MESH_TRY(take_eos_tokens(steering, &model->info));
    MESH_TRY(take_texts(steering, model));
    MESH_TRY(list_constant(steering));
    steering->most_adjustments = most_adjustments_of(steering, model->info.context_length);
    steering->needs_row_token =
        request->choice_count > 0 || request->allowed_tokens != NULL || request->no_repeat_ngram == 1;
    if (request->allowed_tokens == NULL) {
        return MESH_OK;
    }
    steering->allowed_tokens = request->allowed_tokens;
    steering->callback_user = request->user;
    steering->allowed = mesh_allocate((size_t)request->beams, (size_t)steering->vocabulary);
    return steering->allowed != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

static void free_phrases(mesh_phrases *phrases) {
    for (int i = 0; i < phrases->count; i++) {
        mesh_encoding_free(phrases->all[i]);
    }
    free(phrases->all);
}

void mesh_steering_close(mesh_steering *steering) {
    free_phrases(&steering->bans);
    free_phrases(&steering->choices);
    free(steering->constant);
    free(steering->eos_tokens);
    free(steering->allowed);
}

bool mesh_steering_ends_at(const mesh_steering *steering, int32_t token) {
    for (int i = 0; i < steering->eos_count; i++) {
        if (steering->eos_tokens[i] == token) {
            return true;
        }
    }
    return false;
}
