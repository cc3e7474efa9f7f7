/* A context's share of the GPU: its streams and its memory. */
#include "base/error.h"
#include "base/memory.h"
#include "cuda/host/device.h"

enum {
    LARGEST_PAGE_SLAB = 256 << 20
};

static mesh_status allocate(mesh_cuda_stream *cuda, size_t size, void *pointer) {
    const mesh_cuda_backend *backend = mesh_cuda_backend_of(&cuda->base);
    void *host_context = mesh_cuda_enter(backend);
    const mesh_status status = mesh_cuda_allocate(&cuda->memory, cuda->launch.stream, size, pointer);
    mesh_cuda_leave(backend, host_context);
    return status;
}

static mesh_status create_rows(mesh_stream *stream, int count, int width, mesh_rows *rows) {
    *rows = (mesh_rows){NULL, width, mesh_round_up(width, MESH_RUN)};
    return allocate((mesh_cuda_stream *)stream, (size_t)count * (size_t)rows->stride * sizeof(float),
                    &rows->data);
}

static mesh_status open_slot(mesh_cuda_stream *cuda, mesh_batch_limits limits, mesh_cuda_slot *slot) {
    const size_t capacity = mesh_cuda_batch_capacity(&cuda->launch.config, limits);
    MESH_TRY(allocate(cuda, capacity, &slot->uploaded));
    MESH_TRY(cuda->base.trace != NULL ? mesh_cuda_open_trace(cuda, limits, &slot->trace) : MESH_OK);
    MESH_TRY(mesh_cuda_status(cudaHostAlloc((void **)&slot->staged, capacity, cudaHostAllocDefault),
                              "pin memory for batches"));
    MESH_TRY(mesh_cuda_status(cudaHostAlloc((void **)&slot->answers,
                                            (size_t)limits.rows * sizeof *slot->answers, cudaHostAllocMapped),
                              "pin memory for results"));
    MESH_TRY(
        mesh_cuda_status(cudaEventCreateWithFlags(&slot->arrived, cudaEventDisableTiming), "make an event"));
    return mesh_cuda_status(cudaEventCreateWithFlags(&slot->finished, cudaEventDisableTiming),
                            "make an event");
}

static mesh_status open_mailboxes(mesh_cuda_stream *cuda) {
    mesh_launch *launch = &cuda->launch;
    launch->deferred_rows = mesh_cuda_backend_of(&cuda->base)->kernels->deferred_rows(launch);
    if (launch->deferred_rows == 0) {
        return MESH_OK;
    }
    launch->mailbox_floats = mesh_cuda_mailbox_floats(&launch->config);
    const size_t size = 2 * (size_t)launch->deferred_rows * (size_t)launch->mailbox_floats * sizeof(float);
    MESH_TRY(allocate(cuda, sizeof *launch->mailbox_turns, &launch->mailbox_turns));
    MESH_TRY(allocate(cuda, size, &launch->mailboxes));
    return mesh_cuda_status(cudaMemsetAsync(launch->mailboxes, 0xFF, size, launch->stream), "clear memory");
}

static mesh_status open_q8_scratch(mesh_cuda_stream *cuda, size_t rows) {
    const mesh_config *config = &cuda->launch.config;
    mesh_q8_rows *quantized = &cuda->launch.quantized;
    quantized->run_stride = (size_t)mesh_round_up((int)rows, MESH_Q8_ROW_PADDING);
    const size_t runs = quantized->run_stride *
                        (size_t)mesh_divide_up(mesh_max(config->width, config->inner_width), MESH_RUN);
    MESH_TRY(allocate(cuda, runs * MESH_RUN, &quantized->values));
    MESH_TRY(allocate(cuda, runs * sizeof(float), &quantized->scales));
    return allocate(cuda, quantized->run_stride * sizeof(float), &quantized->starts);
}

static mesh_status open_i8_rows(mesh_cuda_stream *cuda, size_t rows, int width, mesh_i8_lines *quantized) {
    quantized->row_count = (size_t)mesh_round_up((int)rows, MESH_I8_ROW_PADDING);
    const size_t lines = quantized->row_count * (size_t)mesh_divide_up(width, MESH_GROUP);
    MESH_TRY(allocate(cuda, lines * MESH_GROUP, &quantized->values));
    return allocate(cuda, lines * sizeof(float), &quantized->scales);
}

static mesh_status open_i8_scratch(mesh_cuda_stream *cuda, size_t rows) {
    const mesh_config *config = &cuda->launch.config;
    mesh_i8_scratch *scratch = &cuda->launch.i8;
    const size_t heads = rows * (size_t)config->heads;
    MESH_TRY(open_i8_rows(cuda, rows, config->width, &scratch->whole));
    MESH_TRY(open_i8_rows(cuda, rows, mesh_max(config->width, config->inner_width), &scratch->grouped));
    MESH_TRY(allocate(cuda, scratch->whole.row_count * sizeof *scratch->starts, &scratch->starts));
    MESH_TRY(allocate(cuda, scratch->whole.row_count * sizeof *scratch->totals, &scratch->totals));
    MESH_TRY(allocate(cuda, heads * (size_t)mesh_padded_head_size(config), &scratch->queries));
    return allocate(cuda, heads * sizeof *scratch->query_scales, &scratch->query_scales);
}

