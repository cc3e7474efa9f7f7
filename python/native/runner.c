#include "runner.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Getting the GIL back from a busy thread takes 5 ms, so it should be rare. */
static const double SLICE_SECONDS = 0.1;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

mesh_status runner_open(runner *shared, const mesh_model *model, const mesh_context_options *options) {
    shared->model = model;
    turns_init(&shared->lock);
    atomic_init(&shared->steps, 0);
    return mesh_context_open(model, options, &shared->context);
}

mesh_status runner_unembed(runner *shared, const float *states, size_t count, float *logits) {
    turns_take(&shared->lock);
    const mesh_status status = mesh_unembed(shared->context, states, count, logits);
    turns_give(&shared->lock);
    return status;
}

order *order_new(order_kind kind, mesh_prompt *prompt, size_t part_count) {
    order *item = calloc(1, sizeof *item + part_count * sizeof *item->parts);
    if (item == NULL) {
        mesh_prompt_free(prompt);
        return NULL;
    }
    item->kind = kind;
    item->prompt = prompt;
    item->part_count = part_count;
    mesh_request_init(&item->request, sizeof item->request);
    return item;
}

void order_free(order *item) {
    mesh_samples_free(item->samples);
    for (size_t i = 0; i < item->started; i++) {
        mesh_task_free(item->parts[i].task);
    }
    mesh_prompt_free(item->prompt);
    free((void *)item->request.stops);
    free((void *)item->request.watches);
    free((void *)item->request.edits);
    free((void *)item->request.logit_biases);
    free((void *)item->request.bans);
    free((void *)item->request.choices);
    free((void *)item->request.eos_tokens);
    free(item->error);
    free(item);
}

const char *order_error(const order *item) {
    return item->error != NULL ? item->error : "out of memory";
}

static void note_failure(order *item, mesh_status status, const char *message) {
    if (status != MESH_OK && item->status == MESH_OK) {
        item->status = status;
        item->error = strdup(message);
    }
}

void batch_init(batch *work, runner *shared, bool streams) {
    *work = (batch){.runner = shared, .streams = streams};
    TAILQ_INIT(&work->fresh);
    TAILQ_INIT(&work->ended);
    TAILQ_INIT(&work->running);
    TAILQ_INIT(&work->finished);
}

static void free_orders(struct order_list *orders) {
    for (order *item = TAILQ_FIRST(orders), *next = NULL; item != NULL; item = next) {
        next = TAILQ_NEXT(item, link);
        order_free(item);
    }
    TAILQ_INIT(orders);
}

static mesh_status start_part(order *item, order_part *part) {
    mesh_context *context = item->batch->runner->context;
    part->order = item;
    item->request.user = part;
    switch (item->kind) {
    case ORDER_SCORE:
        return mesh_task_score(context, item->prompt, &item->request, &part->task);
    case ORDER_SCORE_WORDS:
        return mesh_task_score_words(context, item->prompt, &item->request, &part->task);
    case ORDER_INSPECT:
        return mesh_task_inspect(context, item->prompt, &item->request, &part->task);
    case ORDER_EMBED:
        return mesh_task_embed(context, item->prompt, &item->request, item->pooled_layer, item->pooling,
                               &part->task);
    case ORDER_CLASSIFY:
        return mesh_task_classify(context, item->prompt, &item->request, &part->task);
    case ORDER_GENERATE:
        break;
    }
    const mesh_status status =
        item->samples == NULL ? mesh_samples_create(context, item->prompt, &item->request, &item->samples)
                              : MESH_OK;
    return status == MESH_OK ? mesh_samples_start(item->samples, item->started, part, &part->task) : status;
}

/* Starts the parts that need not wait for the prompt, up to two steps' worth at a time. An order has finished
 * once none is running. */
