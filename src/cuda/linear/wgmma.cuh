/* Hopper's integer product for a warpgroup, which is four warps. It reads shared memory, and runs while they
 * go on. */
#pragma once

#include "cuda/bulk_copy.cuh"

namespace MESH_SET {

constexpr int WARPGROUP = 4 * WARP;
constexpr int WARPGROUP_ROWS = 64;
constexpr int SLOT_GROUPS = 2; /* in a slot of a ring, which halves the waits */

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/* Results are arrays of 64 or 32, for 64 rows by 128 or 64 lines. Thread 4g + t of warp w has, at [4n + 2r +
 * e], row 16w + 8r + g by line 8n + 2t + e. */

/* The instruction takes lines of 128 bytes, swizzled, that start at a multiple of 1,024. This is the low word
 * of their descriptor, to which an offset in pieces of 16 bytes may be added. */
DEVICE unsigned describe_lines(const void *lines) {
    return 1 << 16 | (shared_address(lines) & 0x3FFFF) >> 4;
}

DEVICE uint64_t whole_descriptor(unsigned low_word) {
    constexpr uint64_t SWIZZLE_128 = 1ull << 62, EIGHT_LINES_APART = (1024ull >> 4) << 32;
    return SWIZZLE_128 | EIGHT_LINES_APART | low_word;
}

DEVICE void start_32_terms(int (&d)[64], uint64_t rows, uint64_t lines, bool adds) {
    asm volatile(
        "{.reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "
        "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, "
        "%38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, "
        "%56, %57, %58, %59, %60, %61, %62, %63}, "
        "%64, %65, adds;}"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7]),
          "+r"(d[8]), "+r"(d[9]), "+r"(d[10]), "+r"(d[11]), "+r"(d[12]), "+r"(d[13]), "+r"(d[14]),
          "+r"(d[15]), "+r"(d[16]), "+r"(d[17]), "+r"(d[18]), "+r"(d[19]), "+r"(d[20]), "+r"(d[21]),
          "+r"(d[22]), "+r"(d[23]), "+r"(d[24]), "+r"(d[25]), "+r"(d[26]), "+r"(d[27]), "+r"(d[28]),
          "+r"(d[29]), "+r"(d[30]), "+r"(d[31]), "+r"(d[32]), "+r"(d[33]), "+r"(d[34]), "+r"(d[35]),
          "+r"(d[36]), "+r"(d[37]), "+r"(d[38]), "+r"(d[39]), "+r"(d[40]), "+r"(d[41]), "+r"(d[42]),
          "+r"(d[43]), "+r"(d[44]), "+r"(d[45]), "+r"(d[46]), "+r"(d[47]), "+r"(d[48]), "+r"(d[49]),
          "+r"(d[50]), "+r"(d[51]), "+r"(d[52]), "+r"(d[53]), "+r"(d[54]), "+r"(d[55]), "+r"(d[56]),
          "+r"(d[57]), "+r"(d[58]), "+r"(d[59]), "+r"(d[60]), "+r"(d[61]), "+r"(d[62]), "+r"(d[63])
        : "l"(rows), "l"(lines), "r"((int)adds));
}

DEVICE void start_32_terms(int (&d)[32], uint64_t rows, uint64_t lines, bool adds) {
    asm volatile(
        "{.reg .pred adds; setp.ne.b32 adds, %34, 0; wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
        "%32, %33, adds;}"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7]),
          "+r"(d[8]), "+r"(d[9]), "+r"(d[10]), "+r"(d[11]), "+r"(d[12]), "+r"(d[13]), "+r"(d[14]),
          "+r"(d[15]), "+r"(d[16]), "+r"(d[17]), "+r"(d[18]), "+r"(d[19]), "+r"(d[20]), "+r"(d[21]),
          "+r"(d[22]), "+r"(d[23]), "+r"(d[24]), "+r"(d[25]), "+r"(d[26]), "+r"(d[27]), "+r"(d[28]),
          "+r"(d[29]), "+r"(d[30]), "+r"(d[31])
        : "l"(rows), "l"(lines), "r"((int)adds));
}

/* Keeps the compiler from moving a use of the registers across this point. */
template <int COUNT>
DEVICE void pin(int (&dots)[COUNT]) {
#pragma unroll
    for (int &dot : dots) {
        asm volatile("" : "+r"(dot) : : "memory");
    }
}

/* Starts the product of one group, which replaces `dots` unless it `adds` to them. */
template <int COUNT>
DEVICE void start_group(int (&dots)[COUNT], unsigned rows, unsigned lines, bool adds) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < MESH_GROUP; k += 32) {
        start_32_terms(dots, whole_descriptor(rows + k / 16), whole_descriptor(lines + k / 16),
                       adds || k > 0);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int GROUPS_LEFT>
DEVICE void wait_for_groups() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(GROUPS_LEFT) : "memory");
}

/* The first of this thread's two rows, in its block. The second is 8 further. */
DEVICE int own_row() {
    return threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4;
}

/* Quad n of row r, in the order of the weights' columns. */
template <int COUNT>
DEVICE float4 quad_of_dots(const int (&dots)[COUNT], int r, int n) {
    const int *own = dots + 8 * n + 2 * r;
    return {(float)own[0], (float)own[1], (float)own[4], (float)own[5]};
}

/* The shuffle tells the compiler that this is the same in all lanes. */
DEVICE int own_warpgroup() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
}

/* A block has WARPGROUPS that compute, and a last one that only fills shared memory, and so hands its
 * registers to them. With one that computes, the kernel must be compiled for two blocks on a multiprocessor.
 */
DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
}

template <int WARPGROUPS>
DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(WARPGROUPS == 1 ? 232 : 240));
}

#endif

} // namespace MESH_SET
