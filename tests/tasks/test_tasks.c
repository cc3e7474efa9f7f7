/* Prompts, tasks and records through the C API: what the other front ends cannot reach, bad arguments, and
 * running out of memory. The first argument is a folder with a tokenizer. */
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "base/file.h"
#include "engine/subject.h"
#include "model/seeded.h"
#include "support/faults.h"

enum {
    CONTEXT = 256
};

static const char *tokenizer_folder;
static mesh_model *model;
static mesh_context *context;
static char identity[33];

static void open_with_tokenizer(void) {
    const scratch_path folder = scratch_folder();
    ASSERT_OK(mesh_write_seeded_model(folder.text, "tiny", MESH_F32));
    static const char *const names[] = {"vocab.json", "merges.txt"};
    for (size_t i = 0; i < MESH_COUNT(names); i++) {
        mesh_bytes contents;
        ASSERT_OK(mesh_file_read_all(scratch_join(tokenizer_folder, names[i]).text, 1 << 20, &contents));
        scratch_write(folder.text, names[i], contents.data, contents.length);
        free(contents.data);
    }
    model = open_model(folder.text, NULL);
    context = open_context(model, (mesh_context_options){.threads = 1, .prefix_pages = -1});
    ASSERT_OK(mesh_model_identity(model, identity));
}

/* Every test must have given back all of its pages and requests. */
static void close_model(void) {
    ck_assert_uint_eq(mesh_context_describe(context)->pages_in_use, 0);
    ck_assert_uint_eq(mesh_context_describe(context)->running, 0);
    mesh_context_close(context);
    mesh_model_close(model);
}

static mesh_prompt_options options_for(const char *text) {
    mesh_prompt_options options;
    mesh_prompt_options_init(&options, sizeof options);
    options.text = text;
    return options;
}

static mesh_prompt *prompt_of(mesh_prompt_options options) {
    mesh_prompt *prompt = NULL;
    ASSERT_OK(mesh_prompt_create(model, &options, &prompt));
    return prompt;
}

static mesh_prompt *prompt_of_ids(size_t count) {
    mesh_prompt_options options = options_for(NULL);
    options.tokens = prompt_b();
    options.token_count = count;
    return prompt_of(options);
}

static mesh_request sampling(size_t steps) {
    mesh_request request = request_for(NULL, 0, steps);
    request.temperature = 1.5F;
    request.seed = UINT64_MAX;
    return request;
}

static const mesh_task_state *finish(mesh_task *task) {
    while (!mesh_task_update(task)->finished) {
        mesh_step(context);
    }
    return mesh_task_update(task);
}

static uint64_t rows_computed(void) {
    return mesh_context_describe(context)->rows_computed;
}

START_TEST(a_prompt_has_one_bos_and_its_lead_covers_no_text) {
    mesh_prompt_options options = options_for("the");
    options.bos = _i & 1;
    mesh_prompt *before = prompt_of(options);
    options = options_for(" dog is");
    options.context = before;
    options.bos = _i & 2;
    mesh_prompt *prompt = prompt_of(options);
    mesh_prompt_free(before);

    ck_assert_uint_eq(prompt->lead, 1 + (_i != 0));
    ck_assert_uint_eq(prompt->count, prompt->lead + 2);
    const mesh_tokenizer *tokenizer = NULL;
    ASSERT_OK(mesh_model_tokenizer(model, &tokenizer));
    ck_assert(mesh_token_is_special(tokenizer, prompt->tokens[0]) == (_i != 0));
    ck_assert_str_eq(prompt->text, " dog is");
    static const size_t offsets[] = {0, 0, 4, 7};
    ck_assert_mem_eq(prompt->offsets + prompt->lead - 1, offsets, sizeof offsets);
    mesh_prompt_free(prompt);
}
END_TEST

