/* The vocabulary and its reductions together, for `i8` batches that only score. No logit reaches memory.
 *
 * The masses need a row's largest logit, so the product is made twice, which costs less than storing it once.
 * The first pass finds the hash, the largest logit and the target's. The second sums the masses and counts
 * the target's betters. All of these are integer sums or maxima, so blocks join their parts with atomics, in
 * any order. */
#include "cuda/linear/i8_warpgroups.cuh"
#include "cuda/reduce/ranked.cuh"
#include "cuda/reduce/terms.cuh"

namespace MESH_SET {

struct scoring_call {
    const mesh_logit_request *requests;
    const uint8_t *token_class;
    mesh_score_totals *totals;
};

/* Among the four threads of a row. */
[[maybe_unused]] DEVICE uint64_t sum_of_row(uint64_t value) {
    value += __shfl_xor_sync(ALL_LANES, value, 1);
    return value + __shfl_xor_sync(ALL_LANES, value, 2);
}

/* Calls visit(token, logit) for a thread's share of a row. */
template <typename Visit>
DEVICE void for_each_logit(int tile, tile_share<4> &logits, Visit visit) {
#pragma unroll
    for (int n = 0; n < logits.QUADS; n++) {
        const int first = logits.column_of(tile, n);
        __builtin_assume(first >= 0 && first <= MESH_MAX_VOCABULARY);
        visit(first, logits[n].x);
        visit(first + 1, logits[n].y);
        visit(first + 2, logits[n].z);
        visit(first + 3, logits[n].w);
    }
}

/* What the passes share. */
struct logit_maker {
    using arguments = scoring_call;
    const i8_product &p;
    const int (&rows)[2];
    const scoring_call call;
    float starts[2];
    int targets[2];
    tile_share<4> scales;

    __device__ logit_maker(const i8_product &p, const int (&rows)[2], scoring_call call)
        : p(p), rows(rows), call(call) {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            starts[r] = p.starts[rows[r]];
            targets[r] = rows[r] < p.linear.rows ? call.requests[rows[r]].target : -MESH_I8_TILE;
        }
    }

    __device__ void prepare(int tile) {
        scales = tile_share<4>::of(p.linear.weights.scales, tile);
    }

    /* Tokens past the vocabulary get `padding`. */
    __device__ void make_logits(int tile, tile_rows &sums, float padding) const {
#pragma unroll
        for (int r = 0; r < 2; r++) {
#pragma unroll
            for (int n = 0; n < scales.QUADS; n++) {
                sums[r][n] = fma_quads(sums[r][n], scales[n], quad_of(starts[r]));
            }
        }
        if (tile == p.tiles - 1) {
#pragma unroll
            for (int r = 0; r < 2; r++) {
                for_each_logit(tile, sums[r], [&](int token, float &logit) {
                    logit = token < p.linear.weights.outputs ? logit : padding;
                });
            }
        }
    }

    /* In the whole warp. */
    __device__ bool any_row_has(const int (&tokens)[2], int tile) const {
        return __any_sync(ALL_LANES, tokens[0] / MESH_I8_TILE == tile || tokens[1] / MESH_I8_TILE == tile);
    }

    __device__ bool writes(int r) const {
        return threadIdx.x % 4 == 0 && rows[r] < p.linear.rows;
    }
};

/* In the first pass, this is hashed like a logit, and write_answers takes it out again. */
constexpr float HASHED_PADDING = -FLT_MAX;

/* No `i8` logit is -0: its product is a whole multiple of the least subnormal, so it is zero only by exact
 * cancellation. */
struct first_pass : logit_maker {
    uint64_t hashes[2] = {};
    uint64_t bests[2] = {};
    float faults[2] = {}; /* NaN once a logit was not finite */

    using logit_maker::logit_maker;

    __device__ void finish(int tile, tile_rows &logits) {
        make_logits(tile, logits, HASHED_PADDING);
        if (any_row_has(targets, tile)) {
#pragma unroll
            for (int r = 0; r < 2; r++) {
                for_each_logit(tile, logits[r], [&](int token, float logit) {
                    if (token == targets[r]) {
                        call.totals[rows[r]].target_logit = logit;
                    }
                });
            }
        }
#pragma unroll
        for (int r = 0; r < 2; r++) {
            float top = -INFINITY;
            for_each_logit(tile, logits[r], [&](int token, float logit) {
                hashes[r] += hash_of(token, logit);
                top = fmaxf(top, logit);
                faults[r] = fmaf(logit, 0, faults[r]);
            });
            bests[r] = max(bests[r], ranked(top, tile));
        }
    }

