/* Words and regions, and their probabilities as in Pimentel and Meister, "How to Compute the Probability of a
 * Word" (2024). GPT-2 marks where a word starts, so a word has ended only if a boundary token follows: one
 * that starts with a space, or end-of-text. That probability belongs to this word, and not to the next.
 *
 * Scoring the text gives the probability of a boundary at each of its tokens. Two more values may be needed,
 * and each is probed by a later request, so that it stays out of the text's sums and digest. */
#include <math.h>
#include <string.h>

#include "base/system.h"
#include "tasks/prompt.h"
#include "tasks/task.h"

typedef enum word_phase {
    SCORING_TEXT,
    PROBING_END,  /* for the probability of a boundary after the text */
    PROBING_START /* for that of end-of-text in place of a first word that has no space before it */
} word_phase;

typedef struct word_scoring {
    mesh_task base;
    const mesh_tokenizer *tokenizer;
    int32_t end_of_text; /* -1 if the vocabulary has none */
    mesh_word *words;
    size_t word_count;
    size_t word_capacity;

    word_phase phase;
    mesh_sequence *probe;
    double boundary_after_text;     /* a log-probability */
    double end_of_text_before_text; /* a probability */
} word_scoring;

typedef enum token_kind {
    TOKEN_GAP,   /* white space or end-of-text, or no token at all */
    TOKEN_OPENS, /* white space, then more */
    TOKEN_GOES_ON
} token_kind;

static token_kind kind_at(const word_scoring *scoring, size_t index) {
    const mesh_prompt *prompt = scoring->base.prompt;
    if (index == prompt->count || prompt->tokens[index] == scoring->end_of_text) {
        return TOKEN_GAP;
    }
    size_t length = 0;
    const char *bytes = mesh_token_bytes(scoring->tokenizer, prompt->tokens[index], &length);
    const size_t spaces = mesh_leading_space(bytes, length);
    return spaces == 0 ? TOKEN_GOES_ON : spaces < length ? TOKEN_OPENS : TOKEN_GAP;
}

static bool starts_with_space(const word_scoring *scoring, size_t index) {
    size_t length = 0;
    const char *bytes = mesh_token_bytes(scoring->tokenizer, scoring->base.prompt->tokens[index], &length);
    return length > 0 && bytes[0] == ' ';
}

/* A space that has no merge with the word's first bytes is a token of its own, and is still the word's. */
static bool starts_word(const word_scoring *scoring, size_t index) {
    return kind_at(scoring, index) != TOKEN_GAP ||
           (starts_with_space(scoring, index) && kind_at(scoring, index + 1) == TOKEN_GOES_ON);
}

/* The word is these bytes, and the tokens from `first` up to `end`. */
static mesh_status add_word(word_scoring *scoring, mesh_region bytes, size_t first, size_t end) {
    if (!mesh_reserve(&scoring->words, &scoring->word_capacity, scoring->word_count + 1, sizeof(mesh_word))) {
        return MESH_ERROR_MEMORY;
    }
    const float *logprobs = scoring->base.state.result->logprobs;
    double logprob = first < end ? logprobs[first] : NAN;
    for (size_t i = first + 1; i < end; i++) {
        logprob += logprobs[i];
    }
    scoring->words[scoring->word_count++] =
        (mesh_word){bytes.start, bytes.end, first, end - first, logprob, NAN};
    return MESH_OK;
}

static mesh_status find_words(word_scoring *scoring) {
    const mesh_prompt *prompt = scoring->base.prompt;
    for (size_t first = prompt->lead, end = 0; first < prompt->count; first = end) {
        end = first + 1;
        if (!starts_word(scoring, first)) {
            continue;
        }
        while (kind_at(scoring, end) == TOKEN_GOES_ON) {
            end++;
        }
        mesh_region bytes = {prompt->offsets[first], prompt->offsets[end]};
        bytes.start += mesh_leading_space(prompt->text + bytes.start, bytes.end - bytes.start);
        while (prompt->offsets[end] == prompt->text_length && bytes.end > bytes.start &&
               mesh_leading_space(prompt->text + bytes.end - 1, 1) > 0) {
            bytes.end--; /* white space that the tokenizer dropped from the end of the text */
        }
        MESH_TRY(add_word(scoring, bytes, first, end));
    }
    return MESH_OK;
}

