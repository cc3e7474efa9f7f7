#include "engine/submission.h"

#include "base/memory.h"
#include "text/tokenizer.h"

enum token_state {
    UNSCORED,
    AWAITED,
    ANSWERED
};

static mesh_status check_tokens(const mesh_model *model, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < 0 || tokens[i] >= model->info.vocabulary) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT,
                             "token id %d (index %zu) is outside the model's vocabulary of %d", tokens[i], i,
                             model->info.vocabulary);
        }
    }
    return MESH_OK;
}

/* A token needs a position in the context only to predict the next one, so the last token needs none. Scoring
 * and generating therefore both reach one token past the context. */
static mesh_status fit_to_context(mesh_submission *submission, size_t length, size_t given) {
    const mesh_request *request = &submission->request;
    const size_t context_length = (size_t)submission->model->info.context_length;
    if (request->stride > 0) {
        return length == 0
                   ? MESH_OK
                   : MESH_FAIL(MESH_ERROR_ARGUMENT, "a request with a stride needs an empty sequence");
    }
    const bool only_scores = request->steps == 0 && request->score_from < given;
    if (length + given > context_length + only_scores) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "the prompt has %zu tokens, but the model's context holds %zu",
                         length + given, context_length);
    }
    const size_t room = context_length + 1 - (length + given);
    submission->steps = request->steps < room || request->slide ? request->steps : room;
    return MESH_OK;
}

/* Hands out the next `count` four-byte entries of an allocation, all set to `bits`; NULL if not `wanted`. */
static void *carve(char **next, bool wanted, size_t count, uint32_t bits) {
    void *array = wanted ? *next : NULL;
    for (size_t i = 0; wanted && i < count; i++, *next += sizeof bits) {
        memcpy(*next, &bits, sizeof bits);
    }
    return array;
}

static mesh_status allocate_arrays(mesh_submission *submission, size_t count) {
    const mesh_request *request = &submission->request;
    const bool scores = request->logprobs || request->score_from != MESH_SCORE_NONE;
    const bool sums_class = scores && request->token_class != NULL;
    const size_t top = scores ? (size_t)request->top_count : 0;
    const size_t entries_per_token = 1 + (scores ? 4 : 0) + sums_class + 2 * top;
    submission->row_hashes = mesh_allocate(count, sizeof(uint64_t) + entries_per_token * sizeof(float) + 1);
    if (submission->row_hashes == NULL) {
        return MESH_ERROR_MEMORY;
    }
    char *next = (char *)(submission->row_hashes + count);
    mesh_result *result = &submission->result;
    result->tokens = submission->tokens = carve(&next, true, count, 0);
    result->logprobs = submission->logprobs = carve(&next, scores, count, mesh_bits(NAN));
    result->entropies = submission->entropies = carve(&next, scores, count, mesh_bits(NAN));
    result->ranks = submission->ranks = carve(&next, scores, count, 0);
    result->choices = submission->choices = carve(&next, scores, count, UINT32_MAX);
    result->class_logprobs = submission->class_logprobs = carve(&next, sums_class, count, mesh_bits(NAN));
    result->top_tokens = submission->top_tokens = carve(&next, top > 0, count * top, UINT32_MAX);
    result->top_logprobs = submission->top_logprobs = carve(&next, top > 0, count * top, mesh_bits(NAN));
    result->top_count = top;
    submission->states = (uint8_t *)next;
    return MESH_OK;
}

static bool edits_have_all_positions(const mesh_submission *submission) {
    bool has_all_positions = true;
    for (size_t i = 0; i < submission->request.edit_count; i++) {
        has_all_positions &= mesh_site_has_all_positions(submission->edits->all[i].site);
    }
    return has_all_positions;
}

