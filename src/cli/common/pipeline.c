#include "cli/common/pipeline.h"

#include <limits.h>
#include <stdio.h>

#include "cli/common/output.h"
#include "cli/common/program.h"

/* These bound the look-ahead behind a slow item. */
enum {
    QUEUED_BATCHES = 16,
    HELD_BYTES = 4 << 20
};

/* After a step this long, its output is waited for. Otherwise it is formatted during the next step. */
static const double SLOW_STEP_SECONDS = 0.05;

/* A part of an item's output. */
typedef struct cli_piece {
    cli_job formatting; /* first, so that the two share an address */
    cli_item *item;
    size_t first;
    size_t end;
    mesh_buffer output;
    struct cli_piece *next;
} cli_piece;

static void push(cli_item_queue *queue, cli_item *item) {
    item->next = NULL;
    *(queue->first == NULL ? &queue->first : &queue->last->next) = item;
    queue->last = item;
    queue->count++;
    queue->bytes += item->held_bytes;
}

static cli_item *pop(cli_item_queue *queue) {
    cli_item *item = queue->first;
    queue->first = item->next;
    queue->count--;
    queue->bytes -= item->held_bytes;
    return item;
}

static void free_item(const cli_pipeline *pipeline, cli_item *item) {
    mesh_task_free(item->task);
    pipeline->stages->release(pipeline->user, item);
    mesh_buffer_free(&item->output);
    free(item->text);
    free(item);
}

/* Call it on the thread that got the status, since each thread has its own message. */
static void set_status(cli_item *item, mesh_status status) {
    item->status = status;
    if (status != MESH_OK) {
        snprintf(item->error, sizeof item->error, "%s", mesh_last_error());
    }
}

static size_t batch_size(const cli_pipeline *pipeline) {
    return (size_t)mesh_context_describe(pipeline->engine->context)->max_sequences;
}

static bool uses_workers(const cli_pipeline *pipeline) {
    return pipeline->stages->prepare != NULL;
}

mesh_status cli_pipeline_read(cli_pipeline *pipeline, bool wait, cli_line *line) {
    if (pipeline->input != NULL) {
        return cli_read_line(pipeline->input, wait, line);
    }
    *line = (cli_line){.state = pipeline->begun ? CLI_LINE_END : CLI_LINE_READY, .text = "", .number = 1};
    pipeline->begun = true;
    return MESH_OK;
}

static cli_line line_of(const cli_item *item) {
    return (cli_line){CLI_LINE_READY, item->text, item->text_length, item->line};
}

static void prepare(cli_job *job) {
    cli_item *item = (cli_item *)job;
    const cli_pipeline *pipeline = item->pipeline;
    const cli_line line = line_of(item);
    if (item->status == MESH_OK && pipeline->stages->prepare != NULL) {
        set_status(item, pipeline->stages->prepare(pipeline->user, item, &line));
    }
}

static mesh_status add_item(cli_pipeline *pipeline, const cli_line *line) {
    cli_item *item = mesh_allocate(1, pipeline->stages->item_size);
    if (item == NULL) {
        return MESH_ERROR_MEMORY;
    }
    item->pipeline = pipeline;
    item->line = line->number;
    item->held_bytes = item->text_length = line->length;
    if (line->state == CLI_LINE_TOO_LONG) {
        set_status(item, MESH_ERROR_LIMIT);
    } else {
        item->text = mesh_copy_bytes(line->text, line->length);
        set_status(item, item->text != NULL ? MESH_OK : MESH_ERROR_MEMORY);
    }
    push(&pipeline->ahead, item);
    cli_workers_add(&pipeline->workers, &item->preparing, prepare);
    return MESH_OK;
}

static mesh_status read_items(cli_pipeline *pipeline, size_t count, bool may_wait) {
    while (!pipeline->input_ended && pipeline->ahead.count < count && pipeline->ahead.bytes < HELD_BYTES) {
        const bool wait = may_wait && pipeline->ahead.count + pipeline->started.count == 0;
        cli_line line;
        MESH_TRY(pipeline->stages->read != NULL ? pipeline->stages->read(pipeline->user, wait, &line)
                                                : cli_pipeline_read(pipeline, wait, &line));
        pipeline->input_ended = line.state == CLI_LINE_END;
        if (line.state == CLI_LINE_END || line.state == CLI_LINE_PENDING) {
            break;
        }
        MESH_TRY(add_item(pipeline, &line));
    }
    return MESH_OK;
}

/* A failure ends the input, and is kept for the end of the run: what has been read is still answered. */
static void read_ahead(cli_pipeline *pipeline, bool may_wait) {
    const mesh_status status =
        read_items(pipeline, uses_workers(pipeline) ? batch_size(pipeline) : 1, may_wait);
    if (status != MESH_OK) {
        pipeline->input_status = status;
        snprintf(pipeline->input_error, sizeof pipeline->input_error, "%s", mesh_last_error());
        pipeline->input_ended = true;
    }
    cli_workers_wake(&pipeline->workers);
}

