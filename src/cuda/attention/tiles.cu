/* Attention for consecutive rows, as in a prompt, with heads of up to 64.
 *
 * A block takes a tile of queries of one head through the pages in order. 16 threads share a row: each has
 * four positions of the scores, and then four components of the values. The values arrive while the scores
 * are computed, and the next page's keys while the values are mixed. */
#include "cuda/attention/attention.cuh"

namespace MESH_SET {

constexpr int ACROSS = MESH_PAGE / 4;
constexpr int DOWN = 8;
constexpr int THREADS = ACROSS * DOWN;

template <int THREAD_ROWS>
struct tile_memory {
    float queries[DOWN * THREAD_ROWS][RUN_STRIDE];
    float weights[DOWN * THREAD_ROWS][RUN_STRIDE];
    float keys[PAGE_RUN_FLOATS];
    float values[PAGE_RUN_FLOATS];
};

DEVICE void copy_page_run(float *shared, const float *global) {
#pragma unroll
    for (int i = 0; i < PAGE_RUN_FLOATS; i += THREADS * 4) {
        copy_quad(shared + i + threadIdx.x * 4, global + i + threadIdx.x * 4);
    }
    end_copy_group();
}

DEVICE int own_place() {
    return place_across<ACROSS>(threadIdx.x);
}

/* Joins the values of a row's threads, in the order of tree(). */
template <typename Join>
DEVICE float across_row(float value, Join join) {
#pragma unroll
    for (int half = ACROSS / 2; half >= 1; half /= 2) {
        value = join(value, __shfl_xor_sync(ALL_LANES, value, half == 1 ? 1 : 2 * half));
    }
    return value;
}

DEVICE int own_row(int i) {
    return place_down<ACROSS>(threadIdx.x) + i * DOWN;
}

/* One run of left x right. If CAUSAL, row r has only the first `present + r` terms: a later one may be NaN.
 */
template <int THREAD_ROWS, bool CAUSAL>
DEVICE void multiply(const float (*left)[RUN_STRIDE], const float *right, int present,
                     float4 (&chains)[THREAD_ROWS]) {
    const int depth = CAUSAL ? mesh_min(MESH_RUN, present + DOWN * THREAD_ROWS) : MESH_RUN;
#pragma unroll 4
    for (int first = 0; first < depth; first += 4) {
        float4 factors[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            factors[i] = quad_at(&left[own_row(i)][first]);
        }
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const float4 quad = quad_at(right + (first + k) * MESH_RUN + own_place() * 4);
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; i++) {
                if (!CAUSAL || first + k < present + own_row(i)) {
                    add_product(chains[i], element(factors[i], k), quad, i % 2 != 0);
                }
            }
        }
    }
}

/* Turns a row's dot products into its weights e, in shared memory, and returns mP. */
DEVICE float weigh_row(float4 dots, float scale, int present, float *weights) {
    const int first = own_place() * 4;
    float scores[4];
#pragma unroll
    for (int j = 0; j < 4; j++) {
        scores[j] = first + j < present ? element(dots, j) * scale : -INFINITY;
    }
    const float top = across_row(fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3])),
                                 [](float a, float b) { return fmaxf(a, b); });
    quad_at(weights + first) = {mesh_exp(scores[0] - top), mesh_exp(scores[1] - top),
                                mesh_exp(scores[2] - top), mesh_exp(scores[3] - top)};
    return top;
}

DEVICE float tree_of_row(const float *weights) {
    const float *own = weights + own_place();
    return across_row((own[0] + own[2 * ACROSS]) + (own[ACROSS] + own[3 * ACROSS]),
                      [](float a, float b) { return a + b; });
}

