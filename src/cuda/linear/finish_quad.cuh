/* The epilogue of the kernels that leave a thread with four neighbouring sums. */
#pragma once

#include "cuda/activation.cuh"
#include "cuda/linear/product.cuh"

namespace MESH_SET {

/* `place` is the first one's, and the head's size is a multiple of 4. */
DEVICE void append_quad(const cache_writer &cache, float *place, int column, float4 values) {
    if (column >= 2 * cache.width) {
        quad_at(place) = values;
    } else {
        place[0] = values.x, place[MESH_PAGE] = values.y, place[2 * MESH_PAGE] = values.z,
        place[3 * MESH_PAGE] = values.w;
    }
}

/* Not inlined, like activated_quad. `column` is one of the output's. */
static __device__ __noinline__ void store_any_quad(const product &p, int row, int column, float4 values) {
    const mesh_linear &linear = p.linear;
    if (linear.epilogue == MESH_APPEND && column >= p.cache.width && p.cache.head_size % 4 == 0) {
        append_quad(p.cache, p.cache.place(row, column), column, values);
    } else {
        for (int i = 0; i < mesh_min(4, linear.weights.outputs - column); i++) {
            *p.destination(row, column + i) = element(values, i);
        }
    }
}

/* For MESH_ADD, `sums` already includes the output. Does nothing past the output's edge. */
[[maybe_unused]] DEVICE void finish_quad(const product &p, int row, int column, float4 sums) {
    const mesh_linear &linear = p.linear;
    if (row >= linear.rows || column >= linear.weights.outputs) {
        return;
    }
    const float4 values = linear.epilogue == MESH_ACTIVATE ? activated_quad(p.activation, sums) : sums;
    if (column + 3 < (linear.epilogue == MESH_APPEND ? p.cache.width : linear.weights.outputs)) {
        quad_at(row_of(linear.output, row) + column) = values;
    } else {
        store_any_quad(p, row, column, values);
    }
}

} // namespace MESH_SET
