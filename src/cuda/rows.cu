/* The operations that only move or scale rows. */
#include "cuda/i8.cuh"
#include "cuda/linear/q8.cuh"

namespace MESH_SET {

constexpr int ROW_THREADS = 256;
constexpr int NORM_WARPS = 4;

static grid_shape grid_over(int rows, int width) {
    return {dim3(rows, mesh_divide_up(width, ROW_THREADS)), ROW_THREADS};
}

DEVICE int own_column() {
    return blockIdx.y * ROW_THREADS + threadIdx.x;
}

DEVICE float embedding_of(const mesh_matrix &tokens, int token, int i) {
    if (tokens.dtype != MESH_Q8) {
        const size_t index = mesh_strip_index(tokens, i, token);
        return tokens.dtype == MESH_F32
                   ? static_cast<const float *>(tokens.data)[index]
                   : widened(tokens.dtype, static_cast<const uint16_t *>(tokens.data)[index]);
    }
    const auto &run =
        static_cast<const mesh_q8_strip_run *>(tokens.data)[mesh_q8_strip_index(tokens, i / MESH_RUN, token)];
    const int column = token % MESH_STRIP;
    return mesh_q8_restore(run.values[column][i % MESH_RUN], scale_of(run, column), tokens.spreads[i],
                           tokens.centers[i]);
}

/* A thread has a quad. Rotating integers is exact. */
DEVICE void embed_i8(const mesh_matrix &tokens, int token, const float *position, float *output) {
    for (int first = threadIdx.x * 4; first < mesh_round_up(tokens.inputs, MESH_GROUP);
         first += blockDim.x * 4) {
        const char4 bytes = *reinterpret_cast<const char4 *>(static_cast<const char *>(tokens.data) +
                                                             mesh_i8_weight_offset(tokens, first, token));
        run_share<RUN_QUADS> run = {{floats_of({bytes.x, bytes.y, bytes.z, bytes.w})}};
        rotate(run);
        if (first < tokens.inputs) {
            const auto added = [&](int n) { return first + n < tokens.inputs ? position[first + n] : 0; };
            const float4 scaled = run.quads[0] * quad_of(tokens.scales[token]);
            const float4 sums =
                fma_quads(scaled, quad_at(tokens.spreads + first), quad_at(tokens.centers + first)) +
                float4{added(0), added(1), added(2), added(3)};
            if (first + 4 <= tokens.inputs) {
                quad_at(output + first) = sums;
            } else {
                store_part_of_quad(output + first, sums, tokens.inputs - first);
            }
        }
    }
}

/* One block a row, since it replaces the row's token. */
template <bool IS_I8>
static __global__ void embed_row(mesh_probe probe, mesh_row *rows, const int32_t *choices, mesh_matrix tokens,
                                 const float *positions, mesh_rows output) {
    tracer trace(probe);
    let_next_kernel_start();
    const mesh_row row = rows[blockIdx.x];
    wait_for_inputs(trace);
    const int token = row.token >= 0 ? row.token : __ldcg(&choices[-1 - row.token]);
    const float *position = positions + (size_t)row.position * output.width;
    if constexpr (IS_I8) {
        embed_i8(tokens, token, position, row_of(output, blockIdx.x));
    } else {
        for (int i = threadIdx.x; i < output.width; i += blockDim.x) {
            row_of(output, blockIdx.x)[i] = embedding_of(tokens, token, i) + position[i];
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        rows[blockIdx.x].token = token;
    }
}

cudaError_t embed(const mesh_launch *launch, mesh_matrix tokens, const float *positions, mesh_rows output) {
    const int threads = tokens.dtype == MESH_I8 ? mesh_divide_up(output.width, 4) : output.width;
    const grid_shape shape = {dim3(launch->batch.row_count), mesh_min(mesh_round_up(threads, WARP), 1024)};
    return start(launch, "embed", tokens.dtype == MESH_I8 ? embed_row<true> : embed_row<false>, shape,
                 launch->batch.rows, launch->choices, tokens, positions, output);
}

/* One warp a row. */
static __global__ void norm_rows(mesh_probe probe, mesh_norm norm, mesh_rows input, mesh_rows output,
                                 int rows, float epsilon) {
    tracer trace(probe);
    let_next_kernel_start();
    for (int i = threadIdx.x * LINE_FLOATS; i < input.width; i += blockDim.x * LINE_FLOATS) {
        prefetch_line(norm.gain + i);
        prefetch_line(norm.bias + i);
    }
    wait_for_inputs(trace);
    const int row = blockIdx.x * NORM_WARPS + threadIdx.x / WARP;
    if (row >= rows) {
        return;
    }
    const float *__restrict__ gains = norm.gain;
    const float *__restrict__ biases = norm.bias;
    const float *x = row_of(input, row);
    const moments m = moments_of(x, input.width, MESH_RUN, epsilon);
    constexpr int AT_ONCE = 6;
    for (int first = threadIdx.x % WARP * 4; first < input.width; first += AT_ONCE * WARP * 4) {
        float4 normed[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            const int i = mesh_min(first + n * WARP * 4, input.stride - 4);
            normed[n] = m.normalize(quad_at(x + i), quad_at(gains + i), quad_at(biases + i), input.width - i);
        }
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            if (first + n * WARP * 4 < input.width) {
                quad_at(row_of(output, row) + first + n * WARP * 4) = normed[n];
            }
        }
    }
}

cudaError_t norm(const mesh_launch *launch, mesh_norm norm, mesh_rows input, mesh_rows output, int rows) {
    return start(launch, "norm", norm_rows, {dim3(mesh_divide_up(rows, NORM_WARPS)), NORM_WARPS * WARP}, norm,
                 input, output, rows, launch->config.epsilon);
}

static __global__ void append_rows(mesh_probe probe, cache_writer cache, mesh_rows qkv) {
    tracer trace(probe);
    wait_for_inputs(trace);
    const int column = cache.width + own_column();
    if (column < qkv.width) {
        *cache.place(blockIdx.x, column) = row_of(qkv, blockIdx.x)[column];
    }
}

cudaError_t append(const mesh_launch *launch, mesh_rows qkv, int layer) {
    if (launch->config.cache_type == MESH_CACHE_I8) {
        return i8_append(launch, qkv, layer);
    }
    return start(launch, "append", append_rows, grid_over(launch->batch.row_count, 2 * launch->config.width),
                 cache_writer_for(launch, layer), qkv);
}

static __global__ void gather_rows(mesh_probe probe, const mesh_logit_request *requests, mesh_rows input,
                                   mesh_rows output) {
    tracer trace(probe);
    let_next_kernel_start();
    wait_for_inputs(trace);
    if (own_column() < input.width) {
        row_of(output, blockIdx.x)[own_column()] = row_of(input, requests[blockIdx.x].row)[own_column()];
    }
}

cudaError_t gather(const mesh_launch *launch, mesh_rows input, mesh_rows output) {
    const int count = launch->batch.logit_request_count;
    return count == 0 ? cudaSuccess
                      : start(launch, "gather", gather_rows, grid_over(count, input.width),
                              launch->batch.logit_requests, input, output);
}

} // namespace MESH_SET
