#include "ref/host.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"
#include "ref/i8.h"
#include "ref/operations.h"

enum {
    LINE_FLOATS = 16,
    COPIED_BYTES_PER_TASK = 64 << 10
};

static void close_backend(mesh_backend *backend) {
    mesh_arena_release(&((mesh_host_backend *)backend)->memory);
    free(backend);
}

static mesh_status load_vector(mesh_backend *backend, mesh_role role, const mesh_tensor *tensor,
                               const float **vector) {
    (void)role;
    const size_t count = (size_t)tensor->rows * (size_t)tensor->columns;
    /* A kernel may read a bias to the end of its panel. */
    float *values =
        mesh_arena_allocate(&((mesh_host_backend *)backend)->memory, (count + MESH_PANEL) * sizeof *values);
    if (values == NULL) {
        return MESH_ERROR_MEMORY;
    }
    backend->weight_bytes += count * sizeof *values;
    *vector = values;
    return mesh_tensor_read_widened(tensor, 0, count, values);
}

static mesh_status create_rows(mesh_stream *stream, int count, int width, mesh_rows *rows) {
    /* The extra line keeps neighbouring rows out of each other's cache sets. */
    rows->width = width;
    rows->stride = mesh_round_up(width, MESH_PANEL) + LINE_FLOATS;
    rows->data = mesh_arena_allocate(&((mesh_host_stream *)stream)->memory,
                                     (size_t)count * (size_t)rows->stride * sizeof(float));
    return rows->data != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

/* Half of what the weights leave, and at most a quarter of memory. Pages are taken on demand, so a budget too
 * small for one full context would save nothing, and only refuse long requests. */
static uint64_t default_cache_bytes(const mesh_backend *backend) {
    const uint64_t memory = mesh_usable_memory();
    const uint64_t share = memory > backend->weight_bytes ? (memory - backend->weight_bytes) / 2 : 0;
    const uint64_t one_context =
        (uint64_t)mesh_divide_up(backend->config.context_length, MESH_PAGE) * backend->page_bytes;
    const uint64_t wanted = share > one_context ? share : one_context;
    return wanted < memory / 4 ? wanted : memory / 4;
}

static mesh_status create_i8_rows(mesh_host_stream *host, int count, int width, mesh_i8_rows *rows) {
    rows->stride = (size_t)count + MESH_I8_SPARE_ROWS;
    const size_t groups = rows->stride * (size_t)mesh_divide_up(width, MESH_GROUP);
    rows->values = mesh_arena_allocate(&host->memory, groups * MESH_GROUP);
    rows->scales = mesh_arena_allocate(&host->memory, groups * sizeof *rows->scales);
    rows->corrections = mesh_arena_allocate(&host->memory, groups * sizeof *rows->corrections);
    return rows->values && rows->scales && rows->corrections ? MESH_OK : MESH_ERROR_MEMORY;
}

static mesh_status open_stream(const mesh_backend *backend, mesh_batch_limits limits, int threads,
                               mesh_trace *trace, mesh_stream **stream) {
    mesh_host_stream *host = mesh_allocate(1, sizeof *host);
    *stream = (mesh_stream *)host;
    if (host == NULL) {
        return MESH_ERROR_MEMORY;
    }
    host->base.backend = backend;
    host->base.trace = trace;
    host->base.default_cache_bytes = default_cache_bytes(backend);
    const size_t scratch_floats = (size_t)threads * mesh_host_backend_of(host)->scratch_floats;
    host->scratch = mesh_arena_allocate(&host->memory, scratch_floats * sizeof(float));
    host->shared_scratch =
        mesh_arena_allocate(&host->memory, mesh_host_backend_of(host)->shared_scratch_size);
    host->answers = mesh_arena_allocate(&host->memory, (size_t)limits.rows * sizeof *host->answers);
    const int widest = mesh_max(backend->config.width, backend->config.inner_width);
    host->quantized =
        mesh_arena_allocate(&host->memory, (size_t)limits.rows * (size_t)mesh_divide_up(widest, MESH_RUN) *
                                               sizeof *host->quantized);
    host->row_starts = mesh_arena_allocate(&host->memory, (size_t)limits.rows * sizeof *host->row_starts);
    if (!host->scratch || !host->shared_scratch || !host->answers || !host->quantized || !host->row_starts) {
        return MESH_ERROR_MEMORY;
    }
    if (backend->config.matrix_type == MESH_MATRIX_I8) {
        MESH_TRY(create_i8_rows(host, limits.rows, widest, &host->i8_inputs));
        MESH_TRY(create_i8_rows(host, limits.rows, widest, &host->i8_outputs));
    }
    MESH_TRY(create_rows(*stream, limits.rows, backend->config.width, &host->normed));
    MESH_TRY(mesh_pool_open(threads, &host->pool));
    mesh_pool_trace(host->pool, trace);
    return MESH_OK;
}

static void close_stream(mesh_stream *stream) {
    mesh_host_stream *host = (mesh_host_stream *)stream;
    mesh_pool_close(host->pool);
    mesh_arena_release(&host->memory);
    free(host);
}

static mesh_status create_page(mesh_stream *stream, void **page) {
    *page = mesh_arena_allocate(&((mesh_host_stream *)stream)->memory, stream->backend->page_bytes);
    return *page != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

typedef struct page_copy {
    const char *from;
    char *to;
    size_t size;
} page_copy;

static void copy_piece(const void *argument, int piece, int worker) {
    (void)worker;
    const page_copy *copy = argument;
    const size_t start = (size_t)piece * COPIED_BYTES_PER_TASK;
    const size_t rest = copy->size - start;
    memcpy(copy->to + start, copy->from + start, rest < COPIED_BYTES_PER_TASK ? rest : COPIED_BYTES_PER_TASK);
}

/* Beam search copies a page or two at every step, and one core has only a part of the memory's speed. */
static void copy_page(mesh_stream *stream, const void *from, void *to) {
    const page_copy copy = {from, to, stream->backend->page_bytes};
    mesh_pool_run(((mesh_host_stream *)stream)->pool, (int)((copy.size - 1) / COPIED_BYTES_PER_TASK + 1),
                  copy_piece, &copy);
}

static void copy_rows(mesh_stream *stream, mesh_rows from, mesh_rows to, int count) {
    (void)stream;
    for (int row = 0; row < count; row++) {
        memcpy(mesh_rows_from(to, row).data, mesh_rows_from(from, row).data,
               (size_t)from.width * sizeof(float));
    }
}

static mesh_status download(mesh_stream *stream, mesh_rows rows, mesh_rows host, int count) {
    copy_rows(stream, rows, host, count);
    return MESH_OK;
}

static bool spans_stand_alone(const mesh_batch *batch) {
    bool alone = batch->logit_request_count == batch->row_count;
    for (int reader = 0; alone && reader < batch->span_count; reader++) {
        for (int writer = 0; alone && writer < batch->span_count; writer++) {
            alone =
                reader == writer || !mesh_reads_page_of(batch, batch->spans[reader], batch->spans[writer]);
        }
    }
    return alone;
}

static bool begin(mesh_stream *stream, const mesh_batch *batch, const void *weights) {
    (void)weights;
    stream->batch = batch;
    ((mesh_host_stream *)stream)->spans_stand_alone = spans_stand_alone(batch);
    return false;
}

static bool end(mesh_stream *stream) {
    (void)stream;
    return true;
}

static mesh_status wait_for_step(mesh_stream *stream, int slot, const mesh_answer **answers) {
    (void)slot;
    *answers = ((mesh_host_stream *)stream)->answers;
    return MESH_OK;
}

typedef struct embed_job {
    const mesh_batch *batch;
    mesh_matrix tokens;
    const float *positions;
    mesh_rows output;
} embed_job;

static float embedding_of(mesh_matrix tokens, int token, int i) {
    if (tokens.dtype == MESH_Q8) {
        const mesh_q8_block *block = mesh_run_of(tokens, token / MESH_PANEL, i / MESH_RUN);
        return mesh_q8_restore(mesh_q8_block_value(block, i % MESH_RUN, token % MESH_PANEL),
                               mesh_q8_block_scale(block, token % MESH_PANEL), tokens.spreads[i],
                               tokens.centers[i]);
    }
    const size_t element = mesh_panel_index(tokens, i, token);
    if (tokens.dtype == MESH_F32) {
        return ((const float *)tokens.data)[element];
    }
    float value = 0;
    mesh_widen(tokens.dtype, (const uint16_t *)tokens.data + element, 1, &value);
    return value;
}

static void embed_row(const void *argument, int index, int worker) {
    (void)worker;
    const embed_job *job = argument;
    const mesh_matrix tokens = job->tokens;
    const mesh_row row = job->batch->rows[index];
    const float *position = job->positions + (size_t)row.position * (size_t)tokens.inputs;
    float *output = mesh_rows_from(job->output, index).data;
    if (tokens.dtype == MESH_I8) {
        mesh_ref_i8_embedding(tokens, row.token, output);
    }
    for (int i = 0; i < tokens.inputs; i++) {
        output[i] = (tokens.dtype == MESH_I8 ? output[i] : embedding_of(tokens, row.token, i)) + position[i];
    }
}

static void embed(mesh_stream *stream, mesh_matrix tokens, const float *positions, mesh_rows output) {
    const embed_job job = {stream->batch, tokens, positions, output};
    mesh_pool_run(((mesh_host_stream *)stream)->pool, job.batch->row_count, embed_row, &job);
}

void mesh_host_append_columns(const mesh_stream *stream, int layer, int row, int first, int count,
                              const float *columns) {
    const mesh_config *config = &stream->backend->config;
    const int head_size = mesh_head_size(config);
    void *page = stream->batch->pages[stream->batch->rows[row].page];
    const int place = stream->batch->rows[row].position % MESH_PAGE;
    for (int column = mesh_max(first, config->width); column < first + count;) {
        const int head = column % config->width / head_size;
        const int component = column % head_size;
        const int length = mesh_min(head_size - component, first + count - column);
        const float *source = columns + (column - first);
        if (column < 2 * config->width) {
            mesh_store_key(mesh_page_keys(config, page, layer, head), place, component, length, source);
        } else {
            mesh_store_value(mesh_page_values(config, page, layer, head), place, component, length, source);
        }
        column += length;
    }
}

typedef struct append_job {
    const mesh_stream *stream;
    mesh_rows qkv;
    int layer;
} append_job;

/* Tasks are numbered as attention's are, so a core writes the pages that it is about to read. */
static void append_span(const void *argument, int task, int worker) {
    (void)worker;
    const append_job *job = argument;
    const mesh_config *config = &job->stream->backend->config;
    const mesh_batch *batch = job->stream->batch;
    const mesh_span span = batch->spans[task % batch->span_count];
    const int head_size = mesh_head_size(config);
    for (int part = 1; part < 3; part++) {
        const int first = part * config->width + task / batch->span_count * head_size;
        for (int row = span.first_row; row < span.first_row + span.rows; row++) {
            mesh_host_append_columns(job->stream, job->layer, row, first, head_size,
                                     mesh_rows_from(job->qkv, row).data + first);
        }
    }
}

static void append(mesh_stream *stream, mesh_rows qkv, int layer) {
    const append_job job = {stream, qkv, layer};
    mesh_pool_run(((mesh_host_stream *)stream)->pool,
                  stream->batch->span_count * stream->backend->config.heads, append_span, &job);
}

static void gather(mesh_stream *stream, mesh_rows input, mesh_rows output) {
    for (int i = 0; i < stream->batch->logit_request_count; i++) {
        copy_rows(stream, mesh_rows_from(input, stream->batch->logit_requests[i].row),
                  mesh_rows_from(output, i), 1);
    }
}

typedef struct attention_job {
    const mesh_host_stream *stream;
    const mesh_attention *attention;
    void (*attend)(const mesh_head_span *span, float *scratch);
} attention_job;

static void attend_span(const void *argument, int task, int worker) {
    const attention_job *job = argument;
    const mesh_attention *attention = job->attention;
    const mesh_batch *batch = job->stream->base.batch;
    const mesh_attending rows =
        mesh_attending_rows(batch->spans[task % batch->span_count], attention->logit_rows_only);
    mesh_head_span span = {
        .backend = mesh_host_backend_of(job->stream),
        .config = &job->stream->base.backend->config,
        .pages = batch->pages + rows.page_table,
        .layer = attention->layer,
        .head = task / batch->span_count,
        .scale = attention->scale,
        .first_position = rows.first_position,
        .rows = rows.rows,
        .queries = mesh_rows_from(attention->qkv, rows.first_row),
        .output = mesh_rows_from(attention->output, rows.first_output),
        .appends = job->stream->attention_appends,
    };
    const int next_head = (task + 1) / batch->span_count;
    if (span.config->cache_type == MESH_CACHE_F32 && next_head < span.config->heads) {
        void *page = batch->pages[batch->spans[(task + 1) % batch->span_count].page_table];
        span.ahead = mesh_page_keys(span.config, page, span.layer, next_head);
    }
    span.queries.data += span.head * mesh_head_size(span.config);
    span.output.data += span.head * mesh_head_size(span.config);
    if (span.rows > 0) {
        job->attend(&span, mesh_host_scratch(job->stream, worker));
    }
}

void mesh_host_attention(mesh_stream *stream, const mesh_attention *attention,
                         void (*attend)(const mesh_head_span *span, float *scratch)) {
    mesh_host_stream *host = (mesh_host_stream *)stream;
    const attention_job job = {host, attention, attend};
    mesh_pool_run(host->pool, stream->batch->span_count * stream->backend->config.heads, attend_span, &job);
    host->attention_appends = false;
}

mesh_rows mesh_host_normed_input(mesh_host_stream *stream, const mesh_linear *linear) {
    if (linear->norm.gain == NULL) {
        return linear->input;
    }
    stream->base.backend->table.norm(&stream->base, linear->norm, linear->input, stream->normed,
                                     linear->rows);
    return stream->normed;
}

void mesh_host_need_scratch(mesh_host_backend *backend, size_t floats) {
    const size_t whole_lines = (floats + LINE_FLOATS - 1) / LINE_FLOATS * LINE_FLOATS;
    backend->scratch_floats = whole_lines > backend->scratch_floats ? whole_lines : backend->scratch_floats;
}

static const mesh_backend_table ref_table = {
    .close = close_backend,
    .load_vector = load_vector,
    .load_matrix = mesh_host_load_matrix,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .create_rows = create_rows,
    .create_page = create_page,
    .copy_page = copy_page,
    .upload = copy_rows,
    .download = download,
    .begin = begin,
    .embed = embed,
    .norm = mesh_ref_norm,
    .linear = mesh_ref_linear,
    .append = append,
    .average_keys = mesh_ref_average_keys,
    .attention = mesh_ref_attention,
    .gather = gather,
    .vocab = mesh_ref_linear,
    .reduce = mesh_ref_reduce,
    .end = end,
    .wait = wait_for_step,
};

mesh_status mesh_ref_open(const mesh_config *config, mesh_backend **backend) {
    mesh_host_backend *host = mesh_allocate(1, sizeof *host);
    if (host == NULL) {
        return MESH_ERROR_MEMORY;
    }
    host->base = (mesh_backend){
        .table = ref_table,
        .config = *config,
        .isa = "scalar",
        .exact = true,
        .default_rows = 512,
        .default_sequences = 64,
        .logit_rows = 128,
        .page_bytes =
            (uint64_t)config->layers * (uint64_t)config->heads * mesh_head_floats(config) * sizeof(float),
    };
    mesh_processor_name(host->base.device, sizeof host->base.device);
    mesh_host_need_scratch(host, (size_t)config->vocabulary);
    if (config->matrix_type == MESH_MATRIX_I8) {
        mesh_ref_use_i8(host);
    }
    *backend = &host->base;
    return MESH_OK;
}