START_TEST(each_turn_is_followed_by_end_of_text) {
    mesh_prompt *joined = prompt_of(options_for("the dog<|endoftext|><|endoftext|> is<|endoftext|>"));
    mesh_prompt_options options = options_for(NULL);
    options.turns = (const char *[]){"the dog", "", " is", NULL};
    options.turn_count = 3;
    mesh_prompt *prompt = prompt_of(options);
    ck_assert_str_eq(prompt->text, joined->text);
    ck_assert_uint_eq(prompt->count, joined->count);
    ck_assert_mem_eq(prompt->tokens, joined->tokens, joined->count * sizeof *joined->tokens);
    mesh_prompt_free(prompt);
    mesh_prompt_free(joined);

    options.plain = true;
    ASSERT_FAILS(mesh_prompt_create(model, &options, &prompt), MESH_ERROR_UNSUPPORTED, "ordinary text");
    options.turn_count = 4;
    ASSERT_FAILS(mesh_prompt_create(model, &options, &prompt), MESH_ERROR_ARGUMENT, "turn 4 is NULL");
    options.turns = NULL;
    ASSERT_FAILS(mesh_prompt_create(model, &options, &prompt), MESH_ERROR_ARGUMENT, "turns is NULL");
    options.text = "a";
    ASSERT_FAILS(mesh_prompt_create(model, &options, &prompt), MESH_ERROR_ARGUMENT, "takes no tokens, text");
}
END_TEST

START_TEST(truncating_keeps_the_text_in_step_with_the_tokens) {
    mesh_prompt_options options = options_for("the dog is the dog");
    options.bos = true;
    mesh_prompt *prompt = prompt_of(options);
    ASSERT_OK(mesh_prompt_fit(model, prompt, 1000, 4));
    ASSERT_OK(mesh_prompt_fit(model, prompt, 1000, 3));
    ck_assert(prompt->count == 3 && prompt->lead == 0 && prompt->truncated == 3 &&
              prompt->steps == CONTEXT - 2);
    ck_assert_str_eq(prompt->text, " is the dog");
    static const size_t offsets[] = {0, 3, 7, 11};
    ck_assert_mem_eq(prompt->offsets, offsets, sizeof offsets);

    const mesh_tokenizer *tokenizer = NULL;
    ASSERT_OK(mesh_model_tokenizer(model, &tokenizer));
    char start[] = "########";
    ck_assert_uint_eq(mesh_detokenize(tokenizer, prompt->tokens, prompt->count, start, 5),
                      prompt->text_length);
    ck_assert_str_eq(start, " is t###");
    mesh_prompt_free(prompt);
}
END_TEST

START_TEST(a_prompt_that_does_not_fit_is_unchanged) {
    mesh_prompt *prompt = prompt_of_ids(300);
    ASSERT_FAILS(mesh_prompt_fit(model, prompt, 1, MESH_TRUNCATE_NONE), MESH_ERROR_LIMIT, "has 300 tokens");
    ASSERT_FAILS(mesh_prompt_fit(model, prompt, 1, CONTEXT + 1), MESH_ERROR_LIMIT, "holds 256");
    ck_assert(prompt->count == 300 && prompt->truncated == 0);
    mesh_prompt_free(prompt);
}
END_TEST

START_TEST(the_engine_too_starts_from_bos_if_there_is_no_end_of_text) {
    static const char config[] = "{\"n_layer\": 2, \"n_head\": 2, \"n_embd\": 128, \"n_positions\": 256, "
                                 "\"vocab_size\": 1000, \"bos_token_id\": 5, \"eos_token_id\": null}";
    const char *folder = seeded_model("tiny", MESH_F32);
    scratch_write(folder, "config.json", config, strlen(config));
    mesh_model *bare = open_model(folder, NULL);
    mesh_context *own = open_context(bare, (mesh_context_options){.threads = 1});
    const mesh_request request = request_for(NULL, 0, 1);
    const mesh_result *result = NULL;
    ASSERT_OK(mesh_generate(own, &request, &result));
    ck_assert(result->given_count == 1 && result->tokens[0] == 5);

    mesh_prompt *prompt = NULL;
    mesh_task *task = NULL;
    mesh_prompt_options options = options_for("a");
    ASSERT_FAILS(mesh_prompt_create(bare, &options, &prompt), MESH_ERROR_UNSUPPORTED, "needs a tokenizer");
    options.text = "";
    ASSERT_OK(mesh_prompt_create(bare, &options, &prompt));
    ASSERT_OK(mesh_prompt_fit(bare, prompt, 1, MESH_TRUNCATE_NONE));
    ck_assert(prompt->count == 1 && prompt->tokens[0] == 5 && prompt->text == NULL);
    ASSERT_FAILS(mesh_task_score_words(own, prompt, NULL, &task), MESH_ERROR_UNSUPPORTED,
                 "needs a tokenizer");
    mesh_prompt_free(prompt);
    mesh_context_close(own);
    mesh_model_close(bare);
}
END_TEST

