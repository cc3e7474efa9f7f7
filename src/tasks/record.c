/* Writing and reading run records. Users keep these, so a field never changes its meaning. New fields may be
 * added without a new format number. */
#include "tasks/record.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json_writer.h"
#include "model/known.h"
#include "tasks/prompt.h"

/* A record has the earliest format whose readers know all that changes its result. */
enum {
    PLAIN_FORMAT = 1,
    EDITED_FORMAT = 2,
    STEERED_FORMAT = 3,
    LATEST_FORMAT = STEERED_FORMAT
};

enum {
    IDENTITY_DIGITS = 32,
    DIGEST_DIGITS = 16
};

static const char *const finish_names[] = {
    [MESH_FINISH_LENGTH] = "length",
    [MESH_FINISH_EOS] = "eos",
    [MESH_FINISH_STOP] = "stop",
    [MESH_FINISH_CONTEXT_FULL] = "context_full",
};

static bool is_hex(const char *text, size_t length, size_t digits) {
    return length == digits && strspn(text, "0123456789abcdef") == digits;
}

static void write_settings(mesh_buffer *out, const mesh_request *request) {
    /* No context is that long, so the run is the same. */
    mesh_json_put_unsigned(out, "steps", request->steps < INT32_MAX ? request->steps : INT32_MAX);
    mesh_json_put_bool(out, "ignore_eos", request->ignore_eos);
    mesh_json_put_strings(out, "stop", request->stops, request->stop_count);
    mesh_json_put_float(out, "temperature", request->temperature);
    mesh_json_put_integer(out, "top_k", request->top_k);
    mesh_json_put_float(out, "top_p", request->top_p);
    mesh_json_put_float(out, "min_p", request->min_p);
    mesh_json_put_float(out, "repeat_penalty", request->repeat_penalty);
    mesh_record_write_steering(out, request);
    if (request->score_from != MESH_SCORE_NONE) {
        mesh_json_put_unsigned(out, "score_from", request->score_from);
    }
}

static void write_scoring_settings(mesh_buffer *out, const mesh_record *record) {
    mesh_json_put_string(out, "task", record->task);
    if (!mesh_record_classifies(record)) {
        mesh_json_put_unsigned(out, "window", record->request->window);
    }
    if (record->request->stride > 0) {
        mesh_json_put_unsigned(out, "stride", record->request->stride);
    }
}

static void write_model(mesh_buffer *out, const mesh_record *record) {
    mesh_json_put_string(out, "model", record->model);
    if (record->model_commit != NULL) {
        mesh_json_put_string(out, "model_commit", record->model_commit);
    }
    mesh_json_put_string(out, "model_identity", record->model_identity);
    mesh_json_put_string(out, "precision", record->precision);
    if (record->sparse) {
        mesh_json_put_integer(out, "sparse_pages", record->sparse_pages);
    }
    mesh_json_put_string(out, "backend", record->backend);
}

static void write_run(mesh_buffer *out, const mesh_record *record) {
    const mesh_request *request = record->request;
    const bool generates = mesh_record_generates(record);
    if (generates) {
        mesh_json_put_bytes(out, "text", record->text, record->text_length);
        mesh_json_put_string(out, "finish_reason", finish_names[record->finish]);
    }
    if (!mesh_record_classifies(record)) {
        mesh_json_put_digest(out, "digest", record->digest);
    }
    mesh_json_put_ids(out, "prompt_tokens", request->tokens,
                      request->token_count - (generates ? 0 : record->token_count));
    mesh_json_put_ids(out, "tokens", record->tokens, record->token_count);
}

static int format_of(const mesh_record *record) {
    return mesh_record_generates(record) && mesh_request_steers(record->request) ? STEERED_FORMAT
           : record->request->edit_count > 0                                     ? EDITED_FORMAT
                                                                                 : PLAIN_FORMAT;
}

void mesh_record_write(mesh_buffer *out, const mesh_record *record, uint32_t parts) {
    const bool generates = mesh_record_generates(record);
    if (parts & MESH_RECORD_SETTINGS) {
        mesh_json_put_integer(out, "format", format_of(record));
    }
    if (parts & MESH_RECORD_RUN) {
        write_run(out, record);
    }
    if (parts & MESH_RECORD_SETTINGS) {
        write_model(out, record);
        if (generates) {
            write_settings(out, record->request);
        } else {
            write_scoring_settings(out, record);
        }
        mesh_record_write_edits(out, record->request);
    }
    if ((parts & MESH_RECORD_RUN) && generates) {
        mesh_json_put_unsigned(out, "seed", record->request->seed);
        if (record->request->beams > 1) {
            mesh_json_put_integer(out, "beam_rank", record->request->beam_rank);
        }
    }
}

