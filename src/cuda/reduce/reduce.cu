/* From rows of logits to their answers, on the device. */
#include "cuda/reduce/interval.cuh"
#include "cuda/reduce/ranked.cuh"
#include "cuda/reduce/team.cuh"
#include "cuda/reduce/terms.cuh"

namespace MESH_SET {

struct logit_row {
    team &crew;
    const float *logits;
    int count;

    /* Calls visit(token, logit) for this thread's share, in the order of the tokens. */
    template <typename Visit>
    __device__ void for_each(Visit visit) const {
        const int step = crew.threads() * 4, in_quads = count / 4 * 4;
        int first = crew.thread() * 4;
        float4 next = first < in_quads ? quad_at(logits + first) : float4{};
        const int odd_one = in_quads + crew.threads() - 1 - crew.thread();
        const float odd_logit = odd_one < count ? logits[odd_one] : 0;
        for (; first < in_quads; first += step) {
            __builtin_assume(first >= 0 && first <= MESH_MAX_VOCABULARY);
            const float4 quad = next;
            next = first + step < in_quads ? quad_at(logits + first + step) : quad;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                visit(first + i, element(quad, i));
            }
        }
        if (odd_one < count) {
            visit(odd_one, odd_logit);
        }
    }

    /* `rank(token, logit)` gives ranked(), or 0 to leave the token out. */
    template <typename Rank>
    __device__ uint64_t best(Rank rank) const {
        uint64_t found[1] = {0};
        for_each([&](int token, float logit) { found[0] = max(found[0], rank(token, logit)); });
        crew.combine<1>(found);
        return found[0];
    }
};

/* A bit for each token that has adjustments, in a block's shared memory. Tokens that are FILTER_BITS apart
 * share one, which costs only a search in vain. A list that is short enough is searched there too. */
constexpr int FILTER_BITS = 1 << 16;
constexpr int MAX_COPIED_ADJUSTMENTS = 2048;

struct token_filter {
    uint32_t words[FILTER_BITS / 32];
    mesh_adjustment copy[MAX_COPIED_ADJUSTMENTS];

    __device__ bool may_have(unsigned token) const {
        return words[token % FILTER_BITS / 32] >> token % 32 & 1;
    }

    /* Returns the list to search. */
    __device__ const mesh_adjustment *fill(const mesh_adjustment *list, int count) {
        for (int i = threadIdx.x; i < FILTER_BITS / 32; i += TEAM_BLOCK_THREADS) {
            words[i] = 0;
        }
        __syncthreads();
        for (int i = threadIdx.x; i < count; i += TEAM_BLOCK_THREADS) {
            const mesh_adjustment entry = list[i];
            const unsigned token = entry.token;
            atomicOr(&words[token % FILTER_BITS / 32], 1u << token % 32);
            if (i < MAX_COPIED_ADJUSTMENTS) {
                copy[i] = entry;
            }
        }
        return count <= MAX_COPIED_ADJUSTMENTS ? copy : list;
    }
};

/* Logits after a request's penalties and adjustments. */
struct adjusted_logits {
    const token_filter *listed; /* NULL if nothing changes the logits */
    const uint32_t *seen;       /* NULL if there is no repetition penalty */
    mesh_adjuster adjuster;

    __device__ float operator()(int token, float logit) const {
        if (listed == nullptr) {
            return logit;
        }
        const bool is_seen = seen != nullptr && (__ldcg(seen + token / 32) >> token % 32 & 1);
        if (is_seen || listed->may_have(token) || token == adjuster.row_token) {
            return mesh_adjust(adjuster, token, logit, is_seen);
        }
        return adjuster.restricts ? -INFINITY : logit;
    }
};

/* This thread's best of the tokens that the filter may have. Each costs a search, and in for_each a warp's
 * searches would take turns. So each entry of the list gets a thread, from the team's less busy end. */
DEVICE uint64_t best_listed(const logit_row &row, const adjusted_logits &adjusted) {
    const int threads = row.crew.threads();
    uint64_t best = 0;
    for (int i = threads - 1 - row.crew.thread(); i < adjusted.adjuster.count; i += threads) {
        for (int token = adjusted.adjuster.list[i].token % FILTER_BITS; token < row.count;
             token += FILTER_BITS) {
            best = max(best, ranked(adjusted(token, row.logits[token]), token));
        }
    }
    return best;
}