static uint64_t lone_digest(const mesh_prompt *prompt, mesh_request request, uint64_t index) {
    request.tokens = prompt->tokens;
    request.token_count = prompt->count;
    request.seed = mesh_sample_seed(request.seed, index);
    return digest_of(context, &request);
}

START_TEST(samples_compute_the_prompt_once_unless_they_score_it) {
    mesh_prompt *prompt = prompt_of_ids(100);
    mesh_request request = sampling(1);
    request.score_from = _i == 1 ? 0 : MESH_SCORE_NONE;
    mesh_samples *samples = NULL;
    ASSERT_OK(mesh_samples_create(context, prompt, &request, &samples));
    uint64_t digests[4];
    const uint64_t before = rows_computed();
    for (size_t i = 0; i < MESH_COUNT(digests); i++) {
        mesh_task *task = NULL;
        ASSERT_OK(mesh_samples_start(samples, i, &digests[i], &task));
        ck_assert(mesh_samples_ready(samples) == (i > 0 || _i == 1));
        digests[i] = finish(task)->result->digest;
        ck_assert_ptr_eq(mesh_sequence_result(mesh_poll(context))->user, &digests[i]);
        mesh_task_free(task);
    }
    ck_assert_uint_eq(rows_computed() - before, _i == 1 ? 400 : 103);
    mesh_samples_free(samples);
    for (size_t i = 0; i < MESH_COUNT(digests); i++) {
        ck_assert_uint_eq(digests[i], lone_digest(prompt, request, i));
    }
    mesh_prompt_free(prompt);
}
END_TEST

START_TEST(samples_and_their_tasks_may_be_freed_in_any_order) {
    mesh_prompt *prompt = prompt_of_ids(70);
    const mesh_request request = sampling(5);
    mesh_samples *samples = NULL;
    mesh_task *tasks[3];
    ASSERT_OK(mesh_samples_create(context, prompt, &request, &samples));
    ASSERT_OK(mesh_samples_start(samples, 0, NULL, &tasks[0]));
    ASSERT_OK(mesh_samples_start(samples, 1, NULL, &tasks[1])); /* without waiting */
    mesh_task_free(tasks[0]);
    ck_assert(mesh_samples_ready(samples));
    ASSERT_OK(mesh_samples_start(samples, 2, NULL, &tasks[2]));
    ck_assert(!mesh_samples_ready(samples));
    mesh_samples_free(samples);
    for (size_t i = 1; i < 3; i++) {
        const uint64_t digest = finish(tasks[i])->result->digest;
        ck_assert_uint_eq(digest, lone_digest(prompt, request, i));
        mesh_task_free(tasks[i]);
    }
    mesh_prompt_free(prompt);
}
END_TEST