template <int THREAD_ROWS>
static __global__ void __launch_bounds__(THREADS, 3)
    attend_tile(mesh_probe probe, const attention_call call) {
    tracer trace(probe);
    extern __shared__ __align__(16) float shared[];
    auto &memory = *reinterpret_cast<tile_memory<THREAD_ROWS> *>(shared);
    const mesh_attending tile = call.work[blockIdx.x / call.heads];
    const int head = blockIdx.x % call.heads;
    const int last_page = tile.first_position / MESH_PAGE;
    const bool skips = mesh_skipped_pages(call.attended_pages, last_page) > 0;
    const float *first_keys = call.keys(tile, head, 0);
    wait_for_inputs(trace);

    copy_page_run(memory.keys, first_keys);
#pragma unroll 16
    for (int i = threadIdx.x; i < DOWN * THREAD_ROWS * MESH_RUN; i += THREADS) {
        const int row = i / MESH_RUN, k = i % MESH_RUN;
        const float *query = row_of(call.attention.qkv, tile.first_row + row) + head * call.head_size;
        memory.queries[row][k] = row < tile.rows && k < call.head_size ? __ldcg(query + k) : 0;
    }

    softmax running[THREAD_ROWS];
    float4 mixed[THREAD_ROWS] = {};
    for (int page = 0; page <= last_page; page++) {
        const int present = tile.first_position + 1 - page * MESH_PAGE; /* for row 0; may exceed the page */
        const float *values = call.values(tile, head, page);
        const float *next_keys = call.keys(tile, head, mesh_min(page + 1, last_page));
        trace.region(MESH_REGION_LOAD);
        wait_for_copies<0>();
        __syncthreads();
        copy_page_run(memory.values, values);

        trace.region(MESH_REGION_COMPUTE);
        float4 dots[THREAD_ROWS] = {};
        multiply<THREAD_ROWS, false>(memory.queries, memory.keys, 0, dots);
        float tops[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            tops[i] =
                weigh_row(dots[i], call.attention.scale, present + own_row(i), memory.weights[own_row(i)]);
        }
        wait_for_copies<0>();
        __syncthreads();

        float4 of_page[THREAD_ROWS] = {};
        if (page < last_page) {
            copy_page_run(memory.keys, next_keys);
            multiply<THREAD_ROWS, false>(memory.weights, memory.values, 0, of_page);
        } else {
            multiply<THREAD_ROWS, true>(memory.weights, memory.values, present, of_page);
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            const float total = tree_of_row(memory.weights[own_row(i)]);
            if (skips && !call.has_chosen(tile.first_row + mesh_min(own_row(i), tile.rows - 1), head, page)) {
                continue;
            }
            const fold_factors fold = running[i].add_page(tops[i], total);
            mixed[i] = folded(fold, mixed[i], of_page[i]);
        }
    }

    let_next_kernel_start();
    trace.region(MESH_REGION_STORE);
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++) {
        float *output = row_of(call.attention.output, tile.first_output + own_row(i)) + head * call.head_size;
        const float inverse = 1 / running[i].total;
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const int component = own_place() * 4 + j;
            if (own_row(i) < tile.rows && component < call.head_size) {
                output[component] = element(mixed[i], j) * inverse;
            }
        }
    }
}

cudaError_t prepare_attend_tiles(int shared_bytes) {
    MESH_CUDA_TRY(allow_shared_bytes(attend_tile<4>, shared_bytes));
    return allow_shared_bytes(attend_tile<8>, shared_bytes);
}

cudaError_t attend_tiles(const mesh_launch *launch, const mesh_attention *attention) {
    const mesh_attention_work work = launch->batch.attention[attention->logit_rows_only];
    if (work.tile_count == 0) {
        return cudaSuccess;
    }
    const dim3 blocks(work.tile_count * launch->config.heads);
    const attention_call call = call_for(launch, attention, work.tiles);
    if (launch->batch.tile_rows == DOWN * 4) {
        /* Only half of the blocks start at once. The longest come first, and the others fill in behind them.
         */
        const int shared_bytes =
            mesh_max(sizeof(tile_memory<4>), spreading_bytes(launch, mesh_divide_up(blocks.x, 2)));
        return start(launch, "attend tiles", attend_tile<4>, {blocks, THREADS, shared_bytes}, call);
    }
    return start(launch, "attend tiles", attend_tile<8>, {blocks, THREADS, sizeof(tile_memory<8>)}, call);
}

} // namespace MESH_SET
