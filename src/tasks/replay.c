/* Checks a recorded run. Scoring the recorded tokens takes one batched pass, and gives both the digest of
 * generating them and, at each place, the token that the recorded sampling picks. A steered run is
 * generated again instead: steering applies only to generated tokens, and a beam wins against rivals that the
 * record does not hold. */
#include <string.h>

#include "base/json_writer.h"
#include "base/system.h"
#include "tasks/prompt.h"
#include "tasks/record.h"

typedef struct replay {
    mesh_task base;
    const mesh_record *record;
    bool same_model;
    size_t answers_recalled;
    /* A record of scores is checked by the task that made it, and the replay's own request is empty. */
    mesh_prompt *prompt;
    mesh_task *scoring;
} replay;

/* Compared as JSON strings, since that is how bytes that are not UTF-8 were stored. A stop string cuts the
 * text inside the tokens, so then it need only be their start. */
static mesh_status compare_text(const mesh_record *record, const mesh_tokenizer *tokenizer, bool *same) {
    const size_t count = record->token_count - (record->finish == MESH_FINISH_EOS && record->token_count > 0);
    const size_t length = mesh_detokenize(tokenizer, record->tokens, count, NULL, 0);
    char *bytes = mesh_allocate(length, 1);
    if (bytes == NULL) {
        return MESH_ERROR_MEMORY;
    }
    mesh_detokenize(tokenizer, record->tokens, count, bytes, length);
    mesh_buffer spelled = {0};
    mesh_buffer recorded = {0};
    mesh_append_quoted(&spelled, bytes, length);
    mesh_append_quoted(&recorded, record->text, record->text_length);
    const size_t compared = recorded.bytes.length - (record->finish == MESH_FINISH_STOP);
    const mesh_status status = mesh_buffer_status(spelled.failed ? &spelled : &recorded);
    *same = status == MESH_OK && strncmp(spelled.bytes.data, recorded.bytes.data, compared) == 0;
    free(bytes);
    mesh_buffer_free(&spelled);
    mesh_buffer_free(&recorded);
    return status;
}

static bool generates_again(const mesh_record *record) {
    return mesh_request_steers(record->request) || mesh_record_storage_of(record)->allowed_tokens != NULL;
}

static bool recall_allowed(void *user, const int32_t *generated, size_t count, uint8_t *allowed) {
    (void)generated;
    (void)count;
    replay *check = user;
    mesh_record_recall_allowed(check->record, check->answers_recalled++, allowed,
                               mesh_model_describe(check->base.model)->vocabulary);
    return true;
}

static mesh_status judge(const replay *check, mesh_task_state *state) {
    const mesh_record *record = check->record;
    if (!check->same_model) {
        state->verdict = MESH_VERDICT_DIFFERENT_MODEL;
        return MESH_OK;
    }
    if (mesh_record_classifies(record)) {
        const size_t count = mesh_model_describe(check->base.model)->label_count;
        state->verdict = mesh_record_logits_agree(record, state, count) ? MESH_VERDICT_SAME
                                                                        : MESH_VERDICT_DIFFERENT_SCORES;
        return MESH_OK;
    }
    const size_t given = record->request->token_count;
    for (size_t step = 0; mesh_record_generates(record) && step < record->token_count &&
                          given + step < state->result->ready_count;
         step++) {
        const int32_t choice = state->result->choices[given + step];
        if (choice != record->tokens[step]) {
            state->verdict = MESH_VERDICT_DIFFERENT_TOKENS;
            state->different_step = step;
            state->different_token = choice;
            return MESH_OK;
        }
    }
    const bool same_length =
        !generates_again(record) || state->result->generated_count == record->token_count;
    bool same_text = true;
    const mesh_tokenizer *tokenizer = NULL;
    if (record->text != NULL && mesh_model_tokenizer(check->base.model, &tokenizer) == MESH_OK) {
        MESH_TRY(compare_text(record, tokenizer, &same_text));
    }
    state->verdict = !same_length || state->result->digest != record->digest ? MESH_VERDICT_DIFFERENT_DIGEST
                     : !same_text                                            ? MESH_VERDICT_DIFFERENT_TEXT
                     : mesh_record_scores_agree(record, state)               ? MESH_VERDICT_SAME
                                                                             : MESH_VERDICT_DIFFERENT_SCORES;
    return MESH_OK;
}

static mesh_status advance(mesh_task *task, bool *done) {
    replay *check = (replay *)task;
    if (check->scoring != NULL) {
        const mesh_task_state *scored = mesh_task_update(check->scoring);
        if (scored->status != MESH_OK) {
            return MESH_FAIL(scored->status, "%s", scored->error);
        }
        *done = scored->finished;
        task->state.words = scored->words;
        task->state.word_count = scored->word_count;
        task->state.label_logits = scored->label_logits;
        task->state.label = scored->label;
    }
    if (!*done || task->state.result->status != MESH_OK) {
        return MESH_OK;
    }
    const uint64_t mode = mesh_float_mode_enter();
    const mesh_status status = judge(check, &task->state);
    mesh_float_mode_restore(mode);
    return status;
}