/* A region has the tokens that start in it, or at the space before it. */
static mesh_status find_regions(word_scoring *scoring) {
    const mesh_prompt *prompt = scoring->base.prompt;
    const mesh_prompt_storage *storage = mesh_prompt_storage_of(prompt);
    for (size_t i = 0, first = prompt->lead, end = first; i < storage->region_count; i++, first = end) {
        while (end < prompt->count && prompt->offsets[end] < storage->regions[i].end) {
            end++;
        }
        MESH_TRY(add_word(scoring, storage->regions[i], first, end));
    }
    return MESH_OK;
}

/* Whether the token at `index` is part of a word that has a log-probability. */
static bool is_in_scored_word(const word_scoring *scoring, size_t index) {
    for (size_t i = 0; i < scoring->word_count; i++) {
        const mesh_word *word = &scoring->words[i];
        if (index >= word->first_token && index - word->first_token < word->token_count) {
            return !isnan(word->logprob);
        }
    }
    return false;
}

/* Where the first window that holds the token at `index` starts. */
static size_t window_start(const mesh_request *request, size_t index) {
    return index < request->window ? 0 : ((index - request->window) / request->stride + 1) * request->stride;
}

/* Scores end-of-text in place of the token at `place`, in the window that scored that token. The place after
 * the last token belongs to the last window. Without windows, all but one row before it are still cached. */
static mesh_status submit_probe(word_scoring *scoring, word_phase phase, size_t place) {
    const mesh_request *text = &scoring->base.request;
    if (scoring->probe == NULL) {
        /* The text's sequence keeps its result, and hands over its pages. */
        MESH_TRY(mesh_sequence_fork(scoring->base.sequence, &scoring->probe));
        MESH_TRY(mesh_sequence_rewind(scoring->base.sequence, 0));
    }
    const size_t from =
        text->stride > 0 ? window_start(text, place - (place == text->token_count)) : place - 1;
    MESH_TRY(mesh_sequence_rewind(scoring->probe, text->stride > 0 ? 0 : from));
    int32_t *tokens = mesh_allocate(place + 1 - from, sizeof *tokens);
    if (tokens == NULL) {
        return MESH_ERROR_MEMORY;
    }
    memcpy(tokens, text->tokens + from, (place - from) * sizeof *tokens);
    tokens[place - from] =
        scoring->end_of_text >= 0 ? scoring->end_of_text : 0; /* any id shows the boundary */
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.tokens = tokens;
    request.token_count = place + 1 - from;
    request.score_from = place - from;
    request.token_class = text->token_class;
    request.edits = text->edits;
    request.edit_count = text->edit_count;
    request.user = text->user;
    request.group = text->group;
    scoring->phase = phase;
    const mesh_status status = mesh_submit(scoring->probe, &request);
    free(tokens);
    return status;
}

static double corrected_logprob(const word_scoring *scoring, const mesh_word *word) {
    const mesh_prompt *prompt = scoring->base.prompt;
    const float *boundaries = scoring->base.state.result->class_logprobs;
    const size_t end = word->first_token + word->token_count;
    const double after = end < prompt->count ? boundaries[end] : scoring->boundary_after_text;
    const double before = boundaries[word->first_token];
    if (starts_with_space(scoring, word->first_token)) {
        return word->logprob + after - before;
    }
    /* A word with no space before it competes with the tokens that are no boundary and, at the start of the
     * text, with end-of-text. */
    const double end_of_text = word->first_token == prompt->lead ? scoring->end_of_text_before_text : 0;
    return word->logprob + after - log(end_of_text - expm1(before));
}