    __device__ void end() const {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            mesh_score_totals &totals = call.totals[rows[r]];
            const uint64_t hash = sum_of_row(hashes[r]);
            if (writes(r)) {
                atomicAdd(&totals.hash, hash);
            }
            if (rows[r] < p.linear.rows) {
                atomicMax(&totals.best, bests[r]);
                if (isnan(faults[r])) {
                    atomicOr(&totals.not_finite, 1);
                }
            }
        }
    }
};

/* The tokens whose masses the second pass also sums by themselves, in the place of `in_class`. */
enum class subset {
    NONE,
    CLASS,
    BELOW_TARGET
};

template <subset SUBSET>
struct second_pass : logit_maker {
    mesh_masses masses[2] = {};
    int betters[2] = {};
    float tops[2];
    float target_logits[2];
    int best_tiles[2]; /* as their first tokens */
    uint32_t classes[tile_share<4>::QUADS];

    __device__ second_pass(const i8_product &p, const int (&rows)[2], scoring_call call)
        : logit_maker(p, rows, call) {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const mesh_score_totals &totals = call.totals[rows[r]];
            tops[r] = value_of(totals.best);
            target_logits[r] = totals.target_logit;
            best_tiles[r] = token_of(totals.best) * MESH_I8_TILE;
        }
    }

    __device__ void prepare(int tile) {
        logit_maker::prepare(tile);
#pragma unroll
        for (int n = 0; n < scales.QUADS; n++) {
            classes[n] =
                SUBSET == subset::CLASS
                    ? *reinterpret_cast<const uint32_t *>(call.token_class + scales.column_of(tile, n))
                    : 0;
        }
    }

    /* Equal logits are ordered by their ids, which matters only within the target's tile and the best one's.
     */
    __device__ void break_ties(int tile, tile_rows &logits) {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const int earlier_than = targets[r] / MESH_I8_TILE == tile ? targets[r] : 0;
            unsigned inverted_choice = 0;
            for_each_logit(tile, logits[r], [&](int token, float logit) {
                betters[r] += logit == target_logits[r] && token < earlier_than;
                inverted_choice = logit == tops[r] ? max(inverted_choice, ~(unsigned)token) : inverted_choice;
            });
            if (inverted_choice != 0 && rows[r] < p.linear.rows) {
                atomicMax(&call.totals[rows[r]].inverted_choice, inverted_choice);
            }
        }
    }

    __device__ void finish(int tile, tile_rows &logits) {
        make_logits(tile, logits, -INFINITY);
        if (any_row_has(targets, tile) || any_row_has(best_tiles, tile)) {
            break_ties(tile, logits);
        }
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const bool ties_win = tile < targets[r] / MESH_I8_TILE;
            const float least_better = mesh_from_order_key(mesh_order_key(target_logits[r]) + !ties_win);
            const int target_offset = targets[r] - scales.column_of(tile, 0);
            float count = 0;
#pragma unroll
            for (int i = 0; i < 4 * scales.QUADS; i++) {
                const float logit = element(logits[r][i / 4], i % 4);
                const int offset = scales.column_of(0, i / 4) - scales.column_of(0, 0) + i % 4;
                add_mass(masses[r], logit - tops[r],
                         SUBSET == subset::BELOW_TARGET ? offset < target_offset
                                                        : (classes[i / 4] >> 8 * (i % 4) & 0xFF) != 0);
                count += logit >= least_better ? 1.0f : 0.0f;
            }
            betters[r] += (int)count;
        }
    }

    __device__ void end() const {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const uint64_t sums[] = {sum_of_row(masses[r].total), sum_of_row(masses[r].surprise),
                                     sum_of_row(masses[r].in_class), sum_of_row(betters[r])};
            if (writes(r)) {
                mesh_score_totals &totals = call.totals[rows[r]];
                atomicAdd(&totals.masses[0], sums[0]);
                atomicAdd(&totals.masses[1], sums[1]);
                atomicAdd(&totals.masses[2], sums[2]);
                atomicAdd(&totals.betters, (unsigned)sums[3]);
            }
        }
    }
};

