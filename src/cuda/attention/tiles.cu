/* Attention for consecutive rows, as in a prompt, with heads of up to 64.
 *
 * A block takes a tile of queries of one head through the pages in order, and each warp has some consecutive
 * rows. In the products a thread has QUADS quads of four rows: positions of the scores, and then components
 * of the values. The softmax between them is left to a few *keepers* of each row, so that little of it is
 * done twice. The values arrive while the scores are computed, and the next page's keys while the values are
 * mixed. */
#include "cuda/attention/attention.cuh"
#include "cuda/thread_tile.cuh"

namespace MESH_SET {

constexpr int THREADS = 128;
constexpr int THREAD_ROWS = 4;
constexpr int ROWS_PER_QUAD = THREADS * THREAD_ROWS * 4 / MESH_PAGE; /* a tile has QUADS times so many */
constexpr int TERMS_AT_ONCE = 16;

template <int QUADS>
struct tile_memory {
    float queries[QUADS * ROWS_PER_QUAD][RUN_STRIDE];
    float weights[QUADS * ROWS_PER_QUAD][RUN_STRIDE];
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

/* A thread's rows in the products, and the one that it keeps. */
template <int QUADS>
struct own_rows {
    static constexpr int ACROSS = MESH_PAGE / 4 / QUADS;
    static constexpr int DOWN = WARP / ACROSS;
    static constexpr int OF_WARP = DOWN * THREAD_ROWS;
    static constexpr int KEEPERS = WARP / OF_WARP;
    static constexpr int KEPT_QUADS = MESH_PAGE / 4 / KEEPERS;
    /* The later rows have more to mix, so blocks differ in which warp, and so which scheduler, gets them. */
    const int first = (threadIdx.x / WARP + blockIdx.x) % (THREADS / WARP) * OF_WARP;

    /* A lane that keeps the thread's row i. */
    __device__ int keeper(int i) const {
        return DOWN * i + place_down<ACROSS>(threadIdx.x % WARP);
    }

    __device__ int multiplied(int i) const {
        return first + keeper(i);
    }

    __device__ int column(int quad) const {
        return (place_across<ACROSS>(threadIdx.x) + quad * ACROSS) * 4;
    }

    __device__ int kept() const {
        return first + threadIdx.x % OF_WARP;
    }

    __device__ int kept_position(int quad) const {
        return (quad * KEEPERS + threadIdx.x % WARP / OF_WARP) * 4;
    }
};

/* Adds the first `depth` terms of left x right, a multiple of TERMS_AT_ONCE. */
template <int QUADS>
DEVICE void multiply(own_rows<QUADS> rows, const float (*left)[RUN_STRIDE], const float *right, int depth,
                     float4 (&chains)[THREAD_ROWS][QUADS]) {
#pragma unroll 1
    for (int start = 0; start < depth; start += TERMS_AT_ONCE) {
        add_terms<TERMS_AT_ONCE>(
            chains, [=](int i, int k) { return quad_at(&left[rows.multiplied(i)][start + k]); },
            [=](int k, int quad) { return quad_at(right + (start + k) * MESH_RUN + rows.column(quad)); });
    }
}

/* Row r takes only the first `present + r` values, since a later one may be NaN. */
template <int QUADS>
DEVICE void mix_values(own_rows<QUADS> rows, const tile_memory<QUADS> &memory, int present,
                       float4 (&chains)[THREAD_ROWS][QUADS]) {
    const int for_all = mesh_min(MESH_PAGE, present + rows.first) / TERMS_AT_ONCE * TERMS_AT_ONCE;
    multiply(rows, memory.weights, memory.values, for_all, chains);
#pragma unroll 2
    for (int k = for_all; k < mesh_min(MESH_PAGE, present + rows.first + rows.OF_WARP - 1); k++) {
#pragma unroll
        for (int quad = 0; quad < QUADS; quad++) {
            const float4 values = quad_at(memory.values + k * MESH_RUN + rows.column(quad));
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; i++) {
                const float weight = memory.weights[rows.multiplied(i)][k];
                if (k < present + rows.multiplied(i)) {
                    chains[i][quad] = fma_quads(quad_of(weight), values, chains[i][quad]);
                }
            }
        }
    }
}

struct page_weight {
    float top;
    float total;
};

/* By a row's keepers: turns its dot products into its weights e, in place, and returns mP and lP. */
template <int QUADS>
DEVICE page_weight weigh_row(own_rows<QUADS> rows, float *row, float scale, int present) {
    constexpr int KEPT = own_rows<QUADS>::KEPT_QUADS;
    float4 quads[KEPT];
#pragma unroll
    for (int n = 0; n < KEPT; n++) {
        quads[n] = quad_at(row + rows.kept_position(n)) * quad_of(scale);
    }
    if (__any_sync(ALL_LANES, present < MESH_PAGE)) {
#pragma unroll
        for (int n = 0; n < KEPT; n++) {
            const int left = present - rows.kept_position(n);
            quads[n] = {left > 0 ? quads[n].x : -INFINITY, left > 1 ? quads[n].y : -INFINITY,
                        left > 2 ? quads[n].z : -INFINITY, left > 3 ? quads[n].w : -INFINITY};
        }
    }
    float top = -INFINITY;
#pragma unroll
    for (int n = 0; n < KEPT; n++) {
        top = fmaxf(top, fmaxf(fmaxf(quads[n].x, quads[n].y), fmaxf(quads[n].z, quads[n].w)));
    }
#pragma unroll
    for (int distance = WARP / 2; distance >= rows.OF_WARP; distance /= 2) {
        top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, distance));
    }
