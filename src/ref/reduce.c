/* From a row of logits to its hash, its chosen token and its scores. */
#include "ref/operations.h"

static int largest(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++) {
        best = values[i] > values[best] ? i : best;
    }
    return best;
}

void mesh_ref_adjust(const mesh_batch *batch, const mesh_logit_request *request, const float *logits,
                     int count, float top, float log_total, float *scores) {
    const mesh_adjuster adjuster = {batch->adjustments + request->first_adjustment, request->adjustment_count,
                                    batch->rows[request->row].token, &request->sampling, request->restricts};
    for (int token = 0; token < count; token++) {
        scores[token] = adjuster.restricts ? -INFINITY : logits[token] - top - log_total;
    }
    for (int i = 0; i <= adjuster.count; i++) {
        const int32_t token = i < adjuster.count ? adjuster.list[i].token : adjuster.row_token;
        scores[token] = mesh_adjust(adjuster, token, logits[token] - top - log_total, false);
    }
    for (int i = 0; request->sampling.repeat_penalty != 1 && i <= request->history_count; i++) {
        const int32_t token =
            i < request->history_count ? batch->history[request->first_history + i] : adjuster.row_token;
        scores[token] = mesh_adjust(adjuster, token, logits[token] - top - log_total, true);
    }
}

static uint64_t weight_of(float score, bool by_mass) {
    return by_mass ? mesh_mass(mesh_exp(score)) : 1;
}

/* Drops each token whose betters, counted or by mass, weigh `limit` or more. Equal scores share their fate.
 */
static void cut(float *scores, int count, bool by_mass, uint64_t limit) {
    uint32_t low = mesh_order_key(-INFINITY);
    uint32_t high = mesh_order_key(0);
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        uint64_t above = 0;
        for (int i = 0; i < count; i++) {
            above += mesh_order_key(scores[i]) > middle ? weight_of(scores[i], by_mass) : 0;
        }
        if (above < limit) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    for (int i = 0; i < count; i++) {
        scores[i] = mesh_order_key(scores[i]) < low ? -INFINITY : scores[i];
    }
}

static int choose(const mesh_batch *batch, const mesh_logit_request *request, const float *logits, int count,
                  float *scores) {
    const mesh_sampling sampling = request->sampling;
    mesh_ref_adjust(batch, request, logits, count, 0, 0, scores);
    const int best = largest(scores, count);
    const float top = scores[best];
    if (top == -INFINITY) {
        return -1;
    }
    if (sampling.temperature == 0) {
        return best;
    }
    for (int i = 0; i < count; i++) {
        scores[i] = (scores[i] - top) / sampling.temperature;
    }
    if (sampling.top_k > 0) {
        cut(scores, count, false, (uint64_t)sampling.top_k);
    }
    if (sampling.top_p < 1) {
        uint64_t total = 0;
        for (int i = 0; i < count; i++) {
            total += weight_of(scores[i], true);
        }
        cut(scores, count, true, mesh_top_p_limit(total, sampling.top_p));
    }
    for (int i = 0; i < count; i++) {
        scores[i] =
            mesh_exp(scores[i]) >= sampling.min_p ? scores[i] + mesh_noise(request->noise_key, i) : -INFINITY;
    }
    return largest(scores, count);
}

static void list_likeliest(const float *logits, int count, int wanted, int32_t *tokens) {
    int listed = 0;
    float to_beat = -INFINITY;
    for (int token = 0; token < count; token++) {
        if (logits[token] > to_beat || listed < wanted) {
            int place = listed < wanted ? listed++ : wanted - 1;
            for (; place > 0 && logits[tokens[place - 1]] < logits[token]; place--) {
                tokens[place] = tokens[place - 1];
            }
            tokens[place] = token;
            to_beat = listed == wanted ? logits[tokens[wanted - 1]] : to_beat;
        }
    }
}

