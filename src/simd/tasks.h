/* How a linear layer is cut into tasks, in every arithmetic. */
#ifndef MESH_SIMD_TASKS_H
#define MESH_SIMD_TASKS_H

#include <stdatomic.h>

#include "simd/kernels.h"

enum {
    MESH_MAX_BLOCK_ROWS = 258, /* 43 tiles, whose sums take 66 KB */
    MESH_QUANTIZED_ROWS_PER_TASK = 8,
    MESH_MAX_SPLIT_PANELS = 256,
    MESH_MAX_SPLIT_CHAINS = 32768
};

/* Where the pieces of split panels meet. A part is what is summed by itself: a run, or in `i8` a group. */
typedef struct mesh_split_scratch {
    float chains[MESH_MAX_SPLIT_CHAINS][MESH_PANEL]; /* [panel][part][row] */
    struct {
        _Alignas(64) atomic_int pieces_done; /* both are zero between calls */
        atomic_int parts_summed;
    } panels[MESH_MAX_SPLIT_PANELS];
} mesh_split_scratch;

/* How many pieces each panel is cut into. */
int mesh_choose_pieces(int rows, int panels, int parts, int threads);

/* Tasks take the first so many pieces of each panel, and then the others. */
int mesh_choose_leading_pieces(int rows, int panels, int pieces, int threads);

typedef struct mesh_piece {
    int panel;
    int index;
} mesh_piece;

mesh_piece mesh_piece_of(int task, int panels, int pieces, int leading_pieces);

/* Returns true to whoever finishes the panel's last piece. */
bool mesh_finish_piece(mesh_split_scratch *split, int panel, int pieces);

/* How many rows a task takes past one of `panels`: a multiple of `tile_rows`. */
int mesh_choose_block_rows(int rows, int tile_rows, int panels, int threads);

/* With few rows, has the workers fetch the next layer's weights while they wait. */
void mesh_expect_upcoming(const mesh_host_stream *stream, const mesh_linear *linear);

#endif