static void publish_words(word_scoring *scoring) {
    for (size_t i = 0; i < scoring->word_count; i++) {
        mesh_word *word = &scoring->words[i];
        word->corrected_logprob = word->token_count > 0 ? corrected_logprob(scoring, word) : NAN;
    }
    scoring->base.state.words = scoring->words;
    scoring->base.state.word_count = scoring->word_count;
}

/* Takes the result of the phase that has just ended. */
static mesh_status end_phase(word_scoring *scoring, const mesh_result *result) {
    if (scoring->phase == SCORING_TEXT) {
        return mesh_prompt_storage_of(scoring->base.prompt)->region_count > 0 ? find_regions(scoring)
                                                                              : find_words(scoring);
    }
    if (result->status != MESH_OK) {
        return MESH_FAIL(result->status, "%s", result->error);
    }
    if (scoring->phase == PROBING_END) {
        scoring->boundary_after_text = result->class_logprobs[result->given_count - 1];
    } else {
        scoring->end_of_text_before_text = exp((double)result->logprobs[result->given_count - 1]);
    }
    return MESH_OK;
}

static mesh_status next_phase(word_scoring *scoring, const mesh_result *result, bool *done) {
    const mesh_prompt *prompt = scoring->base.prompt;
    MESH_TRY(end_phase(scoring, result));
    if (scoring->phase < PROBING_END && is_in_scored_word(scoring, prompt->count - 1)) {
        return submit_probe(scoring, PROBING_END, prompt->count);
    }
    if (scoring->phase < PROBING_START && scoring->end_of_text >= 0 &&
        is_in_scored_word(scoring, prompt->lead) && !starts_with_space(scoring, prompt->lead)) {
        return submit_probe(scoring, PROBING_START, prompt->lead);
    }
    publish_words(scoring);
    *done = true;
    return MESH_OK;
}

static mesh_status advance(mesh_task *task, bool *done) {
    word_scoring *scoring = (word_scoring *)task;
    if (!*done || task->state.result->status != MESH_OK) {
        return MESH_OK;
    }
    *done = false;
    const mesh_result *result =
        scoring->probe != NULL ? mesh_sequence_result(scoring->probe) : task->state.result;
    if (result->finish == MESH_FINISH_NONE) {
        return MESH_OK;
    }
    const uint64_t mode = mesh_float_mode_enter();
    const mesh_status status = next_phase(scoring, result, done);
    mesh_float_mode_restore(mode);
    if (scoring->probe != NULL && (*done || status != MESH_OK)) {
        mesh_sequence_rewind(scoring->probe, 0);
    }
    return status;
}

static void release(mesh_task *task) {
    word_scoring *scoring = (word_scoring *)task;
    mesh_sequence_free(scoring->probe);
    free(scoring->words);
}

mesh_status mesh_task_score_words(mesh_context *context, const mesh_prompt *prompt,
                                  const mesh_request *request, mesh_task **task) {
    static const mesh_task_kind kind = {
        .size = sizeof(word_scoring), .name = MESH_TASK_SCORE_WORDS, .advance = advance, .release = release};
    MESH_TRY(mesh_require(task, "task"));
    *task = NULL;
    mesh_request whole;
    MESH_TRY(mesh_task_scoring_request(context, prompt, request, &whole));
    const mesh_model *model = mesh_context_model(context);
    const mesh_tokenizer *tokenizer = NULL;
    if (mesh_model_tokenizer(model, &tokenizer) != MESH_OK) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "scoring words needs a tokenizer: %s", mesh_last_error());
    }
    if (prompt->text == NULL) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "scoring words needs the prompt's text, but it has tokens only");
    }
    whole.token_class = mesh_model_word_boundaries(model);
    MESH_TRY(mesh_task_start(&kind, context, prompt, &whole, NULL, task));
    const mesh_model_info *info = mesh_model_describe(model);
    word_scoring *scoring = (word_scoring *)*task;
    scoring->tokenizer = tokenizer;
    scoring->end_of_text = info->scoring_eos_token < info->vocabulary ? info->scoring_eos_token : -1;
    scoring->boundary_after_text = NAN;
    return MESH_OK;
}