void mesh_ref_write_scores(const mesh_batch *batch, const mesh_logit_request *request, const float *logits,
                           int count, float top, mesh_masses masses, float *scratch, mesh_answer *answer) {
    answer->logprob = mesh_logprob(masses, logits[mesh_scored_token(request, answer->choice)] - top);
    answer->entropy = mesh_entropy(masses);
    answer->class_logprob = mesh_class_logprob(masses);
    if (request->lists_adjusted) {
        mesh_ref_adjust(batch, request, logits, count, top, mesh_log(mesh_from_mass(masses.total)), scratch);
    }
    if (request->top_count > 0) {
        list_likeliest(request->lists_adjusted ? scratch : logits, count, request->top_count,
                       answer->top_tokens);
    }
    for (int i = 0; i < request->top_count; i++) {
        const int32_t token = answer->top_tokens[i];
        answer->top_logprobs[i] =
            request->lists_adjusted ? scratch[token] + 0.0f : mesh_logprob(masses, logits[token] - top);
    }
}

static void score(const mesh_batch *batch, const mesh_logit_request *request, const float *logits, int count,
                  float *scratch, mesh_answer *answer) {
    const int token = mesh_scored_token(request, answer->choice);
    const float top = logits[largest(logits, count)];
    mesh_masses masses = {0};
    answer->rank = 1;
    for (int i = 0; i < count; i++) {
        mesh_add_mass(&masses, logits[i] - top, request->sums_class && batch->token_class[i] != 0);
        answer->rank += logits[i] > logits[token] || (logits[i] == logits[token] && i < token);
    }
    mesh_ref_write_scores(batch, request, logits, count, top, masses, scratch, answer);
}

void mesh_ref_finish_interval(const mesh_logit_request *request, const float *logits, float top, int first,
                              mesh_answer *answer) {
    mesh_interval *interval = &answer->interval;
    for (int token = first;; token++) {
        interval->own = mesh_mass(mesh_exp(logits[token] - top));
        if (!mesh_interval_lies_past(request, token + 1, interval->below + interval->own, interval->total)) {
            answer->choice = request->target >= 0 ? answer->choice : token;
            return;
        }
        interval->below += interval->own;
    }
}

static void find_interval(const mesh_logit_request *request, const float *logits, int count,
                          mesh_answer *answer) {
    const float top = logits[largest(logits, count)];
    for (int i = 0; i < count; i++) {
        answer->interval.total += mesh_mass(mesh_exp(logits[i] - top));
    }
    mesh_ref_finish_interval(request, logits, top, 0, answer);
}

typedef struct reduce_job {
    const mesh_host_stream *stream;
    mesh_rows logits;
    int first_request;
} reduce_job;

static void answer_request(const void *argument, int row, int worker) {
    const reduce_job *job = argument;
    const mesh_batch *batch = job->stream->base.batch;
    const mesh_logit_request *request = &batch->logit_requests[job->first_request + row];
    const float *logits = mesh_rows_from(job->logits, row).data;
    const int count = job->logits.width;
    mesh_answer *answer = &job->stream->answers[job->first_request + row];
    *answer = (mesh_answer){.finite = true};
    for (int i = 0; i < count; i++) {
        answer->finite = answer->finite && isfinite(logits[i]);
        answer->row_hash += mesh_hash_element(i, logits[i]);
    }
    if (answer->finite) {
        answer->choice = choose(batch, request, logits, count, mesh_host_scratch(job->stream, worker));
    }
    if (answer->finite && request->finds_interval) {
        find_interval(request, logits, count, answer);
    }
    if (answer->finite && request->scores) {
        score(batch, request, logits, count, mesh_host_scratch(job->stream, worker), answer);
    }
}

void mesh_ref_reduce(mesh_stream *stream, mesh_rows logits, int first_request, int count) {
    const reduce_job job = {(mesh_host_stream *)stream, logits, first_request};
    mesh_pool_run(job.stream->pool, count, answer_request, &job);
}
