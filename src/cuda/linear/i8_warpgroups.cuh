/* `i8` products of many rows that have one scale each, with Hopper's wgmma.
 *
 * A block has 64 rows for each of its computing warpgroups, and goes through a range of tiles. One further
 * thread streams the tiles through a ring in shared memory. A multiprocessor cannot draw the inputs again for
 * each tile as fast as it multiplies, so they stay in shared memory where they fit.
 *
 * An epilogue takes longer than its product. So the warpgroups take turns at starting a tile, and one
 * multiplies while the other finishes. */
#pragma once

#include "cuda/linear/i8_product.cuh"
#include "cuda/linear/wgmma.cuh"

namespace MESH_SET {

constexpr int MAX_SLOTS = 6;

struct warpgroup_plan {
    int row_blocks;
    int slots;
    bool resident; /* the inputs stay */
    bool takes_turns;
};

/* Shared memory holds the slots' weights, then the inputs for each slot or for all groups, then the barriers.
 */
struct ring_layout {
    int inputs;
    int barriers;
    int size;

    __host__ __device__ ring_layout(int rows, int groups, warpgroup_plan plan)
        : inputs(plan.slots * SLOT_GROUPS * MESH_I8_TILE_GROUP_BYTES),
          barriers(inputs + (plan.resident ? groups : plan.slots * SLOT_GROUPS) * rows * MESH_GROUP),
          size(barriers + plan.slots * (int)sizeof(slot_barriers)) {
    }
};

/* A thread's share of a tile: two rows, 8 apart. */
using tile_rows = tile_share<4>[2];

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <int WARPGROUPS>
struct tile_ring {
    static constexpr int ROWS = WARPGROUPS * WARPGROUP_ROWS;
    static constexpr int INPUT_BYTES = ROWS * MESH_GROUP; /* of a group */
    const i8_product &p;
    const warpgroup_plan plan;
    char *shared;
    const ring_layout layout = {ROWS, p.groups, plan};
    const int first_row = blockIdx.x % plan.row_blocks * ROWS;
    const int first_tile = blockIdx.x / plan.row_blocks * p.tiles / (gridDim.x / plan.row_blocks);
    const int end_tile = (blockIdx.x / plan.row_blocks + 1) * p.tiles / (gridDim.x / plan.row_blocks);
    const int in_first_slot = SLOT_GROUPS - p.groups % SLOT_GROUPS; /* of each tile */
    const int warpgroup = own_warpgroup();
    ring_place place = {plan.slots};

    __device__ slot_barriers &barriers(int slot) const {
        return reinterpret_cast<slot_barriers *>(shared + layout.barriers)[slot];
    }

    /* Where the inputs lie for the slot at `place`, which starts with `group`. */
    __device__ int inputs_index(int group) const {
        return plan.resident ? group : place.slot * SLOT_GROUPS;
    }

    /* Calls visit(tile, first group, groups) with `place` at each of the first `count` slots that the block
     * fills. */
    template <typename Visit>
    __device__ void for_each_slot(int count, Visit visit) {
        place = {plan.slots};
        for (int tile = first_tile, group = 0; tile < end_tile && count > 0; count--, place.step()) {
            const int groups = group == 0 ? in_first_slot : SLOT_GROUPS;
            visit(tile, group, groups);
            group += groups;
            tile += group == p.groups;
            group = group == p.groups ? 0 : group;
        }
    }