static void write_scored_run(mesh_buffer *out, const mesh_task *task) {
    const mesh_task_state *state = &task->state;
    if (mesh_prompt_storage_of(task->prompt)->region_count > 0 && state->word_count > 0) {
        mesh_json_open(out, "region_tokens", '[');
        for (size_t i = 0; i < state->word_count; i++) {
            mesh_json_put_unsigned(out, NULL, state->words[i].token_count);
        }
        mesh_json_close(out, ']');
    }
    mesh_json_put_double(out, "logprob", state->result->scored_count > 0 ? state->result->logprob : NAN);
}

/* Leaves the object open. */
static void write_task(mesh_task *task, const char *name, const char *identity, uint32_t parts) {
    const mesh_model_info *info = mesh_model_describe(task->model);
    const mesh_result *result = task->state.result;
    const mesh_prompt *prompt = task->prompt;
    const bool generates = task->kind->generates;
    mesh_request request = task->request;
    request.token_count = prompt->count; /* a lead with no text after it was not submitted */
    const mesh_record record = {
        .model = name,
        .model_commit = info->commit,
        .model_identity = identity,
        .backend = info->backend,
        .precision = info->precision,
        .sparse = info->sparse,
        .sparse_pages = info->sparse_pages,
        .request = &request,
        .tokens = generates ? result->tokens + result->given_count : prompt->tokens + prompt->lead,
        .token_count = generates ? result->generated_count : prompt->count - prompt->lead,
        .text = result->text,
        .text_length = result->text_length,
        .finish = result->finish,
        .digest = result->digest,
        .task = task->kind->name,
    };
    mesh_buffer *out = &task->record;
    mesh_buffer_free(out);
    mesh_json_open(out, NULL, '{');
    mesh_record_write(out, &record, parts);
    if ((parts & MESH_RECORD_SETTINGS) && !generates) {
        mesh_json_put_bool(out, "bos", mesh_prompt_storage_of(prompt)->has_bos);
        mesh_json_put_bool(out, "plain", mesh_prompt_storage_of(prompt)->plain);
    }
    if ((parts & MESH_RECORD_RUN) && generates && request.allowed_tokens != NULL) {
        mesh_record_write_allowed(out, &task->allowed_answers);
    }
    if ((parts & MESH_RECORD_RUN) && prompt->truncated > 0) {
        mesh_json_put_unsigned(out, "truncated", prompt->truncated);
    }
    if ((parts & MESH_RECORD_RUN) && mesh_record_classifies(&record)) {
        mesh_json_put_floats(out, "logits", task->state.label_logits, info->label_count);
    } else if ((parts & MESH_RECORD_RUN) && !generates) {
        write_scored_run(out, task);
    }
}

static mesh_status close_record(mesh_task *task, const char **json) {
    mesh_json_close(&task->record, '}');
    MESH_TRY(mesh_buffer_status(&task->allowed_answers));
    MESH_TRY(mesh_buffer_status(&task->record));
    *json = task->record.bytes.data;
    return MESH_OK;
}

static mesh_status check_arguments(const mesh_task *task, const char *name, const char *identity,
                                   const char **json) {
    MESH_TRY(mesh_require(json, "json"));
    *json = NULL;
    MESH_TRY(mesh_require(task, "task"));
    MESH_TRY(mesh_require(name, "name"));
    MESH_TRY(mesh_require(identity, "identity"));
    if (!is_hex(identity, strlen(identity), IDENTITY_DIGITS)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "identity is '%.40s'; get it from mesh_model_identity",
                         identity);
    }
    return MESH_OK;
}

static mesh_status check_outcome(const mesh_task *task) {
    if (task->kind->generates && task->prompt->count == 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "the task's prompt is empty; give it to mesh_prompt_fit first");
    }
    if (!task->state.finished || task->state.status != MESH_OK) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "the task has %s, and so has no record",
                         task->state.finished ? "failed" : "not finished");
    }
    return MESH_OK;
}

