/* What every kind of task has. A kind keeps its own state in a struct whose first member is a mesh_task. */
#ifndef MESH_TASKS_TASK_H
#define MESH_TASKS_TASK_H

#include "base/buffer.h"
#include "base/options.h"
#include "engine/engine.h"
#include "mesh/task.h"

#define MESH_TASK_CLASSIFY "classify"
#define MESH_TASK_GENERATE "generate"
#define MESH_TASK_SCORE "score"
#define MESH_TASK_SCORE_WORDS "score_words"

/* Either function may be NULL. */
typedef struct mesh_task_kind {
    size_t size;
    const char *name; /* in records; NULL if the task has none */
    bool generates;
    /* Called by each update until the task has finished. `*done` comes in as whether the task's request has
     * ended, in success or not. It may fail only once none of the task's requests is running. */
    mesh_status (*advance)(mesh_task *task, bool *done);
    /* Frees what the kind has added. */
    void (*release)(mesh_task *task);
} mesh_task_kind;

struct mesh_task {
    const mesh_task_kind *kind;
    mesh_task_state state;
    const mesh_model *model;
    const mesh_prompt *prompt; /* NULL in a replay */
    mesh_request request;
    mesh_sequence *sequence;
    char *error;
    mesh_buffer record;
    mesh_buffer allowed_answers; /* what the request's `allowed_tokens` has said, for the record */
};

/* Checks the arguments that the public calls share, and gives the caller's request the prompt's tokens. */
mesh_status mesh_task_request(const mesh_context *context, const mesh_prompt *prompt,
                              const mesh_request *given, mesh_request *request);

/* Makes a task and submits its request. If there is a `prefix`, it holds the first of the request's tokens,
 * and the task continues a fork of it. */
mesh_status mesh_task_start(const mesh_task_kind *kind, mesh_context *context, const mesh_prompt *prompt,
                            const mesh_request *request, const mesh_sequence *prefix, mesh_task **task);

/* inspect.c: as mesh_task_request, for only running the prompt, with the caller's watches and edits. */
mesh_status mesh_task_reading_request(const mesh_context *context, const mesh_prompt *prompt,
                                      const mesh_request *given, mesh_request *request);

/* inspect.c: as mesh_task_start, but the request's observer gets the task as its `user`. `prepare` makes room
 * for what it will see. Submitting has checked the request by then, so `prepare` can trust it. */
mesh_status mesh_task_start_reading(const mesh_task_kind *kind, mesh_context *context,
                                    const mesh_prompt *prompt, const mesh_request *request,
                                    mesh_status (*prepare)(mesh_task *), mesh_task **task);

/* score.c: as mesh_task_request, for scoring the prompt's text. */
mesh_status mesh_task_scoring_request(const mesh_context *context, const mesh_prompt *prompt,
                                      const mesh_request *given, mesh_request *request);

#endif
