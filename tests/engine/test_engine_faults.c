/* Fails each allocation and each new thread in turn. The sanitizer build finds what that leaks. */
#include "base/error.h"
#include "subject.h"
#include "support/faults.h"

static const struct {
    const char *precision;
    uint64_t tiny_b120_digest;
    bool failures_last;
} cases_of_failure[] = {
    {"f32", 0x1cc9ff6469f82dd0, false}, {"f32", 0x1cc9ff6469f82dd0, true}, {"i8", 0x0be8a78368447dbd, false}};

typedef struct attempt {
    const char *precision;
    uint64_t digest;
    mesh_model *model;
    mesh_context *context;
    bool wrong; /* a call succeeded with the wrong result */
} attempt;

static mesh_status run_task(mesh_context *context, mesh_task *task) {
    while (!mesh_task_update(task)->finished) {
        mesh_step(context);
    }
    const mesh_status status = mesh_task_update(task)->status;
    mesh_task_free(task);
    return status;
}

static mesh_status read_model(mesh_context *context) {
    const mesh_prompt prompt = {.tokens = prompt_b(), .count = 3};
    const mesh_site watch = {MESH_POINT_ATTENTION_WEIGHTS, MESH_ALL, MESH_ALL, 0, MESH_ALL};
    const mesh_edit edit = {{MESH_POINT_ATTENTION, 0, 0, 1, 1}, 0, NULL, 0};
    mesh_request request = request_for(NULL, 0, 0);
    request.watches = &watch;
    request.edits = &edit;
    request.watch_count = request.edit_count = 1;
    mesh_task *task = NULL;
    MESH_TRY(mesh_task_inspect(context, &prompt, &request, &task));
    MESH_TRY(run_task(context, task));
    MESH_TRY(mesh_task_embed(context, &prompt, &request, -1, MESH_POOLING_MEAN, &task));
    return run_task(context, task);
}

static mesh_status run_job(const char *folder, attempt *a) {
    const mesh_model_options model_options = {
        .size = sizeof model_options, .threads = 3, .precision = a->precision, .draft = "auto"};
    const mesh_context_options options = {
        .size = sizeof options, .threads = 3, .max_rows = 100, .trace_events = 10};
    MESH_TRY(mesh_model_open(folder, &model_options, &a->model));
    MESH_TRY(mesh_context_open(a->model, &options, &a->context));

    const mesh_request start = request_for(prompt_b(), 100, 0);
    const mesh_request rest = request_for(prompt_b() + 100, 20, 20);
    mesh_sequence *sequences[2];
    MESH_TRY(mesh_sequence_create(a->context, &sequences[0]));
    MESH_TRY(mesh_submit(sequences[0], &start));
    MESH_TRY(mesh_step(a->context));
    MESH_TRY(mesh_sequence_fork(sequences[0], &sequences[1]));
    MESH_TRY(mesh_submit(sequences[1], &rest));
    while (mesh_context_describe(a->context)->running > 0) {
        MESH_TRY(mesh_step(a->context));
    }
    const mesh_result *result = mesh_sequence_result(sequences[1]);
    MESH_TRY(result->status);
    a->wrong = result->digest != a->digest;

    const mesh_request long_text = request_for(prompt_b(), 300, 0);
    MESH_TRY(mesh_score(a->context, &long_text, &result));
    a->wrong = a->wrong || result->scored_count != 299;
    MESH_TRY(read_model(a->context));
    static float logits[3][1000];
    return mesh_evaluate(a->context, prompt_b(), 3, logits[0], NULL);
}

START_TEST(each_failure_is_an_error_that_leaves_the_context_usable) {
    const char *folder = seeded_model("tiny", MESH_F32);
    const mesh_request request = request_for(prompt_b(), 120, 20);
    int errors = 0;
    for (long successes = 0, failed = true; failed; successes++) {
        attempt a = {.precision = cases_of_failure[_i].precision,
                     .digest = cases_of_failure[_i].tiny_b120_digest};
        faults_arm(successes, cases_of_failure[_i].failures_last);
        const mesh_status status = run_job(folder, &a);
        failed = faults_disarm();
        ck_assert(!a.wrong && (failed || status == MESH_OK));
        if (status != MESH_OK) {
            ck_assert_msg(status == MESH_ERROR_MEMORY ||
                              strstr(mesh_last_error(), "cannot start a thread") != NULL,
                          "allocation %ld: %s", successes, mesh_last_error());
            errors++;
        }
        if (a.context != NULL) {
            ck_assert_uint_eq(digest_of(a.context, &request), a.digest);
        }
        mesh_context_close(a.context);
        mesh_model_close(a.model);
    }
    ck_assert_int_gt(errors, 100);
}
END_TEST

