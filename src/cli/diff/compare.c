/* Runs a prompt on every backend, and compares each result with the first backend's. */
#include <math.h>
#include <stdio.h>

#include "cli/common/output.h"
#include "cli/common/program.h"
#include "cli/common/warnings.h"
#include "cli/diff/diff.h"

typedef struct comparison {
    differ *diff;
    size_t line;
    cli_scored_text text; /* with --score; otherwise the next two */
    cli_generation generation;
    mesh_request settings;
    mesh_task *tasks[DIFF_MAX_BACKENDS];
    const mesh_request *request; /* the first task's, which the others equal */
    mesh_buffer out;
} comparison;

static bool has_many_texts(const differ *diff) {
    return diff->scoring.input != NULL || diff->flags.generation.batch_input != NULL;
}

static diff_event begin(comparison *run, const char *kind, const diff_backend *backend) {
    const diff_event event = diff_begin(run->diff, &run->out, kind);
    if (has_many_texts(run->diff)) {
        diff_integer(event, "line", (int64_t)run->line);
    }
    diff_text(event, "backend", backend->label);
    return event;
}

static mesh_status run_and_report(comparison *run, size_t index) {
    diff_backend *backend = &run->diff->backends[index];
    const mesh_context_info *context = mesh_context_describe(backend->engine.context);
    const mesh_context_info before = *context;
    const double start = cli_seconds();
    mesh_task **task = &run->tasks[index];
    MESH_TRY(run->diff->flags.score
                 ? cli_scoring_start(&run->diff->scoring, backend->engine.context, &run->text, NULL, task)
                 : mesh_task_generate(backend->engine.context, run->generation.prompt, &run->settings, task));
    MESH_TRY(diff_run(backend, *task, NULL));
    const double seconds = cli_seconds() - start;
    const mesh_result *result = mesh_task_update(run->tasks[index])->result;
    run->request = mesh_task_update(run->tasks[0])->request;
    const mesh_model_info *info = backend->engine.info;
    const diff_event event = begin(run, "RUN", backend);
    diff_digest(event, "digest", result->digest);
    diff_integer(event, "tokens", (int64_t)(result->generated_count + result->scored_count));
    diff_number(event, "seconds", (float)(round(seconds * 1e4) / 1e4));
    if (run->request->temperature > 0) {
        char seed[24];
        snprintf(seed, sizeof seed, "%llu", (unsigned long long)run->request->seed);
        diff_text(event, "seed", seed);
    }
    if (info->isa != NULL) {
        diff_text(event, "isa", info->isa);
    }
    static const char *const calls[] = {"linear_calls", "attention_calls", "norm_calls", "vocab_calls"};
    for (size_t i = 0; info->offload != NULL && i < MESH_COUNT(calls); i++) {
        diff_integer(event, calls[i], (int64_t)(context->offloaded_calls[i] - before.offloaded_calls[i]));
    }
    diff_text(event, "device", info->device);
    diff_end(event);
    return cli_flush(&run->out);
}

static size_t length_of(const mesh_result *result) {
    return result->given_count + result->generated_count;
}

static bool same_scores(const mesh_result *a, const mesh_result *b, size_t index) {
    for (size_t i = index * a->top_count; i < (index + 1) * a->top_count; i++) {
        if (a->top_tokens[i] != b->top_tokens[i] ||
            diff_bits(a->top_logprobs[i]) != diff_bits(b->top_logprobs[i])) {
            return false;
        }
    }
    return a->logprobs == NULL || (diff_bits(a->logprobs[index]) == diff_bits(b->logprobs[index]) &&
                                   diff_bits(a->entropies[index]) == diff_bits(b->entropies[index]) &&
                                   a->ranks[index] == b->ranks[index]);
}

/* How many tokens at the start are the same, and have the same scores. */
static size_t agreeing_count(const mesh_result *a, const mesh_result *b) {
    size_t count = 0;
    while (count < length_of(a) && count < length_of(b) && a->tokens[count] == b->tokens[count] &&
           same_scores(a, b, count)) {
        count++;
    }
    return count;
}