/* Each window counts its positions from 0, and has keys of its own. */
static mesh_status check_sites_in_windows(const mesh_submission *submission) {
    bool has_all_positions = edits_have_all_positions(submission);
    for (size_t i = 0; i < submission->watching.site_count; i++) {
        has_all_positions &= mesh_site_has_all_positions(submission->watching.sites[i]);
    }
    if (!has_all_positions || submission->watching.keys != NULL) {
        return MESH_FAIL(
            MESH_ERROR_LIMIT, "%s needs a text that fits in one window, but this has %zu tokens for %zu",
            has_all_positions ? "watching attention weights" : "editing or watching chosen positions",
            submission->result.given_count, submission->request.window);
    }
    return MESH_OK;
}

static mesh_status take_sites(mesh_submission *submission, size_t length) {
    const mesh_request *request = &submission->request;
    const mesh_config *config = mesh_model_config(submission->model);
    const size_t tokens = length + submission->result.given_count + submission->steps;
    const bool has_windows = request->stride > 0 && tokens > request->window;
    MESH_TRY(mesh_watching_open(&submission->watching, config, request,
                                (int)(has_windows ? request->window : tokens)));
    MESH_TRY(mesh_edits_create(config, request->edits, request->edit_count, &submission->edits));
    if (request->slide && !edits_have_all_positions(submission)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "sliding moves the positions, so each edit must cover them all");
    }
    return has_windows ? check_sites_in_windows(submission) : MESH_OK;
}

static mesh_status take_tokens(mesh_submission *submission, const int32_t *tokens, size_t count,
                               size_t length) {
    const mesh_model *model = submission->model;
    const mesh_request *request = &submission->request;
    int32_t start_token = 0;
    if (length + count == 0 && request->steps > 0) {
        MESH_TRY(mesh_model_start_token(model, &start_token));
        tokens = &start_token;
        count = 1;
    }
    MESH_TRY(fit_to_context(submission, length, count));
    MESH_TRY(check_tokens(model, tokens, count));
    MESH_TRY(mesh_steering_settle_choices(&submission->steering, submission->steps));
    MESH_TRY(allocate_arrays(submission, count + submission->steps));
    if (count > 0) {
        memcpy(submission->tokens, tokens, count * sizeof *tokens);
    }
    submission->result.given_count = count;
    if (model->tokenizer != NULL) {
        MESH_TRY(mesh_continuation_open(&submission->text,
                                        submission->steps * mesh_tokenizer_longest_token(model->tokenizer),
                                        request->stops, request->stop_count));
        submission->result.text = submission->text.settled;
    }
    return take_sites(submission, length);
}

static mesh_status build(mesh_submission *submission, const mesh_request *given, size_t length) {
    const mesh_request *request = &submission->request;
    MESH_TRY(mesh_request_read(given, submission->model, &submission->request));
    submission->result.user = request->user;
    submission->result.error = "";
    submission->sampling = (mesh_sampling){.repeat_penalty = request->repeat_penalty,
                                           .temperature = request->temperature,
                                           .top_k = request->top_k,
                                           .top_p = request->top_p,
                                           .min_p = request->min_p};
    MESH_TRY(mesh_steering_open(&submission->steering, submission->model, request));
    if (request->text == NULL) {
        return take_tokens(submission, request->tokens, request->token_count, length);
    }
    mesh_encoding *encoding = NULL;
    MESH_TRY(mesh_model_tokenize(submission->model, request->text, request->text_length,
                                 length > 0 ? MESH_TOKENIZE_CONTINUATION : 0, &encoding));
    const mesh_special_tokens added = mesh_tokenizer_special_tokens(submission->model->tokenizer);
    const size_t closing =
        length == 0 && request->steps > 0 && !added.closes_prompts ? added.closing_count : 0;
    const mesh_status status = take_tokens(submission, encoding->tokens, encoding->count - closing, length);
    mesh_encoding_free(encoding);
    return status;
}

mesh_status mesh_submission_create(const mesh_model *model, const mesh_request *request, size_t length,
                                   mesh_submission **submission) {
    *submission = mesh_allocate(1, sizeof **submission);
    if (*submission == NULL) {
        return MESH_ERROR_MEMORY;
    }
    (*submission)->model = model;
    const mesh_status status = build(*submission, request, length);
    if (status != MESH_OK) {
        mesh_submission_free(*submission);
        *submission = NULL;
    }
    return status;
}