START_TEST(words_cost_two_more_rows_and_leave_the_result_alone) {
    mesh_prompt_options options = options_for("the dog is");
    options.bos = true;
    mesh_prompt *prompt = prompt_of(options);
    mesh_task *text = NULL;
    mesh_task *words = NULL;
    ASSERT_OK(mesh_task_score(context, prompt, NULL, &text));
    const mesh_result *plain = finish(text)->result;
    const uint64_t before = rows_computed();
    ASSERT_OK(mesh_task_score_words(context, prompt, NULL, &words));
    const mesh_task_state *state = finish(words);
    ck_assert_uint_eq(rows_computed() - before, prompt->count - 1 + 2);
    ck_assert_uint_eq(mesh_context_describe(context)->pages_in_use, 0);
    ck_assert(state->result->digest == plain->digest && state->result->logprob == plain->logprob);
    ck_assert_uint_eq(state->word_count, 3);
    for (size_t i = 0; i < state->word_count; i++) {
        ck_assert(state->words[i].first_token == i + 1 && state->words[i].logprob == plain->logprobs[i + 1]);
        ck_assert(isfinite(state->words[i].corrected_logprob));
    }
    mesh_task_free(words);
    mesh_task_free(text);

    for (int steps = 0; steps < 3; steps++) { /* close_model finds what dropping it in any phase leaves */
        ASSERT_OK(mesh_task_score_words(context, prompt, NULL, &words));
        for (int step = 0; step < steps; step++) {
            ASSERT_OK(mesh_step(context));
            ck_assert(!mesh_task_update(words)->finished);
        }
        mesh_task_free(words);
    }
    mesh_prompt_free(prompt);
}
END_TEST

START_TEST(a_record_holds_the_request_that_repeats_it) {
    mesh_prompt *prompt = prompt_of(options_for("the dog"));
    mesh_request request = sampling(SIZE_MAX);
    request.top_p = 0.9F;
    request.repeat_penalty = 1 + 1 / 3.0F;
    request.stops = (const char *[]){"never\n", "e"};
    request.stop_count = 2;
    mesh_task *task = NULL;
    const char *json = NULL;
    mesh_record *record = NULL;
    ASSERT_OK(mesh_task_generate(context, prompt, &request, &task));
    ASSERT_FAILS(mesh_task_record(task, "m", identity, &json), MESH_ERROR_ARGUMENT, "not finished");
    const uint64_t digest = finish(task)->result->digest;
    ASSERT_FAILS(mesh_task_record(task, "m", "0123", &json), MESH_ERROR_ARGUMENT, "mesh_model_identity");
    ASSERT_OK(mesh_task_record(task, "m", identity, &json));
    ASSERT_OK(mesh_record_parse(json, strlen(json), &record));
    mesh_task_free(task);
    ck_assert(record->digest == digest && record->finish == MESH_FINISH_STOP);
    ck_assert(record->request->repeat_penalty == request.repeat_penalty);
    ck_assert_uint_eq(digest_of(context, record->request), digest);

    ASSERT_OK(mesh_task_replay(context, record, identity, NULL, &task));
    ck_assert_int_eq(finish(task)->verdict, MESH_VERDICT_SAME);
    ASSERT_FAILS(mesh_task_record(task, "m", identity, &json), MESH_ERROR_ARGUMENT,
                 "only a task that generates");
    mesh_task_free(task);
    ASSERT_OK(mesh_task_replay(context, record, "another", record, &task));
    ck_assert_ptr_eq(mesh_sequence_result(mesh_poll(context))->user, record);
    ck_assert_int_eq(mesh_task_update(task)->verdict, MESH_VERDICT_DIFFERENT_MODEL);
    mesh_task_free(task);

    mesh_model_options options;
    mesh_model_options_init(&options, sizeof options);
    options.sparse = true;
    mesh_model *sparse = open_model(mesh_model_describe(model)->folder, &options);
    mesh_context *other = open_context(sparse, (mesh_context_options){.threads = 1});
    ASSERT_FAILS(mesh_task_replay(other, record, identity, NULL, &task), MESH_ERROR_UNSUPPORTED, "sparse");
    mesh_context_close(other);
    mesh_model_close(sparse);
    mesh_record_free(record);
    mesh_prompt_free(prompt);
}
END_TEST

#define ASSERT_REFUSED(call, words) ASSERT_FAILS(call, MESH_ERROR_ARGUMENT, words)