static bool allow_all(void *user, const int32_t *generated, size_t count, uint8_t *allowed) {
    (void)user;
    (void)generated;
    (void)count;
    memset(allowed, 1, 1000);
    return true;
}

/* Generates with every list of steering, records that, and replays the record. */
static mesh_status steer_and_replay(mesh_context *context, const mesh_prompt *prompt, mesh_task *tasks[2],
                                    mesh_record **record) {
    static const char identity[] = "0123456789abcdef0123456789abcdef";
    static const char *const texts[] = {"abc", "abd", "dd"};
    const mesh_logit_bias bias = {1, 2};
    const int32_t end = 7;
    mesh_request request = request_for(NULL, 0, 5);
    request.ignore_eos = false;
    request.logit_biases = &bias;
    request.eos_tokens = &end;
    request.bans = request.choices = texts;
    request.stops = texts + 2;
    request.logit_bias_count = request.eos_token_count = request.ban_count = request.stop_count = 1;
    request.choice_count = 3;
    request.allowed_tokens = allow_all;
    request.beams = 2;
    MESH_TRY(mesh_task_generate(context, prompt, &request, &tasks[0]));
    run_until_idle(context);
    MESH_TRY(mesh_task_update(tasks[0])->status);
    const char *json = NULL;
    MESH_TRY(mesh_task_record(tasks[0], "tiny", identity, &json));
    MESH_TRY(mesh_record_parse(json, strlen(json), record));
    MESH_TRY(mesh_task_replay(context, *record, identity, NULL, &tasks[1]));
    run_until_idle(context);
    return mesh_task_update(tasks[1])->status;
}

START_TEST(each_failure_in_steering_is_an_error) {
    mesh_model *model = open_model(seeded_model_with_words("tiny"), NULL);
    mesh_context *context = open_context(model, (mesh_context_options){.threads = 1});
    const mesh_prompt_options options = {.size = sizeof options, .tokens = prompt_b(), .token_count = 3};
    mesh_prompt *prompt = NULL;
    ASSERT_OK(mesh_prompt_create(model, &options, &prompt));
    int errors = 0;
    for (long successes = 0, failed = true; failed; successes++) {
        mesh_task *tasks[2] = {NULL, NULL};
        mesh_record *record = NULL;
        faults_arm(successes, false);
        const mesh_status status = steer_and_replay(context, prompt, tasks, &record);
        failed = faults_disarm();
        ck_assert_msg(status == MESH_OK ? mesh_task_update(tasks[1])->verdict == MESH_VERDICT_SAME
                                        : failed && status == MESH_ERROR_MEMORY,
                      "allocation %ld: %s", successes, mesh_last_error());
        errors += status != MESH_OK;
        mesh_task_free(tasks[0]);
        mesh_task_free(tasks[1]);
        mesh_record_free(record);
        ck_assert_uint_eq(mesh_context_describe(context)->pages_in_use, 0);
    }
    ck_assert_int_gt(errors, 50);
    mesh_prompt_free(prompt);
    mesh_context_close(context);
    mesh_model_close(model);
}
END_TEST

START_TEST(producing_a_token_allocates_nothing_but_pages) {
    mesh_model *model = open_model(seeded_model("tiny", MESH_F32), NULL);
    mesh_context *context = open_context(model, (mesh_context_options){0});
    mesh_request request = request_for(prompt_b(), 3, 60);
    request.temperature = request.repeat_penalty = 1.1f;
    request.logprobs = true;
    mesh_sequence *sequence = NULL;
    ASSERT_OK(mesh_sequence_create(context, &sequence));
    ASSERT_OK(mesh_submit(sequence, &request));
    ASSERT_OK(mesh_step(context));
    faults_arm(0, true);
    for (int step = 1; step < 60; step++) {
        mesh_step(context);
    }
    ck_assert(!faults_disarm());
    ck_assert_uint_eq(mesh_sequence_result(sequence)->generated_count, 60);
    mesh_context_close(context);
    mesh_model_close(model);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("engine faults");
    TCase *cases = tcase_create("faults");
    tcase_add_loop_test(cases, each_failure_is_an_error_that_leaves_the_context_usable, 0, 3);
    tcase_add_test(cases, each_failure_in_steering_is_an_error);
    tcase_add_test(cases, producing_a_token_allocates_nothing_but_pages);
    suite_add_tcase(suite, cases);
    return run_suite(suite);
}
