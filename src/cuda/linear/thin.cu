/* A linear layer for one row or a few, bound by reading the weights and by latency.
 *
 * A block takes a strip of 8 columns, and a thread one run of one column. It loads its 64 weights into
 * registers before the inputs exist. Each block then does the norm for itself, and one thread for each
 * output adds up the runs in order. */
#include "cuda/linear/product.cuh"

namespace MESH_SET {

constexpr int MAX_ROWS = 4;
constexpr int MAX_RUNS_AT_ONCE = 48;
constexpr int MAX_THREADS = MAX_RUNS_AT_ONCE * MESH_STRIP;
/* On one multiprocessor. As the launch bound, it holds each thread to the 128 registers that this leaves. */
constexpr int RESIDENT_THREADS = 512;

struct thin_layout {
    int row_floats;
    int norm_offset; /* gains, then biases */
    int chains_offset;
    int floats;
};

static __host__ __device__ thin_layout layout_for(const mesh_linear &linear) {
    const int runs = mesh_divide_up(linear.weights.inputs, MESH_RUN);
    const int norm_offset = linear.rows * runs * RUN_STRIDE;
    const int chains_offset = norm_offset + (linear.norm.gain != nullptr ? 2 * runs * MESH_RUN : 0);
    return {runs * RUN_STRIDE, norm_offset, chains_offset, chains_offset + linear.rows * MAX_THREADS};
}

DEVICE void load_weights(const product &p, int strip, int run, float (&weights)[MESH_RUN]) {
    if (strip < p.strips && run < p.runs) {
        const mesh_matrix &matrix = p.linear.weights;
        read_run(matrix.dtype, matrix.data, p.run_of_strip(strip, run) + threadIdx.x % MESH_STRIP, run,
                 weights, [](const auto *weight) { return __ldcs(weight); });
    }
}

DEVICE void stage_inputs(const product &p, thin_layout layout, float *shared) {
    const mesh_linear &linear = p.linear;
    const int padded = p.runs * MESH_RUN;
    for (int row = 0; row < linear.rows; row++) {
        for (int i = threadIdx.x * 4; i < padded; i += blockDim.x * 4) {
            copy_quad(shared + row * layout.row_floats + spread(i), row_of(linear.input, row) + i);
        }
    }
    end_copy_group();
    wait_for_copies<0>();
    __syncthreads();
    if (linear.norm.gain == nullptr) {
        return;
    }
    __shared__ moments of_row[MAX_ROWS];
    for (int row = threadIdx.x / WARP; row < linear.rows; row += blockDim.x / WARP) {
        const moments m =
            moments_of(shared + row * layout.row_floats, linear.input.width, RUN_STRIDE, p.epsilon);
        if (threadIdx.x % WARP == 0) {
            of_row[row] = m;
        }
    }
    __syncthreads();
    const float *gains = shared + layout.norm_offset;
    for (int row = 0; row < linear.rows; row++) {
#pragma unroll 4
        for (int i = threadIdx.x; i < linear.input.width; i += blockDim.x) {
            float &x = shared[row * layout.row_floats + spread(i)];
            x = of_row[row].normalize(x, gains[i], gains[padded + i]);
        }
    }
    __syncthreads();
}

static __global__ void __launch_bounds__(RESIDENT_THREADS) multiply_thin(mesh_probe probe, const product p) {
    tracer trace(probe);
    trace.region(MESH_REGION_LOAD);
    extern __shared__ __align__(16) float shared[];
    const mesh_linear &linear = p.linear;
    const thin_layout layout = layout_for(linear);
    const int runs_at_once = blockDim.x / MESH_STRIP;
    const int own_run = threadIdx.x / MESH_STRIP;
    const int own_row = own_run; /* for the threads that add up an output */
    float *chains = shared + layout.chains_offset;

    let_next_kernel_start();
    float weights[MESH_RUN];
    load_weights(p, blockIdx.x, own_run, weights);
    for (int i = threadIdx.x * 4; linear.norm.gain != nullptr && i < p.runs * MESH_RUN; i += blockDim.x * 4) {
        copy_quad(shared + layout.norm_offset + i, linear.norm.gain + i);
        copy_quad(shared + layout.norm_offset + p.runs * MESH_RUN + i, linear.norm.bias + i);
    }

    for (int strip = blockIdx.x; strip < p.strips; strip += gridDim.x) {
        const int column = strip * MESH_STRIP + threadIdx.x % MESH_STRIP;
        const bool adds_up = own_row < linear.rows && column < linear.weights.outputs;
        float *destination = adds_up ? p.destination(own_row, column) : nullptr;
        float sum = adds_up && linear.bias != nullptr ? linear.bias[column] : 0;
        if (strip == blockIdx.x) {
            wait_for_inputs(trace);
        }
        const float before = adds_up && linear.epilogue == MESH_ADD ? __ldcg(destination) : 0;
        if (strip == blockIdx.x) {
            stage_inputs(p, layout, shared);
        }

        for (int first_run = 0; first_run < p.runs; first_run += runs_at_once) {
            trace.region(MESH_REGION_COMPUTE);
            for (int row = 0; row < linear.rows && first_run + own_run < p.runs; row++) {
                chains[row * MAX_THREADS + threadIdx.x] =
                    run_chain(shared + row * layout.row_floats + (first_run + own_run) * RUN_STRIDE, weights);
            }
            const bool strip_done = first_run + runs_at_once >= p.runs;
            load_weights(p, strip_done ? strip + gridDim.x : strip,
                         strip_done ? own_run : first_run + runs_at_once + own_run, weights);
            __syncthreads();
            trace.region(MESH_REGION_STORE);
            const int count = adds_up ? mesh_min(runs_at_once, p.runs - first_run) : 0;
#pragma unroll 12
            for (int run = 0; run < count; run++) {
                sum += chains[own_row * MAX_THREADS + run * MESH_STRIP + threadIdx.x % MESH_STRIP];
            }
            if (adds_up && strip_done) {
                *destination = finished(linear.epilogue, p.activation, sum, before);
            }
            __syncthreads();
        }
    }
}

constexpr int STATIC_BYTES = 256;

cudaError_t prepare_thin_linear(int shared_bytes) {
    return allow_shared_bytes(multiply_thin, shared_bytes - STATIC_BYTES);
}

bool thin_linear_fits(const mesh_launch *launch, const mesh_linear *linear) {
    return linear->rows <= MAX_ROWS &&
           layout_for(*linear).floats * (int)sizeof(float) <= launch->shared_bytes - STATIC_BYTES;
}

cudaError_t thin_linear(const mesh_launch *launch, const mesh_linear *linear) {
    const product p = product_for(launch, linear);
    const int rounds = mesh_divide_up(p.runs, MAX_RUNS_AT_ONCE);
    const int threads = mesh_round_up(mesh_divide_up(p.runs, rounds) * MESH_STRIP, WARP);
    const int blocks = mesh_min(p.strips, launch->multiprocessors * (RESIDENT_THREADS / threads));
    return start(launch, "thin", multiply_thin,
                 {dim3(blocks), threads, layout_for(*linear).floats * (int)sizeof(float)}, p);
}

} // namespace MESH_SET
