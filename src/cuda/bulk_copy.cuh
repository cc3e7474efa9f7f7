/* Hopper's copies from global to shared memory, and the barriers that say when a slot is full or free again.
 */
#pragma once

#include "cuda/common.cuh"

namespace MESH_SET {

/* Each flips once in a lap of a ring of slots. */
struct slot_barriers {
    uint64_t filled;
    uint64_t emptied;
};

#if __CUDA_ARCH__ >= 900

/* No healthy launch waits for seconds; a fault is better than a GPU that hangs. The fault is a store to
 * address 0, since with a trap in its code, ptxas would not use the registers that a warpgroup takes over. */
DEVICE void count_poll(unsigned &polls) {
    if (++polls == 1u << 26) {
        asm volatile("st.global.u32 [%0], 0;" : : "l"(0ull));
    }
}

/* By one thread, before a barrier of the block. */
DEVICE void initialize(slot_barriers &slot, int readers) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2; "
                 "fence.proxy.async.shared::cta;"
                 :
                 : "r"(shared_address(&slot.filled)), "r"(shared_address(&slot.emptied)), "r"(readers)
                 : "memory");
}

/* Waits a little, and says whether the barrier has left the phase. */
DEVICE bool has_passed(const uint64_t &barrier, unsigned parity) {
    unsigned passed;
    asm volatile(
        "{.reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%1], %2; selp.u32 %0, 1, 0, done;}"
        : "=r"(passed)
        : "r"(shared_address(&barrier)), "r"(parity)
        : "memory");
    return passed != 0;
}

DEVICE void wait_for_phase(const uint64_t &barrier, unsigned parity) {
    for (unsigned polls = 0; !has_passed(barrier, parity); count_poll(polls)) {
    }
}

/* The slot will be full once copies of so many bytes have arrived. */
DEVICE void expect_bytes(slot_barriers &slot, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(&slot.filled)), "r"(bytes)
                 : "memory");
}

DEVICE void release(slot_barriers &slot) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared_address(&slot.emptied)) : "memory");
}

/* Counts once for the whole warp. */
DEVICE void release_by_warp(slot_barriers &slot) {
    asm volatile("{.reg .pred one; elect.sync _|one, 0xFFFFFFFF; @one mbarrier.arrive.shared.b64 _, [%0];}"
                 :
                 : "r"(shared_address(&slot.emptied))
                 : "memory");
}

/* Addresses and sizes are multiples of 16. */
DEVICE void copy_bulk(slot_barriers &slot, void *shared, const void *global, int bytes) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(shared_address(&slot.filled))
                 : "memory");
}

/* The box of a two-dimensional tensor map that starts at (x, y). What lies outside the tensor arrives as
 * zeros. `shared` is a multiple of 128. */
DEVICE void copy_box(slot_barriers &slot, void *shared, const void *map, int x, int y) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
                 "[%1, {%2, %3}], [%4];"
                 :
                 : "r"(shared_address(shared)), "l"(map), "r"(x), "r"(y), "r"(shared_address(&slot.filled))
                 : "memory");
}

/* True in one thread of the warp, all of which must call it. */
DEVICE bool is_elected() {
    unsigned elected;
    asm volatile("{.reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.u32 %0, 1, 0, one;}" : "=r"(elected));
    return elected != 0;
}

/* A policy for what is read only once, and so should not push other things out of the L2 cache. */
DEVICE uint64_t read_once() {
    uint64_t policy;
    asm volatile("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    return policy;
}

DEVICE void copy_bulk(slot_barriers &slot, void *shared, const void *global, int bytes, uint64_t policy) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], "
                 "[%1], %2, [%3], %4;"
                 :
                 : "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(shared_address(&slot.filled)),
                   "l"(policy)
                 : "memory");
}

/* A place in a ring of slots. */
struct ring_place {
    int size;
    int slot = 0;
    unsigned lap = 0; /* only its parity */

    __device__ void step() {
        const bool wraps = ++slot == size;
        slot = wraps ? 0 : slot;
        lap ^= wraps;
    }

    __device__ void advance(int slots) {
        for (slot += slots; slot >= size; slot -= size) {
            lap ^= 1;
        }
    }
};

#endif

} // namespace MESH_SET