void mesh_submission_free(mesh_submission *submission) {
    if (submission != NULL) {
        mesh_continuation_close(&submission->text);
        mesh_steering_close(&submission->steering);
        mesh_watching_close(&submission->watching);
        mesh_edits_let_go(submission->edits);
        free(submission->row_hashes);
        free(submission->error);
        free(submission);
    }
}

void mesh_submission_expect_scores(mesh_submission *submission, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        submission->states[i] = AWAITED;
    }
}

static void record_scores(mesh_submission *submission, size_t index, int32_t token,
                          const mesh_answer *answer) {
    const size_t top = submission->result.top_count;
    submission->logprobs[index] = answer->logprob;
    submission->entropies[index] = answer->entropy;
    submission->ranks[index] = answer->rank;
    submission->choices[index] = index < submission->result.given_count ? answer->choice : token;
    if (submission->class_logprobs != NULL) {
        submission->class_logprobs[index] = answer->class_logprob;
    }
    if (top > 0) {
        memcpy(submission->top_tokens + index * top, answer->top_tokens,
               top * sizeof *submission->top_tokens);
        memcpy(submission->top_logprobs + index * top, answer->top_logprobs,
               top * sizeof *submission->top_logprobs);
    }
}

static mesh_finish record_generated(mesh_submission *submission, size_t index, int32_t token) {
    const mesh_model *model = submission->model;
    submission->tokens[index] = token;
    submission->result.generated_count++;
    if (mesh_steering_ends_at(&submission->steering, token)) {
        return MESH_FINISH_EOS;
    }
    if (model->tokenizer != NULL) {
        size_t length = 0;
        const char *bytes = mesh_token_bytes(model->tokenizer, token, &length);
        if (mesh_continuation_append(&submission->text, bytes, length)) {
            return MESH_FINISH_STOP;
        }
    }
    return MESH_FINISH_NONE;
}

mesh_finish mesh_submission_record(mesh_submission *submission, size_t index, int32_t token,
                                   const mesh_answer *answer) {
    const bool given = index < submission->result.given_count;
    submission->row_hashes[index] = answer->row_hash;
    submission->states[index] = ANSWERED;
    if (submission->intervals != NULL) {
        submission->intervals[index] = answer->interval;
    }
    if (given || submission->request.logprobs) {
        record_scores(submission, index, token, answer);
    }
    const mesh_finish finish = given ? MESH_FINISH_NONE : record_generated(submission, index, token);
    mesh_submission_advance(submission);
    return finish;
}

void mesh_submission_advance(mesh_submission *submission) {
    mesh_result *result = &submission->result;
    const size_t count = result->given_count + result->generated_count;
    for (size_t i = result->ready_count; i < count && submission->states[i] != AWAITED;
         i = ++result->ready_count) {
        if (submission->states[i] == ANSWERED) {
            result->digest =
                mesh_extend_digest(result->digest, submission->row_hashes[i], submission->tokens[i]);
        }
        if (submission->ranks != NULL && submission->ranks[i] > 0) {
            result->logprob += submission->logprobs[i];
            result->scored_count++;
        }
    }
    result->text_length = submission->text.settled_length;
}

void mesh_submission_finish(mesh_submission *submission, mesh_finish finish, mesh_status status) {
    if (submission->result.text != NULL) {
        mesh_continuation_finish(&submission->text);
    }
    mesh_watching_close(&submission->watching);
    mesh_submission_advance(submission);
    submission->result.finish = finish;
    submission->result.status = status;
    if (status != MESH_OK) {
        submission->error = mesh_copy_bytes(mesh_last_error(), strlen(mesh_last_error()));
        submission->result.error = submission->error != NULL ? submission->error : "out of memory";
    }
}