static bool same_sum(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

/* Likewise for words or regions. */
static size_t agreeing_words(const mesh_task_state *a, const mesh_task_state *b) {
    size_t count = 0;
    while (count < a->word_count && count < b->word_count &&
           same_sum(a->words[count].corrected_logprob, b->words[count].corrected_logprob)) {
        count++;
    }
    return count;
}

/* Neighbouring binary32 values differ by 1. */
static int64_t ordinal(float value) {
    const uint32_t bits = diff_bits(value);
    return bits >> 31 ? -(int64_t)(bits & 0x7FFFFFFF) : bits;
}

static void put_bits(diff_event event, const char *key, float value) {
    char text[11];
    snprintf(text, sizeof text, "0x%08x", diff_bits(value));
    diff_text(event, key, text);
}

static void report_place(comparison *run, const diff_backend *backend, const diff_place *place,
                         size_t window_start) {
    const size_t position = window_start + place->position;
    const size_t given = run->request->token_count;
    const diff_event event = begin(run, "FIRST", backend);
    diff_integer(event, "step", position < given ? 0 : (int64_t)(position - given + 1));
    diff_integer(event, "position", (int64_t)position);
    diff_integer(event, "layer", place->layer);
    diff_text(event, "operation", mesh_point_name(place->point));
    diff_integer(event, "element", (int64_t)place->element);
    put_bits(event, "expected_bits", place->values[0]);
    put_bits(event, "found_bits", place->values[1]);
    diff_integer(event, "ulp", llabs(ordinal(place->values[0]) - ordinal(place->values[1])));
    diff_number(event, "expected", place->values[0]);
    diff_number(event, "found", place->values[1]);
    if (run->request->stride > 0) {
        diff_integer(event, "window_start", (int64_t)window_start);
    }
    diff_end(event);
}

/* Positions from `agreeing` on are left out: they may hold different tokens, and so prove nothing. */
static mesh_status search_and_report(comparison *run, diff_backend *backend, size_t agreeing) {
    diff_backend *const pair[2] = {&run->diff->backends[0], backend};
    const mesh_request *request = run->request;
    diff_place place = {0};
    size_t start = 0;
    const bool can_be_observed = request->beams == 1 && !request->slide;
    if (request->stride == 0 && can_be_observed) {
        mesh_request whole = *request;
        /* The last word's score needs what follows the text, which only a step computes. */
        whole.steps += mesh_task_update(run->tasks[0])->word_count > 0;
        MESH_TRY(diff_search(pair, &whole, run->diff->flags.score ? request->token_count : agreeing, &place));
    }
    for (; request->stride > 0 && start < request->token_count; start += request->stride) {
        const size_t left = request->token_count - start;
        mesh_request window = *request;
        window.tokens += start;
        window.token_count = left < request->window ? left : request->window;
        window.score_from = window.stride = 0;
        MESH_TRY(diff_search(pair, &window, window.token_count, &place));
        if (place.found || left <= request->window) {
            break;
        }
    }
    if (place.found) {
        report_place(run, backend, &place, start);
    } else {
        const diff_event event = begin(run, "UNLOCATED", backend);
        diff_text(
            event, "reason",
            !can_be_observed
                ? "the search cannot follow --beams or --slide: try without"
                : "run unfused, the operations agree: suspect a fused kernel, the reduction of the logits, "
                  "or a result that varies between runs");
        diff_end(event);
    }
    return cli_flush(&run->out);
}

static mesh_status judge(comparison *run, size_t index) {
    diff_backend *backend = &run->diff->backends[index];
    const mesh_task_state *first = mesh_task_update(run->tasks[0]);
    const mesh_task_state *other = mesh_task_update(run->tasks[index]);
    const mesh_result *expected = first->result;
    const mesh_result *found = other->result;
    const size_t agreeing = agreeing_count(expected, found);
    const bool same = agreeing == length_of(expected) && agreeing == length_of(found);
    const size_t words = agreeing_words(first, other);
    run->diff->checked++;
    if (same && expected->digest == found->digest && words == first->word_count) {
        return MESH_OK;
    }
    run->diff->different = true;
    const diff_event event = begin(run, "DIFFERENT", backend);
    diff_text(event, "against", run->diff->backends[0].label);
    if (!same) {
        diff_text(event, "what", run->diff->flags.score ? "scores" : "tokens");
        diff_integer(event, "index",
                     (int64_t)(run->diff->flags.score ? agreeing : agreeing - expected->given_count));
    } else if (expected->digest != found->digest) {
        diff_text(event, "what", "digest");
    } else {
        diff_text(event, "what", "words");
        diff_integer(event, "index", (int64_t)words);
    }
    diff_end(event);
    MESH_TRY(cli_flush(&run->out));
    return search_and_report(run, backend, agreeing);
}

/* A text with no token to score would agree whatever the backends did. In a file of many, it is passed over.
 */
static mesh_status read_text(comparison *run, const cli_line *line, bool *is_empty) {
    const bool is_alone = !has_many_texts(run->diff);
    MESH_TRY(cli_scoring_prepare(&run->diff->scoring, line, &run->text));
    const mesh_prompt *prompt = run->text.prompt;
    cli_warn_of_prompt(prompt, is_alone ? 0 : line->number);
    *is_empty = prompt->count < 2 || prompt->count == prompt->lead;
    if (*is_empty && is_alone) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "--score needs a token with another before it, or there is nothing to compare");
    }
    return MESH_OK;
}

