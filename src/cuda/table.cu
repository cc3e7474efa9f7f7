/* The table of one set of kernels, and the kernels that run outside a step. */
#include "cuda/activation.cuh"
#include "cuda/narrow.cuh"

namespace MESH_SET {

constexpr int ELEMENT_THREADS = 256;

static cudaError_t prepare(int shared_bytes) {
    MESH_CUDA_TRY(prepare_thin_linear(shared_bytes));
    MESH_CUDA_TRY(prepare_tiled_linear(shared_bytes));
    MESH_CUDA_TRY(prepare_persistent(shared_bytes));
    MESH_CUDA_TRY(prepare_q8_linear(shared_bytes));
    MESH_CUDA_TRY(prepare_i8(shared_bytes));
    return prepare_attend_tiles(shared_bytes);
}

static __global__ void pack_elements(const float *values, int first_row, int count, bool transposed,
                                     mesh_matrix matrix) {
    const int index = blockIdx.x * ELEMENT_THREADS + threadIdx.x;
    const int columns = transposed ? matrix.inputs : matrix.outputs;
    const int row = first_row + index / columns;
    const int column = index % columns;
    const size_t place =
        transposed ? mesh_strip_index(matrix, column, row) : mesh_strip_index(matrix, row, column);
    void *packed = const_cast<void *>(matrix.data);
    if (index < count && matrix.dtype == MESH_F32) {
        static_cast<float *>(packed)[place] = values[index];
    } else if (index < count) {
        static_cast<uint16_t *>(packed)[place] = narrowed(matrix.dtype, values[index]);
    }
}

static cudaError_t pack(cudaStream_t stream, const float *values, int first_row, int rows, bool transposed,
                        mesh_matrix matrix) {
    const int count = rows * (transposed ? matrix.inputs : matrix.outputs);
    pack_elements<<<mesh_divide_up(count, ELEMENT_THREADS), ELEMENT_THREADS, 0, stream>>>(
        values, first_row, count, transposed, matrix);
    return cudaGetLastError();
}

static cudaError_t linear(mesh_launch *launch, const mesh_linear *linear) {
    if (linear->weights.dtype == MESH_I8) {
        return i8_linear(launch, linear);
    }
    if (linear->weights.dtype == MESH_Q8) {
        return q8_linear(launch, linear);
    }
    if (launch->forced_tile == 0 && thin_linear_fits(launch, linear)) {
        return thin_linear(launch, linear);
    }
    mesh_linear plain = *linear;
    if (linear->norm.gain != nullptr) {
        MESH_CUDA_TRY(norm(launch, linear->norm, linear->input, launch->normed, linear->rows));
        plain.input = launch->normed;
    }
    return tiled_linear(launch, &plain);
}

static cudaError_t attention(mesh_launch *launch, const mesh_attention *attention) {
    if (launch->config.cache_type == MESH_CACHE_I8) {
        return i8_attention(launch, attention);
    }
    MESH_CUDA_TRY(choose_pages(launch, attention));
    MESH_CUDA_TRY(attend_tiles(launch, attention));
    return attend_rows(launch, attention);
}

static __global__ void apply_function(mesh_function function, uint32_t first_bits, int count, float *output) {
    const int index = blockIdx.x * ELEMENT_THREADS + threadIdx.x;
    const float x = mesh_from_bits(first_bits + index);
    if (index < count) {
        output[index] = function == MESH_FUNCTION_EXP         ? mesh_exp(x)
                        : function == MESH_FUNCTION_GELU_TANH ? mesh_gelu_tanh(x)
                        : function == MESH_FUNCTION_GELU_TANH_IN_QUADS
                            ? activated_quad(MESH_GELU_TANH, quad_of(x)).x
                        : function == MESH_FUNCTION_GELU_ERF ? mesh_gelu_erf(x)
                                                             : mesh_log(x);
    }
}

static cudaError_t sweep(cudaStream_t stream, mesh_function function, uint32_t first_bits, int count,
                         float *output) {
    apply_function<<<mesh_divide_up(count, ELEMENT_THREADS), ELEMENT_THREADS, 0, stream>>>(
        function, first_bits, count, output);
    return cudaGetLastError();
}

extern "C" const mesh_cuda_kernels MESH_SET_TABLE = {
    prepare,          pack,          embed,        norm,          linear,
    append,           average_keys,  attention,    gather,        reduce,
    vocab_and_reduce, deferred_rows, run_deferred, describe_tile, sweep};

} // namespace MESH_SET
