/* Weights that are stored as F16 or BF16. They stay narrow in the GPU's memory, and are widened, exactly, on
 * their way to the multiply-adds. */
#pragma once

#include "cuda/common.cuh"

namespace MESH_SET {

DEVICE float widened(mesh_dtype dtype, uint16_t narrow) {
    float from_f16;
    asm("cvt.f32.f16 %0, %1;" : "=f"(from_f16) : "h"(narrow));
    return dtype == MESH_F16 ? from_f16 : mesh_from_bits((uint32_t)narrow << 16);
}

/* For a value that was widened from `dtype`. */
DEVICE uint16_t narrowed(mesh_dtype dtype, float value) {
    uint16_t as_f16;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(as_f16) : "f"(value));
    return dtype == MESH_F16 ? as_f16 : mesh_bits(value) >> 16;
}

DEVICE float4 widened_quad(mesh_dtype dtype, uint32_t first_two, uint32_t last_two) {
    return {widened(dtype, first_two), widened(dtype, first_two >> 16), widened(dtype, last_two),
            widened(dtype, last_two >> 16)};
}

/* Turns the 8 narrow values at the start of `place` into 8 floats. */
DEVICE void widen_in_place(mesh_dtype dtype, float *place) {
    const uint4 pairs = *reinterpret_cast<const uint4 *>(place);
    quad_at(place) = widened_quad(dtype, pairs.x, pairs.y);
    quad_at(place + 4) = widened_quad(dtype, pairs.z, pairs.w);
}

/* Reads one run of one column of a strip, whose first element has the index `first`. `load(address)` reads an
 * element of either size. */
template <typename Load>
DEVICE void read_run(mesh_dtype dtype, const void *elements, size_t first, int run,
                     float (&weights)[MESH_RUN], Load load) {
    const auto read = [&](const auto *column, auto widen) {
#pragma unroll
        for (int k = 0; k < MESH_RUN; k++) {
            weights[k] =
                widen(load(column + mesh_shuffled_term(run, k % 4) * MESH_STRIP + k / 4 * 4 * MESH_STRIP));
        }
    };
    const uint16_t *narrow = static_cast<const uint16_t *>(elements) + first;
    if (dtype == MESH_F32) {
        read(static_cast<const float *>(elements) + first, [](float weight) { return weight; });
    } else if (dtype == MESH_F16) {
        read(narrow, [](uint16_t weight) { return widened(MESH_F16, weight); });
    } else {
        read(narrow, [](uint16_t weight) { return widened(MESH_BF16, weight); });
    }
}

} // namespace MESH_SET