START_TEST(bad_arguments_are_named) {
    mesh_prompt *prompt = NULL;
    mesh_prompt_options options = options_for("a");
    ASSERT_REFUSED(mesh_prompt_create(NULL, &options, &prompt), "model is NULL");
    ASSERT_REFUSED(mesh_prompt_create(model, &options, NULL), "prompt is NULL");
    ASSERT_REFUSED(mesh_prompt_create(model, &(mesh_prompt_options){0}, &prompt), "mesh_prompt_options_init");
    options.token_count = SIZE_MAX;
    ASSERT_REFUSED(mesh_prompt_create(model, &options, &prompt), "only one of");
    options.text = NULL;
    ASSERT_REFUSED(mesh_prompt_create(model, &options, &prompt), "tokens is NULL");
    options.tokens = prompt_b();
    ASSERT_REFUSED(mesh_prompt_create(model, &options, &prompt), "no prompt has");
    options = options_for(NULL);
    options.regions = (const char *[]){"a", NULL};
    options.region_count = 2;
    ASSERT_REFUSED(mesh_prompt_create(model, &options, &prompt), "region 2 is NULL");
    ASSERT_REFUSED(mesh_prompt_fit(model, NULL, 1, 1), "prompt is NULL");

    options = options_for("a b");
    options.tokens_only = true;
    prompt = prompt_of(options);
    mesh_task *task = NULL;
    mesh_samples *samples = NULL;
    mesh_record *record = NULL;
    const mesh_result *result = NULL;
    mesh_request request = request_for(prompt_b(), 9, 0);
    ASSERT_REFUSED(mesh_task_score_words(context, prompt, NULL, &task), "tokens only");
    ASSERT_REFUSED(mesh_task_generate(NULL, prompt, NULL, &task), "context is NULL");
    ASSERT_REFUSED(mesh_task_score(context, NULL, NULL, &task), "prompt is NULL");
    ASSERT_REFUSED(mesh_samples_create(context, prompt, &(mesh_request){0}, &samples), "mesh_request_init");
    ASSERT_REFUSED(mesh_samples_start(NULL, 0, NULL, &task), "samples is NULL");
    ASSERT_REFUSED(mesh_record_parse(NULL, 0, &record), "json is NULL");
    ASSERT_REFUSED(mesh_task_replay(context, NULL, identity, NULL, &task), "record is NULL");
    request.window = 1;
    ASSERT_REFUSED(mesh_task_score(context, prompt, &request, &task), "window 1");
    ASSERT_REFUSED(mesh_score(context, &request, &result), "window 1");
    request.top_p = 2;
    ASSERT_REFUSED(mesh_task_generate(context, prompt, &request, &task), "top_p");
    ck_assert(task == NULL && samples == NULL && record == NULL);
    mesh_prompt_free(prompt);
}
END_TEST

enum {
    PROMPTS = 3,
    TASKS = 5
};

/* All that one attempt makes, and what it has found. */
typedef struct attempt {
    mesh_prompt *prompts[PROMPTS];
    mesh_samples *samples;
    mesh_task *tasks[TASKS];
    mesh_record *record;
    char summary[256];
} attempt;

static mesh_status run_to_end(mesh_task *task) {
    const mesh_task_state *state = finish(task);
    return state->status == MESH_OK ? MESH_OK : MESH_FAIL(state->status, "%s", state->error);
}

