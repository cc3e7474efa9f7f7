/* From a row of logits to its answer. A row can be read to the end of its last vector. */
#ifndef MESH_SIMD_GENERIC_LOGITS_H
#define MESH_SIMD_GENERIC_LOGITS_H

#include "ref/operations.h"
#include "simd/generic/functions.h"

enum {
    HALF_MASS_BITS = MESH_MASS_BITS / 2,
    INTERVAL_BLOCK = 512,
    MASS_BLOCK = 1024 * LANES /* so many halves fit in a 32-bit lane */
};

/* Sums of mesh_mass(), kept as two halves, since few processors convert vectors to 64-bit integers. */
typedef struct mass_lanes {
    ints high;
    ints low;
} mass_lanes;

INLINE void add_masses(mass_lanes *sum, floats values) {
    const floats scaled = values * (float)(1 << HALF_MASS_BITS);
    const ints high = __builtin_convertvector(scaled, ints);
    const floats rest = scaled - __builtin_convertvector(high, floats);
    sum->high += high;
    sum->low += __builtin_convertvector(rest * (float)(1 << HALF_MASS_BITS), ints);
}

INLINE uint64_t total_mass(mass_lanes sum) {
    return ((uint64_t)sum_of_lanes(sum.high) << HALF_MASS_BITS) + (uint64_t)sum_of_lanes(sum.low);
}

/* Lanes past the row are -infinity. */
INLINE floats load_scores(const float *scores, int first, int count) {
    const floats values = load(scores + first);
    return first + LANES <= count ? values : choose(lane_numbers(first) < count, values, splat(-INFINITY));
}

/* The first of the largest `keys`, among the tokens whose `scores` are above `floor`. */
INLINE int best_above(const float *keys, const float *scores, float floor, int count) {
    floats best = splat(-INFINITY);
    ints best_token = {0};
    for (int i = 0; i < count; i += LANES) {
        const floats key = load(keys + i);
        const ints better = (key > best) & (load_scores(scores, i, count) > floor);
        best = choose(better, key, best);
        best_token = (lane_numbers(i) & better) | (best_token & ~better);
    }
    const float top = largest_lane(best);
    int token = count;
    for (int lane = 0; lane < LANES; lane++) {
        token = best[lane] == top ? mesh_min(token, best_token[lane]) : token;
    }
    return token;
}

static int best_token(const float *scores, int count) {
    return best_above(scores, scores, -INFINITY, count);
}

static int count_above(const float *scores, int count, float floor) {
    ints above = {0};
    for (int i = 0; i < count; i += LANES) {
        above -= load_scores(scores, i, count) > floor;
    }
    return (int)sum_of_lanes(above);
}

static uint64_t mass_above(const float *scores, int count, float floor) {
    uint64_t mass = 0;
    for (int first = 0; first < count; first += MASS_BLOCK) {
        mass_lanes sum = {0};
        for (int i = first; i < mesh_min(count, first + MASS_BLOCK); i += LANES) {
            const floats score = load_scores(scores, i, count);
            add_masses(&sum, zero_unless(score > floor, exp_of_small(score)));
        }
        mass += total_mass(sum);
    }
    return mass;
}

/* The k-th largest score, by bisection over the floats up to 0. */
static float kth_largest(const float *scores, int count, int k) {
    uint32_t low = mesh_order_key(-INFINITY);
    uint32_t high = mesh_order_key(0);
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (count_above(scores, count, mesh_from_order_key(middle)) < k) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return mesh_from_order_key(low);
}

INLINE floats uniform_draws(uint64_t key, int first_token) {
    int32_t drawn[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        drawn[lane] = (int32_t)(mesh_mix(key + (uint64_t)(first_token + lane + 1) * MESH_GOLDEN) >> 33);
    }
    ints draws;
    memcpy(&draws, drawn, sizeof draws);
    const floats unclamped = fused(__builtin_convertvector(draws, floats), splat(0x1p-31f), splat(0x1p-32f));
    return choose(unclamped < 1, unclamped, splat(MESH_LARGEST_BELOW_ONE));
}

/* Noise is at most -log(u). A float's bits, less those of 1 and divided by 2^23, are at most its logarithm to
 * base 2. The last term covers rounding. */
INLINE floats bound_on_noise(floats u) {
    return __builtin_convertvector((ints)splat(1) - (ints)u, floats) * (0.6932f * 0x1p-23f) + 0.01f;
}

INLINE floats noise_of(floats u) {
    const floats rest = 1 - u;
    return -log_of((u - (1 - rest)) - log_of(rest));
}

/* Between the values that decide a guess. */
static float close_gap(const mesh_logit_request *request) {
    const float temperature = request->sampling.temperature;
    return request->is_guess ? MESH_CLOSE_GAP / (temperature > 0 ? temperature : 1) : 0;
}

/* Top-p needs no sort. The winner among all tokens also wins among the kept ones if it is kept itself. If it
 * is not, neither is anything below it, so the search repeats above it: 1 + ln(1 / p) rounds on average. */