constexpr int ANSWER_ROWS = 64;
constexpr int ANSWER_WORDS = offsetof(mesh_answer, top_tokens) / sizeof(uint32_t);
static_assert(ANSWER_WORDS * sizeof(uint32_t) % alignof(mesh_answer) == 0,
              "the staged answers must stay aligned");

/* One thread a row. The answers are in the host's memory, so each is then written by neighbouring threads at
 * once. */
static __global__ void write_answers(mesh_probe probe, const mesh_device_batch batch,
                                     mesh_score_totals *all_totals, int vocabulary, int32_t *choices) {
    tracer trace(probe);
    __shared__ __align__(8) uint32_t words[ANSWER_ROWS][ANSWER_WORDS];
    const int first_row = blockIdx.x * ANSWER_ROWS, row = first_row + threadIdx.x;
    const int rows = mesh_min(ANSWER_ROWS, batch.logit_request_count - first_row);
    uint64_t padding_hash = 0;
    for (int token = vocabulary; token % MESH_I8_TILE != 0; token++) {
        padding_hash += mesh_hash_element(token, HASHED_PADDING);
    }
    wait_for_inputs(trace);
    if (threadIdx.x < rows) {
        const mesh_score_totals totals = all_totals[row];
        all_totals[row] = {};
        const mesh_masses masses = {totals.masses[0], totals.masses[1],
                                    batch.logit_requests[row].sums_class ? totals.masses[2] : 0};
        mesh_answer *answer = reinterpret_cast<mesh_answer *>(words[threadIdx.x]);
        answer->row_hash = totals.hash - padding_hash;
        answer->finite = !totals.not_finite;
        answer->choice = choices[row] = totals.not_finite ? 0 : (int)~totals.inverted_choice;
        const float gap = totals.target_logit - value_of(totals.best);
        answer->interval = {totals.masses[2], mesh_mass(mesh_exp(gap)), masses.total};
        answer->rank = 1 + (int)totals.betters;
        answer->logprob = mesh_logprob(masses, gap);
        answer->entropy = mesh_entropy(masses);
        answer->class_logprob = mesh_class_logprob(masses);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < rows * ANSWER_WORDS; i += ANSWER_ROWS) {
        reinterpret_cast<uint32_t *>(&batch.answers[first_row + i / ANSWER_WORDS])[i % ANSWER_WORDS] =
            words[i / ANSWER_WORDS][i % ANSWER_WORDS];
    }
}

cudaError_t prepare_i8_scoring(int shared_bytes) {
    MESH_CUDA_TRY(allow_shared_bytes(multiply_by_warpgroups<2, first_pass>, shared_bytes));
    MESH_CUDA_TRY(allow_shared_bytes(multiply_by_warpgroups<2, second_pass<subset::CLASS>>, shared_bytes));
    MESH_CUDA_TRY(
        allow_shared_bytes(multiply_by_warpgroups<2, second_pass<subset::BELOW_TARGET>>, shared_bytes));
    return allow_shared_bytes(multiply_by_warpgroups<2, second_pass<subset::NONE>>, shared_bytes);
}

static cudaError_t run_passes(const mesh_launch *launch, const i8_product &p, scoring_call call) {
    MESH_CUDA_TRY((start_warpgroups<2, first_pass>(launch, "i8 wgmma, hash", p, call)));
    if (launch->batch.finds_intervals) {
        return start_warpgroups<2, second_pass<subset::BELOW_TARGET>>(launch, "i8 wgmma, intervals", p, call);
    }
    return call.token_class != nullptr
               ? start_warpgroups<2, second_pass<subset::CLASS>>(launch, "i8 wgmma, masses", p, call)
               : start_warpgroups<2, second_pass<subset::NONE>>(launch, "i8 wgmma, masses", p, call);
}

cudaError_t vocab_and_reduce(const mesh_launch *launch, const mesh_linear *projection) {
    const mesh_device_batch &batch = launch->batch;
    const i8_product p = i8_product_for(launch, projection, i8_output::FLOATS);
    const scoring_call call = {batch.logit_requests, batch.token_class, launch->i8.totals};
    MESH_CUDA_TRY(i8_quantize_input(launch, projection));
    MESH_CUDA_TRY(run_passes(launch, p, call));
    return start(launch, "answers", write_answers,
                 {dim3(mesh_divide_up(projection->rows, ANSWER_ROWS)), ANSWER_ROWS}, batch, call.totals,
                 projection->weights.outputs, launch->choices);
}

} // namespace MESH_SET