static mesh_status open_row_scratch(mesh_cuda_stream *cuda, size_t rows) {
    mesh_launch *launch = &cuda->launch;
    const mesh_config *config = &launch->config;
    const size_t chosen_words = rows * (size_t)config->heads * (size_t)mesh_chosen_page_words(config);
    MESH_TRY(create_rows(&cuda->base, (int)rows, config->width, &launch->normed));
    MESH_TRY(config->matrix_type == MESH_MATRIX_I8 ? open_i8_scratch(cuda, rows)
                                                   : open_q8_scratch(cuda, rows));
    MESH_TRY(chosen_words > 0 ? allocate(cuda, chosen_words * sizeof(uint32_t), &launch->chosen_pages)
                              : MESH_OK);
    return allocate(cuda, rows * sizeof *launch->choices, &launch->choices);
}

static mesh_status build_stream(mesh_cuda_stream *cuda, mesh_batch_limits limits) {
    mesh_launch *launch = &cuda->launch;
    const mesh_config *config = &launch->config;
    MESH_TRY(
        mesh_cuda_status(cudaStreamCreateWithFlags(&launch->stream, cudaStreamNonBlocking), "make a stream"));
    MESH_TRY(mesh_cuda_status(cudaStreamCreateWithFlags(&cuda->upload_stream, cudaStreamNonBlocking),
                              "make a stream"));
    MESH_TRY(open_slot(cuda, limits, &cuda->slots[0]));
    MESH_TRY(open_slot(cuda, limits, &cuda->slots[1]));
    const size_t split_heads = (size_t)MESH_SPLIT_ROWS * (size_t)config->heads;
    const size_t part_floats = (size_t)mesh_divide_up(config->context_length, MESH_PAGE) *
                               (size_t)(config->width / config->heads + 2);
    const size_t seen_words = (size_t)limits.logit_rows * (size_t)mesh_divide_up(config->vocabulary, 32);
    MESH_TRY(open_row_scratch(cuda, (size_t)limits.rows));
    MESH_TRY(allocate(cuda, seen_words * sizeof *launch->seen_tokens, &launch->seen_tokens));
    MESH_TRY(allocate(cuda, split_heads * part_floats * sizeof *launch->page_parts, &launch->page_parts));
    MESH_TRY(allocate(cuda, split_heads * sizeof *launch->parts_done, &launch->parts_done));
    MESH_TRY(open_mailboxes(cuda));
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    MESH_TRY(mesh_cuda_status(cudaMemGetInfo(&free_bytes, &total_bytes), "report its memory"));
    cuda->base.default_cache_bytes = free_bytes / 2;
    /* The other stream must not upload a batch before its place has been cleared. */
    return mesh_cuda_status(cudaStreamSynchronize(launch->stream), "clear memory");
}

static mesh_status open_stream(const mesh_backend *backend, mesh_batch_limits limits, int threads,
                               mesh_trace *trace, mesh_stream **stream) {
    (void)threads;
    const mesh_cuda_backend *owner = (const mesh_cuda_backend *)backend;
    mesh_cuda_stream *cuda = mesh_allocate(1, sizeof *cuda);
    *stream = (mesh_stream *)cuda;
    if (cuda == NULL) {
        return MESH_ERROR_MEMORY;
    }
    cuda->base.backend = backend;
    cuda->launch = owner->launch;
    cuda->launch.stream = NULL;
    cuda->launch.announced = cuda->base.trace = trace;
    void *host_context = mesh_cuda_enter(owner);
    const mesh_status status = build_stream(cuda, limits);
    mesh_cuda_leave(owner, host_context);
    return status;
}

static void close_slot(mesh_cuda_slot *slot) {
    mesh_cuda_close_recordings(&slot->recordings);
    const cudaEvent_t events[] = {slot->arrived, slot->finished};
    for (int i = 0; i < 2 && events[i] != NULL; i++) {
        cudaEventDestroy(events[i]);
    }
    cudaFreeHost(slot->staged);
    cudaFreeHost(slot->answers);
    mesh_cuda_close_trace(&slot->trace);
}

static void close_stream(mesh_stream *stream) {
    mesh_cuda_stream *cuda = (mesh_cuda_stream *)stream;
    void *host_context = mesh_cuda_enter(mesh_cuda_backend_of(stream));
    const cudaStream_t streams[] = {cuda->launch.stream, cuda->upload_stream};
    for (int i = 0; i < 2 && streams[i] != NULL; i++) {
        cudaStreamSynchronize(streams[i]);
        cudaStreamDestroy(streams[i]);
    }
    close_slot(&cuda->slots[0]);
    close_slot(&cuda->slots[1]);
    mesh_cuda_release(&cuda->memory);
    mesh_cuda_leave(mesh_cuda_backend_of(stream), host_context);
    free(cuda);
}

/* Allocating is slow, so pages come from slabs that grow with the cache. */
static mesh_status create_page(mesh_stream *stream, void **page) {
    mesh_cuda_stream *cuda = (mesh_cuda_stream *)stream;
    const size_t page_bytes = stream->backend->page_bytes;
    if (cuda->spare_page_count == 0) {
        const size_t most = LARGEST_PAGE_SLAB / page_bytes;
        size_t count = cuda->page_count < most ? cuda->page_count : most;
        const size_t budget_left =
            stream->page_budget > cuda->page_count ? stream->page_budget - cuda->page_count : 1;
        count = count < budget_left ? count : budget_left;
        if (count <= 1 || allocate(cuda, count * page_bytes, &cuda->spare_pages) != MESH_OK) {
            count = 1;
            MESH_TRY(allocate(cuda, page_bytes, &cuda->spare_pages));
        }
        cuda->spare_page_count = count;
    }
    *page = cuda->spare_pages + --cuda->spare_page_count * page_bytes;
    cuda->page_count++;
    return MESH_OK;
}

void mesh_cuda_set_stream_calls(mesh_backend_table *table) {
    table->open_stream = open_stream;
    table->close_stream = close_stream;
    table->create_rows = create_rows;
    table->create_page = create_page;
}