static void release(mesh_task *task) {
    mesh_task_free(((replay *)task)->scoring);
    mesh_prompt_free(((replay *)task)->prompt);
}

static mesh_status check_arithmetic(const mesh_record *record, const mesh_model_info *info) {
    if (strcmp(record->precision, info->precision) != 0) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "the run was made with the precision \"%.40s\", but the model has \"%s\"",
                         record->precision, info->precision);
    }
    if (record->sparse != info->sparse || record->sparse_pages != info->sparse_pages) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "the run's sparse and sparse_pages differ from the model's");
    }
    return MESH_OK;
}

/* Scores what was generated. The record keeps those tokens right after the prompt's. */
static mesh_request generation_as_scoring(const mesh_record *record) {
    mesh_request request = *record->request;
    const size_t given = request.token_count;
    request.token_count = given + record->token_count;
    request.score_from = request.score_from < given ? request.score_from : given;
    request.steps = request.stop_count = 0;
    request.top_count = mesh_record_top_count(record);
    return request;
}

static mesh_request generation_again(const mesh_record *record) {
    mesh_request request = *record->request;
    request.logprobs = true;
    request.top_count = mesh_record_top_count(record);
    request.allowed_tokens = mesh_record_storage_of(record)->allowed_tokens != NULL ? recall_allowed : NULL;
    return request;
}

static mesh_status rebuild_prompt(const mesh_model *model, const mesh_record *record, mesh_prompt **prompt) {
    mesh_prompt_options options;
    mesh_prompt_options_init(&options, sizeof options);
    options.tokens = record->request->tokens;
    options.token_count = record->request->score_from;
    mesh_prompt *lead = NULL;
    MESH_TRY(mesh_prompt_create(model, &options, &lead));
    options.context = lead;
    options.tokens = record->tokens;
    options.token_count = record->token_count;
    const mesh_status status = mesh_prompt_create(model, &options, prompt);
    mesh_prompt_free(lead);
    MESH_TRY(status);
    const mesh_record_storage *storage = mesh_record_storage_of(record);
    return (*prompt)->text != NULL
               ? mesh_prompt_divide(*prompt, storage->region_tokens, storage->region_count)
               : MESH_OK;
}

static mesh_status start_scoring(replay *check, mesh_context *context) {
    const mesh_record *record = check->record;
    MESH_TRY(rebuild_prompt(check->base.model, record, &check->prompt));
    mesh_request request = *record->request;
    request.top_count = mesh_record_top_count(record);
    request.user = check->base.request.user;
    const mesh_status status = mesh_record_classifies(record)
                                   ? mesh_task_classify(context, check->prompt, &request, &check->scoring)
                               : strcmp(record->task, MESH_TASK_SCORE_WORDS) == 0
                                   ? mesh_task_score_words(context, check->prompt, &request, &check->scoring)
                                   : mesh_task_score(context, check->prompt, &request, &check->scoring);
    MESH_TRY(status == MESH_ERROR_UNSUPPORTED ? MESH_ERROR_ARGUMENT
                                              : status); /* that one means the arithmetic */
    check->base.state.request = check->scoring->state.request;
    check->base.state.result = check->scoring->state.result;
    return MESH_OK;
}

mesh_status mesh_task_replay(mesh_context *context, const mesh_record *record, const char *identity,
                             void *user, mesh_task **task) {
    static const mesh_task_kind kind = {.size = sizeof(replay), .advance = advance, .release = release};
    MESH_TRY(mesh_require(task, "task"));
    *task = NULL;
    MESH_TRY(mesh_require(context, "context"));
    MESH_TRY(mesh_require(record, "record"));
    MESH_TRY(mesh_require(identity, "identity"));
    /* For another model the request stays empty. It ends at once, and mesh_poll returns it like any other. */
    const bool same_model = strcmp(record->model_identity, identity) == 0;
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    if (same_model) {
        MESH_TRY(check_arithmetic(record, mesh_model_describe(mesh_context_model(context))));
        request = !mesh_record_generates(record) ? request
                  : generates_again(record)      ? generation_again(record)
                                                 : generation_as_scoring(record);
    }
    request.user = user;
    MESH_TRY(mesh_task_start(&kind, context, NULL, &request, NULL, task));
    replay *check = (replay *)*task;
    check->record = record;
    check->same_model = same_model;
    if (request.allowed_tokens != NULL) {
        mesh_sequence_set_allowed_tokens(check->base.sequence, recall_allowed, check);
    }
    const mesh_status status =
        same_model && !mesh_record_generates(record) ? start_scoring(check, context) : MESH_OK;
    if (status != MESH_OK) {
        mesh_task_free(*task);
        *task = NULL;
    }
    return status;
}
