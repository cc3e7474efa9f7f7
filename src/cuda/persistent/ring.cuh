/* The ring of shared memory through which a block's weights stream.
 *
 * A slot holds one unit; linear.cuh says what that is. One warp does nothing but ask for the block's units,
 * in order and across operations, as fast as slots come free. So weights arrive an operation or two before
 * their inputs.
 *
 * Each slot has two barriers, which flip once in each lap of the ring: `filled` when the copy has arrived,
 * and `emptied` when all lanes of a warp have read it. */
#pragma once

#include "cuda/persistent/columns.cuh"

namespace MESH_SET {

constexpr int MAX_SLOTS = 2 * WORKER_WARPS;
constexpr int SLOT_FLOATS = RUNS_PER_WARP * MESH_RUN * MESH_STRIP;

#if __CUDA_ARCH__ >= 900

struct ring_cursor : ring_place {
    float *slots;
    slot_barriers *barriers;

    __device__ float *memory() const {
        return slots + slot * SLOT_FLOATS;
    }

    /* By one thread: waits until the slot is free, and says how much will come. */
    __device__ slot_barriers &claim(int bytes) const {
        wait_for_phase(barriers[slot].emptied, lap ^ 1);
        expect_bytes(barriers[slot], bytes);
        return barriers[slot];
    }

    /* By a warp: moves a unit to registers, and frees its slot. Another warp may have the slot's unit of the
     * lap before. Until that one is taken, the parity of `filled` could be that of two laps ago. */
    template <typename Column>
    __device__ void take(const operation &op, Column &column) const {
        const int lane = threadIdx.x % WARP;
        wait_for_phase(barriers[slot].emptied, lap ^ 1);
        wait_for_phase(barriers[slot].filled, lap);
        column.read(op, memory(), lane / MESH_STRIP, lane % MESH_STRIP);
        release(barriers[slot]);
    }
};

/* By one thread, for all of this block's units of an operation. */
template <typename Column>
DEVICE void request_weights(const operation &op, ring_cursor &ring) {
    const int unit_bytes = RUNS_PER_WARP * Column::run_bytes(op);
    /* A burst of requests delays the polls, which matters in all but a long operation. */
    const bool paced = Column::DTYPE == MESH_F32 && op.strips_per_block < MAX_SLOTS;
    const int strip_bytes = op.runs * Column::run_bytes(op);
    const uint64_t policy = read_once();
    const int strips = op.strips;
    const char *weights = op.weights;
    for (int strip = blockIdx.x; strip < strips; strip += gridDim.x) {
        const char *start = weights + (size_t)strip * strip_bytes;
#pragma unroll 1
        for (int done = 0; done < strip_bytes; done += unit_bytes) {
            const int bytes = mesh_min(unit_bytes, strip_bytes - done);
            copy_bulk(ring.claim(bytes), ring.memory(), start + done, bytes, policy);
            ring.step();
            if (paced) {
                __nanosleep(30);
            }
        }
    }
}

/* By a warp. An `i8` strip is 8 lines of a tile, so its groups lie apart, and a unit is two of them. Such
 * small units would wait for a single thread, so several lanes each ask for one. */
DEVICE void request_i8_weights(const operation &op, ring_cursor &ring) {
    constexpr int AT_ONCE = 8;
    constexpr int TILE_STRIPS = MESH_I8_TILE / MESH_STRIP;
    constexpr int BYTES = MESH_STRIP * MESH_GROUP;
    const uint64_t policy = read_once();
    const int groups = op.runs / GROUP_RUNS;
    const int units = own_strips_of(op) * op.units_per_strip;
    const int lane = threadIdx.x % WARP;
#pragma unroll 1
    for (int first = 0; first < units; first += AT_ONCE) {
        const int count = mesh_min(AT_ONCE, units - first);
        if (lane < count) {
            const int own_strip = strip_of_unit(op, first + lane);
            const int group = 2 * (first + lane - own_strip * op.units_per_strip);
            const unsigned strip = own_strip * gridDim.x + blockIdx.x;
            const char *lines = op.weights +
                                ((size_t)(strip / TILE_STRIPS) * groups + group) * MESH_I8_TILE_GROUP_BYTES +
                                strip % TILE_STRIPS * BYTES;
            ring_cursor own = ring;
            own.advance(lane);
            slot_barriers &slot = own.claim(mesh_min(2, groups - group) * BYTES);
            copy_bulk(slot, own.memory(), lines, BYTES, policy);
            if (group + 1 < groups) {
                copy_bulk(slot, own.memory() + BYTES / sizeof(float), lines + MESH_I8_TILE_GROUP_BYTES, BYTES,
                          policy);
            }
        }
        __syncwarp();
        ring.advance(count);
    }
}

#endif

} // namespace MESH_SET