static void advance_order(order *item) {
    const size_t places = 2 * (size_t)mesh_context_describe(item->batch->runner->context)->max_sequences;
    while (item->status == MESH_OK && item->started < item->part_count && item->running < places &&
           (item->samples == NULL || mesh_samples_ready(item->samples))) {
        const mesh_status status = start_part(item, &item->parts[item->started]);
        note_failure(item, status, mesh_last_error());
        item->started += status == MESH_OK;
        item->running += status == MESH_OK;
    }
    if (item->status != MESH_OK || item->started == item->part_count) {
        mesh_samples_free(item->samples);
        item->samples = NULL;
    }
    if (item->running == 0) {
        TAILQ_REMOVE(&item->batch->running, item, link);
        TAILQ_INSERT_TAIL(&item->batch->finished, item, link);
        item->batch->has_update = true;
    }
}

static void hand_out_updates(mesh_context *context) {
    for (mesh_sequence *sequence = NULL; (sequence = mesh_poll(context)) != NULL;) {
        order_part *part = mesh_sequence_result(sequence)->user;
        order *item = part->order;
        part->state = mesh_task_update(part->task);
        note_failure(item, part->state->status, part->state->error);
        item->running -= part->state->finished;
        item->batch->has_update |= item->batch->streams;
        advance_order(item);
    }
}

mesh_status runner_advance_zip(runner *shared, mesh_zip *zip, const mesh_zip_state **state) {
    const double deadline = seconds() + SLICE_SECONDS;
    mesh_status status = MESH_OK;
    do {
        turns_take(&shared->lock);
        status = mesh_zip_advance(zip, state);
        if (status == MESH_OK) {
            hand_out_updates(shared->context);
        }
        turns_give(&shared->lock);
    } while (status == MESH_OK && (*state)->output_length == 0 && !(*state)->wants_input &&
             !(*state)->finished && seconds() < deadline);
    return status;
}

/* A thread steps only if no other has since it asked for its turn. So a round of turns costs one step,
 * however many threads there are, and that is the longest that a newcomer waits. */
static void step_until_update(batch *work, unsigned steps_seen) {
    runner *shared = work->runner;
    const double deadline = seconds() + SLICE_SECONDS;
    while (!work->has_update && !TAILQ_EMPTY(&work->running)) {
        if (shared->steps == steps_seen) {
            mesh_step(shared->context); /* a failure shows in each result */
            shared->steps++;
            hand_out_updates(shared->context);
        }
        if (work->has_update || seconds() > deadline) {
            return;
        }
        steps_seen = shared->steps;
        turns_give(&shared->lock);
        turns_take(&shared->lock);
    }
}

static void note_streamed(batch *work) {
    const order *item = TAILQ_FIRST(TAILQ_EMPTY(&work->running) ? &work->ended : &work->running);
    const mesh_result *result =
        item != NULL && item->parts[0].state != NULL ? item->parts[0].state->result : NULL;
    work->streamed = (streamed){0};
    if (result != NULL) {
        work->streamed = (streamed){.tokens = result->tokens + result->given_count,
                                    .token_count = result->generated_count,
                                    .text = result->text,
                                    .text_length = result->text_length};
    }
}

void batch_advance(batch *work) {
    runner *shared = work->runner;
    const unsigned steps_seen = shared->steps;
    turns_take(&shared->lock);
    free_orders(&work->ended);
    for (order *item = NULL; (item = TAILQ_FIRST(&work->fresh)) != NULL;) {
        TAILQ_REMOVE(&work->fresh, item, link);
        TAILQ_INSERT_TAIL(&work->running, item, link);
        item->batch = work;
        advance_order(item);
    }
    hand_out_updates(shared->context);
    step_until_update(work, steps_seen);
    work->has_update = false;
    TAILQ_CONCAT(&work->ended, &work->finished, link);
    if (work->streams) {
        note_streamed(work);
    }
    turns_give(&shared->lock);
}

void batch_clear(batch *work) {
    turns_take(&work->runner->lock);
    free_orders(&work->fresh);
    free_orders(&work->ended);
    free_orders(&work->running);
    free_orders(&work->finished);
    work->streamed = (streamed){0};
    turns_give(&work->runner->lock);
}