static int sample(const mesh_logit_request *request, float *scores, int best, float *keys, int count) {
    const float top = scores[best];
    const mesh_sampling sampling = request->sampling;
    for (int i = 0; i < count; i += LANES) {
        store(scores + i, (load_scores(scores, i, count) - top) / sampling.temperature);
    }
    const float lowest = sampling.top_k > 0 ? kth_largest(scores, count, sampling.top_k) : -INFINITY;
    /* The best token is always kept, and few can beat its key. The others need no logarithms. */
    const float to_beat = mesh_noise(request->noise_key, best) - close_gap(request);
    for (int i = 0; i < count; i += LANES) {
        const floats score = choose(load(scores + i) < lowest, splat(-INFINITY), load(scores + i));
        const floats u = uniform_draws(request->noise_key, i);
        store(scores + i, score);
        store(keys + i, splat(-INFINITY));
        if (largest_lane(score + bound_on_noise(u)) >= to_beat) {
            store(keys + i,
                  choose(exp_of_small(score) >= sampling.min_p, score + noise_of(u), splat(-INFINITY)));
        }
    }
    int token = best_above(keys, scores, -INFINITY, count);
    if (sampling.top_p < 1) {
        const uint64_t limit = mesh_top_p_limit(mass_above(scores, count, -INFINITY), sampling.top_p);
        while (mass_above(scores, count, scores[token]) >= limit) {
            token = best_above(keys, scores, scores[token], count);
        }
    }
    return token;
}

INLINE ints load_class(const uint8_t *token_class, int first, int count) {
    if (first + LANES <= count) {
        return load_bytes(token_class + first) != 0;
    }
    uint8_t padded[LANES] = {0};
    memcpy(padded, token_class + first, (size_t)(count - first));
    return load_bytes(padded) != 0;
}

static void score_row(const mesh_batch *batch, const mesh_logit_request *request, const float *logits,
                      int count, float top, float *scratch, mesh_answer *answer) {
    const int token = mesh_scored_token(request, answer->choice);
    const float own = logits[token];
    mesh_masses masses = {0};
    ints betters = {0};
    for (int first = 0; first < count; first += MASS_BLOCK) {
        mass_lanes total = {0};
        mass_lanes surprise = {0};
        mass_lanes in_class = {0};
        for (int i = first; i < mesh_min(count, first + MASS_BLOCK); i += LANES) {
            const floats logit = load_scores(logits, i, count);
            const floats gap = logit - top;
            const floats weight = exp_of_small(gap);
            betters -= (logit > own) | ((logit == own) & (lane_numbers(i) < token));
            add_masses(&total, weight);
            add_masses(&surprise, zero_unless(weight > 0, weight * -gap));
            if (request->sums_class) {
                add_masses(&in_class, zero_unless(load_class(batch->token_class, i, count), weight));
            }
        }
        masses.total += total_mass(total);
        masses.surprise += total_mass(surprise);
        masses.in_class += total_mass(in_class);
    }
    answer->rank = 1 + (int)sum_of_lanes(betters);
    mesh_ref_write_scores(batch, request, logits, count, top, masses, scratch, answer);
}

/* Of a block of tokens from `first` on. */
static uint64_t block_mass(const float *logits, int first, int count, float top) {
    mass_lanes sum = {0};
    for (int i = first; i < mesh_min(count, first + INTERVAL_BLOCK); i += LANES) {
        add_masses(&sum, exp_of_small(load_scores(logits, i, count) - top));
    }
    return total_mass(sum);
}

static void find_interval(const mesh_logit_request *request, const float *logits, int count, float top,
                          mesh_answer *answer) {
    uint64_t masses[MESH_MAX_VOCABULARY / INTERVAL_BLOCK] = {0};
    mesh_interval *interval = &answer->interval;
    for (int block = 0; block * INTERVAL_BLOCK < count; block++) {
        masses[block] = block_mass(logits, block * INTERVAL_BLOCK, count, top);
        interval->total += masses[block];
    }
    int block = 0;
    while (mesh_interval_lies_past(request, (block + 1) * INTERVAL_BLOCK, interval->below + masses[block],
                                   interval->total)) {
        interval->below += masses[block++];
    }
    mesh_ref_finish_interval(request, logits, top, block * INTERVAL_BLOCK, answer);
}

static void answer_request(const mesh_batch *batch, const mesh_logit_request *request, const float *logits,
                           int count, float *scratch, mesh_answer *answer) {
    uint64_t row_hash = 0;
    int32_t largest_magnitude = 0;
    for (int i = 0; i < count; i++) {
        largest_magnitude = mesh_max(largest_magnitude, mesh_magnitude_bits(logits[i]));
        row_hash += mesh_hash_element(i, logits[i]);
    }
    *answer =
        (mesh_answer){.row_hash = row_hash, .finite = largest_magnitude < mesh_magnitude_bits(INFINITY)};
    if (!answer->finite) {
        return;
    }
    const int greedy = best_token(logits, count);
    answer->choice = greedy;
    const float *deciding = logits; /* the choice has the largest of these, unless top-p drops that */
    if (request->sampling.temperature > 0 || mesh_adjusts(request)) {
        mesh_ref_adjust(batch, request, logits, count, 0, 0, scratch);
        const int best = best_token(scratch, count);
        float *keys = scratch + mesh_round_up(count, MESH_PANEL);
        answer->choice = scratch[best] == -INFINITY          ? -1
                         : request->sampling.temperature > 0 ? sample(request, scratch, best, keys, count)
                                                             : best;
        deciding = request->sampling.temperature > 0 ? keys : scratch;
    }
    if (request->is_guess && answer->choice >= 0) {
        const float own = deciding[answer->choice];
        const float gap = close_gap(request);
        answer->is_close_call =
            count_above(deciding, count, own - gap) - count_above(deciding, count, own + gap) > 1;
    }
    if (request->finds_interval) {
        find_interval(request, logits, count, logits[greedy], answer);
    }
    if (request->scores) {
        score_row(batch, request, logits, count, logits[greedy], scratch, answer);
    }
}

#endif
