#include <immintrin.h>

enum {
    LANES = 8,
    ACCUMULATORS = 12
};

#include "simd/generic/streams.h"
#include "simd/generic/table.h"

INLINE floats splat(float value) {
    return _mm256_set1_ps(value);
}

INLINE floats fused(floats a, floats b, floats addend) {
    return _mm256_fmadd_ps(a, b, addend);
}

/* Left alone, GCC loads all of a tile's inputs first, and keeps a third of its chains on the stack. */
INLINE floats in_register(floats value) {
    __asm__ volatile("" : "+x"(value));
    return value;
}

INLINE floats larger(floats a, floats b) {
    return _mm256_max_ps(a, b);
}

INLINE floats smaller(floats a, floats b) {
    return _mm256_min_ps(a, b);
}

INLINE ints larger_ints(ints a, ints b) {
    return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE floats swap_lanes(floats values, int distance) {
    return distance == 1   ? _mm256_permute_ps(values, _MM_SHUFFLE(2, 3, 0, 1))
           : distance == 2 ? _mm256_permute_ps(values, _MM_SHUFFLE(1, 0, 3, 2))
                           : _mm256_permute2f128_ps(values, values, 1);
}

INLINE floats load_f16(const uint16_t *values) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)values));
}

INLINE floats load_bf16(const uint16_t *values) {
    return (floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)values)), 16);
}

INLINE ints load_bytes(const uint8_t *values) {
    return (ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(values));
}

INLINE void store_low_bytes(int8_t *bytes, const words values[4]) {
    const __m256i first = _mm256_packus_epi32((__m256i)(values[0] & 0xFF), (__m256i)(values[1] & 0xFF));
    const __m256i second = _mm256_packus_epi32((__m256i)(values[2] & 0xFF), (__m256i)(values[3] & 0xFF));
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7); /* packing keeps each half to itself */
    _mm256_storeu_si256((__m256i *)bytes,
                        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second), order));
}

INLINE float largest_lane(floats values) {
    const __m128 four = _mm_max_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

INLINE float tree_of_lanes(floats values) {
    const __m128 four = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

const mesh_kernels mesh_avx2_kernels = GENERIC_KERNELS(multiply);
const mesh_kernels mesh_avx2_streaming_kernels = GENERIC_KERNELS(multiply_in_streams);
