/* Matrix products. A tile is up to 6 rows by as many columns as the registers hold, over one run. Each
 * register holds one run's chain of fused multiply-adds for its outputs, and is then added to their sums. */
#ifndef MESH_SIMD_GENERIC_PRODUCT_H
#define MESH_SIMD_GENERIC_PRODUCT_H

#include "simd/generic/functions.h"

enum {
    RUN_FLOATS = MESH_RUN * MESH_PANEL,
    FEW_TILES = 3 /* up to so many are bound by memory */
};

typedef struct tile {
    const float *input;
    size_t input_stride;
    const void *weights; /* [depth][64] */
    int depth;
    float *sums; /* [rows][64] */
    /* Memory to fetch meanwhile, a step further for each term. */
    const char *ahead;
    size_t ahead_step;
} tile;

typedef enum tile_kind {
    TILE_AMONG_MANY, /* fetches one line for each term, which is enough if many tiles share the fetching */
    TILE_AMONG_FEW,  /* fetches as many lines as it reads */
    TILE_CAUSAL      /* row r has depth + r terms */
} tile_kind;

INLINE floats load_weights(const void *weights, int index, mesh_dtype dtype) {
    if (dtype == MESH_F32) {
        return load((const float *)weights + index);
    }
    const uint16_t *narrow = (const uint16_t *)weights + index;
    return dtype == MESH_F16 ? load_f16(narrow) : load_bf16(narrow);
}

/* Adds term k to the chains of rows `first_row` and up. */
INLINE void add_term(const tile *t, int k, int column, int first_row, int rows, mesh_dtype dtype,
                     floats chains[MESH_TILE_ROWS][PANEL_VECTORS]) {
    const int vectors = tile_vectors(rows);
    floats weights[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        weights[v] = load_weights(t->weights, k * MESH_PANEL + column + v * LANES, dtype);
    }
    UNROLLED for (int row = first_row; row < rows; row++) {
        const floats input = splat(t->input[(size_t)row * t->input_stride + (size_t)k]);
        UNROLLED for (int v = 0; v < vectors; v++) {
            chains[row][v] = in_register(fused(input, weights[v], chains[row][v]));
        }
    }
}

/* All arguments but `t` are constants where this is inlined. */
INLINE void multiply_tile(tile t, int rows, mesh_dtype dtype, tile_kind kind) {
    const int vectors = tile_vectors(rows);
    const int bytes_per_term = vectors * LANES * (int)mesh_dtype_size(dtype);
    const int fetches = kind == TILE_AMONG_FEW ? mesh_divide_up(bytes_per_term, LINE) : 1;
    const size_t step = t.ahead_step * (size_t)vectors / PANEL_VECTORS;
    const int ragged_rows = kind == TILE_CAUSAL ? rows : 0;
    for (int column = 0; column < MESH_PANEL; column += vectors * LANES) {
        floats chains[MESH_TILE_ROWS][PANEL_VECTORS];
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                chains[row][v] = splat(0);
            }
        }
        _Pragma("GCC unroll 2") for (int k = 0; k < t.depth; k++) {
            UNROLLED for (int line = 0; line < fetches; line++) {
                __builtin_prefetch(t.ahead + line * LINE, 0, 2);
            }
            t.ahead += step;
            add_term(&t, k, column, 0, rows, dtype, chains);
        }
        UNROLLED for (int row = 1; row < ragged_rows; row++) {
            add_term(&t, t.depth + row - 1, column, row, rows, dtype, chains);
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                float *sums = t.sums + row * MESH_PANEL + column + v * LANES;
                store(sums, load(sums) + chains[row][v]);
            }
        }
    }
}

INLINE void multiply_any_tile(const tile *t, int rows, mesh_dtype dtype, tile_kind kind) {
    switch (rows) {
    case 1:
        multiply_tile(*t, 1, dtype, kind);
        break;
    case 2:
        multiply_tile(*t, 2, dtype, kind);
        break;
    case 3:
        multiply_tile(*t, 3, dtype, kind);
        break;
    case 4:
        multiply_tile(*t, 4, dtype, kind);
        break;
    case 5:
        multiply_tile(*t, 5, dtype, kind);
        break;
    default:
        multiply_tile(*t, MESH_TILE_ROWS, dtype, kind);
    }
}

INLINE void pass_rows(tile *t, int rows) {
    t->input += (size_t)rows * t->input_stride;
    t->sums += rows * MESH_PANEL;
    t->ahead += t->ahead_step * MESH_RUN;
}