DEVICE void mark_seen(const logit_row &row, const mesh_device_batch &batch, const mesh_logit_request &request,
                      uint32_t *seen) {
    for (int i = row.crew.thread(); i < mesh_divide_up(row.count, 32); i += row.crew.threads()) {
        seen[i] = 0;
    }
    row.crew.synchronize();
    for (int i = row.crew.thread(); i <= request.history_count; i += row.crew.threads()) {
        const int token = i < request.history_count ? batch.history[request.first_history + i]
                                                    : __ldcg(&batch.rows[request.row].token);
        atomicOr(seen + token / 32, 1u << token % 32);
    }
    row.crew.synchronize();
}

/* The same search as the CPU's: take the winner, and while top-p drops it, search again above it. */
DEVICE int sample(const logit_row &row, const mesh_logit_request &request, adjusted_logits adjusted,
                  float top) {
    const mesh_sampling sampling = request.sampling;
    const auto score_of = [&](int token, float logit) {
        return (adjusted(token, logit) - top) / sampling.temperature;
    };
    float lowest = -INFINITY;
    if (sampling.top_k > 0) {
        lowest = mesh_from_order_key(row.crew.kth_largest(sampling.top_k, [&](auto count) {
            row.for_each([&](int token, float logit) { count(mesh_order_key(score_of(token, logit))); });
        }));
    }
    float floor = -INFINITY;
    uint64_t limit = 0;
    for (int winner = -1;;) {
        /* One pass weighs what lies above the last winner, and finds the next one there. */
        uint64_t found[2] = {0, 0};
        row.for_each([&](int token, float logit) {
            const float score = score_of(token, logit);
            if (score > floor && score >= lowest) {
                const float weight = mesh_exp(score);
                found[1] += mesh_mass(weight);
                if (weight >= sampling.min_p) {
                    found[0] = max(found[0], ranked(score + mesh_noise(request.noise_key, token), token));
                }
            }
        });
        row.crew.combine<1>(found);
        if (sampling.top_p == 1) {
            return token_of(found[0]);
        }
        if (winner < 0) {
            limit = mesh_top_p_limit(found[1], sampling.top_p);
        } else if (found[1] < limit) {
            return winner;
        }
        winner = token_of(found[0]);
        floor = score_of(winner, row.logits[winner]);
    }
}

DEVICE void score(const logit_row &row, const mesh_logit_request &request, const uint8_t *token_class,
                  adjusted_logits adjusted, int scored, float top, mesh_answer *answer) {
    const float own = row.logits[scored];
    mesh_masses masses = {};
    unsigned betters = 0;
    const auto weigh = [&](bool sums_class) {
        row.for_each([&](int token, float logit) {
            add_mass(masses, logit - top, sums_class && token_class[token] != 0);
            betters += logit > own || (logit == own && token < scored);
        });
    };
    request.sums_class ? weigh(true) : weigh(false); /* so that neither loop asks */
    uint64_t sums[4] = {masses.total, masses.surprise, masses.in_class, betters};
    row.crew.combine<0>(sums);
    masses = {sums[0], sums[1], sums[2]};
    const bool writes = row.crew.thread() == 0;
    if (writes) {
        answer->rank = 1 + (int)sums[3];
        answer->logprob = mesh_logprob(masses, own - top);
        answer->entropy = mesh_entropy(masses);
        answer->class_logprob = mesh_class_logprob(masses);
    }
    const float log_total = mesh_log(mesh_from_mass(masses.total));
    uint64_t last = UINT64_MAX;
    for (int place = 0; place < request.top_count; place++) {
        last = row.best([&](int token, float logit) {
            const uint64_t rank =
                ranked(request.lists_adjusted ? adjusted(token, logit - top - log_total) : logit, token);
            return rank < last ? rank : 0;
        });
        if (writes) {
            answer->top_tokens[place] = token_of(last);
            answer->top_logprobs[place] =
                request.lists_adjusted ? value_of(last) : mesh_logprob(masses, value_of(last) - top);
        }
    }
}

