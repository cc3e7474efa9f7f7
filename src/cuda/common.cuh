/* What all kernels share. Everything lies in the namespace MESH_SET, which names the set being compiled. */
#pragma once

#include "cuda/launchers.cuh"
#include "cuda/tracer.cuh"

#define MESH_CUDA_TRY(call)                                                                                  \
    do {                                                                                                     \
        const cudaError_t tried_error = (call);                                                              \
        if (tried_error != cudaSuccess) {                                                                    \
            return tried_error;                                                                              \
        }                                                                                                    \
    } while (0)

#define DEVICE static __device__ __forceinline__

namespace MESH_SET {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFu;
constexpr int LINE_FLOATS = 32;

struct grid_shape {
    dim3 blocks;
    int threads;
    int shared_bytes = 0;
    int cluster = 1;
};

/* On Hopper, a kernel may start while the ones before it still run. Until it calls wait_for_inputs it may
 * read only weights and the batch's description, and must write nothing. */
template <typename... Parameters, typename... Arguments>
static cudaError_t start(const mesh_launch *launch, const char *name,
                         void (*kernel)(mesh_probe, Parameters...), grid_shape shape,
                         Arguments... arguments) {
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {(unsigned)shape.cluster, 1, 1};
    cudaLaunchConfig_t config = {};
    config.gridDim = shape.blocks;
    config.blockDim = dim3(shape.threads);
    config.dynamicSmemBytes = shape.shared_bytes;
    config.stream = launch->stream;
    config.attrs = attributes;
    config.numAttrs = !launch->hopper ? 0 : shape.cluster > 1 ? 2 : 1;
    const mesh_trace *announced = launch->announced;
    const mesh_probe probe =
        announced != nullptr ? next_probe(launch, announced->operation, announced->layer, name) : nullptr;
    return cudaLaunchKernelEx(&config, kernel, probe, arguments...);
}

/* Blocks that start early go wherever there is room. Claiming this much shared memory keeps any
 * multiprocessor from taking more than its share of them. */
inline int spreading_bytes(const mesh_launch *launch, int blocks) {
    return launch->hopper
               ? launch->shared_bytes / (mesh_divide_up(blocks, launch->multiprocessors) + 1) + 1024
               : 0;
}

template <typename Kernel>
static cudaError_t allow_shared_bytes(Kernel kernel, int bytes) {
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void wait_for_inputs(tracer &trace) {
    trace.region(MESH_REGION_WAIT);
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    trace.inputs_arrived();
    trace.region(MESH_REGION_LOAD);
}

DEVICE void prefetch_line(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

DEVICE float4 &quad_at(float *address) {
    return *reinterpret_cast<float4 *>(address);
}

DEVICE const float4 &quad_at(const float *address) {
    return *reinterpret_cast<const float4 *>(address);
}

DEVICE float element(const float4 &quad, int index) {
    return index == 0 ? quad.x : index == 1 ? quad.y : index == 2 ? quad.z : quad.w;
}

DEVICE float4 operator+(float4 a, float4 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

DEVICE float4 operator*(float4 a, float4 b) {
    return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}

DEVICE float4 operator-(float4 a, float4 b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w};
}

DEVICE float4 quad_of(float value) {
    return {value, value, value, value};
}

DEVICE float4 fma_quads(float4 a, float4 b, float4 c) {
    return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z), fmaf(a.w, b.w, c.w)};
}

/* Writes the first `count` of a quad, which may be none or more than four. `address` need not be aligned. */
DEVICE void store_part_of_quad(float *address, float4 quad, int count) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i < count) {
            address[i] = element(quad, i);
        }
    }
}

DEVICE unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* A thread's place among those that share a tile, ACROSS of them side by side. Shared memory serves a warp's
 * reads of quads in half the time if each thread shares its address with the thread 1 or 2 away. So every
 * four threads form a square, whose rows share one factor and whose columns share the other. */
template <int ACROSS>
DEVICE int place_across(unsigned thread) {
    static_assert(ACROSS % 2 == 0);
    return thread / 4 % (ACROSS / 2) * 2 + thread % 2;
}

template <int ACROSS>
DEVICE int place_down(unsigned thread) {
    return thread / 4 / (ACROSS / 2) * 2 + thread / 2 % 2;
}

/* Starts copying 16 bytes to shared memory. They are there after end_copy_group, a wait_for_copies that
 * covers the group, and a barrier. */
DEVICE void copy_quad(void *shared, const void *global, bool wanted = true) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{.reg .pred wanted; setp.ne.b32 wanted, %2, 0; @wanted cp.async.cg.shared.global [%0], [%1], 16;}"
        :
        : "r"(shared_address(shared)), "l"(global), "r"((int)wanted)
        : "memory");
#else
    if (wanted) {
        *static_cast<float4 *>(shared) = __ldcg(static_cast<const float4 *>(global));
    }
#endif
}

DEVICE void end_copy_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int GROUPS_LEFT>
DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" : : "n"(GROUPS_LEFT) : "memory");
#endif
}

DEVICE float *row_of(mesh_rows rows, int row) {
    return rows.data + (size_t)row * rows.stride;
}

/* A row that is staged in shared memory has its runs this far apart, which puts the four runs that a warp
 * reads at once in different banks. */
constexpr int RUN_STRIDE = MESH_RUN + 4;

DEVICE int spread(unsigned index) {
    return index / MESH_RUN * RUN_STRIDE + index % MESH_RUN;
}

/* One run of a dot product, with one factor in shared memory and the other in registers. */
DEVICE float run_chain(const float *shared, const float (&held)[MESH_RUN]) {
    float chain = 0;
#pragma unroll
    for (int k = 0; k < MESH_RUN; k += 4) {
        const float4 x = quad_at(shared + k);
        chain =
            fmaf(x.w, held[k + 3], fmaf(x.z, held[k + 2], fmaf(x.y, held[k + 1], fmaf(x.x, held[k], chain))));
    }
    return chain;
}

/* The steps of tree() from h = LANES / 2 down, among LANES neighbouring threads. Addition commutes, so each
 * of them ends with the same bits. */
template <int LANES>
DEVICE float tree_of_lanes(float value) {
#pragma unroll
    for (int half = LANES / 2; half >= 1; half /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, half);
    }
    return value;
}

template <int LANES>
DEVICE float largest_of_lanes(float value) {
#pragma unroll
    for (int half = LANES / 2; half >= 1; half /= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, half));
    }
    return value;
}

} // namespace MESH_SET
