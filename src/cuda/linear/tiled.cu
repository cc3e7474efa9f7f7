/* The tiles, and the choice between them. All give the same bits; tools/benchmarks/tune_tiles.c times them.
 */
#include "cuda/linear/tiled.cuh"

namespace MESH_SET {

struct tile_choice {
    const char *name;
    void (*kernels[2])(mesh_probe, product); /* for F32 weights, and for narrow ones */
    int rows;
    int columns;
    int teams;
    int threads;
    int shared_bytes;
    float efficiency; /* the share of a multiprocessor's peak that it reaches, measured on Hopper */
};

template <typename T>
constexpr tile_choice choice_of(const char *name, float efficiency) {
    return {name,
            {multiply_tiles<T, false>, multiply_tiles<T, true>},
            T::ROWS,
            T::COLUMNS,
            T::TEAMS,
            T::THREADS,
            T::SHARED_BYTES,
            efficiency};
}

#define TILE(efficiency, ...) choice_of<tile_shape<__VA_ARGS__>>(#__VA_ARGS__, efficiency)

/* rows, columns, a thread's rows and columns, teams, depth, stages, resident blocks */
static const tile_choice tiles[] = {
    // clang-format off
    TILE(0.65f, 64, 64, 8, 4, 1, 32, 3, 4),
    TILE(0.52f, 32, 32, 4, 4, 2, 32, 2, 3),
    TILE(0.20f, 16, 16, 2, 4, 6, 16, 3, 2),
#ifndef MESH_PORTABLE
    TILE(0.70f, 96, 64, 6, 8, 1, 32, 2, 3),
    TILE(0.60f, 48, 64, 6, 4, 1, 32, 3, 4),
    TILE(0.60f, 48, 64, 6, 8, 2, 16, 2, 3),
    TILE(0.55f, 48, 64, 6, 8, 4, 32, 2, 1),
    TILE(0.58f, 32, 128, 4, 8, 1, 16, 4, 3),
    TILE(0.38f, 32, 24, 4, 4, 6, 32, 2, 2),
    TILE(0.37f, 32, 24, 4, 4, 12, 32, 2, 1),
    TILE(0.54f, 16, 64, 4, 4, 1, 32, 3, 6),
    TILE(0.25f, 16, 24, 4, 4, 12, 32, 2, 1),
    TILE(0.24f, 16, 16, 4, 4, 12, 32, 3, 1),
    TILE(0.16f, 8, 24, 2, 4, 12, 32, 3, 1),
    TILE(0.14f, 8, 8, 1, 4, 12, 64, 2, 1),
#endif
    // clang-format on
};

constexpr int TILE_COUNT = sizeof tiles / sizeof *tiles;

const char *describe_tile(int index, int *shared_bytes) {
    *shared_bytes = index < TILE_COUNT ? tiles[index].shared_bytes : 0;
    return index < TILE_COUNT ? tiles[index].name : nullptr;
}

cudaError_t prepare_tiled_linear(int shared_bytes) {
    for (const tile_choice &tile : tiles) {
        for (const auto kernel : tile.kernels) {
            MESH_CUDA_TRY(tile.shared_bytes <= shared_bytes ? allow_shared_bytes(kernel, shared_bytes)
                                                            : cudaSuccess);
        }
    }
    return cudaSuccess;
}

static int blocks_of(const tile_choice &tile, const product &p) {
    return mesh_divide_up(p.linear.rows, tile.rows) * mesh_divide_up(p.linear.weights.outputs, tile.columns);
}

/* The time that the busiest multiprocessor takes, in no particular unit. */
static float estimate(const tile_choice &tile, const product &p, int multiprocessors) {
    constexpr float THREADS_FOR_HALF_SPEED = 28;
    const float blocks = (float)mesh_divide_up(blocks_of(tile, p), multiprocessors);
    const float work = blocks * (float)(tile.rows * tile.columns) * (float)mesh_round_up(p.runs, tile.teams);
    return work / tile.efficiency * (1 + THREADS_FOR_HALF_SPEED / (blocks * (float)tile.threads));
}

cudaError_t tiled_linear(const mesh_launch *launch, const mesh_linear *linear) {
    const product p = product_for(launch, linear);
    const tile_choice *best = &tiles[0];
    for (const tile_choice &tile : tiles) {
        if (tile.shared_bytes <= launch->shared_bytes &&
            estimate(tile, p, launch->multiprocessors) < estimate(*best, p, launch->multiprocessors)) {
            best = &tile;
        }
    }
    best = launch->forced_tile > 0 ? &tiles[launch->forced_tile - 1] : best;
    const int blocks = blocks_of(*best, p);
    return start(launch, best->name, best->kernels[linear->weights.dtype != MESH_F32],
                 {dim3(blocks), best->threads, mesh_max(best->shared_bytes, spreading_bytes(launch, blocks))},
                 p);
}

} // namespace MESH_SET
