/* Runs a task for each item of the input, many at once, and writes their output in the order of the input. It
 * reads only far enough ahead to keep the batch full, and waits for input only when it is idle.
 *
 * A GPU takes a few milliseconds for a step, and the main thread must have queued the next one by then. A
 * program can therefore leave its parsing, tokenizing and formatting to worker threads, as the stages
 * `prepare` and `format`. Reading, writing and all calls on the context stay on the main thread. */
#ifndef MESH_CLI_PIPELINE_H
#define MESH_CLI_PIPELINE_H

#include "cli/common/engine.h"
#include "cli/common/input.h"
#include "cli/common/workers.h"

/* The first member of a program's own item struct, which starts zeroed. */
typedef struct cli_item {
    cli_job preparing; /* first, so that the two share an address */
    size_t line;
    mesh_task *task;    /* with the item as its `user`; freed as soon as the item is done */
    mesh_buffer output; /* written as soon as the output of all earlier items has been */
    mesh_status status;
    char error[MESH_MESSAGE_CAPACITY];

    /* The rest is the pipeline's. */
    const struct cli_pipeline *pipeline;
    struct cli_item *next;
    char *text; /* a copy of its line, until the item starts */
    size_t text_length;
    size_t held_bytes;
    size_t pieces; /* that have yet to join `output` */
    bool ended;    /* its task has finished, or the item has failed */
    bool done;     /* it has ended, and `output` is whole */
} cli_item;

/* A failure of `prepare`, `start` or `advance` ends that item alone. */
typedef struct cli_stages {
    size_t item_size;
    /* Optional: stands in for cli_pipeline_read. */
    mesh_status (*read)(void *user, bool wait, cli_line *line);
    /* Optional, on any thread: does what it can for the item without the context. With this stage, lines are
     * read a batch ahead of their start, and `retire` may come before the item's output is written. */
    mesh_status (*prepare)(const void *user, cli_item *item, const cli_line *line);
    /* Starts the item's task. */
    mesh_status (*start)(void *user, cli_item *item, const cli_line *line);
    /* The task has gone on, or has succeeded. */
    mesh_status (*advance)(void *user, cli_item *item, const mesh_task_state *state);
    /* On any thread: makes the piece of output that cli_pipeline_format asked for. */
    void (*format)(const void *user, const cli_item *item, size_t first, size_t end, mesh_buffer *out);
    /* Adds to the output of an item that has failed. */
    void (*reject)(void *user, cli_item *item);
    /* Optional: the item's output has been written. Items come here in order, unless they have failed. */
    void (*retire)(void *user, const cli_item *item);
    /* Frees what the program put in the item. */
    void (*release)(void *user, cli_item *item);
} cli_stages;

/* Oldest first. */
typedef struct cli_item_queue {
    cli_item *first;
    cli_item *last;
    size_t count;
    size_t bytes; /* the sum of their `held_bytes` */
} cli_item_queue;

typedef struct cli_pipeline {
    cli_engine *engine;
    cli_input *input; /* NULL: there is one item, with an empty line numbered 1 */
    const cli_stages *stages;
    void *user;
    bool quiet; /* show no progress line */

    size_t retired; /* items, failed ones included */
    size_t failed;
    size_t first_failed_line;
    char first_failure[MESH_MESSAGE_CAPACITY];
    int exit_code; /* the worst of the items' */
    double seconds;

    cli_workers workers;
    cli_item_queue ahead;   /* read, but not started */
    cli_item_queue started; /* but not retired */
    size_t running;         /* started, but not done */
    struct cli_piece *first_piece;
    struct cli_piece *last_piece;
    mesh_buffer unwritten;
    bool begun;
    bool input_ended;
    mesh_status input_status;
    char input_error[MESH_MESSAGE_CAPACITY];
} cli_pipeline;

/* Fails if the whole run does. An item's failure is printed, and counted in `failed` and `exit_code`. */
mesh_status cli_pipeline_run(cli_pipeline *pipeline);

/* For `advance`: has the `format` stage make the next piece of the item's output. `first` and `end` are
 * passed on to it. The task may go on meanwhile, so the piece must read only what is final. */
mesh_status cli_pipeline_format(cli_pipeline *pipeline, cli_item *item, size_t first, size_t end);

/* Reports the counts of items, and the speed at which `tokens` were made or computed. */
void cli_pipeline_note(const cli_pipeline *pipeline, size_t tokens);

mesh_status cli_pipeline_read(cli_pipeline *pipeline, bool wait, cli_line *line);

#endif
