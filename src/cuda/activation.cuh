/* The activation of four values at once. */
#pragma once

#include "cuda/common.cuh"

namespace MESH_SET {

/* mesh_gelu_tanh, where no value on the way is near the ends of the floats' range. The division is then the
 * compiler's own, without the branch that would keep several from overlapping. */
DEVICE float gelu_tanh_of_moderate(float x) {
    const float divisor = 1 + mesh_exp_of_small(x * fmaf(x * x, MESH_GELU_CUBIC, MESH_GELU_LINEAR));
    float rough;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(divisor));
    const float inverse = fmaf(rough, fmaf(-divisor, rough, 1), rough);
    const float quotient = x * inverse;
    return fmaf(inverse, fmaf(-divisor, quotient, x), quotient);
}

/* Not inlined: a thread has up to 16 quads, and this is long. */
static __device__ __noinline__ float4 activated_quad(mesh_activation activation, float4 sums) {
    const float4 sizes = {fabsf(sums.x), fabsf(sums.y), fabsf(sums.z), fabsf(sums.w)};
    if (activation == MESH_GELU_TANH && fmaxf(fmaxf(sizes.x, sizes.y), fmaxf(sizes.z, sizes.w)) <= 8 &&
        fminf(fminf(sizes.x, sizes.y), fminf(sizes.z, sizes.w)) >= 0x1p-40f) {
        return {gelu_tanh_of_moderate(sums.x), gelu_tanh_of_moderate(sums.y), gelu_tanh_of_moderate(sums.z),
                gelu_tanh_of_moderate(sums.w)};
    }
    return {mesh_activate(activation, sums.x), mesh_activate(activation, sums.y),
            mesh_activate(activation, sums.z), mesh_activate(activation, sums.w)};
}

} // namespace MESH_SET
