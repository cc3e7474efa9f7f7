/* The defaults and the checks of a request. */
#include "base/options.h"
#include "engine/submission.h"

enum {
    MAX_SLIDING_STEPS = 1 << 20 /* a result takes its memory beforehand */
};

static const mesh_request default_request = {
    .size = sizeof default_request,
    .text_length = SIZE_MAX,
    .score_from = MESH_SCORE_NONE,
    .repeat_penalty = 1,
    .top_p = 1,
    .beams = 1,
    .length_penalty = 1,
};

void mesh_request_init(mesh_request *request, size_t size) {
    mesh_options_fill(request, size, &default_request, sizeof default_request);
}

mesh_status mesh_request_copy(const mesh_request *given, mesh_request *request) {
    *request = default_request;
    MESH_TRY(mesh_options_read(given, "mesh_request", MESH_SIZE_THROUGH(mesh_request, user), request,
                               sizeof *request));
    request->size = sizeof *request;
    return MESH_OK;
}

uint64_t mesh_sample_seed(uint64_t seed, uint64_t index) {
    return index == 0 ? seed : mesh_mix(mesh_mix(seed) + index * MESH_GOLDEN) >> 11;
}

static mesh_status require_between(float value, float lowest, float highest, const char *name,
                                   const char *range) {
    if (value >= lowest && value <= highest) {
        return MESH_OK;
    }
    return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s is %g; it must be %s", name, (double)value, range);
}

static mesh_status check_sampling(const mesh_request *request) {
    MESH_TRY(require_between(request->temperature, 0, FLT_MAX, "temperature", "finite, and 0 or more"));
    MESH_TRY(
        require_between(request->repeat_penalty, FLT_MIN, FLT_MAX, "repeat_penalty", "finite, and above 0"));
    MESH_TRY(require_between(request->top_p, 0, 1, "top_p", "from 0 to 1"));
    MESH_TRY(require_between(request->min_p, 0, 1, "min_p", "from 0 to 1"));
    MESH_TRY(mesh_require_range(request->top_k, 0, INT32_MAX, "top_k"));
    return mesh_require_range(request->top_count, 0, MESH_MAX_TOP, "top_count");
}

static mesh_status check_steering(const mesh_request *request) {
    MESH_TRY(require_between(request->presence_penalty, -1e6f, 1e6f, "presence_penalty", "from -1e6 to 1e6"));
    MESH_TRY(
        require_between(request->frequency_penalty, -1e6f, 1e6f, "frequency_penalty", "from -1e6 to 1e6"));
    MESH_TRY(mesh_require_range(request->no_repeat_ngram, 0, INT32_MAX, "no_repeat_ngram"));
    MESH_TRY(mesh_require_range(request->beams, 1, MESH_MAX_BEAMS, "beams"));
    MESH_TRY(mesh_require_range(request->beam_rank, 0, request->beams - 1, "beam_rank"));
    MESH_TRY(require_between(request->length_penalty, -4, 4, "length_penalty", "from -4 to 4"));
    if (request->beams > 1 && (request->temperature > 0 || request->slide)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "beam search %s; give only one of beams and %s",
                         request->slide ? "cannot slide" : "does not sample",
                         request->slide ? "slide" : "a temperature above 0");
    }
    if ((request->beams > 1 || request->slide) && request->observer != NULL) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "a request with %s cannot be observed",
                         request->slide ? "slide" : "beams");
    }
    if (request->slide && request->steps > MAX_SLIDING_STEPS) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "slide takes at most %d steps, not %zu", MAX_SLIDING_STEPS,
                         request->steps);
    }
    return MESH_OK;
}

mesh_status mesh_choose_windows(const mesh_model *model, size_t *window, size_t *stride) {
    MESH_TRY(mesh_require(model, "model"));
    MESH_TRY(mesh_require(window, "window"));
    MESH_TRY(mesh_require(stride, "stride"));
    const size_t context_length = (size_t)model->info.context_length;
    const size_t chosen = *window > 0 ? *window : context_length;
    if (*window == 1) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "window 1 would score nothing; it must be 2 or more");
    }
    if (chosen > context_length) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "window %zu is more than the model's context of %zu", chosen,
                         context_length);
    }
    if (*stride > chosen) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "stride %zu is more than the window of %zu, and would skip tokens", *stride, chosen);
    }
    *window = chosen;
    *stride = *stride > 0 ? *stride : chosen / 2;
    return MESH_OK;
}

static mesh_status check_windows(mesh_request *request, const mesh_model *model) {
    MESH_TRY(mesh_choose_windows(model, &request->window, &request->stride));
    if (request->steps > 0 || request->score_from == MESH_SCORE_NONE) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "a request with a stride must score, and must not generate");
    }
    return MESH_OK;
}

mesh_status mesh_request_read(const mesh_request *given, const mesh_model *model, mesh_request *request) {
    MESH_TRY(mesh_require(given, "request"));
    MESH_TRY(mesh_request_copy(given, request));
    if (request->text != NULL && request->token_count > 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "the request has both text and tokens; give one");
    }
    MESH_TRY(request->token_count > 0 ? mesh_require(request->tokens, "tokens") : MESH_OK);
    MESH_TRY(request->stop_count > 0 ? mesh_require(request->stops, "stops") : MESH_OK);
    if (model->tokenizer == NULL && (request->text != NULL || request->stop_count > 0)) {
        return MESH_FAIL(model->tokenizer_status, "%s needs a tokenizer: %s",
                         request->text != NULL ? "text" : "a stop string", model->tokenizer_error);
    }
    MESH_TRY(check_sampling(request));
    MESH_TRY(check_steering(request));
    request->top_count = mesh_min(request->top_count, model->info.vocabulary);
    request->top_k = request->top_k < model->info.vocabulary ? request->top_k : 0;
    if (request->text != NULL && request->text_length == SIZE_MAX) {
        request->text_length = strlen(request->text);
    }
    return request->stride > 0 ? check_windows(request, model) : MESH_OK;
}
