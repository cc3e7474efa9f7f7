#include "simd/tasks.h"

enum {
    FEWEST_BLOCK_ROWS = 24,
    MOST_TASKS_PER_THREAD = 20
};

/* With too few rows for two blocks, a thread without a panel has nothing to do. Panels are then cut into the
 * fewest pieces that give no thread a tenth more than its share. */
int mesh_choose_pieces(int rows, int panels, int parts, int threads) {
    if (rows >= 2 * FEWEST_BLOCK_ROWS || panels > MESH_MAX_SPLIT_PANELS ||
        panels * parts * rows > MESH_MAX_SPLIT_CHAINS) {
        return 1;
    }
    int pieces = 1;
    while (pieces < parts && 10 * mesh_round_up(panels * pieces, threads) > 11 * panels * pieces) {
        pieces++;
    }
    return pieces;
}

/* What a thread does from a panel's start needs no setting aside, which costs more the more rows there are.
 * So each panel gets a thread of its own for as long as its share lasts, and the spare threads take the ends.
 * Very few rows keep to the order of memory, in which waiting threads prefetch. */
int mesh_choose_leading_pieces(int rows, int panels, int pieces, int threads) {
    return rows > MESH_TILE_ROWS && panels < threads ? pieces * panels / threads : pieces;
}

mesh_piece mesh_piece_of(int task, int panels, int pieces, int leading_pieces) {
    const int later = task - panels * leading_pieces;
    const int ends = pieces - leading_pieces;
    return later < 0 ? (mesh_piece){task / leading_pieces, task % leading_pieces}
                     : (mesh_piece){later / ends, leading_pieces + later % ends};
}

bool mesh_finish_piece(mesh_split_scratch *split, int panel, int pieces) {
    if (atomic_fetch_add(&split->panels[panel].pieces_done, 1) + 1 < pieces) {
        return false;
    }
    atomic_store_explicit(&split->panels[panel].pieces_done, 0, memory_order_relaxed);
    return true;
}

/* Each block reads all the weights again, so blocks are as tall as leaves every thread a few tasks. The more
 * threads there are, the likelier that one is slow, and the more wait for its last task. */
int mesh_choose_block_rows(int rows, int tile_rows, int panels, int threads) {
    const int tallest = MESH_MAX_BLOCK_ROWS / tile_rows * tile_rows;
    const int tasks = threads * mesh_min(threads + 4, MOST_TASKS_PER_THREAD);
    const int for_threads = threads > 1 ? mesh_divide_up(tasks, panels) : 1;
    const int blocks =
        mesh_max(mesh_divide_up(rows, tallest), mesh_min(for_threads, rows / FEWEST_BLOCK_ROWS));
    return mesh_round_up(mesh_divide_up(rows, blocks), tile_rows);
}

void mesh_expect_upcoming(const mesh_host_stream *stream, const mesh_linear *linear) {
    mesh_pool_expect(stream->pool, linear->upcoming.data,
                     linear->rows <= MESH_TILE_ROWS ? mesh_packed_size(linear->upcoming) : 0);
}
