/* Vector types. The including file defines LANES first. */
#ifndef MESH_SIMD_GENERIC_TYPES_H
#define MESH_SIMD_GENERIC_TYPES_H

#include "simd/kernels.h"

#define INLINE static inline __attribute__((always_inline))
#if defined(MESH_ROLLED_LOOPS) /* for scalar models and fuzzers, which would compile slowly */
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)") /* given a count, it unrolls before it has inlined */
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef int32_t ints __attribute__((vector_size(LANES * 4))); /* a comparison gives -1 where it holds */
typedef uint32_t words __attribute__((vector_size(LANES * 4)));

enum {
    PANEL_VECTORS = MESH_PANEL / LANES,
    LINE = 64
};

INLINE floats load(const float *values) {
    floats vector;
    memcpy(&vector, values, sizeof vector);
    return vector;
}

INLINE void store(float *values, floats vector) {
    memcpy(values, &vector, sizeof vector);
}

/* How many vectors wide a tile of `rows` is. The including file defines ACCUMULATORS too. */
INLINE int tile_vectors(int rows) {
    int vectors = PANEL_VECTORS;
    while (rows * vectors > ACCUMULATORS) {
        vectors /= 2;
    }
    return vectors;
}

#endif
