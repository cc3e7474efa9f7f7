#include "cli/serve/completion.h"

#include <string.h>

static mesh_status allocate_results(serve_choice *choice, const serve_request *request) {
    choice->tokens = mesh_allocate(choice->prompt->fitted->steps, sizeof *choice->tokens);
    if (choice->tokens == NULL || !request->logprobs) {
        return choice->tokens != NULL ? MESH_OK : MESH_ERROR_MEMORY;
    }
    choice->prompt_scores = request->echo ? choice->prompt->fitted->count : 0;
    const size_t entries = choice->prompt_scores + choice->prompt->fitted->steps;
    choice->logprobs = mesh_allocate(entries, sizeof *choice->logprobs);
    choice->top_tokens = mesh_allocate(entries * request->top_count, sizeof *choice->top_tokens);
    choice->top_logprobs = mesh_allocate(entries * request->top_count, sizeof *choice->top_logprobs);
    return choice->logprobs && choice->top_tokens && choice->top_logprobs ? MESH_OK : MESH_ERROR_MEMORY;
}

static mesh_status build(serve_completion *completion, serve_route_id route, const mesh_json_object *body,
                         const serve_model *model) {
    serve_request *request = &completion->request;
    MESH_TRY(serve_request_read(request, route, body, model));
    const size_t count = request->prompt_count * request->samples;
    completion->choices = mesh_allocate(count, sizeof *completion->choices);
    if (completion->choices == NULL) {
        return MESH_ERROR_MEMORY;
    }
    completion->choice_count = completion->unfinished = completion->unstarted = count;
    for (size_t i = 0; i < count; i++) {
        serve_choice *choice = &completion->choices[i];
        choice->completion = completion;
        choice->prompt = &request->prompts[i / request->samples];
        choice->sample = i % request->samples;
        MESH_TRY(allocate_results(choice, request));
    }
    return MESH_OK;
}

serve_completion *serve_completion_create(serve_route_id route, const mesh_json_object *body,
                                          const serve_model *model, serve_error *error) {
    serve_completion *completion = mesh_allocate(1, sizeof *completion);
    if (completion == NULL) {
        serve_take_error(error, MESH_ERROR_MEMORY);
        return NULL;
    }
    completion->model = model;
    completion->owners = 1;
    completion->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    const mesh_status status = build(completion, route, body, model);
    if (status != MESH_OK) {
        serve_take_error(error, status);
        error->code = completion->request.exceeds_context ? "context_length_exceeded" : error->code;
        serve_completion_release(completion);
        return NULL;
    }
    return completion;
}

void serve_completion_release(serve_completion *completion) {
    if (completion == NULL || atomic_fetch_sub(&completion->owners, 1) > 1) {
        return;
    }
    for (size_t i = 0; i < completion->choice_count; i++) {
        serve_choice *choice = &completion->choices[i];
        free(choice->tokens);
        free(choice->logprobs);
        free(choice->top_tokens);
        free(choice->top_logprobs);
        free(choice->words);
        free(choice->run);
    }
    free(completion->settings);
    free(completion->choices);
    serve_request_free(&completion->request);
    pthread_mutex_destroy(&completion->lock);
    free(completion);
}

static void copy_scores(serve_choice *choice, const mesh_result *result) {
    const size_t seen = choice->progress.generated;
    const size_t first = seen > 0 ? choice->prompt_scores + seen : 0;
    const size_t count = choice->prompt_scores + result->generated_count - first;
    const size_t source = result->given_count - choice->prompt_scores + first;
    const size_t top = result->top_count;
    memcpy(choice->logprobs + first, result->logprobs + source, count * sizeof(float));
    if (top > 0) {
        memcpy(choice->top_tokens + first * top, result->top_tokens + source * top,
               count * top * sizeof(int32_t));
        memcpy(choice->top_logprobs + first * top, result->top_logprobs + source * top,
               count * top * sizeof(float));
    }
}

void serve_choice_record(serve_choice *choice, const mesh_result *result) {
    serve_completion *completion = choice->completion;
    for (size_t i = choice->progress.generated; i < result->generated_count; i++) {
        choice->tokens[i] = result->tokens[result->given_count + i];
    }
    if (choice->logprobs != NULL) {
        copy_scores(choice, result);
    }
    pthread_mutex_lock(&completion->lock);
    choice->progress =
        (serve_progress){result->generated_count, result->text_length, result->finish, result->digest};
    completion->has_results = true;
    completion->unfinished -= result->finish != MESH_FINISH_NONE;
    pthread_mutex_unlock(&completion->lock);
    if (completion->request.stream || completion->unfinished == 0) {
        completion->has_update = true;
    }
}

static mesh_status copy_record(const serve_choice *choice, uint32_t part, char **copy) {
    const serve_model *model = choice->completion->model;
    const char *json = NULL;
    MESH_TRY(mesh_task_record_parts(choice->task, model->name, model->identity, part, &json));
    *copy = mesh_copy_bytes(json, strlen(json));
    return *copy != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

mesh_status serve_choice_keep_run(serve_choice *choice) {
    char **settings = &choice->completion->settings;
    MESH_TRY(*settings == NULL ? copy_record(choice, MESH_RECORD_SETTINGS, settings) : MESH_OK);
    return copy_record(choice, MESH_RECORD_RUN, &choice->run);
}

mesh_status serve_choice_keep_words(serve_choice *choice, const mesh_task_state *state) {
    if (state->word_count == 0) {
        return MESH_OK;
    }
    choice->words = mesh_allocate(state->word_count, sizeof *choice->words);
    if (choice->words == NULL) {
        return MESH_ERROR_MEMORY;
    }
    memcpy(choice->words, state->words, state->word_count * sizeof *choice->words);
    choice->word_count = state->word_count;
    return MESH_OK;
}

void serve_completion_fail(serve_completion *completion, mesh_status status) {
    pthread_mutex_lock(&completion->lock);
    serve_take_error(&completion->error, status);
    pthread_mutex_unlock(&completion->lock);
    completion->has_update = true;
}

serve_progress serve_choice_progress(const serve_choice *choice) {
    pthread_mutex_lock(&choice->completion->lock);
    const serve_progress progress = choice->progress;
    pthread_mutex_unlock(&choice->completion->lock);
    return progress;
}

bool serve_completion_error(serve_completion *completion, serve_error *error) {
    pthread_mutex_lock(&completion->lock);
    const bool failed = completion->error.http_status != 0;
    if (failed) {
        *error = completion->error;
    }
    pthread_mutex_unlock(&completion->lock);
    return failed;
}

bool serve_completion_is_ready(serve_completion *completion) {
    pthread_mutex_lock(&completion->lock);
    const bool ready = completion->request.stream ? completion->has_results : completion->unfinished == 0;
    pthread_mutex_unlock(&completion->lock);
    return ready;
}
