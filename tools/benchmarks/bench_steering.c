/* Times steered decoding and beam search beside plain decoding, with no drafting. The kinds take turns, and
 * each is set against the plain run of its own round, so that a drifting machine does not favor one.
 *
 *     bench_steering MODEL [BACKEND [ROUNDS [PRECISION]]] */
#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"
#include "median.h"
#include "mesh/mesh.h"

enum {
    PROMPT_TOKENS = 3,
    STEPS = 128,
    BIASES = 300,
    BANS = 100,
    USUAL_ROUNDS = 9,
    MAX_ROUNDS = 999
};

typedef enum kind {
    PLAIN,
    BIASES_AND_BANS,
    PENALTIES,
    FOUR_BEAMS,
    KINDS
} kind;

typedef struct bench {
    mesh_model *model;
    mesh_context *context;
    mesh_logit_bias biases[BIASES];
    char ban_texts[BANS][32];
    const char *bans[BANS];
    size_t ban_count;
    double seconds[KINDS][MAX_ROUNDS];
    uint64_t digests[KINDS];
} bench;

/* Biases all over the vocabulary, and bans of one to three words. A model without a tokenizer gets no bans.
 */
static void make_lists(bench *b) {
    static const char *const words[] = {"the", "of", "and", "to", "in", "is", "that", "it", "was", "for"};
    const int vocabulary = mesh_model_describe(b->model)->vocabulary;
    for (int i = 0; i < BIASES; i++) {
        b->biases[i] = (mesh_logit_bias){(int)((int64_t)i * vocabulary / BIASES), i % 2 == 0 ? -100 : 0.5f};
    }
    for (int i = 0; i < BANS; i++) {
        snprintf(b->ban_texts[i], sizeof b->ban_texts[i], "%s%s%s%s", words[i % 10], i < 10 ? "" : " ",
                 i < 10 ? "" : words[i / 10], i < 70 ? "" : " not");
        b->bans[i] = b->ban_texts[i];
    }
    const mesh_tokenizer *tokenizer = NULL;
    b->ban_count = mesh_model_tokenizer(b->model, &tokenizer) == MESH_OK ? BANS : 0;
}

/* The time is that of the whole request, with checking and tokenizing its settings. */
static mesh_status time_run(bench *b, kind which, double *seconds) {
    static const int32_t prompt[PROMPT_TOKENS] = {464, 717, 286}; /* in GPT-2, "The first of" */
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.tokens = prompt;
    request.token_count = PROMPT_TOKENS;
    request.steps = STEPS;
    request.ignore_eos = true;
    if (which == BIASES_AND_BANS) {
        request.logit_biases = b->biases;
        request.logit_bias_count = BIASES;
        request.bans = b->bans;
        request.ban_count = b->ban_count;
    } else if (which == PENALTIES) {
        request.presence_penalty = request.frequency_penalty = 0.5f;
        request.no_repeat_ngram = 3;
    } else if (which == FOUR_BEAMS) {
        request.beams = 4;
    }
    const mesh_result *result = NULL;
    const uint64_t start = mesh_nanoseconds();
    MESH_TRY(mesh_generate(b->context, &request, &result));
    *seconds = (double)(mesh_nanoseconds() - start) / 1e9;
    if (result->generated_count != STEPS || (b->digests[which] != 0 && b->digests[which] != result->digest)) {
        return MESH_FAIL(MESH_ERROR_DEVICE, "a run ended early, or gave another digest than before");
    }
    b->digests[which] = result->digest;
    return MESH_OK;
}

static void report(const bench *b, kind which, int rounds) {
    const char *const names[KINDS] = {"plain",
                                      b->ban_count > 0 ? "300 biases, 100 bans" : "300 biases, no tokenizer",
                                      "penalties, no-repeat 3", "4 beams"};
    double speeds[MAX_ROUNDS];
    double ratios[MAX_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        speeds[round] = STEPS / b->seconds[which][round];
        ratios[round] = b->seconds[which][round] / b->seconds[PLAIN][round];
    }
    const double ratio = median(ratios, rounds);
    printf(
        "%-25s %8.1f tokens/s, %5.1f%% of plain speed, %.3f times its time (%.3f to %.3f), digest %016" PRIx64
        "\n",
        names[which], median(speeds, rounds), 100 / ratio, ratio, ratios[0], ratios[rounds - 1],
        b->digests[which]);
}

static mesh_status run_bench(bench *b, int argc, char **argv) {
    const long rounds = argc > 3 ? strtol(argv[3], NULL, 10) : USUAL_ROUNDS;
    if (argc < 2 || argc > 5 || rounds < 1 || rounds > MAX_ROUNDS) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "usage: bench_steering MODEL [BACKEND [ROUNDS, 1 to %d [PRECISION]]]", MAX_ROUNDS);
    }
    const mesh_model_options options = {.size = sizeof options,
                                        .backend = argc > 2 ? argv[2] : NULL,
                                        .precision = argc > 4 ? argv[4] : NULL,
                                        .draft = "none"};
    const mesh_context_options cold = {.size = sizeof cold, .prefix_pages = -1};
    MESH_TRY(mesh_model_open(argv[1], &options, &b->model));
    MESH_TRY(mesh_context_open(b->model, &cold, &b->context));
    make_lists(b);
    for (int round = -1; round < rounds; round++) { /* the first warms up, and is overwritten */
        for (kind which = PLAIN; which < KINDS; which++) {
            MESH_TRY(time_run(b, which, &b->seconds[which][round < 0 ? 0 : round]));
        }
    }
    const mesh_model_info *info = mesh_model_describe(b->model);
    printf("%s, %s, %s, %d threads: %d tokens, medians of %ld rounds\n", info->device, info->backend,
           info->precision, mesh_context_describe(b->context)->threads, STEPS, rounds);
    for (kind which = PLAIN; which < KINDS; which++) {
        report(b, which, (int)rounds);
    }
    return MESH_OK;
}

int main(int argc, char **argv) {
    static bench b;
    const mesh_status status = run_bench(&b, argc, argv);
    if (status != MESH_OK) {
        fprintf(stderr, "%s\n", mesh_last_error());
    }
    mesh_context_close(b.context);
    mesh_model_close(b.model);
    return status != MESH_OK;
}
