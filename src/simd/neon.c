#include <arm_neon.h>

enum {
    LANES = 4,
    ACCUMULATORS = 24
};

#include "simd/generic/table.h"

INLINE floats splat(float value) {
    return vdupq_n_f32(value);
}

INLINE floats fused(floats a, floats b, floats addend) {
    return vfmaq_f32(addend, a, b);
}

INLINE floats in_register(floats value) {
    return value;
}

INLINE floats larger(floats a, floats b) {
    return vmaxq_f32(a, b);
}

INLINE floats smaller(floats a, floats b) {
    return vminq_f32(a, b);
}

INLINE ints larger_ints(ints a, ints b) {
    return vmaxq_s32(a, b);
}

INLINE floats swap_lanes(floats values, int distance) {
    return distance == 1 ? vrev64q_f32(values) : vextq_f32(values, values, 2);
}

INLINE floats load_f16(const uint16_t *values) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(values)));
}

INLINE floats load_bf16(const uint16_t *values) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(values), 16));
}

INLINE ints load_bytes(const uint8_t *values) {
    return (ints){values[0], values[1], values[2], values[3]};
}

INLINE void store_low_bytes(int8_t *bytes, const words values[4]) {
    const int16x8_t first = vuzp1q_s16((int16x8_t)values[0], (int16x8_t)values[1]);
    const int16x8_t second = vuzp1q_s16((int16x8_t)values[2], (int16x8_t)values[3]);
    vst1q_s8(bytes, vuzp1q_s8((int8x16_t)first, (int8x16_t)second));
}

INLINE float largest_lane(floats values) {
    return vmaxvq_f32(values);
}

INLINE float tree_of_lanes(floats values) {
    return vpadds_f32(vadd_f32(vget_low_f32(values), vget_high_f32(values)));
}

const mesh_kernels mesh_neon_kernels = GENERIC_KERNELS(multiply);
