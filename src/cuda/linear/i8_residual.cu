/* `i8` products of many rows that have a scale for each group, added to the residual, with Hopper's wgmma.
 *
 * Each group's integers are folded into floats before the next group's can replace them. So a thread has two
 * sets of integers, and a slot's second group is multiplied while its first is folded.
 *
 * These layers have many inputs and few outputs, so both sides stream through the ring, and the time goes on
 * drawing them. Tiles are dealt to the blocks in turn, row by row, so that those that read the same inputs
 * run at once. */
#include "cuda/linear/i8_product.cuh"
#include "cuda/linear/wgmma.cuh"

namespace MESH_SET {

/* A tile is square: 64 rows by 64 columns for each computing warpgroup. The small one spreads a prompt over
 * more multiprocessors. */
template <int WARPGROUPS>
struct residual_ring {
    static constexpr int SIDE = WARPGROUPS * WARPGROUP_ROWS;
    static constexpr int GROUP_BYTES = SIDE * MESH_GROUP;
    static constexpr int SLOTS = 6 / WARPGROUPS;
    int8_t weights[SLOTS][SLOT_GROUPS][GROUP_BYTES];
    int8_t inputs[SLOTS][SLOT_GROUPS][GROUP_BYTES];
    slot_barriers barriers[SLOTS];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/* Calls visit(first row, first column) for each of the block's tiles. */
template <int SIDE, typename Visit>
DEVICE void for_each_tile(const i8_product &p, Visit visit) {
    const int across = mesh_divide_up(p.linear.weights.outputs, SIDE);
#pragma unroll 1
    for (int tile = blockIdx.x; tile / across * SIDE < p.linear.rows; tile += gridDim.x) {
        visit(tile / across * SIDE, tile % across * SIDE);
    }
}

/* By one thread. The weights of the first tile's first lap are asked for before the inputs exist. */
template <typename Ring>
DEVICE void fill(Ring &ring, const i8_product &p, tracer &trace) {
    const auto ask_for_weights = [&](int slot, int column, int first) {
        const int count = mesh_min(SLOT_GROUPS, p.groups - first);
        expect_bytes(ring.barriers[slot], count * 2 * Ring::GROUP_BYTES);
#pragma unroll 1
        for (int n = 0; n < count; n++) {
            copy_bulk(ring.barriers[slot], ring.weights[slot][n],
                      p.weights_of(column / MESH_I8_TILE, first + n) + column % MESH_I8_TILE * MESH_GROUP,
                      Ring::GROUP_BYTES);
        }
    };
    int asked = mesh_min(Ring::SLOTS, mesh_divide_up(p.groups, SLOT_GROUPS));
#pragma unroll 1
    for (int slot = 0; slot < asked; slot++) {
        ask_for_weights(slot, blockIdx.x % mesh_divide_up(p.linear.weights.outputs, Ring::SIDE) * Ring::SIDE,
                        slot * SLOT_GROUPS);
    }
    wait_for_inputs(trace);
    ring_place place = {Ring::SLOTS};
    for_each_tile<Ring::SIDE>(p, [&](int row, int column) {
#pragma unroll 1
        for (int first = 0; first < p.groups; first += SLOT_GROUPS, place.step()) {
            slot_barriers &slot = ring.barriers[place.slot];
            if (asked-- <= 0) {
                wait_for_phase(slot.emptied, place.lap ^ 1);
                ask_for_weights(place.slot, column, first);
            }
#pragma unroll 1
            for (int n = 0; n < mesh_min(SLOT_GROUPS, p.groups - first); n++) {
                copy_bulk(slot, ring.inputs[place.slot][n], p.inputs_of(row, first + n), Ring::GROUP_BYTES);
            }
        }
    });
}

template <int QUADS>
DEVICE void fold(int (&dots)[8 * QUADS], float2 row_scales, float4 (&sums)[2][QUADS]) {
    pin(dots);
#pragma unroll
    for (int n = 0; n < 2 * QUADS; n++) {
        float4 &sum = sums[n % 2][n / 2];
        sum = fma_quads(quad_of_dots(dots, n % 2, n / 2), quad_of(n % 2 == 0 ? row_scales.x : row_scales.y),
                        sum);
        /* Keeps the fold before the next wait. */
        asm volatile("" : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w));
    }
}

/* The rows' scales come straight from global memory, a slot ahead. They must not pass through the ring: a
 * slot's release does not wait for a thread's own loads from it, so the next copy could overtake them. */
template <typename Ring, int QUADS>
DEVICE void multiply(Ring &ring, ring_place &place, const i8_product &p, int row, int warpgroup,
                     float4 (&sums)[2][QUADS]) {
    int first[8 * QUADS], second[8 * QUADS];
    const auto scales_of = [&](int group) {
        const float *own = p.scales_of(row, mesh_min(group, p.groups - 1));
        return float2{__ldcg(own), __ldcg(own + 8)};
    };
    const auto start = [&](int(&dots)[8 * QUADS], int n) {
        start_group(dots,
                    describe_lines(ring.inputs[place.slot][n] + warpgroup * WARPGROUP_ROWS * MESH_GROUP),
                    describe_lines(ring.weights[place.slot][n]), false);
    };
    const auto fold_last = [&](int(&dots)[8 * QUADS], float2 row_scales) {
        wait_for_groups<0>();
        release_by_warp(ring.barriers[place.slot]);
        place.step();
        fold(dots, row_scales, sums);
    };
    float2 next[SLOT_GROUPS] = {scales_of(0), scales_of(1)};
#pragma unroll 1
    for (int group = SLOT_GROUPS; group <= p.groups; group += SLOT_GROUPS) {
        const float2 row_scales[SLOT_GROUPS] = {next[0], next[1]};
        wait_for_phase(ring.barriers[place.slot].filled, place.lap);
        start(first, 0);
        start(second, 1);
        next[0] = scales_of(group);
        next[1] = scales_of(group + 1);
        wait_for_groups<1>();
        fold(first, row_scales[0], sums);
        fold_last(second, row_scales[1]);
    }
    if (p.groups % SLOT_GROUPS != 0) {
        wait_for_phase(ring.barriers[place.slot].filled, place.lap);
        start(first, 0);
        fold_last(first, next[0]);
    }
}

/* Rows past the last, and columns past their padding, give zeros. */
template <int QUADS>
DEVICE void load_residual(const mesh_linear &linear, int row, int column, float4 (&before)[2][QUADS]) {
#pragma unroll
    for (int n = 0; n < 2 * QUADS; n++) {
        const int own = row + n % 2 * 8, first = column + n / 2 * 16;
        before[n % 2][n / 2] = own < linear.rows && first < linear.weights.outputs
                                   ? __ldcg(&quad_at(row_of(linear.output, own) + first))
                                   : float4{};
    }
}

#endif

template <int WARPGROUPS>
static __global__ void __launch_bounds__((WARPGROUPS + 1) * WARPGROUP, WARPGROUPS == 1 ? 2 : 1)
    add_to_residual([[maybe_unused]] mesh_probe probe,
                    [[maybe_unused]] const __grid_constant__ i8_product p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    using Ring = residual_ring<WARPGROUPS>;
    constexpr int QUADS = Ring::SIDE / 16;
    constexpr bool LOADS_EARLY = WARPGROUPS == 1; /* the large tile leaves no registers for that */
    extern __shared__ __align__(1024) char ring_memory[];
    Ring &ring = *reinterpret_cast<Ring *>(ring_memory);
    const mesh_linear &linear = p.linear;
    tracer trace(probe);
    let_next_kernel_start();
    if (threadIdx.x < Ring::SLOTS) {
        initialize(ring.barriers[threadIdx.x], WARPGROUPS * WARPGROUP / WARP);
    }
    prefetch_upcoming(linear);
    __syncthreads();
    const int warpgroup = own_warpgroup();
    if (warpgroup == WARPGROUPS) {
        give_up_registers();
        if (threadIdx.x % WARPGROUP == 0) {
            fill(ring, p, trace);
        }
    } else {
        take_registers<WARPGROUPS>();
        ring_place place = {Ring::SLOTS};
        wait_for_inputs(trace);
        for_each_tile<Ring::SIDE>(p, [&](int first_row, int first_column) {
            const int row = first_row + own_row(), column = first_column + run_share<4>::first_of(0);
            float4 sums[2][QUADS] = {}, before[2][QUADS], scales[QUADS], biases[QUADS];
            const auto load_numbers = [&] {
                load_residual(linear, row, column, before);
#pragma unroll
                for (int n = 0; n < QUADS; n++) {
                    scales[n] = __ldg(&quad_at(linear.weights.scales + column + 16 * n));
                    biases[n] = __ldg(&quad_at(linear.bias + column + 16 * n));
                }
            };
            if (LOADS_EARLY) {
                load_numbers();
            } else if (const int line = first_column + threadIdx.x % 4 * LINE_FLOATS;
                       row + 8 < linear.rows && line < linear.weights.outputs) {
                prefetch_line(row_of(linear.output, row) + line);
                prefetch_line(row_of(linear.output, row + 8) + line);
            }
            trace.region(MESH_REGION_COMPUTE);
            multiply(ring, place, p, row, warpgroup, sums);
            trace.region(MESH_REGION_STORE);
            if (!LOADS_EARLY) {
                load_numbers();
            }
#pragma unroll
            for (int r = 0; r < 2; r++) {
                store_quads<4, QUADS>(linear, row + 8 * r, first_column, [&](int n) {
                    return before[r][n] + fma_quads(sums[r][n], scales[n], biases[n]);
                });
            }
        });
    }
#endif
}

cudaError_t prepare_i8_residual(int shared_bytes) {
    MESH_CUDA_TRY(allow_shared_bytes(add_to_residual<1>, shared_bytes));
    return allow_shared_bytes(add_to_residual<2>, shared_bytes);
}

cudaError_t multiply_i8_residual(const mesh_launch *launch, const i8_product &p) {
    const auto tiles_of = [&](int side) {
        return mesh_divide_up(p.linear.rows, side) * mesh_divide_up(p.linear.weights.outputs, side);
    };
    const auto blocks_of = [&](int side) { return dim3(mesh_min(tiles_of(side), launch->multiprocessors)); };
    if (launch->forced_tile > 0 ? launch->forced_tile == 1 : tiles_of(64) <= 2 * launch->multiprocessors) {
        return start(launch, "i8 wgmma 64 x 64", add_to_residual<1>,
                     {blocks_of(64), 2 * WARPGROUP, sizeof(residual_ring<1>)}, p);
    }
    return start(launch, "i8 wgmma 128 x 128", add_to_residual<2>,
                 {blocks_of(128), 3 * WARPGROUP, sizeof(residual_ring<2>)}, p);
}

} // namespace MESH_SET