    /* By one thread. The first lap's weights are asked for before the inputs exist. */
    __device__ void fill(tracer &trace) {
        const auto brings_inputs = [&](int tile) { return !plan.resident || tile == first_tile; };
        const auto ask_for_weights = [&](int tile, int group, int groups) {
            expect_bytes(barriers(place.slot),
                         groups * (MESH_I8_TILE_GROUP_BYTES + (brings_inputs(tile) ? INPUT_BYTES : 0)));
            copy_bulk(barriers(place.slot), shared + place.slot * SLOT_GROUPS * MESH_I8_TILE_GROUP_BYTES,
                      p.weights_of(tile, group), groups * MESH_I8_TILE_GROUP_BYTES);
        };
        for_each_slot(plan.slots, ask_for_weights);
        wait_for_inputs(trace);
        int asked = plan.slots;
        for_each_slot(INT_MAX, [&](int tile, int group, int groups) {
            slot_barriers &slot = barriers(place.slot);
            if (asked-- <= 0) {
                wait_for_phase(slot.emptied, place.lap ^ 1);
                ask_for_weights(tile, group, groups);
            }
#pragma unroll 1
            for (int n = 0; n < groups && brings_inputs(tile); n++) {
                copy_bulk(slot, shared + layout.inputs + (inputs_index(group) + n) * INPUT_BYTES,
                          p.inputs_of(first_row, group + n), INPUT_BYTES);
            }
        });
    }

    /* Starts group number `n` of the slot at `place`. */
    __device__ void start(int (&dots)[64], int group, int n, bool adds) const {
        const unsigned base = describe_lines(shared);
        const unsigned own_inputs = base + (layout.inputs + warpgroup * WARPGROUP_ROWS * MESH_GROUP) / 16u;
        start_group(dots, own_inputs + (inputs_index(group) + n) * (INPUT_BYTES / 16),
                    base + (place.slot * SLOT_GROUPS + n) * (MESH_I8_TILE_GROUP_BYTES / 16), adds);
    }

    /* The next tile's sums, before the columns' scales. The other warp's epilogue has most of the scheduler's
     * attention, so each instruction of this loop delays the tensor cores. Named barrier 1 + n gives
     * warpgroup n its turn. */
    __device__ void multiply(int tile, const float (&row_scales)[2], tile_rows &sums) {
        if (plan.takes_turns && (warpgroup > 0 || tile > first_tile)) {
            asm volatile("bar.sync %0, %1;" : : "r"(1 + warpgroup), "n"(2 * WARPGROUP) : "memory");
        }
        int dots[64];
        wait_for_phase(barriers(place.slot).filled, place.lap);
        start(dots, 0, 0, false);
        if (in_first_slot > 1) {
            start(dots, 0, 1, true);
        }
#pragma unroll 1
        for (int group = in_first_slot; group < p.groups; group += SLOT_GROUPS) {
            slot_barriers &last = barriers(place.slot);
            place.step();
            wait_for_phase(barriers(place.slot).filled, place.lap);
            start(dots, group, 0, true);
            wait_for_groups<1>();
            release_by_warp(last);
            start(dots, group, 1, true);
        }
        if (plan.takes_turns && (warpgroup == 0 || tile + 1 < end_tile)) {
            asm volatile("bar.arrive %0, %1;" : : "r"(2 - warpgroup), "n"(2 * WARPGROUP) : "memory");
        }
        wait_for_groups<0>();
        release_by_warp(barriers(place.slot));
        place.step();
        pin(dots);
#pragma unroll
        for (int n = 0; n < sums[0].QUADS; n++) {
            sums[0][n] = quad_of_dots(dots, 0, n) * quad_of(row_scales[0]);
            sums[1][n] = quad_of_dots(dots, 1, n) * quad_of(row_scales[1]);
        }
    }
};

#endif

/* A Finisher is made for a thread's two rows once the inputs exist. For each tile it gets `prepare` before
 * the product and `finish` with the sums, and at last `end`. */
template <int WARPGROUPS, typename Finisher>
static __global__ void __launch_bounds__((WARPGROUPS + 1) * WARPGROUP, WARPGROUPS == 1 ? 2 : 1)
    multiply_by_warpgroups([[maybe_unused]] mesh_probe probe,
                           [[maybe_unused]] const __grid_constant__ i8_product p,
                           [[maybe_unused]] const warpgroup_plan plan,
                           [[maybe_unused]] const typename Finisher::arguments arguments) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(1024) char ring_memory[];
    tracer trace(probe);
    let_next_kernel_start();
    tile_ring<WARPGROUPS> ring = {p, plan, ring_memory};
    if (threadIdx.x < plan.slots) {
        initialize(ring.barriers(threadIdx.x), WARPGROUPS * WARPGROUP / WARP);
    }
    prefetch_upcoming(p.linear);
    __syncthreads();
    if (ring.warpgroup == WARPGROUPS) {
        give_up_registers();
        if (threadIdx.x % WARPGROUP == 0) {
            ring.fill(trace);
        }
    } else {
        take_registers<WARPGROUPS>();
        const int rows[2] = {ring.first_row + own_row(), ring.first_row + own_row() + 8};
        wait_for_inputs(trace);
        const float row_scales[2] = {*p.scales_of(rows[0], 0), *p.scales_of(rows[1], 0)};
        Finisher finisher(p, rows, arguments);
#pragma unroll 1
        for (int tile = ring.first_tile; tile < ring.end_tile; tile++) {
            tile_rows sums;
            finisher.prepare(tile);
            trace.region(MESH_REGION_COMPUTE);
            ring.multiply(tile, row_scales, sums);
            trace.region(MESH_REGION_STORE);
            finisher.finish(tile, sums);
        }
        finisher.end();
    }
#endif
}