/* An item that is done frees its task at once, and waits for its turn as output only. */
static void finish_if_done(cli_pipeline *pipeline, cli_item *item) {
    if (!item->ended || item->pieces > 0) {
        return;
    }
    if (item->status != MESH_OK) {
        pipeline->stages->reject(pipeline->user, item);
    }
    mesh_task_free(item->task);
    item->task = NULL;
    item->done = true;
    item->held_bytes += item->output.bytes.length;
    pipeline->started.bytes += item->output.bytes.length;
    pipeline->running--;
}

static void update(cli_pipeline *pipeline, cli_item *item) {
    if (item->ended) {
        return;
    }
    const mesh_task_state *state = mesh_task_update(item->task);
    set_status(item, state->status != MESH_OK ? MESH_FAIL(state->status, "%s", state->error)
                                              : pipeline->stages->advance(pipeline->user, item, state));
    item->ended = item->status != MESH_OK || state->finished;
    finish_if_done(pipeline, item);
}

static void start_next(cli_pipeline *pipeline) {
    cli_workers_wait(&pipeline->workers, &pipeline->ahead.first->preparing);
    cli_item *item = pop(&pipeline->ahead);
    push(&pipeline->started, item);
    pipeline->running++;
    if (item->status == MESH_OK) {
        const cli_line line = line_of(item);
        set_status(item, pipeline->stages->start(pipeline->user, item, &line));
    }
    free(item->text);
    item->text = NULL;
    if (item->status != MESH_OK) {
        item->ended = true;
        finish_if_done(pipeline, item);
    } else if (mesh_task_update(item->task)->finished) {
        update(pipeline, item);
    }
}

/* With workers, one batch may be in formatting, one on the device, and one waiting for the next step. */
static bool has_room(const cli_pipeline *pipeline) {
    const size_t batch = batch_size(pipeline);
    return pipeline->running < (pipeline->workers.count > 0 ? 3 : 1) * batch &&
           pipeline->started.count < QUEUED_BATCHES * batch && pipeline->started.bytes < HELD_BYTES;
}

static void admit(cli_pipeline *pipeline) {
    while (has_room(pipeline)) {
        if (pipeline->ahead.count == 0) {
            read_ahead(pipeline, true);
        }
        if (pipeline->ahead.count == 0) {
            return;
        }
        start_next(pipeline);
    }
    if (uses_workers(pipeline)) {
        read_ahead(pipeline, false);
    }
}

static void format(cli_job *job) {
    cli_piece *piece = (cli_piece *)job;
    const cli_pipeline *pipeline = piece->item->pipeline;
    pipeline->stages->format(pipeline->user, piece->item, piece->first, piece->end, &piece->output);
}

mesh_status cli_pipeline_format(cli_pipeline *pipeline, cli_item *item, size_t first, size_t end) {
    cli_piece *piece = mesh_allocate(1, sizeof *piece);
    if (piece == NULL) {
        return MESH_ERROR_MEMORY;
    }
    *piece = (cli_piece){.item = item, .first = first, .end = end};
    *(pipeline->first_piece == NULL ? &pipeline->first_piece : &pipeline->last_piece->next) = piece;
    pipeline->last_piece = piece;
    item->pieces++;
    cli_workers_add(&pipeline->workers, &piece->formatting, format);
    return MESH_OK;
}

/* Leaves `from` empty. */
static void move_output(mesh_buffer *from, mesh_buffer *to) {
    if (to->bytes.length == 0 && !to->failed) {
        mesh_buffer_free(to);
        *to = *from;
        *from = (mesh_buffer){0};
        return;
    }
    mesh_append(to, from->bytes.data, from->bytes.length);
    to->failed = to->failed || from->failed;
    mesh_buffer_free(from);
}

static void take_first_piece(cli_pipeline *pipeline) {
    cli_piece *piece = pipeline->first_piece;
    pipeline->first_piece = piece->next;
    move_output(&piece->output, &piece->item->output);
    piece->item->pieces--;
    free(piece);
}

static void take_pieces(cli_pipeline *pipeline, bool wait) {
    while (pipeline->first_piece != NULL && (wait || pipeline->first_piece->formatting.done)) {
        cli_item *item = pipeline->first_piece->item;
        cli_workers_wait(&pipeline->workers, &pipeline->first_piece->formatting);
        take_first_piece(pipeline);
        finish_if_done(pipeline, item);
    }
}

static mesh_status step(cli_pipeline *pipeline) {
    mesh_context *context = pipeline->engine->context;
    const double start_time = cli_seconds();
    MESH_TRY(cli_engine_step(pipeline->engine));
    const bool slow = cli_seconds() - start_time > SLOW_STEP_SECONDS;
    for (mesh_sequence *sequence = NULL; (sequence = mesh_poll(context)) != NULL;) {
        update(pipeline, mesh_sequence_result(sequence)->user);
    }
    cli_workers_wake(&pipeline->workers);
    take_pieces(pipeline, slow || mesh_context_describe(context)->running == 0);
    return MESH_OK;
}

