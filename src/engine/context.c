#include "engine/context.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/options.h"

enum {
    MAX_ROWS = 1 << 16,
    USUAL_ADJUSTMENTS = 256,    /* of one sequence; where they are more, some sequences wait a step */
    MAX_TABLE_ENTRIES = 1 << 20 /* page numbers or past tokens in one step, unless one sequence has more */
};

static const mesh_context_options default_options = {.size = sizeof default_options};

void mesh_context_options_init(mesh_context_options *options, size_t size) {
    mesh_options_fill(options, size, &default_options, sizeof default_options);
}

static int table_entries(int sequences, int per_sequence) {
    return mesh_max(1, mesh_min(sequences, MAX_TABLE_ENTRIES / per_sequence)) * per_sequence;
}

static mesh_status choose_limits(mesh_context *context, mesh_context_options *options) {
    const mesh_backend *backend = context->model->backend;
    const int context_length = backend->config.context_length;
    MESH_TRY(mesh_resolve_threads(&options->threads));
    MESH_TRY(mesh_require_range(options->max_rows, 0, MAX_ROWS, "max_rows"));
    MESH_TRY(mesh_require_range(options->max_sequences, 0, MAX_ROWS, "max_sequences"));
    MESH_TRY(mesh_require_range(options->prefix_pages, -1, INT32_MAX, "prefix_pages"));
    mesh_context_info *info = &context->info;
    info->threads = options->threads;
    info->max_sequences = options->max_sequences > 0 ? options->max_sequences : backend->default_sequences;
    info->max_rows =
        options->max_rows > 0 ? options->max_rows : mesh_max(backend->default_rows, info->max_sequences);
    info->max_sequences = mesh_min(info->max_sequences, info->max_rows);
    context->limits = (mesh_batch_limits){
        .rows = info->max_rows,
        .pages = table_entries(info->max_sequences, mesh_divide_up(context_length, MESH_PAGE)),
        .history = table_entries(info->max_sequences, context_length),
        .adjustments = mesh_most_adjustments(&context->model->info) +
                       table_entries(info->max_sequences, USUAL_ADJUSTMENTS),
        .logit_rows = mesh_min(backend->logit_rows, info->max_rows),
    };
    return MESH_OK;
}

static mesh_status allocate_step(mesh_pending_step *step, mesh_batch_limits limits) {
    mesh_batch *batch = &step->batch;
    batch->rows = mesh_allocate((size_t)limits.rows, sizeof *batch->rows);
    batch->spans = mesh_allocate((size_t)limits.rows, sizeof *batch->spans);
    batch->logit_requests = mesh_allocate((size_t)limits.rows, sizeof *batch->logit_requests);
    batch->pages = mesh_allocate((size_t)limits.pages, sizeof *batch->pages);
    batch->history = mesh_allocate((size_t)limits.history, sizeof *batch->history);
    batch->adjustments = mesh_allocate((size_t)limits.adjustments, sizeof *batch->adjustments);
    step->span_tracks = mesh_allocate((size_t)limits.rows, sizeof(mesh_track *));
    return batch->rows && batch->spans && batch->logit_requests && batch->pages && batch->history &&
                   batch->adjustments && step->span_tracks
               ? MESH_OK
               : MESH_ERROR_MEMORY;
}

static void free_step(mesh_pending_step *step) {
    free(step->batch.rows);
    free(step->batch.spans);
    free(step->batch.logit_requests);
    free(step->batch.pages);
    free(step->batch.history);
    free(step->batch.adjustments);
    free(step->span_tracks);
}

static mesh_status open_cache(mesh_context *context, const mesh_context_options *options) {
    const mesh_backend *backend = context->model->backend;
    const uint64_t bytes =
        options->cache_bytes > 0 ? options->cache_bytes : context->stream->default_cache_bytes;
    if (bytes < backend->page_bytes) {
        return MESH_FAIL(options->cache_bytes > 0 ? MESH_ERROR_ARGUMENT : MESH_ERROR_MEMORY,
                         "a cache budget of %" PRIu64 " bytes holds no page: one takes %" PRIu64 " bytes",
                         bytes, backend->page_bytes);
    }
    context->cache = (mesh_cache){
        .stream = context->stream,
        .budget = bytes / backend->page_bytes,
        .idle_allowance = options->prefix_pages != 0
                              ? options->prefix_pages
                              : mesh_divide_up(backend->config.context_length, MESH_PAGE),
    };
    context->info.page_budget = context->stream->page_budget = context->cache.budget;
    return MESH_OK;
}