mesh_status mesh_task_record(mesh_task *task, const char *name, const char *identity, const char **json) {
    MESH_TRY(check_arguments(task, name, identity, json));
    if (!task->kind->generates || task->request.score_from != MESH_SCORE_NONE) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "only a task that generates, and scores no prompt, has a record with every value; "
                         "see mesh_task_record_parts");
    }
    MESH_TRY(check_outcome(task));
    write_task(task, name, identity, MESH_RECORD_SETTINGS | MESH_RECORD_RUN);
    const mesh_result *result = task->state.result;
    if (task->request.logprobs) {
        mesh_json_put_floats(&task->record, "logprobs", result->logprobs + result->given_count,
                             result->generated_count);
    }
    if (result->top_count > 0) {
        mesh_json_put_top_lists(&task->record, result, result->given_count, result->generated_count, 1);
    }
    return close_record(task, json);
}

mesh_status mesh_task_record_parts(mesh_task *task, const char *name, const char *identity, uint32_t parts,
                                   const char **json) {
    MESH_TRY(check_arguments(task, name, identity, json));
    MESH_TRY(mesh_require_range(parts, 1, MESH_RECORD_SETTINGS | MESH_RECORD_RUN, "parts"));
    if (task->kind->name == NULL) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "only a task that generates, scores or classifies has a record");
    }
    MESH_TRY(check_outcome(task));
    write_task(task, name, identity, parts);
    return close_record(task, json);
}

static mesh_status wrong_field(const char *name, const char *expected) {
    return MESH_FAIL(MESH_ERROR_FORMAT, "\"%s\" must be %s", name, expected);
}

static mesh_status read_format(const mesh_json_object *object, int64_t *format) {
    const char *error = mesh_json_string(mesh_json_object_get(object, "error"), NULL);
    if (error != NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "the record is of a run that failed: %s", error);
    }
    if (!mesh_json_integer(mesh_json_object_get(object, "format"), format) || *format < 1) {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "the record has no \"format\" number: it is not from mesh-gen --json, "
                         "nor a result with a \"mesh\" key");
    }
    if (*format > LATEST_FORMAT) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "the record has format %" PRId64 ", and this release reads up to %d: update mesh",
                         *format, LATEST_FORMAT);
    }
    return MESH_OK;
}

static mesh_status read_string(const mesh_json_object *object, const char *name, const char **text) {
    *text = mesh_json_string(mesh_json_object_get(object, name), NULL);
    return *text != NULL ? MESH_OK : wrong_field(name, "a string");
}

static mesh_status read_hex(const mesh_json_object *object, const char *name, size_t digits,
                            const char **text) {
    size_t length = 0;
    *text = mesh_json_string(mesh_json_object_get(object, name), &length);
    if (!is_hex(*text, length, digits)) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"%s\" must be %zu lower-case hex digits", name, digits);
    }
    return MESH_OK;
}

mesh_status mesh_record_read_count(const mesh_json_object *object, const char *name, int32_t *out) {
    const mesh_json *value = mesh_json_object_get(object, name);
    int64_t count = *out;
    if (value != NULL && (!mesh_json_integer(value, &count) || count < 0 || count > INT32_MAX)) {
        return wrong_field(name, "a whole number from 0 to 2147483647");
    }
    *out = (int32_t)count;
    return MESH_OK;
}

mesh_status mesh_record_read_float(const mesh_json_object *object, const char *name, float *out) {
    const mesh_json *value = mesh_json_object_get(object, name);
    double number = *out;
    if (value != NULL && (!mesh_json_number(value, &number) || !isfinite((float)number))) {
        return wrong_field(name, "a number from -3.4e38 to 3.4e38");
    }
    *out = (float)number + 0.0F;
    return MESH_OK;
}

mesh_status mesh_record_read_flag(const mesh_json_object *object, const char *name, bool *out) {
    const mesh_json *value = mesh_json_object_get(object, name);
    if (value != NULL && mesh_json_type_of(value) != MESH_JSON_BOOLEAN) {
        return wrong_field(name, "true or false");
    }
    *out = value != NULL ? mesh_json_is_true(value) : *out;
    return MESH_OK;
}

/* A seed may be beyond the parser's integers, so it is read from its text. */
static mesh_status read_seed(const mesh_json_object *object, mesh_request *request) {
    if (mesh_json_object_get(object, "seed") == NULL) {
        return request->temperature > 0
                   ? MESH_FAIL(MESH_ERROR_FORMAT, "the record has a temperature but no \"seed\"")
                   : MESH_OK;
    }
    char *text = mesh_json_object_spelling(object, "seed");
    if (text == NULL) {
        return MESH_ERROR_MEMORY;
    }
    errno = 0;
    request->seed = strtoull(text, NULL, 10);
    const bool valid = errno == 0 && text[strspn(text, "0123456789")] == '\0';
    free(text);
    return valid ? MESH_OK : wrong_field("seed", "a whole number from 0 to 18446744073709551615");
}

