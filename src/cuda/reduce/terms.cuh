/* What one logit adds to its row's sums, in fewer instructions than the definitions take. */
#pragma once

#include "cuda/common.cuh"

namespace MESH_SET {

/* mesh_hash_element, for a logit that is not -0. The token's half of the first product is kept apart, since
 * neighbouring tokens' differ by a constant. */
[[maybe_unused]] DEVICE uint64_t hash_of(int token, float logit) {
    const uint32_t token_term = (token + 1) * (uint32_t)MESH_MIX_FIRST;
    const uint32_t bits = mesh_bits(logit);
    const uint32_t low = bits ^ __funnelshift_r(bits, token + 1, 30);
    const auto times = [](uint32_t low, uint32_t carried, uint64_t factor) {
        uint2 product;
        asm("{.reg .u64 wide; mul.wide.u32 wide, %2, %3; mov.b64 {%0, %1}, wide;}"
            : "=r"(product.x), "=r"(product.y)
            : "r"(low), "r"((uint32_t)factor));
        return uint2{product.x, product.y + low * (uint32_t)(factor >> 32) + carried};
    };
    const auto shifted_in = [](uint2 z, int shift) {
        return uint2{z.x ^ __funnelshift_r(z.x, z.y, shift), z.y ^ z.y >> shift};
    };
    uint2 z = shifted_in(times(low, token_term, MESH_MIX_FIRST), 27);
    z = shifted_in(times(z.x, z.y * (uint32_t)MESH_MIX_SECOND, MESH_MIX_SECOND), 31);
    return (uint64_t)z.y << 32 | z.x;
}

/* mesh_add_mass, for a finite row. Below its limit, exp is too small to have any mass.
 * The factor of a mass goes into exp's power of two. */
[[maybe_unused]] DEVICE void add_mass(mesh_masses &masses, float gap, bool in_class) {
    const float terms[] = {MESH_EXP_TERMS};
    constexpr float ROUNDER = MESH_ROUNDER + MESH_MASS_BITS;
    const float x = fmaxf(gap, -MESH_EXP_LIMIT);
    const float rounded = fmaf(x, MESH_LOG2_E, ROUNDER);
    const float n = rounded - ROUNDER;
    const float fraction = mesh_polynomial(fmaf(n, -MESH_LN2_LOW, fmaf(n, -MESH_LN2_HIGH, x)), terms,
                                           sizeof terms / sizeof *terms);
    const float weight = mesh_from_bits(mesh_bits(fraction) + (mesh_bits(rounded) << 23));
    const uint64_t mass = __float2ull_rz(weight);
    masses.total += mass;
    masses.surprise += __float2ull_rz(weight * -x);
    masses.in_class += in_class ? mass : 0;
}

} // namespace MESH_SET