static mesh_status use_every_call(attempt *a) {
    mesh_prompt_options options = options_for(NULL);
    options.tokens = prompt_b();
    options.token_count = 3;
    MESH_TRY(mesh_prompt_create(model, &options, &a->prompts[0]));
    options = options_for("the dog is");
    options.context = a->prompts[0];
    MESH_TRY(mesh_prompt_create(model, &options, &a->prompts[1]));
    options.text = NULL;
    options.regions = (const char *[]){"the dog", "is"};
    options.region_count = 2;
    MESH_TRY(mesh_prompt_create(model, &options, &a->prompts[2]));

    mesh_request request = sampling(3);
    request.window = 4;
    MESH_TRY(mesh_task_score_words(context, a->prompts[1], NULL, &a->tasks[0]));
    MESH_TRY(run_to_end(a->tasks[0]));
    MESH_TRY(mesh_task_score_words(context, a->prompts[2], &request, &a->tasks[1]));
    MESH_TRY(run_to_end(a->tasks[1]));

    static const float added[128] = {1 / 3.0F};
    static const mesh_edit edit = {
        {MESH_POINT_BLOCK_OUTPUT, 0, MESH_ALL, 1, 3}, 0.5F, added, MESH_COUNT(added)};
    request.edits = &edit;
    request.edit_count = 1;
    MESH_TRY(mesh_samples_create(context, a->prompts[0], &request, &a->samples));
    for (size_t i = 0; i < 2; i++) {
        MESH_TRY(mesh_samples_start(a->samples, i, NULL, &a->tasks[2 + i]));
        MESH_TRY(run_to_end(a->tasks[2 + i]));
    }
    const char *json = NULL;
    MESH_TRY(mesh_task_record(a->tasks[3], "m", identity, &json));
    MESH_TRY(mesh_record_parse(json, strlen(json), &a->record));
    MESH_TRY(mesh_task_replay(context, a->record, identity, NULL, &a->tasks[4]));
    MESH_TRY(run_to_end(a->tasks[4]));
    snprintf(a->summary, sizeof a->summary, "%a %a %llx verdict %d",
             mesh_task_update(a->tasks[0])->words[0].corrected_logprob,
             mesh_task_update(a->tasks[1])->words[1].corrected_logprob, (unsigned long long)a->record->digest,
             mesh_task_update(a->tasks[4])->verdict);
    return MESH_OK;
}

static void free_attempt(attempt *a) {
    mesh_samples_free(a->samples);
    for (size_t i = 0; i < TASKS; i++) {
        mesh_task_free(a->tasks[i]);
    }
    for (size_t i = 0; i < PROMPTS; i++) {
        mesh_prompt_free(a->prompts[i]);
    }
    mesh_record_free(a->record);
}

/* The sanitizer build finds what a failure leaks. */
START_TEST(each_allocation_may_fail) {
    attempt expected = {0};
    ASSERT_OK(use_every_call(&expected));
    free_attempt(&expected);
    ck_assert(strstr(expected.summary, "verdict 1") != NULL && strstr(expected.summary, "nan") == NULL);
    int errors = 0;
    for (long successes = 0, failed = true; failed; successes++) {
        attempt a = {0};
        faults_arm(successes, _i == 1);
        const mesh_status status = use_every_call(&a);
        failed = faults_disarm();
        if (status == MESH_OK) {
            ck_assert_str_eq(a.summary, expected.summary);
        } else {
            ck_assert(failed);
            ASSERT_FAILS(status, MESH_ERROR_MEMORY, "out of memory");
            errors++;
        }
        free_attempt(&a);
    }
    ck_assert_int_gt(errors, 100);
}
END_TEST

int main(int argc, char **argv) {
    tokenizer_folder = argc > 1 ? argv[1] : ".";
    TCase *cases = tcase_create("tasks");
    tcase_add_checked_fixture(cases, open_with_tokenizer, close_model);
    tcase_add_loop_test(cases, a_prompt_has_one_bos_and_its_lead_covers_no_text, 0, 4);
    tcase_add_test(cases, each_turn_is_followed_by_end_of_text);
    tcase_add_test(cases, truncating_keeps_the_text_in_step_with_the_tokens);
    tcase_add_test(cases, a_prompt_that_does_not_fit_is_unchanged);
    tcase_add_test(cases, the_engine_too_starts_from_bos_if_there_is_no_end_of_text);
    tcase_add_loop_test(cases, samples_compute_the_prompt_once_unless_they_score_it, 0, 2);
    tcase_add_test(cases, samples_and_their_tasks_may_be_freed_in_any_order);
    tcase_add_test(cases, words_cost_two_more_rows_and_leave_the_result_alone);
    tcase_add_test(cases, a_record_holds_the_request_that_repeats_it);
    tcase_add_test(cases, bad_arguments_are_named);
    tcase_add_loop_test(cases, each_allocation_may_fail, 0, 2);
    Suite *suite = suite_create("tasks");
    suite_add_tcase(suite, cases);
    return run_suite(suite);
}