mesh_status mesh_record_read_texts(const mesh_json_object *object, const char *name, const char ***texts,
                                   size_t *count) {
    const mesh_json *value = mesh_json_object_get(object, name);
    const bool listed = mesh_json_type_of(value) == MESH_JSON_ARRAY;
    *count = listed ? mesh_json_count(value) : value != NULL;
    *texts = mesh_allocate(*count, sizeof **texts);
    if (*texts == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (size_t i = 0; i < *count; i++) {
        size_t length = 0;
        (*texts)[i] = mesh_json_string(listed ? mesh_json_item(value, i) : value, &length);
        if ((*texts)[i] == NULL || strlen((*texts)[i]) != length) {
            return wrong_field(name, "a string or a list of strings, with no NUL");
        }
    }
    return MESH_OK;
}

static mesh_status read_generation(mesh_record_storage *record) {
    const mesh_json_object *object = &record->object;
    mesh_request *request = &record->request;
    if (request->token_count == 0) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"prompt_tokens\" is empty");
    }
    int32_t steps = 0;
    MESH_TRY(mesh_record_read_count(object, "steps", &steps));
    request->steps = (size_t)steps;
    int32_t score_from = 0;
    MESH_TRY(mesh_record_read_count(object, "score_from", &score_from));
    request->score_from =
        mesh_json_object_get(object, "score_from") != NULL ? (size_t)score_from : MESH_SCORE_NONE;
    MESH_TRY(mesh_record_read_flag(object, "ignore_eos", &request->ignore_eos));
    MESH_TRY(mesh_record_read_texts(object, "stop", &record->stops, &request->stop_count));
    request->stops = record->stops;
    MESH_TRY(mesh_record_read_float(object, "temperature", &request->temperature));
    MESH_TRY(mesh_record_read_count(object, "top_k", &request->top_k));
    MESH_TRY(mesh_record_read_float(object, "top_p", &request->top_p));
    MESH_TRY(mesh_record_read_float(object, "min_p", &request->min_p));
    MESH_TRY(mesh_record_read_float(object, "repeat_penalty", &request->repeat_penalty));
    return read_seed(object, request);
}

static mesh_status read_model(const mesh_json_object *object, mesh_record *record) {
    MESH_TRY(read_string(object, "model", &record->model));
    if (mesh_json_object_get(object, "model_commit") != NULL) {
        MESH_TRY(read_hex(object, "model_commit", MESH_SHA1_DIGITS, &record->model_commit));
    }
    MESH_TRY(read_hex(object, "model_identity", IDENTITY_DIGITS, &record->model_identity));
    MESH_TRY(read_string(object, "precision", &record->precision));
    record->sparse = mesh_json_object_get(object, "sparse_pages") != NULL;
    MESH_TRY(mesh_record_read_count(object, "sparse_pages", &record->sparse_pages));
    return read_string(object, "backend", &record->backend);
}

static mesh_status read_outcome(mesh_record_storage *record) {
    const mesh_json_object *object = &record->object;
    mesh_record *view = &record->view;
    for (size_t i = MESH_FINISH_LENGTH; i < MESH_COUNT(finish_names); i++) {
        if (mesh_json_is_text(mesh_json_object_get(object, "finish_reason"), finish_names[i])) {
            view->finish = (mesh_finish)i;
        }
    }
    if (view->finish == MESH_FINISH_NONE) {
        return wrong_field("finish_reason", "length, eos, stop or context_full");
    }
    const mesh_json *text = mesh_json_object_get(object, "text");
    view->text = mesh_json_string(text, &view->text_length);
    return view->text != NULL || text == NULL ? MESH_OK : wrong_field("text", "a string or null");
}

static mesh_status read_task(const mesh_json_object *object, mesh_record *record) {
    static const char *const tasks[] = {MESH_TASK_GENERATE, MESH_TASK_SCORE, MESH_TASK_SCORE_WORDS,
                                        MESH_TASK_CLASSIFY};
    record->task = MESH_TASK_GENERATE;
    MESH_TRY(mesh_json_object_get(object, "task") != NULL ? read_string(object, "task", &record->task)
                                                          : MESH_OK);
    for (size_t i = 0; i < MESH_COUNT(tasks); i++) {
        if (strcmp(record->task, tasks[i]) == 0) {
            return MESH_OK;
        }
    }
    return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "the record has the task \"%.40s\": update mesh", record->task);
}

