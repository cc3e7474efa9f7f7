/* Lays a batch out as one block of memory, so that it reaches the device in one copy. */
#include <stdlib.h>

#include "cuda/host/device.h"

enum {
    ALIGNMENT = 16,
    ARRAYS = 10,
    FEWEST_TILED_ROWS = 5,
    ROWS_FOR_TALL_TILES = 2048, /* with fewer, tiles of 64 rows would leave multiprocessors idle */
    TALL_TILE_SHARED_BYTES = 96 << 10
};

size_t mesh_cuda_batch_capacity(const mesh_config *config, mesh_batch_limits limits) {
    return (size_t)limits.rows *
               (sizeof(mesh_row) + sizeof(mesh_logit_request) + 2 * sizeof(mesh_attending)) +
           (size_t)limits.pages * sizeof(void *) + (size_t)limits.history * sizeof(int32_t) +
           (size_t)limits.adjustments * sizeof(mesh_adjustment) +
           (size_t)mesh_round_up(config->vocabulary, MESH_I8_TILE) + (size_t)ARRAYS * ALIGNMENT;
}

typedef struct layout {
    const mesh_cuda_slot *slot;
    size_t size;
} layout;

/* Starts the next array, and returns its address on the device. */
static void *start_array(layout *l) {
    while (l->size % ALIGNMENT != 0) {
        l->slot->staged[l->size++] = 0;
    }
    return l->slot->uploaded + l->size;
}

static void add(layout *l, const void *items, int count, size_t item_size) {
    memcpy(l->slot->staged + l->size, items, (size_t)count * item_size);
    l->size += (size_t)count * item_size;
}

static void *add_array(layout *l, const void *items, int count, size_t item_size) {
    void *address = start_array(l);
    add(l, items, count, item_size);
    return address;
}

static int later_first(const void *a, const void *b) {
    return ((const mesh_attending *)b)->first_position - ((const mesh_attending *)a)->first_position;
}

/* Adds the spans that go to the tile kernel, or those that do not, in pieces of `piece_rows`. Returns the
 * number of pieces. */
static int add_pieces(layout *l, const mesh_config *config, const mesh_batch *batch, bool logit_rows_only,
                      int piece_rows) {
    int count = 0;
    for (int span = batch->span_count - 1; span >= 0; span--) {
        const mesh_attending all = mesh_attending_rows(batch->spans[span], logit_rows_only);
        const bool tiled = all.rows >= FEWEST_TILED_ROWS && mesh_padded_head_size(config) == MESH_RUN;
        for (int piece = mesh_divide_up(all.rows, piece_rows) - 1; piece >= 0 && tiled == (piece_rows > 1);
             piece--) {
            const int first = piece * piece_rows;
            const mesh_attending rows = {all.first_row + first, mesh_min(piece_rows, all.rows - first),
                                         all.first_position + first, all.page_table,
                                         all.first_output + first};
            add(l, &rows, 1, sizeof rows);
            count++;
        }
    }
    /* Later positions have more pages to read, so the shorter tiles fill in behind them. */
    if (piece_rows > 1) {
        qsort((mesh_attending *)(l->slot->staged + l->size) - count, (size_t)count, sizeof(mesh_attending),
              later_first);
    }
    return count;
}

static bool only_scores(const mesh_batch *batch) {
    for (int i = 0; i < batch->logit_request_count; i++) {
        const mesh_logit_request *request = &batch->logit_requests[i];
        if (request->target < 0 || !request->scores || request->top_count > 0 ||
            request->sampling.temperature > 0 || mesh_adjusts(request)) {
            return false;
        }
    }
    return true;
}

static bool finds_intervals(const mesh_batch *batch) {
    for (int i = 0; i < batch->logit_request_count; i++) {
        if (batch->logit_requests[i].finds_interval) {
            return true;
        }
    }
    return false;
}

static int tile_rows_for(const mesh_launch *launch, const mesh_batch *batch) {
    const bool many = batch->row_count >= ROWS_FOR_TALL_TILES || launch->forced_tile > 0;
    if (launch->config.cache_type == MESH_CACHE_I8) {
        return many ? MESH_PAGE : MESH_PAGE / 4;
    }
    return many && launch->shared_bytes >= TALL_TILE_SHARED_BYTES ? MESH_PAGE : MESH_PAGE / 2;
}

size_t mesh_cuda_stage_batch(const mesh_launch *launch, const mesh_batch *batch, const mesh_cuda_slot *slot,
                             mesh_device_batch *staged) {
    const mesh_config *config = &launch->config;
    layout l = {slot, 0};
    *staged = (mesh_device_batch){.answers = slot->answers,
                                  .row_count = batch->row_count,
                                  .logit_request_count = batch->logit_request_count};
    staged->rows = add_array(&l, batch->rows, batch->row_count, sizeof *batch->rows);
    staged->tile_rows = tile_rows_for(launch, batch);
    staged->defers = mesh_cuda_may_defer(launch, batch);
    staged->only_scores = only_scores(batch);
    staged->finds_intervals = finds_intervals(batch);
    for (int logit_rows_only = 0; logit_rows_only < 2; logit_rows_only++) {
        mesh_attention_work *work = &staged->attention[logit_rows_only];
        work->rows = start_array(&l);
        work->row_count = add_pieces(&l, config, batch, logit_rows_only, 1);
        work->tiles = start_array(&l);
        work->tile_count = add_pieces(&l, config, batch, logit_rows_only, staged->tile_rows);
    }
    staged->logit_requests =
        add_array(&l, batch->logit_requests, batch->logit_request_count, sizeof *batch->logit_requests);
    mesh_logit_request *requests = (mesh_logit_request *)(slot->staged + l.size) - batch->logit_request_count;
    if (batch->token_class != NULL) {
        staged->token_class = add_array(&l, batch->token_class, config->vocabulary, 1);
    }

    /* The history and the adjustments follow the page tables, and are addressed from their start. So their
     * sizes move no array, and one graph serves whatever they hold. */
    _Static_assert(ALIGNMENT % sizeof *batch->adjustments == 0, "an aligned distance is whole adjustments");
    void *tables = add_array(&l, batch->pages, batch->page_count, sizeof *batch->pages);
    add(&l, batch->history, batch->history_count, sizeof *batch->history);
    const mesh_adjustment *adjustments = start_array(&l);
    if (batch->adjustment_count > 0) {
        add(&l, batch->adjustments, batch->adjustment_count, sizeof *batch->adjustments);
    }
    staged->pages = tables;
    staged->history = tables;
    for (int i = 0; i < batch->logit_request_count; i++) {
        requests[i].first_history += batch->page_count * (int)(sizeof *batch->pages / sizeof *batch->history);
        requests[i].first_adjustment += (int)(adjustments - (const mesh_adjustment *)tables);
    }
    return l.size;
}
