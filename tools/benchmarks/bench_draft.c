/* Times --draft auto beside plain decoding, on prompts spread over a text file, and checks every digest.
 *
 *     bench_draft MODEL TEXT_FILE [BACKEND [ROUNDS [STEPS]]] */
#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/system.h"
#include "engine/context.h"
#include "median.h"
#include "mesh/mesh.h"

enum {
    PROMPTS = 20,
    PROMPT_TOKENS = 32,
    USUAL_STEPS = 128,
    MAX_STEPS = 992,
    MAX_ROUNDS = 99
};

typedef struct sampling {
    const char *name;
    float temperature;
    int top_k;
} sampling;

/* The last is hard for guessing by repeats: its text keeps starting to repeat, and then does not. */
static const sampling samplings[] = {{"greedy", 0, 0}, {"temperature 0.8", 0.8f, 0}, {"coin toss", 100, 2}};

enum mode {
    PLAIN,
    AUTO,
    MODEL_ALONE,
    MODES
};

static const char *const mode_names[MODES] = {"none", "auto", "auto, no repeats"};

typedef struct run {
    uint64_t first_token_time;
    uint64_t digest;
    double speed;
} run;

typedef struct tally {
    double speeds[PROMPTS];
    double ratios[PROMPTS];
    uint64_t right_by_model;
    uint64_t right_by_repeats;
    uint64_t wrong;
} tally;

static bool note_first_token(void *user, const mesh_result *result) {
    if (result->generated_count == 1) {
        ((run *)user)->first_token_time = mesh_nanoseconds();
    }
    return true;
}

/* Each run has a new context, which has learned nothing. */
static mesh_status time_run(const mesh_model *model, mesh_request request, enum mode mode, run *timed,
                            tally *totals) {
    mesh_context *context = NULL;
    MESH_TRY(mesh_context_open(model, NULL, &context));
    context->planner.ignores_repeats = mode == MODEL_ALONE;
    request.on_progress = note_first_token;
    request.user = timed;
    const mesh_result *result = NULL;
    const mesh_status status = mesh_generate(context, &request, &result);
    timed->speed = (double)(request.steps - 1) * 1e9 / (double)(mesh_nanoseconds() - timed->first_token_time);
    timed->digest = status == MESH_OK ? result->digest : 0;
    totals->right_by_model += context->planner.right_by_model;
    totals->right_by_repeats += context->info.right_guesses - context->planner.right_by_model;
    totals->wrong += context->info.guesses - context->info.right_guesses;
    mesh_context_close(context);
    return status;
}

typedef struct bench {
    mesh_model *models[2];
    mesh_bytes file;
    mesh_encoding *text;
    int rounds;
    int steps;
} bench;

/* The modes take turns, and each one's speed is its median over the rounds. */
static mesh_status measure_prompt(const bench *b, mesh_request request, int prompt, tally tallies[MODES]) {
    double speeds[MODES][MAX_ROUNDS];
    for (int round = 0; round < b->rounds; round++) {
        run runs[MODES] = {{0}};
        for (int mode = 0; mode < MODES; mode++) {
            MESH_TRY(time_run(b->models[mode != PLAIN], request, mode, &runs[mode], &tallies[mode]));
            if (runs[mode].digest != runs[PLAIN].digest) {
                return MESH_FAIL(MESH_ERROR_DEVICE, "prompt %d has another digest with %s", prompt,
                                 mode_names[mode]);
            }
            speeds[mode][round] = runs[mode].speed;
        }
    }
    for (int mode = 0; mode < MODES; mode++) {
        tallies[mode].speeds[prompt] = median(speeds[mode], b->rounds);
        tallies[mode].ratios[prompt] = tallies[mode].speeds[prompt] / tallies[PLAIN].speeds[prompt];
    }
    return MESH_OK;
}

static mesh_status measure(const bench *b, sampling how) {
    tally tallies[MODES] = {0};
    for (int prompt = 0; prompt < PROMPTS; prompt++) {
        mesh_request request;
        mesh_request_init(&request, sizeof request);
        request.tokens = b->text->tokens + (b->text->count - PROMPT_TOKENS) / PROMPTS * (size_t)prompt;
        request.token_count = PROMPT_TOKENS;
        request.steps = (size_t)b->steps;
        request.ignore_eos = true;
        request.temperature = how.temperature;
        request.top_k = how.top_k;
        request.seed = (uint64_t)prompt;
        MESH_TRY(measure_prompt(b, request, prompt, tallies));
    }
    const double percent_of_tokens = 100.0 / PROMPTS / b->steps / b->rounds;
    for (int mode = 0; mode < MODES; mode++) {
        tally *t = &tallies[mode];
        const double ratio = median(t->ratios, PROMPTS);
        printf("%-15s  %-16s %7.1f tokens/s, %.3f times (%.3f to %.3f); guessed by the model %.0f%%, by "
               "repeats %.0f%%, in vain %.0f%%\n",
               how.name, mode_names[mode], median(t->speeds, PROMPTS), ratio, t->ratios[0],
               t->ratios[PROMPTS - 1], percent_of_tokens * (double)t->right_by_model,
               percent_of_tokens * (double)t->right_by_repeats, percent_of_tokens * (double)t->wrong);
    }
    return MESH_OK;
}

static mesh_status run_bench(bench *b, int argc, char **argv) {
    const long rounds = argc > 4 ? strtol(argv[4], NULL, 10) : 1;
    const long steps = argc > 5 ? strtol(argv[5], NULL, 10) : USUAL_STEPS;
    if (argc < 3 || argc > 6 || rounds < 1 || rounds > MAX_ROUNDS || steps < 2 || steps > MAX_STEPS) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "usage: bench_draft MODEL TEXT_FILE [BACKEND [ROUNDS, 1 to %d [STEPS, 2 to %d]]]",
                         MAX_ROUNDS, MAX_STEPS);
    }
    b->rounds = (int)rounds;
    b->steps = (int)steps;
    for (int drafts = 0; drafts < 2; drafts++) {
        const mesh_model_options options = {
            .size = sizeof options, .backend = argc > 3 ? argv[3] : NULL, .draft = drafts ? "auto" : "none"};
        MESH_TRY(mesh_model_open(argv[1], &options, &b->models[drafts]));
        printf("draft %s: %.0f MB of weights\n", options.draft,
               (double)mesh_model_describe(b->models[drafts])->weight_bytes / 1e6);
    }
    const mesh_tokenizer *tokenizer = NULL;
    MESH_TRY(mesh_model_tokenizer(b->models[0], &tokenizer));
    MESH_TRY(mesh_file_read_all(argv[2], INT32_MAX, &b->file));
    MESH_TRY(mesh_tokenize(tokenizer, b->file.data, b->file.length, 0, &b->text));
    if (b->text->count < PROMPTS * PROMPT_TOKENS) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s has too little text for %d prompts", argv[2], PROMPTS);
    }
    for (size_t i = 0; i < sizeof samplings / sizeof *samplings; i++) {
        MESH_TRY(measure(b, samplings[i]));
    }
    return MESH_OK;
}

int main(int argc, char **argv) {
    bench b = {0};
    const mesh_status status = run_bench(&b, argc, argv);
    if (status != MESH_OK) {
        fprintf(stderr, "%s\n", mesh_last_error());
    }
    mesh_encoding_free(b.text);
    free(b.file.data);
    mesh_model_close(b.models[0]);
    mesh_model_close(b.models[1]);
    return status != MESH_OK;
}