static mesh_status build(mesh_context *context, mesh_context_options *options) {
    const mesh_backend *backend = context->model->backend;
    MESH_TRY(choose_limits(context, options));
    for (int slot = 0; slot < 2; slot++) {
        context->slots[slot].batch.slot = slot;
        MESH_TRY(allocate_step(&context->slots[slot], context->limits));
    }
    context->trace = (mesh_trace){.events = mesh_allocate(options->trace_events, sizeof(mesh_trace_event)),
                                  .capacity = options->trace_events};
    if (context->trace.events == NULL) {
        return MESH_ERROR_MEMORY;
    }
    MESH_TRY(backend->table.open_stream(backend, context->limits, options->threads,
                                        options->trace_events > 0 ? &context->trace : NULL,
                                        &context->stream));
    context->forward = (mesh_forward){.stream = context->stream,
                                      .weights = &context->model->weights,
                                      .taps = &context->taps,
                                      .visitor = mesh_visit_tap,
                                      .visitor_user = context};
    MESH_TRY(mesh_forward_prepare(&context->forward, context->limits));
    return open_cache(context, options);
}

mesh_status mesh_context_open(const mesh_model *model, const mesh_context_options *options,
                              mesh_context **context) {
    MESH_TRY(mesh_require(context, "context"));
    *context = NULL;
    MESH_TRY(mesh_require(model, "model"));
    mesh_context_options chosen = default_options;
    MESH_TRY(mesh_options_read(options, "mesh_context_options",
                               MESH_SIZE_THROUGH(mesh_context_options, trace_events), &chosen,
                               sizeof chosen));
    mesh_context *opened = mesh_allocate(1, sizeof *opened);
    if (opened == NULL) {
        return MESH_ERROR_MEMORY;
    }
    opened->model = model;
    TAILQ_INIT(&opened->running);
    TAILQ_INIT(&opened->resting);
    TAILQ_INIT(&opened->updated);
    TAILQ_INIT(&opened->groups);
    const mesh_status status = build(opened, &chosen);
    if (status != MESH_OK) {
        mesh_context_close(opened);
        return status;
    }
    *context = opened;
    return MESH_OK;
}

static void free_sequences(struct mesh_sequence_list *list) {
    for (mesh_sequence *sequence = TAILQ_FIRST(list), *next = NULL; sequence != NULL; sequence = next) {
        next = TAILQ_NEXT(sequence, link);
        mesh_sequence_free(sequence);
    }
}

void mesh_context_close(mesh_context *context) {
    if (context == NULL) {
        return;
    }
    free_sequences(&context->running);
    free_sequences(&context->resting);
    mesh_cache_close(&context->cache);
    if (context->stream != NULL) {
        context->model->backend->table.close_stream(context->stream);
    }
    free_step(&context->slots[0]);
    free_step(&context->slots[1]);
    free(context->tapped_rows);
    free(context->trace.events);
    free(context);
}

void mesh_context_refresh_info(mesh_context *context) {
    context->info.pages_allocated = context->cache.allocated;
    context->info.pages_in_use = context->cache.in_use;
    memcpy(context->info.offloaded_calls, context->stream->offloaded_calls,
           sizeof context->info.offloaded_calls);
}

const mesh_context_info *mesh_context_describe(const mesh_context *context) {
    return context != NULL ? &context->info : NULL;
}

const mesh_model *mesh_context_model(const mesh_context *context) {
    return context->model;
}

mesh_status mesh_context_model_identity(mesh_context *context, char identity[33]) {
    if (context->identity[0] == '\0') {
        MESH_TRY(mesh_model_identity(context->model, identity));
        memcpy(context->identity, identity, sizeof context->identity);
    }
    memcpy(identity, context->identity, sizeof context->identity);
    return MESH_OK;
}

const mesh_config *mesh_model_config(const mesh_model *model) {
    return &model->backend->config;
}

const mesh_trace_event *mesh_context_take_trace(mesh_context *context, size_t *count) {
    mesh_trace none = {0};
    mesh_trace *trace = context != NULL ? &context->trace : &none;
    if (count != NULL) {
        *count = trace->count < trace->capacity ? trace->count : trace->capacity;
    }
    trace->count = 0;
    return trace->events;
}

void mesh_context_interrupt(mesh_context *context) {
    if (context != NULL) {
        atomic_store(&context->interrupted, true);
    }
}
