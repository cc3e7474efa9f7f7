/* Attention, a page at a time. Keys and values lie in the cache as panels, so both products are the tiles of
 * product.h, and the lanes of a score vector are positions. */
#ifndef MESH_SIMD_GENERIC_ATTENTION_H
#define MESH_SIMD_GENERIC_ATTENTION_H

#include "base/sparse.h"
#include "ref/operations.h"
#include "simd/generic/product.h"
#include "simd/generic/softmax.h"

/* Turns a row's dot products into its weights e. Lanes from `present` on may hold anything. */
INLINE void weigh_page(float *scores, int present, float scale, float *top, float *total) {
    floats lanes[PANEL_VECTORS];
    floats highest = splat(-INFINITY);
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        lanes[v] = load(scores + v * LANES) * scale;
        if (present < MESH_PAGE) {
            lanes[v] = choose(lane_numbers(v * LANES) < present, lanes[v], splat(-INFINITY));
        }
        highest = larger(highest, lanes[v]);
    }
    const float page_top = largest_lane(highest);
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        lanes[v] = exp_of_small(lanes[v] - page_top);
        store(scores + v * LANES, lanes[v]);
    }
    *top = page_top;
    *total = tree(lanes);
}

/* A single row is bound by memory, so it fetches what it needs next, and no more. */
static void multiply_row(const tile *t) {
    multiply_tile(*t, 1, MESH_F32, TILE_AMONG_FEW);
}

/* scores = queries x keys. The first `present` of the page's values are needed next. */
INLINE void multiply_keys(const mesh_head_span *span, const float *keys, const float *values, int present,
                          float *scores) {
    const int head_size = mesh_head_size(span->config);
    memset(scores, 0, (size_t)span->rows * MESH_PAGE * sizeof *scores);
    if (span->rows == 1 && head_size <= MESH_RUN) {
        const size_t step = (size_t)present * MESH_PANEL * sizeof *values / (size_t)head_size;
        multiply_row(&(tile){span->queries.data, 0, keys, head_size, scores, (const char *)values, step});
    } else {
        multiply(&(mesh_product){span->queries.data, (size_t)span->queries.stride, span->rows, keys, MESH_F32,
                                 head_size, scores});
    }
}

INLINE void multiply_values(tile t, int rows, bool causal) {
    memset(t.sums, 0, (size_t)rows * MESH_PANEL * sizeof *t.sums);
    if (rows == 1) {
        t.ahead_step = MESH_PANEL * sizeof(float);
        multiply_row(&t);
    } else {
        multiply_run(t, rows, RUN_FLOATS * sizeof(float), causal);
    }
}

/* `offset` is that of the rows' keys or values from their queries. */
INLINE void append_rows(const mesh_head_span *span, int offset, float *cached,
                        void (*store_row)(float *, int, int, int, const float *)) {
    for (int row = 0; span->appends && row < span->rows; row++) {
        store_row(cached, span->first_position % MESH_PAGE + row, 0, mesh_head_size(span->config),
                  mesh_rows_from(span->queries, row).data + offset);
    }
}

/* Which rows of a span attend to which pages. */
typedef struct page_choice {
    bool skips;
    uint64_t rows_of_page[MESH_MAX_SPARSE_PAGES]; /* set only if it skips */
} page_choice;

INLINE void choose_pages(const mesh_head_span *span, int last_page, page_choice *choice) {
    choice->skips = mesh_skipped_pages(span->config->attended_pages, last_page) > 0;
    for (int row = 0; choice->skips && row < span->rows; row++) {
        bool chosen[MESH_MAX_SPARSE_PAGES];
        mesh_ref_choose_pages(span->config, span->pages, span->layer, span->head, last_page,
                              mesh_rows_from(span->queries, row).data, chosen);
        for (int page = 0; page <= last_page; page++) {
            choice->rows_of_page[page] = (row > 0 ? choice->rows_of_page[page] : 0) | (uint64_t)chosen[page]
                                                                                          << row;
        }
    }
}

INLINE bool attends(const page_choice *choice, int page, int row) {
    return !choice->skips || (choice->rows_of_page[page] >> row & 1) != 0;
}

INLINE int page_after(const page_choice *choice, int page, int last_page) {
    do {
        page++;
    } while (choice->skips && page < last_page && choice->rows_of_page[page] == 0);
    return page;
}

static void attend(const mesh_head_span *span, float *scratch) {
    const int head_size = mesh_head_size(span->config);
    const int rows = span->rows;
    const int last_page = span->first_position / MESH_PAGE;
    float *weights = scratch;                       /* [rows][64] */
    float *mixed = scratch + MESH_PAGE * MESH_PAGE; /* [panel][64 rows][64] */
    _Alignas(LINE) float page_mixed[MESH_PAGE * MESH_PANEL];
    softmax_state state = {0};

    page_choice choice;
    choose_pages(span, last_page, &choice);

    for (int page = 0, next_page = 0; page <= last_page; page = next_page) {
        next_page = page_after(&choice, page, last_page);
        float *keys = mesh_page_keys(span->config, span->pages[page], span->layer, span->head);
        float *values = mesh_page_values(span->config, span->pages[page], span->layer, span->head);
        const bool causal = page == last_page;
        const void *next_keys =
            !causal ? mesh_page_keys(span->config, span->pages[next_page], span->layer, span->head)
            : span->ahead != NULL ? span->ahead
                                  : values;
        const int present = causal ? span->first_position % MESH_PAGE + 1 : MESH_PAGE; /* for row 0 */

        if (causal) {
            append_rows(span, span->config->width, keys, mesh_store_key);
        }
        multiply_keys(span, keys, values, present, weights);
        if (causal) {
            append_rows(span, 2 * span->config->width, values, mesh_store_value);
        }
        for (int row = 0; row < rows; row++) {
            if (!attends(&choice, page, row)) {
                /* Folding these in leaves m and l as they are. */
                state.page_top[row] = -INFINITY;
                state.page_total[row] = 0;
                continue;
            }
            weigh_page(weights + row * MESH_PAGE, causal ? present + row : present, span->scale,
                       page == 0 ? &state.top[row] : &state.page_top[row],
                       page == 0 ? &state.total[row] : &state.page_total[row]);
        }
        if (page > 0) {
            fold_totals(&state, rows, false);
        }

        for (int first = 0; first < head_size; first += MESH_PANEL) {
            float *so_far = mixed + first * MESH_PAGE;
            const tile t = {
                weights,   MESH_PAGE, values + first * MESH_PAGE, present, page == 0 ? so_far : page_mixed,
                next_keys, 0};
            multiply_values(t, rows, causal);
            for (int row = 0; page > 0 && row < rows; row++) {
                for (int i = row * MESH_PANEL; attends(&choice, page, row) && i < (row + 1) * MESH_PANEL;
                     i += LANES) {
                    store(so_far + i, fused(load(so_far + i), splat(state.keep[row]),
                                            load(page_mixed + i) * state.add[row]));
                }
            }
        }
    }

    for (int row = 0; row < rows; row++) {
        const float inverse = 1 / state.total[row];
        float *output = mesh_rows_from(span->output, row).data;
        for (int first = 0; first < head_size; first += MESH_PANEL) {
            const float *sums = mixed + first * MESH_PAGE + row * MESH_PANEL;
            for (int i = 0; i < mesh_min(MESH_PANEL, head_size - first); i++) {
                output[first + i] = sums[i] * inverse;
            }
        }
    }
}

#endif