static __global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    answer_requests(mesh_probe probe, const mesh_device_batch batch, mesh_rows logits, int first_request,
                    int team_blocks, int32_t *choices, uint32_t *seen_tokens) {
    tracer trace(probe);
    __shared__ team_memory memory;
    __shared__ token_filter listed;
    team crew = {memory, team_blocks};
    const int index = blockIdx.x / team_blocks;
    const mesh_logit_request request = batch.logit_requests[first_request + index];
    const logit_row row = {crew, row_of(logits, index), logits.width};
    const mesh_adjustment *list = (const mesh_adjustment *)batch.history + request.first_adjustment;
    adjusted_logits adjusted = {
        nullptr, nullptr, {list, request.adjustment_count, -1, &request.sampling, request.restricts}};
    if (mesh_adjusts(&request)) {
        adjusted.adjuster.list = listed.fill(list, request.adjustment_count);
        adjusted.listed = &listed;
    }
    crew.synchronize(); /* a block's memory may be written only once it has started */
    wait_for_inputs(trace);

    if (adjusted.listed != nullptr) {
        adjusted.adjuster.row_token = __ldcg(&batch.rows[request.row].token);
    }
    if (request.sampling.repeat_penalty != 1) {
        uint32_t *seen = seen_tokens + (size_t)index * mesh_divide_up(row.count, 32);
        mark_seen(row, batch, request, seen);
        adjusted.seen = seen;
    }
    float top = -INFINITY, fault = 0; /* NaN once a logit was not finite */
    int top_token = 0;
    uint64_t hash = 0, best_adjusted = 0;
    const auto summarize = [&](bool adjusts) {
        row.for_each([&](int token, float logit) {
            top_token = logit > top ? token : top_token;
            top = fmaxf(top, logit);
            fault = fmaf(logit, 0, fault);
            hash += hash_of(token, logit + 0.0f);
            if (adjusts && !listed.may_have(token)) {
                best_adjusted = max(best_adjusted, ranked(adjusted(token, logit), token));
            }
        });
    };
    if (adjusted.listed != nullptr) {
        best_adjusted = best_listed(row, adjusted);
        summarize(true);
    } else {
        summarize(false); /* so that neither loop asks */
    }
    uint64_t summary[4] = {ranked(top, top_token), best_adjusted, hash, fault != 0};
    crew.combine<2>(summary);
    const uint64_t best = adjusted.listed != nullptr ? summary[1] : summary[0];
    const bool finite = summary[3] == 0;
    trace.region(MESH_REGION_COMPUTE);

    mesh_answer *answer = &batch.answers[first_request + index];
    int choice = 0;
    if (finite) {
        choice = value_of(best) == -INFINITY        ? -1
                 : request.sampling.temperature > 0 ? sample(row, request, adjusted, value_of(best))
                                                    : token_of(best);
    }
    if (finite && request.finds_interval) {
        mesh_interval interval;
        const int token =
            find_interval(memory, row.logits, row.count, value_of(summary[0]), request, interval);
        choice = request.target >= 0 ? choice : token;
        if (crew.thread() == 0) {
            answer->interval = interval;
        }
    }
    if (finite && request.scores) {
        score(row, request, batch.token_class, adjusted, mesh_scored_token(&request, choice),
              value_of(summary[0]), answer);
    }
    if (crew.thread() == 0) {
        choices[first_request + index] = max(choice, 0);
        answer->row_hash = summary[2];
        answer->finite = finite;
        answer->choice = choice;
    }
}

cudaError_t reduce(const mesh_launch *launch, mesh_rows logits, int first_request, int count) {
    int team_blocks = launch->has_clusters ? MAX_TEAM_BLOCKS : 1;
    while (team_blocks > 1 && count * team_blocks > launch->multiprocessors * 3 / 4) {
        team_blocks /= 2;
    }
    return start(launch, "reduce", answer_requests,
                 {dim3(count * team_blocks), TEAM_BLOCK_THREADS, 0, team_blocks}, launch->batch, logits,
                 first_request, team_blocks, launch->choices, launch->seen_tokens);
}

} // namespace MESH_SET
