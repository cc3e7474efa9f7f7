/* What the linear kernels share: their arguments, and where their outputs go. */
#pragma once

#include "cuda/narrow.cuh"
#include "cuda/norm.cuh"

namespace MESH_SET {

/* From the start of a layer's part of a page. `column` counts through query, key and value, and is past the
 * query. */
DEVICE int cache_offset(int width, int head_size, int slot, int column) {
    const bool is_value = column >= 2 * width;
    const int within = column - (is_value ? 2 : 1) * width;
    const int head = head_size == MESH_RUN ? within / MESH_RUN : within / head_size;
    const int component = within - head * head_size;
    const int half = mesh_round_up(head_size, MESH_RUN) * MESH_PAGE;
    return head * 2 * half +
           (is_value ? half + (component / MESH_RUN * MESH_PAGE + slot) * MESH_RUN + component % MESH_RUN
                     : component * MESH_PAGE + slot);
}

/* `before` is what the output holds, and matters only for MESH_ADD. */
DEVICE float finished(mesh_epilogue epilogue, mesh_activation activation, float sum, float before) {
    return epilogue == MESH_ACTIVATE ? mesh_activate(activation, sum)
           : epilogue == MESH_ADD    ? before + sum
                                     : sum;
}

DEVICE float i8_finished(mesh_epilogue epilogue, mesh_activation activation, float sum, float before) {
    return epilogue == MESH_ACTIVATE ? mesh_i8_activate(activation, sum)
           : epilogue == MESH_ADD    ? before + sum
                                     : sum;
}

/* Where the keys and values of a batch's rows go, for one layer. */
struct cache_writer {
    const mesh_row *rows;
    void *const *pages;
    size_t layer_offset;
    int width;
    int head_size;

    __device__ float *place(int row, int column) const {
        return static_cast<float *>(pages[rows[row].page]) + layer_offset +
               cache_offset(width, head_size, rows[row].position % MESH_PAGE, column);
    }
};

inline cache_writer cache_writer_for(const mesh_launch *launch, int layer) {
    const mesh_config &config = launch->config;
    return {launch->batch.rows, launch->batch.pages, mesh_keys_offset(&config, layer, 0), config.width,
            config.width / config.heads};
}

/* The arguments of a linear kernel. */
struct product {
    mesh_linear linear;
    cache_writer cache;
    mesh_activation activation;
    float epsilon;
    int runs;
    int strips;

    /* The index of its first weight. */
    __device__ size_t run_of_strip(int strip, int run) const {
        return ((size_t)strip * runs + run) * (MESH_RUN * MESH_STRIP);
    }

    __device__ float *destination(int row, int column) const {
        const bool cached = linear.epilogue == MESH_APPEND && column >= cache.width;
        return cached ? cache.place(row, column) : row_of(linear.output, row) + column;
    }
};

/* While this kernel computes, its grid pulls the next layer's weights into the L2 cache, or their start. */
DEVICE void prefetch_upcoming(const mesh_linear &linear) {
    constexpr size_t MAX_FLOATS = 3 << 20;
    constexpr int MAX_ROWS = 1024; /* with more, they would be pushed out again */
    const mesh_matrix &upcoming = linear.upcoming;
    const size_t weight_size = mesh_is_float(upcoming.dtype) ? mesh_dtype_size(upcoming.dtype) : 1;
    const int floats =
        (int)min(MAX_FLOATS, (size_t)upcoming.inputs * upcoming.outputs * weight_size / sizeof(float));
    for (int i = (blockIdx.x * blockDim.x + threadIdx.x) * LINE_FLOATS; i < floats && linear.rows <= MAX_ROWS;
         i += gridDim.x * blockDim.x * LINE_FLOATS) {
        prefetch_line(static_cast<const float *>(upcoming.data) + i);
    }
}

/* By a whole block: dot(x, centers, 0), for a row that is padded with zeros. */
DEVICE void multiply_by_centers(const float *x, const mesh_matrix &weights, float *result) {
    __shared__ float chains[MESH_MAX_WIDTH / MESH_RUN];
    const int runs = mesh_divide_up(weights.inputs, MESH_RUN);
    for (int run = threadIdx.x; run < runs; run += blockDim.x) {
        float chain = 0;
#pragma unroll
        for (int k = run * MESH_RUN, n = 0; n < MESH_RUN / 4; n++, k += 4) {
            const float4 a = quad_at(x + k), b = quad_at(weights.centers + k);
            chain = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, chain))));
        }
        chains[run] = chain;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        float sum = 0;
        for (int run = 0; run < runs; run++) {
            sum += chains[run];
        }
        *result = sum;
    }
}

inline product product_for(const mesh_launch *launch, const mesh_linear *linear) {
    return {*linear,
            cache_writer_for(launch, linear->layer),
            launch->config.activation,
            launch->config.epsilon,
            mesh_divide_up(linear->weights.inputs, MESH_RUN),
            mesh_divide_up(linear->weights.outputs, MESH_STRIP)};
}

} // namespace MESH_SET