static mesh_status read_prompt(comparison *run, const cli_line *line) {
    const diff_flags *flags = &run->diff->flags;
    const cli_engine *engine = &run->diff->backends[0].engine;
    cli_generation *generation = &run->generation;
    MESH_TRY(cli_generation_read(generation, &flags->generation, engine, line, false));
    if (generation->settings.steps == 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "with 0 steps there is nothing to compare; --score compares the prompt's scores");
    }
    MESH_TRY(cli_generation_prepare(generation, &flags->generation, engine));
    run->settings = cli_settings_request(&generation->settings);
    return MESH_OK;
}

static mesh_status compare(comparison *run, const cli_line *line) {
    const differ *diff = run->diff;
    bool is_empty = false;
    MESH_TRY(line->state == CLI_LINE_READY ? MESH_OK : MESH_ERROR_LIMIT);
    MESH_TRY(diff->flags.score ? read_text(run, line, &is_empty) : read_prompt(run, line));
    for (size_t i = 0; i < diff->backend_count && !is_empty; i++) {
        MESH_TRY(run_and_report(run, i));
    }
    for (size_t i = 1; i < diff->backend_count && !is_empty; i++) {
        MESH_TRY(judge(run, i));
    }
    return MESH_OK;
}

static mesh_status compare_line(differ *diff, const cli_line *line) {
    comparison run = {.diff = diff, .line = line->number};
    const mesh_status status = compare(&run, line);
    for (size_t i = 0; i < diff->backend_count; i++) {
        mesh_task_free(run.tasks[i]);
    }
    mesh_buffer_free(&run.out);
    cli_scored_text_free(&run.text);
    cli_generation_free(&run.generation);
    return status;
}

mesh_status diff_compare(differ *diff) {
    cli_line line = {.state = CLI_LINE_READY};
    if (!has_many_texts(diff)) {
        return compare_line(diff, &line);
    }
    for (;;) {
        MESH_TRY(diff->flags.score ? cli_scoring_read(&diff->scoring, true, &line)
                                   : cli_read_line(diff->flags.generation.batch_input, true, &line));
        if (line.state == CLI_LINE_END) {
            return MESH_OK;
        }
        const mesh_status status = compare_line(diff, &line);
        if (cli_exit_code(status) == CLI_EXIT_MACHINE) {
            return status;
        }
        if (status != MESH_OK) {
            cli_note("line %zu: %s", line.number, mesh_last_error());
            diff->exit_code = CLI_EXIT_INPUT;
        }
    }
}
