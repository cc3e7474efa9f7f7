/* One context, shared by threads. Each caller has a batch of orders, and whoever steps advances them all.
 *
 * Nothing here knows of Python. The calls that take a batch may wait for another thread's step, so make them
 * without the GIL. One thread at a time may use a batch. */
#ifndef MESHLM_RUNNER_H
#define MESHLM_RUNNER_H

#include <stdatomic.h>

#include "mesh/mesh.h"
#include "turns.h"

typedef struct runner {
    const mesh_model *model;
    mesh_context *context;
    turns lock;
    atomic_uint steps;
    char identity[33]; /* this and the model's name go into records */
    char name[];
} runner;

/* In the order of Kind, in _engine.py. */
typedef enum order_kind {
    ORDER_GENERATE,
    ORDER_SCORE,
    ORDER_SCORE_WORDS,
    ORDER_INSPECT,
    ORDER_EMBED,
    ORDER_CLASSIFY
} order_kind;

/* A task's `user`. */
typedef struct order_part {
    struct order *order;
    mesh_task *task;
    const mesh_task_state *state; /* NULL until its first update */
} order_part;

/* What a caller asks for one prompt: a task, or one for each sample. The batch frees it, with its prompt and
 * its request's lists. */
typedef struct order {
    order_kind kind;
    size_t number;
    mesh_prompt *prompt;
    mesh_request request;
    void *observed;       /* for the request's observer */
    void *constraint;     /* for its `allowed_tokens` */
    int32_t pooled_layer; /* these two are for ORDER_EMBED */
    mesh_pooling pooling;

    mesh_status status; /* of its first failure */
    char *error;        /* NULL if there was no memory for the message */

    mesh_samples *samples;
    size_t started;
    size_t running;
    struct batch *batch;
    TAILQ_ENTRY(order) link;
    size_t part_count;
    order_part parts[];
} order;

TAILQ_HEAD(order_list, order);

/* What an order has generated. Later steps only add to it, so it may be read while other threads step. */
typedef struct streamed {
    const int32_t *tokens;
    size_t token_count;
    const char *text;
    size_t text_length;
} streamed;

typedef struct batch {
    runner *runner;
    bool streams; /* it has one order, and each new token is an update */

    /* The owner's, between calls. */
    struct order_list fresh; /* for the next advance to submit */
    struct order_list ended; /* finished or refused, and valid until the next advance */
    streamed streamed;       /* as of the latest advance, and valid until the next */
    size_t tokens_taken;     /* how much of that has been passed on */
    size_t text_taken;

    /* Guarded by the runner's lock. */
    struct order_list running;
    struct order_list finished;
    bool has_update;
} batch;

mesh_status runner_open(runner *shared, const mesh_model *model, const mesh_context_options *options);

/* mesh_unembed, between two steps. Call it without the GIL. */
mesh_status runner_unembed(runner *shared, const float *states, size_t count, float *logits);

/* mesh_zip_advance, until there is something for the caller to do, or it is time to look for signals. Call it
 * without the GIL. */
mesh_status runner_advance_zip(runner *shared, mesh_zip *zip, const mesh_zip_state **state);

/* With a default request. It takes the prompt, and returns NULL if there is no memory. */
order *order_new(order_kind kind, mesh_prompt *prompt, size_t part_count);

/* Needs the runner's lock, unless the order was never submitted. */
void order_free(order *item);

const char *order_error(const order *item);

void batch_init(batch *work, runner *shared, bool streams);

/* Submits the fresh orders, and steps until there is an update. It also returns when it has taken long enough
 * for the caller to look for signals. */
void batch_advance(batch *work);

/* Drops every order. */
void batch_clear(batch *work);

#endif