#pragma unroll
    for (int n = 0; n < KEPT; n++) {
        const float4 gaps = quads[n] - quad_of(top);
        quads[n] = {mesh_exp_of_small(gaps.x), mesh_exp_of_small(gaps.y), mesh_exp_of_small(gaps.z),
                    mesh_exp_of_small(gaps.w)};
        quad_at(row + rows.kept_position(n)) = quads[n];
    }

    /* tree(): within a thread, between the keepers, and within a quad. */
#pragma unroll
    for (int half = KEPT / 2; half >= 1; half /= 2) {
#pragma unroll
        for (int n = 0; n < half; n++) {
            quads[n] = quads[n] + quads[n + half];
        }
    }
    float4 sums = quads[0];
#pragma unroll
    for (int distance = WARP / 2; distance >= rows.OF_WARP; distance /= 2) {
        const auto other = [=](float sum) { return __shfl_xor_sync(ALL_LANES, sum, distance); };
        sums = sums + float4{other(sums.x), other(sums.y), other(sums.z), other(sums.w)};
    }
    return {top, (sums.x + sums.z) + (sums.y + sums.w)};
}

template <int QUADS>
static __global__ void __launch_bounds__(THREADS, 3)
    attend_tile(mesh_probe probe, const attention_call call) {
    tracer trace(probe);
    extern __shared__ __align__(16) float shared[];
    auto &memory = *reinterpret_cast<tile_memory<QUADS> *>(shared);
    const own_rows<QUADS> rows;
    const mesh_attending tile = call.work[blockIdx.x / call.heads];
    const int head = blockIdx.x % call.heads;
    const int last_page = tile.first_position / MESH_PAGE;
    const bool skips = mesh_skipped_pages(call.attended_pages, last_page) > 0;
    const float *keys = call.keys(tile, head, 0);
    wait_for_inputs(trace);

    copy_page_run(memory.keys, keys);
#pragma unroll 16
    for (int i = threadIdx.x; i < QUADS * ROWS_PER_QUAD * MESH_RUN; i += THREADS) {
        const int row = i / MESH_RUN, k = i % MESH_RUN;
        const float *query = row_of(call.attention.qkv, tile.first_row + row) + head * call.head_size;
        memory.queries[row][k] = row < tile.rows && k < call.head_size ? __ldcg(query + k) : 0;
    }

    softmax running; /* of the kept row */
    float4 mixed[THREAD_ROWS][QUADS] = {};
    for (int page = 0; page <= last_page; page++) {
        const int present = tile.first_position + 1 - page * MESH_PAGE; /* for row 0; may exceed the page */
        const float *values = keys + PAGE_RUN_FLOATS;
        keys = call.keys(tile, head, mesh_min(page + 1, last_page));
        trace.region(MESH_REGION_LOAD);
        wait_for_copies<0>();
        __syncthreads();
        copy_page_run(memory.values, values);

        trace.region(MESH_REGION_COMPUTE);
        float4 dots[THREAD_ROWS][QUADS] = {};
        multiply(rows, memory.queries, memory.keys, MESH_RUN, dots);
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
#pragma unroll
            for (int quad = 0; quad < QUADS; quad++) {
                quad_at(&memory.weights[rows.multiplied(i)][rows.column(quad)]) = dots[i][quad];
            }
        }
        __syncwarp();
        const page_weight weight =
            weigh_row(rows, memory.weights[rows.kept()], call.attention.scale, present + rows.kept());
        const bool attends =
            !skips || call.has_chosen(tile.first_row + mesh_min(rows.kept(), tile.rows - 1), head, page);
        const fold_factors fold = attends ? running.add_page(weight.top, weight.total) : fold_factors{};
        const unsigned attending = __ballot_sync(ALL_LANES, attends) >> rows.keeper(0);
        wait_for_copies<0>();
        __syncthreads();

        if (page < last_page) {
            copy_page_run(memory.keys, keys);
        }
        float4 of_page[THREAD_ROWS][QUADS] = {};
        mix_values(rows, memory, present, of_page);
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            const fold_factors of_row = {__shfl_sync(ALL_LANES, fold.keep, rows.keeper(i)),
                                         __shfl_sync(ALL_LANES, fold.add, rows.keeper(i))};
#pragma unroll
            for (int quad = 0; quad < QUADS; quad++) {
                if (attending >> rows.DOWN * i & 1) {
                    mixed[i][quad] = folded(of_row, mixed[i][quad], of_page[i][quad]);
                }
            }
        }
    }

    let_next_kernel_start();
    trace.region(MESH_REGION_STORE);
    const float inverse = 1 / running.total;
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++) {
        const int row = rows.multiplied(i);
        const float4 factor = quad_of(__shfl_sync(ALL_LANES, inverse, rows.keeper(i)));
        float *output = row_of(call.attention.output, tile.first_output + row) + head * call.head_size;
#pragma unroll
        for (int quad = 0; quad < QUADS; quad++) {
            store_part_of_quad(output + rows.column(quad), mixed[i][quad] * factor,
                               row < tile.rows ? call.head_size - rows.column(quad) : 0);
        }
    }
}

cudaError_t prepare_attend_tiles(int shared_bytes) {
    MESH_CUDA_TRY(allow_shared_bytes(attend_tile<1>, shared_bytes));
    return allow_shared_bytes(attend_tile<2>, shared_bytes);
}

cudaError_t attend_tiles(const mesh_launch *launch, const mesh_attention *attention) {
    const mesh_attention_work work = launch->batch.attention[attention->logit_rows_only];
    if (work.tile_count == 0) {
        return cudaSuccess;
    }
    const dim3 blocks(work.tile_count * launch->config.heads);
    const attention_call call = call_for(launch, attention, work.tiles);
    if (launch->batch.tile_rows == ROWS_PER_QUAD) {
        /* Only half of the blocks start at once. The longest come first, and the others fill in behind them.
         */
        const int shared_bytes =
            mesh_max(sizeof(tile_memory<1>), spreading_bytes(launch, mesh_divide_up(blocks.x, 2)));
        return start(launch, "attend tiles", attend_tile<1>, {blocks, THREADS, shared_bytes}, call);
    }
    return start(launch, "attend tiles", attend_tile<2>, {blocks, THREADS, sizeof(tile_memory<2>)}, call);
}

} // namespace MESH_SET
