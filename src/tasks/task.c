#include "tasks/task.h"

#include <string.h>

mesh_status mesh_task_request(const mesh_context *context, const mesh_prompt *prompt,
                              const mesh_request *given, mesh_request *request) {
    MESH_TRY(mesh_require(context, "context"));
    MESH_TRY(mesh_require(prompt, "prompt"));
    MESH_TRY(mesh_request_copy(given, request));
    request->text = NULL;
    request->tokens = prompt->tokens;
    request->token_count = prompt->count;
    return MESH_OK;
}

static mesh_status submit(mesh_task *task, mesh_context *context, const mesh_sequence *prefix) {
    mesh_request rest = task->request;
    if (prefix != NULL) {
        size_t held = 0;
        mesh_sequence_tokens(prefix, &held);
        rest.tokens += held;
        rest.token_count -= held;
    }
    MESH_TRY(prefix != NULL ? mesh_sequence_fork(prefix, &task->sequence)
                            : mesh_sequence_create(context, &task->sequence));
    return mesh_submit(task->sequence, &rest);
}

mesh_status mesh_task_start(const mesh_task_kind *kind, mesh_context *context, const mesh_prompt *prompt,
                            const mesh_request *request, const mesh_sequence *prefix, mesh_task **task) {
    mesh_task *made = mesh_allocate(1, kind->size);
    if (made == NULL) {
        return MESH_ERROR_MEMORY;
    }
    *made = (mesh_task){
        .kind = kind, .model = mesh_context_model(context), .prompt = prompt, .request = *request};
    const mesh_status status = submit(made, context, prefix);
    if (status != MESH_OK) {
        mesh_task_free(made);
        return status;
    }
    made->state = (mesh_task_state){
        .error = "", .request = &made->request, .result = mesh_sequence_result(made->sequence)};
    *task = made;
    return MESH_OK;
}

const mesh_task_state *mesh_task_update(mesh_task *task) {
    if (task == NULL) {
        return NULL;
    }
    mesh_task_state *state = &task->state;
    if (state->finished) {
        return state;
    }
    bool done = state->result->finish != MESH_FINISH_NONE;
    const mesh_status status = task->kind->advance != NULL ? task->kind->advance(task, &done) : MESH_OK;
    if (status != MESH_OK) {
        task->error = mesh_copy_bytes(mesh_last_error(), strlen(mesh_last_error()));
        state->status = status;
        state->error = task->error != NULL ? task->error : "out of memory";
    } else if (done) {
        state->status = state->result->status;
        state->error = state->result->error;
    }
    state->finished = done || status != MESH_OK;
    if (state->finished) {
        mesh_sequence_rewind(task->sequence, 0); /* frees the pages, and keeps the result */
    }
    return state;
}

void mesh_task_free(mesh_task *task) {
    if (task == NULL) {
        return;
    }
    if (task->kind->release != NULL) {
        task->kind->release(task);
    }
    mesh_sequence_free(task->sequence);
    mesh_buffer_free(&task->record);
    mesh_buffer_free(&task->allowed_answers);
    free(task->error);
    free(task);
}
