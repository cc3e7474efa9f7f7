/* Products of up to three rows, for processors that read memory fastest in a few long streams, and with no
 * prefetch instructions. Runs do not depend on each other, so each stream takes its own, and their chains are
 * added to the sums in order afterwards. */
#ifndef MESH_SIMD_GENERIC_STREAMS_H
#define MESH_SIMD_GENERIC_STREAMS_H

#include "simd/generic/product.h"

enum {
    STREAMS = 3,
    MOST_STREAMED_ROWS = 3, /* more spend too long loading and storing their chains */
    MOST_STREAMED_RUNS = 48
};

/* Adds the tile's terms to the chains that wait in its `sums`. */
INLINE void continue_chains(tile t, int rows, mesh_dtype dtype) {
    const int vectors = tile_vectors(rows);
    _Pragma("GCC unroll 1") for (int column = 0; column < MESH_PANEL; column += vectors * LANES) {
        floats chains[MESH_TILE_ROWS][PANEL_VECTORS];
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                chains[row][v] = load(t.sums + row * MESH_PANEL + column + v * LANES);
            }
        }
        UNROLLED for (int k = 0; k < t.depth; k++) {
            add_term(&t, k, column, 0, rows, dtype, chains);
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                store(t.sums + row * MESH_PANEL + column + v * LANES, chains[row][v]);
            }
        }
    }
}

/* `rows` and `dtype` are constants where this is inlined. */
INLINE void stream_runs(const mesh_product *product, int runs, int rows, mesh_dtype dtype) {
    _Alignas(LINE) float chains[MOST_STREAMED_RUNS * MOST_STREAMED_ROWS * MESH_PANEL];
    const int run_floats = rows * MESH_PANEL;
    const size_t term_size = MESH_PANEL * mesh_dtype_size(dtype);
    const int turn_terms = rows == 1 ? 4 : 2;
    const int stream_terms = mesh_divide_up(runs, STREAMS) * MESH_RUN;
    memset(chains, 0, (size_t)(runs * run_floats) * sizeof *chains);
    for (int turn = 0; turn < stream_terms; turn += turn_terms) {
        for (int k = turn; k < runs * MESH_RUN; k += stream_terms) {
            continue_chains((tile){.input = product->input + k,
                                   .input_stride = product->input_stride,
                                   .weights = (const char *)product->panel + (size_t)k * term_size,
                                   .depth = turn_terms,
                                   .sums = chains + k / MESH_RUN * run_floats},
                            rows, dtype);
        }
    }
    for (int run = 0; run < runs; run++) {
        for (int i = 0; i < run_floats; i += LANES) {
            store(product->sums + i, load(product->sums + i) + load(chains + run * run_floats + i));
        }
    }
}

INLINE void stream_any_rows(const mesh_product *product, int runs, mesh_dtype dtype) {
    if (product->rows == 1) {
        stream_runs(product, runs, 1, dtype);
    } else if (product->rows == 2) {
        stream_runs(product, runs, 2, dtype);
    } else {
        stream_runs(product, runs, MOST_STREAMED_ROWS, dtype);
    }
}

static void multiply_in_streams(const mesh_product *product) {
    mesh_product rest = *product;
    while (rest.rows <= MOST_STREAMED_ROWS && rest.depth >= STREAMS * MESH_RUN) {
        const int runs = mesh_min(rest.depth / MESH_RUN, MOST_STREAMED_RUNS);
        if (rest.dtype == MESH_F32) {
            stream_any_rows(&rest, runs, MESH_F32);
        } else if (rest.dtype == MESH_F16) {
            stream_any_rows(&rest, runs, MESH_F16);
        } else {
            stream_any_rows(&rest, runs, MESH_BF16);
        }
        rest.input += runs * MESH_RUN;
        rest.panel = (const char *)rest.panel + (size_t)runs * RUN_FLOATS * mesh_dtype_size(rest.dtype);
        rest.depth -= runs * MESH_RUN;
    }
    multiply(&rest);
}

#endif