static void report_failure(cli_pipeline *pipeline, const cli_item *item) {
    if (pipeline->input != NULL) {
        cli_note("line %zu: %s", item->line, item->error);
    } else {
        cli_note("%s", item->error);
    }
    if (pipeline->failed++ == 0) {
        pipeline->first_failed_line = item->line;
        snprintf(pipeline->first_failure, sizeof pipeline->first_failure, "%s", item->error);
    }
    if (cli_exit_code(item->status) > pipeline->exit_code) {
        pipeline->exit_code = cli_exit_code(item->status);
    }
}

/* Small outputs share a write, up to the size that a pipe keeps in one piece. */
static mesh_status write_item(cli_pipeline *pipeline, cli_item *item) {
    mesh_buffer *unwritten = &pipeline->unwritten;
    if (unwritten->bytes.length + item->output.bytes.length > PIPE_BUF || item->output.failed) {
        MESH_TRY(cli_flush(unwritten));
    }
    move_output(&item->output, unwritten);
    return uses_workers(pipeline) && item->done && item->status == MESH_OK ? MESH_OK : cli_flush(unwritten);
}

static mesh_status write_out(cli_pipeline *pipeline) {
    while (pipeline->started.first != NULL) {
        cli_item *item = pipeline->started.first;
        MESH_TRY(write_item(pipeline, item));
        if (!item->done) {
            break;
        }
        if (item->status != MESH_OK) {
            report_failure(pipeline, item);
        } else if (pipeline->stages->retire != NULL) {
            pipeline->stages->retire(pipeline->user, item);
        }
        pipeline->retired++;
        free_item(pipeline, pop(&pipeline->started));
    }
    return cli_flush(&pipeline->unwritten);
}

static void show_progress(const cli_pipeline *pipeline, double seconds) {
    if (pipeline->quiet || pipeline->started.first == NULL) {
        return;
    }
    const mesh_context_info *info = mesh_context_describe(pipeline->engine->context);
    const double rate = (double)info->rows_computed / seconds;
    const mesh_result *result = mesh_task_update(pipeline->started.first->task)->result;
    const double share = pipeline->input != NULL ? cli_input_fraction(pipeline->input) : -1;
    if (pipeline->input == NULL && pipeline->started.count == 1) {
        cli_progress("token %zu of %zu, %.0f tokens/s", result->ready_count,
                     result->given_count + result->generated_count, rate);
    } else if (share < 0) {
        cli_progress("%zu done, %.0f tokens/s", pipeline->retired, rate);
    } else {
        cli_progress("%zu done, %.0f%% of the input read, %.0f tokens/s", pipeline->retired, 100 * share,
                     rate);
    }
}

static mesh_status run(cli_pipeline *pipeline) {
    const double start_time = cli_seconds();
    const int threads = mesh_context_describe(pipeline->engine->context)->threads;
    MESH_TRY(cli_workers_start(&pipeline->workers, uses_workers(pipeline) ? threads - 1 : 0));
    while (!pipeline->input_ended || pipeline->ahead.count + pipeline->started.count > 0) {
        admit(pipeline);
        take_pieces(pipeline, false);
        MESH_TRY(write_out(pipeline));
        MESH_TRY(step(pipeline));
        MESH_TRY(write_out(pipeline));
        pipeline->seconds = cli_seconds() - start_time;
        show_progress(pipeline, pipeline->seconds);
    }
    return MESH_FAIL(pipeline->input_status, "%s", pipeline->input_error);
}

mesh_status cli_pipeline_run(cli_pipeline *pipeline) {
    const mesh_status status = run(pipeline);
    cli_workers_stop(&pipeline->workers);
    while (pipeline->first_piece != NULL) {
        take_first_piece(pipeline);
    }
    while (pipeline->started.count + pipeline->ahead.count > 0) {
        free_item(pipeline, pop(pipeline->started.count > 0 ? &pipeline->started : &pipeline->ahead));
    }
    mesh_buffer_free(&pipeline->unwritten);
    cli_progress_erase();
    return status;
}

void cli_pipeline_note(const cli_pipeline *pipeline, size_t tokens) {
    if (pipeline->input == NULL && pipeline->retired == pipeline->failed) {
        return;
    }
    mesh_buffer note = {0};
    mesh_print(&note, "%zu done, ", pipeline->retired - pipeline->failed);
    if (pipeline->failed > 0) {
        mesh_print(&note, "%zu failed, ", pipeline->failed);
    }
    mesh_print(&note, "%zu tokens in %.3f s, %.1f tokens/s, on ", tokens, pipeline->seconds,
               tokens > 0 ? (double)tokens / pipeline->seconds : 0);
    cli_describe_backend(&note, pipeline->engine);
    cli_note_buffer(&note);
    if (pipeline->failed > 0 && pipeline->retired > 1) { /* it may have scrolled away */
        if (pipeline->input != NULL) {
            cli_note("the first failure was at line %zu: %s", pipeline->first_failed_line,
                     pipeline->first_failure);
        } else {
            cli_note("the first failure was: %s", pipeline->first_failure);
        }
    }
}