/* Rows are cut into blocks, and the tiles into as many ranges as keep the multiprocessors evenly busy. */
inline int choose_ranges(const mesh_launch *launch, int row_blocks, int tiles, int blocks_at_once) {
    const int at_once = blocks_at_once * launch->multiprocessors;
    int best = 1;
    float least = INFINITY;
    for (int ranges = 1; ranges <= mesh_min(tiles, at_once); ranges++) {
        constexpr float START = 1; /* what starting a block costs, in tiles */
        const float time = (float)mesh_divide_up(row_blocks * ranges, at_once) *
                           (START + (float)mesh_divide_up(tiles, ranges));
        best = time < least ? ranges : best;
        least = fminf(least, time);
    }
    return best;
}

template <int WARPGROUPS, typename Finisher>
static cudaError_t start_warpgroups(const mesh_launch *launch, const char *name, const i8_product &p,
                                    typename Finisher::arguments arguments = {}) {
    constexpr int ROWS = WARPGROUPS * WARPGROUP_ROWS;
    constexpr int FEWEST_SLOTS = 2;
    constexpr int RESERVED_BYTES = 1024; /* by the system, for each block */
    const auto kernel = multiply_by_warpgroups<WARPGROUPS, Finisher>;
    warpgroup_plan plan = {mesh_divide_up(p.linear.rows, ROWS), FEWEST_SLOTS, true, false};
    const int ranges = choose_ranges(launch, plan.row_blocks, p.tiles, WARPGROUPS == 1 ? 2 : 1);
    const int blocks = plan.row_blocks * ranges;
    const bool shares = WARPGROUPS == 1 && blocks > launch->multiprocessors;
    const int room = shares ? (launch->shared_bytes - RESERVED_BYTES) / 2 : launch->shared_bytes;
    const auto size = [&] { return ring_layout(ROWS, p.groups, plan).size; };
    plan.resident = ranges < p.tiles && size() <= room;
    const int tile_slots = mesh_divide_up(p.groups, SLOT_GROUPS);
    for (plan.slots =
             mesh_min(MAX_SLOTS, mesh_max(FEWEST_SLOTS, mesh_divide_up(p.tiles, ranges) * tile_slots));
         size() > room;) {
        plan.slots--;
    }
    plan.takes_turns = WARPGROUPS > 1 && plan.slots >= tile_slots;
    return start(launch, name, kernel,
                 {dim3(blocks), (WARPGROUPS + 1) * WARPGROUP,
                  shares ? size() : mesh_max(size(), spreading_bytes(launch, blocks))},
                 p, plan, arguments);
}

} // namespace MESH_SET
