#include <inttypes.h>
#include <string.h>

#include "cli/bench/bench.h"
#include "cli/common/program.h"

enum {
    SHORT_PROMPT = 3,
    DECODE_STEPS = 128,
    PREFILL_TOKENS = 512,
    FULL_CONTEXT = 1024,
    BATCH = 32,
    PAGE = 64,
    RUN = 64,
    GPU_WINDOWS = 32
};

static int at_most(int value, int limit) {
    return value < limit ? value : limit;
}

/* In bytes. A draft model is left out, so drafting can pass this ceiling. */
static double weight_size_of(const mesh_model_info *info) {
    const double q8_size = 66.0 / 64;
    if (strcmp(info->precision, "q8") == 0) {
        return q8_size;
    }
    if (strcmp(info->precision, "i8") == 0) {
        return 1;
    }
    const double held = (double)info->weight_bytes / (double)info->parameters;
    return held < 3.5 ? 2 : 4;
}

/* Of one position's keys and values. In `i8`, a head has whole runs of bytes, and three floats. */
static double cache_bytes_of(const mesh_model_info *info) {
    const int padded_head = (info->width / info->heads + RUN - 1) / RUN * RUN;
    const double layer =
        strcmp(info->precision, "i8") == 0 ? info->heads * (2.0 * padded_head + 12) : 8.0 * info->width;
    return info->layers * layer;
}

void bench_list_workloads(const mesh_model_info *info, bench_workload workloads[BENCH_WORKLOADS]) {
    const int context = at_most(FULL_CONTEXT, info->context_length);
    const int steps = at_most(DECODE_STEPS, context / 2);
    const int prefill = at_most(PREFILL_TOKENS, context);
    const int prompt = at_most(SHORT_PROMPT, context - steps);
    const int windows = info->isa == NULL ? GPU_WINDOWS : 1;

    /* Work that mesh skips is counted all the same, so that shares can be compared between engines. */
    const double in_blocks =
        (double)info->layers * info->width * (4.0 * info->width + 2.0 * info->inner_width);
    const double in_head = (double)info->vocabulary * info->width;
    const double cached = 2.0 * info->layers * info->width; /* values for one position */
    const double weight_size = weight_size_of(info);
    const double weight_bytes = (in_blocks + in_head) * weight_size;
    const int full_prompt = context - steps;
    const double mean_length = full_prompt + steps / 2.0;
    const double sparse_length = PAGE * (info->sparse_pages + 2.5);
    const double attended = info->sparse && sparse_length < mean_length ? sparse_length : mean_length;

    const bench_workload all[BENCH_WORKLOADS] = {
        {"decode", 1, prompt, steps, .bound_by_memory = true, .cost = weight_bytes},
        {"decode-full", 1, full_prompt, steps, .bound_by_memory = true,
         .cost = weight_bytes + cache_bytes_of(info) * attended},
        {"top-p", 1, prompt, steps, .samples = true, .bound_by_memory = true, .cost = weight_bytes},
        {"prefill", 1, prefill, 1, .cost = 2 * in_blocks + cached * prefill},
        {"score", windows, context, 0, .cost = 2 * (in_blocks + in_head) + cached * context},
        {"batch", BATCH, prompt, steps, .cost = 2 * (in_blocks + in_head) + cached * steps},
        {"batch-full", BATCH, full_prompt, steps, .bound_by_memory = true,
         .cost = weight_bytes / BATCH + cache_bytes_of(info) * attended, .keeps_prompts = true,
         .only_if_named = true},
        {"batch-2", 2, prompt, steps, .bound_by_memory = true, .cost = weight_bytes / 2,
         .only_if_named = true},
        {"batch-4", 4, prompt, steps, .bound_by_memory = true, .cost = weight_bytes / 4,
         .only_if_named = true},
        {"batch-8", 8, prompt, steps, .bound_by_memory = true, .cost = weight_bytes / 8,
         .only_if_named = true},
    };
    memcpy(workloads, all, sizeof all);
}

/* Submits the prompt from token `first` on, and the workload's steps. With `whole` false, it submits neither
 * the last token nor any steps. */