/* Takes one run of weights of any type past a few rows, while as much from `t.ahead` is fetched. */
static void multiply_few_rows(tile t, int rows, mesh_dtype dtype) {
    const int tiles = mesh_divide_up(rows, MESH_TILE_ROWS);
    t.ahead_step = MESH_PANEL * mesh_dtype_size(dtype) / (size_t)tiles;
    for (int left = tiles; left > 0; left--) {
        const int tile_rows = mesh_divide_up(rows, left);
        if (dtype == MESH_F32) {
            multiply_any_tile(&t, tile_rows, MESH_F32, TILE_AMONG_FEW);
        } else if (dtype == MESH_F16) {
            multiply_any_tile(&t, tile_rows, MESH_F16, TILE_AMONG_FEW);
        } else {
            multiply_any_tile(&t, tile_rows, MESH_BF16, TILE_AMONG_FEW);
        }
        pass_rows(&t, tile_rows);
        rows -= tile_rows;
    }
}

/* Takes one run of F32 weights past any number of rows, while `ahead_size` bytes from `t.ahead` are fetched.
 * The rows are dealt evenly, since a tile of one or two rows cannot keep the multipliers busy. */
static void multiply_run(tile t, int rows, size_t ahead_size, bool causal) {
    const int tiles = mesh_divide_up(rows, MESH_TILE_ROWS);
    t.ahead_step = ahead_size / MESH_RUN / (size_t)tiles;
    for (int left = tiles; left > 0; left--) {
        const int tile_rows = rows - (left - 1) * (MESH_TILE_ROWS - 1) >= MESH_TILE_ROWS
                                  ? MESH_TILE_ROWS
                                  : mesh_divide_up(rows, left);
        const float *next_input = t.input + (size_t)tile_rows * t.input_stride;
        for (int row = 0; row < mesh_min(MESH_TILE_ROWS, rows - tile_rows); row++) {
            UNROLLED for (int line = 0; line < MESH_RUN * (int)sizeof(float) / LINE; line++) {
                __builtin_prefetch((const char *)(next_input + (size_t)row * t.input_stride) + line * LINE);
            }
        }
        if (causal) {
            multiply_any_tile(&t, tile_rows, MESH_F32, TILE_CAUSAL);
            t.depth += tile_rows;
        } else {
            multiply_any_tile(&t, tile_rows, MESH_F32, TILE_AMONG_MANY);
        }
        pass_rows(&t, tile_rows);
        rows -= tile_rows;
    }
}

INLINE void widen_run(const void *weights, int depth, mesh_dtype dtype, float *widened) {
    for (int i = 0; i < depth * MESH_PANEL; i += LANES) {
        store(widened + i, load_weights(weights, i, dtype));
    }
}

/* A run of weights, 16 KB, stays in the first-level cache while all rows pass it, and the next one arrives
 * meanwhile. So the weights are read from memory once, in order, whatever the number of rows. */
static void multiply(const mesh_product *product) {
    _Alignas(LINE) float widened[RUN_FLOATS];
    const size_t run_size = RUN_FLOATS * mesh_dtype_size(product->dtype);
    const char *weights = product->panel;
    for (int first = 0; first < product->depth; first += MESH_RUN, weights += run_size) {
        tile t = {
            .input = product->input + first,
            .input_stride = product->input_stride,
            .weights = weights,
            .depth = mesh_min(MESH_RUN, product->depth - first),
            .sums = product->sums,
            .ahead = weights + run_size,
        };
        if (product->rows <= FEW_TILES * MESH_TILE_ROWS) {
            multiply_few_rows(t, product->rows, product->dtype);
            continue;
        }
        if (product->dtype == MESH_F16) {
            widen_run(weights, t.depth, MESH_F16, widened);
        } else if (product->dtype == MESH_BF16) {
            widen_run(weights, t.depth, MESH_BF16, widened);
        }
        t.weights = product->dtype == MESH_F32 ? t.weights : widened;
        multiply_run(t, product->rows, run_size, false);
    }
}

static void finish(const float *sums, int rows, int columns, mesh_epilogue epilogue,
                   mesh_activation activation, mesh_rows output) {
    for (int row = 0; row < rows; row++, sums += MESH_PANEL) {
        float *out = mesh_rows_from(output, row).data;
        for (int column = 0; column < columns; column += LANES) {
            floats value = load(sums + column);
            if (epilogue == MESH_ACTIVATE) {
                value = activate(activation, value);
            } else if (epilogue == MESH_ADD) {
                value = load(out + column) + value;
            }
            store(out + column,
                  column + LANES <= columns ? value : zero_unless(lane_numbers(column) < columns, value));
        }
    }
}

#endif
