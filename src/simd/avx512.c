#include <immintrin.h>

enum {
    LANES = 16,
    ACCUMULATORS = 24
};

#include "simd/generic/table.h"

INLINE floats splat(float value) {
    return _mm512_set1_ps(value);
}

INLINE floats fused(floats a, floats b, floats addend) {
    return _mm512_fmadd_ps(a, b, addend);
}

INLINE floats in_register(floats value) {
    return value;
}

INLINE floats larger(floats a, floats b) {
    return _mm512_max_ps(a, b);
}

INLINE floats smaller(floats a, floats b) {
    return _mm512_min_ps(a, b);
}

INLINE ints larger_ints(ints a, ints b) {
    return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE floats swap_lanes(floats values, int distance) {
    return distance == 1   ? _mm512_permute_ps(values, _MM_SHUFFLE(2, 3, 0, 1))
           : distance == 2 ? _mm512_permute_ps(values, _MM_SHUFFLE(1, 0, 3, 2))
           : distance == 4 ? _mm512_shuffle_f32x4(values, values, _MM_SHUFFLE(2, 3, 0, 1))
                           : _mm512_shuffle_f32x4(values, values, _MM_SHUFFLE(1, 0, 3, 2));
}

INLINE floats load_f16(const uint16_t *values) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)values));
}

INLINE floats load_bf16(const uint16_t *values) {
    return (floats)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)values)), 16);
}

INLINE ints load_bytes(const uint8_t *values) {
    return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)values));
}

INLINE void store_low_bytes(int8_t *bytes, const words values[4]) {
    const __m512i first = _mm512_packus_epi32((__m512i)(values[0] & 0xFF), (__m512i)(values[1] & 0xFF));
    const __m512i second = _mm512_packus_epi32((__m512i)(values[2] & 0xFF), (__m512i)(values[3] & 0xFF));
    /* Packing keeps each quarter to itself. */
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    _mm512_storeu_si512(bytes, _mm512_permutexvar_epi32(order, _mm512_packus_epi16(first, second)));
}

INLINE float largest_lane(floats values) {
    return _mm512_reduce_max_ps(values);
}

INLINE float tree_of_lanes(floats values) {
    const __m256 eight = _mm512_castps512_ps256(values) + _mm512_extractf32x8_ps(values, 1);
    const __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

const mesh_kernels mesh_avx512_kernels = GENERIC_KERNELS(multiply);
