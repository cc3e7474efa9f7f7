/* A request for completions, with its results so far. The scheduler's thread fills it while the HTTP thread
 * reads it. Results are kept as numbers, and become JSON only as fast as the client reads. */
#ifndef MESH_SERVE_COMPLETION_H
#define MESH_SERVE_COMPLETION_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "cli/serve/error.h"
#include "cli/serve/request.h"

typedef struct serve_progress {
    size_t generated;
    size_t text_length; /* how many bytes of the generated tokens are settled text */
    mesh_finish finish;
    uint64_t digest;
} serve_progress;

typedef struct serve_choice {
    struct serve_completion *completion;
    const serve_prompt *prompt;
    size_t sample;

    /* Entries that `progress` covers never change, and may be read without the lock. */
    uint64_t seed;
    int32_t *tokens;      /* the generated ones */
    size_t prompt_scores; /* how many entries of the next three belong to the prompt */
    float *logprobs;
    int32_t *top_tokens; /* [entry][top_count] */
    float *top_logprobs;
    mesh_word *words; /* of a scored text */
    size_t word_count;
    char *run; /* its own part of the record, once it has finished */
    serve_progress progress;

    /* The scheduler's alone. */
    bool started;
    mesh_task *task;
    mesh_samples *samples; /* in a prompt's first choice, while others are yet to start */
} serve_choice;

typedef struct serve_completion {
    serve_request request;
    serve_choice *choices; /* [prompt][sample] */
    size_t choice_count;
    const serve_model *model;
    char *settings; /* the shared part of the records, once a choice has finished */

    atomic_int owners;
    atomic_bool has_update; /* the HTTP thread has something to send */
    atomic_bool abandoned;  /* nobody will read it */

    pthread_mutex_t lock; /* guards the next three, and each choice's `progress` */
    bool has_results;
    size_t unfinished;
    serve_error error;

    /* The scheduler's alone. */
    TAILQ_ENTRY(serve_completion) link;
    uint64_t group;
    size_t first_unstarted;
    size_t unstarted;
    double arrival;
} serve_completion;

/* Reads the request. The completion has one owner. Returns NULL and fills `error` on failure. */
serve_completion *serve_completion_create(serve_route_id route, const mesh_json_object *body,
                                          const serve_model *model, serve_error *error);

/* Frees it when the last owner lets go. Accepts NULL. */
void serve_completion_release(serve_completion *completion);

/* For the thread that fills it. A result must have generated a token, or have finished without an error. */
void serve_choice_record(serve_choice *choice, const mesh_result *result);
/* Call these two before a finished choice is recorded. */
mesh_status serve_choice_keep_run(serve_choice *choice);
mesh_status serve_choice_keep_words(serve_choice *choice, const mesh_task_state *state);
void serve_completion_fail(serve_completion *completion, mesh_status status);

/* For the thread that reads it. */
serve_progress serve_choice_progress(const serve_choice *choice);
bool serve_completion_error(serve_completion *completion, serve_error *error);

/* Whether a reply can begin: a stream with its first results, and any other with all of them. */
bool serve_completion_is_ready(serve_completion *completion);

#endif