static mesh_status submit(const mesh_model_info *info, const bench_workload *workload, int index, int first,
                          bool whole, mesh_sequence *sequence) {
    int32_t tokens[FULL_CONTEXT];
    const bool counts_up = workload->sequences == 1 && workload->prompt <= SHORT_PROMPT;
    for (int i = 0; i < workload->prompt; i++) {
        tokens[i] = (counts_up ? i + 1 : (37 * i + 11 + index) % 1000) % info->vocabulary;
    }
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.tokens = tokens + first;
    request.token_count = (size_t)(workload->prompt - first - !whole);
    request.steps = whole ? (size_t)workload->steps : 0;
    request.score_from = workload->steps == 0 ? 0 : MESH_SCORE_NONE;
    request.ignore_eos = true;
    if (workload->samples) {
        request.temperature = 0.8f;
        request.top_p = 0.9f;
    }
    return mesh_submit(sequence, &request);
}

/* Leaves each kept sequence with all of its prompt but the last token. */
static mesh_status return_to_prompts(mesh_context *context, const mesh_model_info *info,
                                     bench_workload *workload) {
    for (int i = 0; i < workload->sequences; i++) {
        if (workload->kept[i] != NULL) {
            MESH_TRY(mesh_sequence_rewind(workload->kept[i], (size_t)workload->prompt - 1));
        } else {
            MESH_TRY(mesh_sequence_create(context, &workload->kept[i]));
            MESH_TRY(submit(info, workload, i, 0, false, workload->kept[i]));
        }
    }
    while (mesh_context_describe(context)->running > 0) {
        MESH_TRY(mesh_step(context));
    }
    return MESH_OK;
}

static mesh_status check(mesh_context *checker, const bench_workload *workload,
                         const mesh_sequence *sequence) {
    const mesh_result *result = mesh_sequence_result(sequence);
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.tokens = mesh_sequence_tokens(sequence, &request.token_count);
    request.score_from = workload->steps > 0 ? (size_t)workload->prompt : 0;
    const mesh_result *scored = NULL;
    MESH_TRY(mesh_generate(checker, &request, &scored));
    if (scored->digest != result->digest) {
        return MESH_FAIL(MESH_ERROR_DEVICE,
                         "%s gave the digest %016" PRIx64 ", but scoring it on the CPU gives %016" PRIx64,
                         workload->name, result->digest, scored->digest);
    }
    return MESH_OK;
}

static size_t count_generated(mesh_sequence *const *sequences, int count) {
    size_t generated = 0;
    for (int i = 0; i < count; i++) {
        generated += mesh_sequence_result(sequences[i])->generated_count;
    }
    return generated;
}

/* Decoding is timed from its first token on, so that the prompt has no part in it. */
static mesh_status time_sequences(mesh_context *context, const mesh_model_info *info,
                                  const bench_workload *workload, mesh_sequence **sequences, bench_run *run) {
    double start = cli_seconds();
    for (int i = 0; i < workload->sequences; i++) {
        MESH_TRY(workload->keeps_prompts ? MESH_OK : mesh_sequence_create(context, &sequences[i]));
        MESH_TRY(submit(info, workload, i, workload->keeps_prompts ? workload->prompt - 1 : 0, true,
                        sequences[i]));
    }
    const bool decodes = workload->steps > 1;
    size_t untimed = 0;
    while (mesh_context_describe(context)->running > 0) {
        MESH_TRY(mesh_step(context));
        if (decodes && untimed == 0) {
            untimed = count_generated(sequences, workload->sequences);
            start = cli_seconds();
        }
    }
    const size_t tokens =
        (size_t)workload->sequences * (size_t)(decodes ? workload->steps : workload->prompt);
    *run = (bench_run){.tokens_per_second = (double)(tokens - untimed) / (cli_seconds() - start)};
    return MESH_OK;
}

mesh_status bench_run_workload(mesh_context *context, const mesh_model_info *info, bench_workload *workload,
                               mesh_context *checker, bench_run *run) {
    MESH_TRY(workload->keeps_prompts ? return_to_prompts(context, info, workload) : MESH_OK);
    mesh_sequence *fresh[BENCH_MAX_SEQUENCES] = {0};
    mesh_sequence **sequences = workload->keeps_prompts ? workload->kept : fresh;
    mesh_status status = time_sequences(context, info, workload, sequences, run);
    for (int i = 0; i < workload->sequences; i++) {
        if (status == MESH_OK) {
            const mesh_result *result = mesh_sequence_result(sequences[i]);
            run->digest += result->digest;
            if (result->status != MESH_OK) {
                status = MESH_FAIL(result->status, "%s", result->error);
            } else if (checker != NULL && (i == 0 || i == workload->sequences - 1)) {
                status = check(checker, workload, sequences[i]);
            }
        }
        mesh_sequence_free(fresh[i]);
    }
    return status;
}
