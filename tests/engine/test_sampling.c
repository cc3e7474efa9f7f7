/* Sampled frequencies against the intended distribution, worked out in float64 with a sort, as transformers
 * does it. The seeds are fixed, so the outcome is too. */
#include "engine/backends.h"
#include "rig.h"

enum {
    TOKENS = 100,
    ROUNDS = 500,
    SEEN = 10 /* the penalty applies to tokens 0 to 9 */
};

static const mesh_sampling settings[] = {
    {1, 1, 0, 1, 0, 0, 0},    {1, 0.6f, 0, 1, 0, 0, 0}, {1, 1.5f, 12, 1, 0, 0, 0},
    {1, 1, 0, 0.7f, 0, 0, 0}, {1, 2, 0, 1, 0.2f, 0, 0}, {1.8f, 1.3f, 40, 0.9f, 0.02f, 0, 0},
};

static int by_falling_value(const void *a, const void *b) {
    return (**(double *const *)a < **(double *const *)b) - (**(double *const *)a > **(double *const *)b);
}

static double sum_of(const double *values) {
    double sum = 0;
    for (int i = 0; i < TOKENS; i++) {
        sum += values[i];
    }
    return sum;
}

/* Not normalized. */
static void intended_weights(const float *logits, mesh_sampling sampling, double *weights) {
    double *sorted[TOKENS];
    for (int i = 0; i < TOKENS; i++) {
        const double factor = i >= SEEN       ? 1
                              : logits[i] < 0 ? sampling.repeat_penalty
                                              : 1 / sampling.repeat_penalty;
        weights[i] = exp(logits[i] * factor / sampling.temperature);
        sorted[i] = &weights[i];
    }
    qsort(sorted, TOKENS, sizeof *sorted, by_falling_value);
    for (int i = sampling.top_k; i > 0 && i < TOKENS; i++) {
        *sorted[i] = 0;
    }
    const double total = sum_of(weights);
    double tail = 0;
    for (int i = TOKENS - 1; i > 0; i--) {
        tail += *sorted[i] / total;
        *sorted[i] = tail <= 1 - sampling.top_p || *sorted[i] < sampling.min_p * *sorted[0] ? 0 : *sorted[i];
    }
}

/* Chi-square as a standard normal deviate (Wilson and Hilferty); infinite if a dropped token was drawn. */
static double deviation(const int *counts, const double *weights) {
    const double draws_per_weight = ROUNDS * RIG_ROWS / sum_of(weights);
    double chi_square = 0;
    double freedom = -1;
    for (int i = 0; i < TOKENS; i++) {
        const double expected = weights[i] * draws_per_weight;
        chi_square += expected > 0 ? pow(counts[i] - expected, 2) / expected : counts[i] > 0 ? INFINITY : 0;
        freedom += expected > 0;
    }
    return (cbrt(chi_square / freedom) - 1 + 2 / (9 * freedom)) / sqrt(2 / (9 * freedom));
}

/* Draws differ by seed from round to round, and by position within one. */
static void count_draws(rig *r, mesh_rows logits, mesh_sampling sampling, int *counts) {
    rig_add_rows(r, rig_add_page_table(r, 7), 0, RIG_ROWS, RIG_ROWS);
    for (r->batch.history_count = 0; r->batch.history_count < SEEN; r->batch.history_count++) {
        r->history[r->batch.history_count] = r->batch.history_count;
    }
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        for (int i = 0; i < RIG_ROWS; i++) {
            r->rows[i].token = 0;
            r->logit_requests[i].noise_key = mesh_noise_key(seed, i);
            r->logit_requests[i].sampling = sampling;
            r->logit_requests[i].history_count = SEEN;
        }
        rig_begin(r);
        r->table->reduce(r->stream, logits, 0, RIG_ROWS);
        const mesh_answer *answers = rig_end(r);
        for (int i = 0; i < RIG_ROWS; i++) {
            counts[answers[i].choice]++;
        }
    }
}

START_TEST(frequencies_pass_a_chi_square_test) {
    const mesh_config config = {
        .layers = 1, .heads = 1, .width = 1, .inner_width = 1, .context_length = 512, .vocabulary = TOKENS};
    mesh_backend *backend = NULL;
    ASSERT_OK(mesh_open_backend(&subject, &config, &backend));
    rig *r = rig_open(backend, 1, 0);
    static float logits[RIG_ROWS][TOKENS];
    for (int i = 0; i < RIG_ROWS * TOKENS; i++) {
        logits[i / TOKENS][i % TOKENS] = (float)(i * 37 % TOKENS) / 30 - 1;
    }
    int counts[TOKENS] = {0};
    count_draws(r, rig_rows(r, RIG_ROWS, TOKENS, logits[0]), settings[_i], counts);

    double weights[TOKENS];
    intended_weights(logits[0], settings[_i], weights);
    ck_assert_double_lt(fabs(deviation(counts, weights)), 3.3); /* p = 0.001 */

    /* The test can tell a temperature that is a fifth off. */
    mesh_sampling other = settings[_i];
    other.temperature *= 0.8f;
    intended_weights(logits[0], other, weights);
    ck_assert(deviation(counts, weights) > 3.3);
    rig_close(r);
}
END_TEST

int main(int argc, char **argv) {
    Suite *suite = suite_create("sampling");
    TCase *cases = tcase_create("frequencies");
    tcase_add_loop_test(cases, frequencies_pass_a_chi_square_test, 0, sizeof settings / sizeof *settings);
    suite_add_tcase(suite, cases);
    return run_on_subject(argc, argv, suite);
}
