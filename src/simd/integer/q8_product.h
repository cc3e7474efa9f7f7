/* The `q8` product. A tile is up to 6 rows by as many columns as the registers hold. Each register gathers
 * one run's integer dot products, which are then scaled and added to their sums. */
#ifndef MESH_SIMD_INTEGER_Q8_PRODUCT_H
#define MESH_SIMD_INTEGER_Q8_PRODUCT_H

#include "simd/integer/quads.h"

enum {
    LONE_TILE_LEAD = 4096 /* bytes between the weights being read and those being fetched */
};

typedef struct q8_tile {
    mesh_q8_product part;
    /* Memory to fetch meanwhile, a step further for every four terms. */
    const char *ahead;
    size_t ahead_step;
} q8_tile;

INLINE floats load_scales(const mesh_q8_block *block, int column) {
    words pairs;
    memcpy(&pairs, block->scales[column % (MESH_PANEL / 2)], sizeof pairs);
    return (floats)(column < MESH_PANEL / 2 ? pairs << 16 : pairs & 0xFFFF0000u);
}

INLINE void multiply_q8_run(q8_tile *t, const mesh_q8_block *block, const mesh_q8_run *inputs, int column,
                            int rows, bool alone) {
    const int vectors = tile_vectors(rows);
    const int bytes_per_quad = vectors * LANES * 4;
    const int fetches = alone ? mesh_divide_up(bytes_per_quad, LINE) : 1;
    ints dots[MESH_TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            dots[row][v] = (WEIGHT_OFFSET != 0 ? inputs[row].correction : 0) + (ints){0};
        }
    }
    _Pragma("GCC unroll 1") for (int quad = 0; quad < RUN_QUADS; quad++) {
        UNROLLED for (int line = 0; line < fetches; line++) {
            __builtin_prefetch(t->ahead + line * LINE, 0, 2);
        }
        t->ahead += alone ? (size_t)bytes_per_quad : t->ahead_step * (size_t)vectors / PANEL_VECTORS;
        words weights[PANEL_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            weights[v] = load_weight_quads(block->values[quad][column + v * LANES]);
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            const words input = splat_quad(inputs[row].values + 4 * quad);
            UNROLLED for (int v = 0; v < vectors; v++) {
                dots[row][v] = add_dots(dots[row][v], weights[v], input);
            }
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        const floats scales = load_scales(block, column + v * LANES);
        UNROLLED for (int row = 0; row < rows; row++) {
            float *sums = t->part.sums + row * MESH_PANEL + column + v * LANES;
            store(sums,
                  load(sums) + __builtin_convertvector(dots[row][v], floats) * (inputs[row].scale * scales));
        }
    }
}

/* `rows` and `alone` are constants where this is inlined. A tile that is alone fetches all that it reads. */
INLINE void multiply_q8_tile(q8_tile t, int rows, bool alone) {
    for (int run = 0; run < t.part.runs; run++) {
        const mesh_q8_block *block = t.part.blocks + run;
        if (alone) {
            t.ahead = (const char *)block + LONE_TILE_LEAD;
            __builtin_prefetch((const char *)block->scales + LONE_TILE_LEAD, 0, 2);
            __builtin_prefetch((const char *)block->scales + LONE_TILE_LEAD + LINE, 0, 2);
        }
        for (int column = 0; column < MESH_PANEL; column += tile_vectors(rows) * LANES) {
            multiply_q8_run(&t, block, t.part.inputs + (size_t)run * t.part.run_stride, column, rows, alone);
        }
        __asm__ volatile("" ::: "memory"); /* or GCC keeps a second copy of the sums, on the stack */
    }
}

INLINE void multiply_any_q8_tile(const q8_tile *t, bool alone) {
    switch (t->part.rows) {
    case 1:
        multiply_q8_tile(*t, 1, alone);
        break;
    case 2:
        multiply_q8_tile(*t, 2, alone);
        break;
    case 3:
        multiply_q8_tile(*t, 3, alone);
        break;
    case 4:
        multiply_q8_tile(*t, 4, alone);
        break;
    case 5:
        multiply_q8_tile(*t, 5, alone);
        break;
    default:
        multiply_q8_tile(*t, MESH_TILE_ROWS, alone);
    }
}

static void multiply_q8(const mesh_q8_product *product) {
    q8_tile t = {.part = *product};
    if (product->rows <= MESH_TILE_ROWS) {
        multiply_any_q8_tile(&t, true);
        return;
    }
    const int tiles = mesh_divide_up(product->rows, MESH_TILE_ROWS);
    t.ahead_step = sizeof(mesh_q8_block) / RUN_QUADS / (size_t)tiles;
    for (int run = 0; run < product->runs; run += CACHED_RUNS) {
        t.part.blocks = product->blocks + run;
        t.part.runs = mesh_min(CACHED_RUNS, product->runs - run);
        t.ahead = (const char *)(t.part.blocks + t.part.runs);
        for (int row = 0; row < product->rows; row += MESH_TILE_ROWS) {
            t.part.inputs = product->inputs + (size_t)run * product->run_stride + (size_t)row;
            t.part.rows = mesh_min(MESH_TILE_ROWS, product->rows - row);
            t.part.sums = product->sums + row * MESH_PANEL;
            multiply_any_q8_tile(&t, false);
            t.ahead += t.ahead_step * RUN_QUADS * (size_t)t.part.runs;
        }
    }
}

#endif
