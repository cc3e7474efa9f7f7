/* The tiles, and the choice between them. All give the same bits; tools/benchmarks/tune_tiles.c times them.
 */
#include "cuda/linear/tiled.cuh"

namespace MESH_SET {

struct tile_choice {
    const char *name;
    void (*kernels[2])(mesh_probe, product, slice_maps); /* for F32 weights, and for narrow ones */
    int rows;
    int columns;
    int teams;
    int threads;
    int shared_bytes;
    int box_depth;    /* 0 if it takes no boxes */
    float efficiency; /* about the share of a multiprocessor's peak that it reaches, fitted on Hopper */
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
            T::IN_BOXES ? T::DEPTH : 0,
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
    TILE(0.175f, 8, 24, 2, 4, 12, 32, 3, 1),
    TILE(0.11f, 8, 8, 1, 4, 12, 64, 2, 1),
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

/* `size` counts elements and rows, like `box`. */
static cudaError_t map_tensor(const mesh_launch *launch, CUtensorMapDataType type, const void *data,
                              uint2 size, cuuint64_t row_bytes, uint2 box, CUtensorMap *map) {
    const cuuint64_t sizes[] = {size.x, size.y};
    const cuuint32_t box_sizes[] = {box.x, box.y}, steps[] = {1, 1};
    const CUresult result =
        launch->encode_tensor_map(map, type, 2, const_cast<void *>(data), sizes, &row_bytes, box_sizes, steps,
                                  CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                  CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

static cudaError_t map_slices(const mesh_launch *launch, const tile_choice &tile, const product &p,
                              slice_maps *maps) {
    const mesh_linear &linear = p.linear;
    const int terms = p.runs * MESH_RUN;
    MESH_CUDA_TRY(map_tensor(launch, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, linear.input.data,
                             make_uint2(terms, linear.rows), linear.input.stride * sizeof(float),
                             make_uint2(input_stride_for(tile.box_depth), tile.rows), &maps->inputs));
    return map_tensor(launch, CU_TENSOR_MAP_DATA_TYPE_UINT64, linear.weights.data,
                      make_uint2(terms * MESH_STRIP / 2, p.strips), terms * MESH_STRIP * sizeof(float),
                      make_uint2(strip_stride_for(tile.box_depth) / 2, tile.columns / MESH_STRIP),
                      &maps->weights);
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
    const bool is_narrow = linear->weights.dtype != MESH_F32;
    slice_maps maps = {};
    if (launch->hopper && best->box_depth > 0 && !is_narrow) {
        MESH_CUDA_TRY(map_slices(launch, *best, p, &maps));
    }
    return start(launch, best->name, best->kernels[is_narrow],
                 {dim3(blocks), best->threads, mesh_max(best->shared_bytes, spreading_bytes(launch, blocks))},
                 p, maps);
}

} // namespace MESH_SET