static mesh_status read_tokens(mesh_record_storage *record) {
    const mesh_json_object *object = &record->object;
    size_t *given = &record->request.token_count;
    size_t *count = &record->view.token_count;
    MESH_TRY(mesh_json_object_ids(object, "prompt_tokens", INT32_MAX, &record->prompt_tokens, given));
    MESH_TRY(mesh_json_object_ids(object, "tokens", INT32_MAX, &record->tokens, count));
    size_t capacity = *given;
    if (!mesh_reserve(&record->prompt_tokens, &capacity, *given + *count + 1, sizeof(int32_t))) {
        return MESH_ERROR_MEMORY;
    }
    memcpy(record->prompt_tokens + *given, record->tokens, *count * sizeof(int32_t));
    record->request.tokens = record->prompt_tokens;
    record->view.tokens = record->tokens;
    if (mesh_record_classifies(&record->view)) {
        return MESH_OK;
    }
    const char *digest = NULL;
    MESH_TRY(read_hex(object, "digest", DIGEST_DIGITS, &digest));
    record->view.digest = strtoull(digest, NULL, 16);
    return MESH_OK;
}

static mesh_status read_scoring(mesh_record_storage *record) {
    const mesh_json_object *object = &record->object;
    mesh_request *request = &record->request;
    int32_t window = 0;
    int32_t stride = 0;
    MESH_TRY(mesh_record_read_count(object, "window", &window));
    MESH_TRY(mesh_record_read_count(object, "stride", &stride));
    request->window = (size_t)window;
    request->stride = (size_t)stride;
    request->score_from = request->token_count;
    request->token_count += record->view.token_count;
    record->view.finish = MESH_FINISH_LENGTH;
    if (mesh_json_object_get(object, "region_tokens") == NULL) {
        return MESH_OK;
    }
    const mesh_status status = mesh_json_object_ids(object, "region_tokens", INT32_MAX,
                                                    &record->region_tokens, &record->region_count);
    return status == MESH_OK || status == MESH_ERROR_MEMORY
               ? status
               : wrong_field("region_tokens", "a list of counts");
}

static mesh_status read_record(const char *json, size_t length, mesh_record_storage *record) {
    MESH_TRY(mesh_json_object_parse(json, length, 0, &record->object));
    int64_t format = 0;
    MESH_TRY(read_format(&record->object, &format));
    MESH_TRY(read_model(&record->object, &record->view));
    MESH_TRY(read_task(&record->object, &record->view));
    mesh_request_init(&record->request, sizeof record->request);
    record->view.request = &record->request;
    MESH_TRY(read_tokens(record));
    MESH_TRY(mesh_record_read_edits(record));
    if (!mesh_record_generates(&record->view)) {
        return read_scoring(record);
    }
    MESH_TRY(read_generation(record));
    MESH_TRY(format >= STEERED_FORMAT ? mesh_record_read_steering(record) : MESH_OK);
    return read_outcome(record);
}

mesh_status mesh_record_parse(const char *json, size_t length, mesh_record **record) {
    MESH_TRY(mesh_require(record, "record"));
    *record = NULL;
    MESH_TRY(mesh_require(json, "json"));
    if (length > PTRDIFF_MAX) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "no record has a length of %zu", length);
    }
    mesh_record_storage *storage = mesh_allocate(1, sizeof *storage);
    if (storage == NULL) {
        return MESH_ERROR_MEMORY;
    }
    const mesh_status status = read_record(json, length, storage);
    if (status != MESH_OK) {
        mesh_record_free(&storage->view);
        return status;
    }
    *record = &storage->view;
    return MESH_OK;
}

void mesh_record_free(mesh_record *record) {
    mesh_record_storage *storage = (mesh_record_storage *)record;
    if (storage != NULL) {
        mesh_json_object_free(&storage->object);
        free(storage->prompt_tokens);
        free(storage->tokens);
        free(storage->region_tokens);
        free(storage->stops);
        free(storage->edits);
        free(storage->biases);
        free(storage->bans);
        free(storage->choices);
        free(storage->eos_tokens);
        free(storage);
    }
}
