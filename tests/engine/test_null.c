/* Gives NULL for each pointer of each public call, with the other arguments valid. build/test_headers.py
 * checks that none is left out. */
#include "subject.h"

#define ASSERT_REFUSED(call) ASSERT_FAILS(call, MESH_ERROR_ARGUMENT, " is NULL")

static const char *folder;
static mesh_model *model;
static mesh_context *context;
static mesh_prompt *prompt;
static mesh_request request;
static char identity[33];

static void open_all(void) {
    folder = seeded_model_with_words("tiny");
    model = open_model(folder, NULL);
    context = open_context(model, (mesh_context_options){.threads = 1, .trace_events = 8});
    mesh_prompt_options options;
    mesh_prompt_options_init(&options, sizeof options);
    options.text = "abc";
    ASSERT_OK(mesh_prompt_create(model, &options, &prompt));
    ASSERT_OK(mesh_model_identity(model, identity));
    request = request_for(prompt_b(), 3, 2);
}

static void close_all(void) {
    mesh_prompt_free(prompt);
    mesh_context_close(context);
    mesh_model_close(model);
}

static void assert_succeeds(mesh_task *task) {
    while (!mesh_task_update(task)->finished) {
        ASSERT_OK(mesh_step(context));
    }
    ck_assert_int_eq(mesh_task_update(task)->status, MESH_OK);
}

static void finish(mesh_task *task) {
    assert_succeeds(task);
    mesh_task_free(task);
}

START_TEST(calls_that_accept_null_do_nothing) {
    ASSERT_REFUSED(mesh_step(NULL));
    mesh_model_options_init(NULL, sizeof(mesh_model_options));
    mesh_context_options_init(NULL, sizeof(mesh_context_options));
    mesh_prompt_options_init(NULL, sizeof(mesh_prompt_options));
    mesh_request_init(NULL, sizeof(mesh_request));
    mesh_model_close(NULL);
    mesh_context_close(NULL);
    mesh_context_interrupt(NULL);
    mesh_sequence_cancel(NULL);
    mesh_sequence_free(NULL);
    mesh_tokenizer_close(NULL);
    mesh_encoding_free(NULL);
    mesh_prompt_free(NULL);
    mesh_task_free(NULL);
    mesh_samples_free(NULL);
    mesh_record_free(NULL);
    mesh_zip_close(NULL);
    ck_assert_str_eq(mesh_last_error(), "context is NULL");
}
END_TEST

START_TEST(models) {
    char path[4096];
    ASSERT_REFUSED(mesh_model_find(NULL, path, sizeof path));
    ASSERT_REFUSED(mesh_model_find(folder, NULL, sizeof path));
    mesh_model *opened = model;
    ASSERT_REFUSED(mesh_model_open(NULL, NULL, &opened));
    ck_assert_ptr_null(opened);
    ASSERT_REFUSED(mesh_model_open(folder, NULL, NULL));
    ck_assert_ptr_null(mesh_model_describe(NULL));
    const mesh_tokenizer *tokenizer = NULL;
    ASSERT_REFUSED(mesh_model_tokenizer(NULL, &tokenizer));
    ASSERT_REFUSED(mesh_model_tokenizer(model, NULL));
    ASSERT_REFUSED(mesh_model_identity(NULL, identity));
    ASSERT_REFUSED(mesh_model_identity(model, NULL));
    size_t size = 0;
    ASSERT_REFUSED(mesh_choose_windows(NULL, &size, &size));
    ASSERT_REFUSED(mesh_choose_windows(model, NULL, &size));
    ASSERT_REFUSED(mesh_choose_windows(model, &size, NULL));
}
END_TEST

START_TEST(tokenizers) {
    mesh_tokenizer *tokenizer = NULL;
    ASSERT_REFUSED(mesh_tokenizer_open(NULL, &tokenizer));
    ASSERT_REFUSED(mesh_tokenizer_open(folder, NULL));
    ASSERT_OK(mesh_tokenizer_open(folder, &tokenizer));
    mesh_encoding *encoding = NULL;
    ASSERT_REFUSED(mesh_tokenize(NULL, "a", 1, 0, &encoding));
    ASSERT_REFUSED(mesh_tokenize(tokenizer, NULL, 1, 0, &encoding));
    ASSERT_REFUSED(mesh_tokenize(tokenizer, "a", 1, 0, NULL));
    ASSERT_OK(mesh_tokenize(tokenizer, NULL, 0, 0, &encoding));
    ck_assert_uint_eq(encoding->count, 0);
    ck_assert_uint_eq(mesh_tokenizer_size(NULL), 0);
    ck_assert(!mesh_token_is_special(NULL, 0));
    size_t length = 9;
    ck_assert(mesh_token_bytes(NULL, 0, &length) != NULL && length == 0);
    ck_assert_int_eq(*mesh_token_bytes(tokenizer, 0, NULL), 'a');
    const int32_t tokens[] = {0, 1};
    char text[4];
    ck_assert_uint_eq(mesh_detokenize(NULL, tokens, 2, text, sizeof text), 0);
    ck_assert_uint_eq(mesh_detokenize(tokenizer, NULL, 2, text, sizeof text), 0);
    ck_assert_uint_eq(mesh_detokenize(tokenizer, tokens, 2, NULL, sizeof text), 2);
    mesh_encoding_free(encoding);
    mesh_tokenizer_close(tokenizer);
}
END_TEST

START_TEST(contexts) {
    mesh_context *opened = context;
    ASSERT_REFUSED(mesh_context_open(NULL, NULL, &opened));
    ck_assert_ptr_null(opened);
    ASSERT_REFUSED(mesh_context_open(model, NULL, NULL));
    ASSERT_OK(mesh_context_open(model, NULL, &opened));
    mesh_context_close(opened);
    ck_assert_ptr_null(mesh_context_describe(NULL));
    ck_assert_ptr_null(mesh_poll(NULL));
    size_t count = 9;
    ck_assert(mesh_context_take_trace(NULL, &count) == NULL && count == 0);
    digest_of(context, &request);
    ck_assert_ptr_nonnull(mesh_context_take_trace(context, NULL)->operation);
}
END_TEST

START_TEST(sequences) {
    mesh_sequence *sequence = NULL;
    ASSERT_REFUSED(mesh_sequence_create(NULL, &sequence));
    ASSERT_REFUSED(mesh_sequence_create(context, NULL));
    ASSERT_OK(mesh_sequence_create(context, &sequence));
    mesh_sequence *copy = sequence;
    ASSERT_REFUSED(mesh_sequence_fork(NULL, &copy));
    ck_assert_ptr_null(copy);
    ASSERT_REFUSED(mesh_sequence_fork(sequence, NULL));
    ASSERT_REFUSED(mesh_sequence_rewind(NULL, 0));
    ASSERT_REFUSED(mesh_submit(NULL, &request));
    ASSERT_REFUSED(mesh_submit(sequence, NULL));
    ASSERT_OK(mesh_submit(sequence, &request));
    size_t length = 9;
    ck_assert(mesh_sequence_tokens(NULL, &length) == NULL && length == 0);
    ck_assert_int_eq(*mesh_sequence_tokens(sequence, NULL), prompt_b()[0]);
    ck_assert_ptr_null(mesh_sequence_result(NULL));
}
END_TEST

START_TEST(blocking_calls) {
    const mesh_result *result = NULL;
    ASSERT_REFUSED(mesh_generate(NULL, &request, &result));
    ASSERT_REFUSED(mesh_generate(context, NULL, &result));
    ASSERT_REFUSED(mesh_generate(context, &request, NULL));
    ASSERT_REFUSED(mesh_score(NULL, &request, &result));
    ASSERT_REFUSED(mesh_score(context, NULL, &result));
    ASSERT_REFUSED(mesh_score(context, &request, NULL));
    ASSERT_REFUSED(mesh_evaluate(NULL, prompt_b(), 1, NULL, NULL));
    ASSERT_REFUSED(mesh_evaluate(context, NULL, 1, NULL, NULL));
    ASSERT_OK(mesh_evaluate(context, NULL, 0, NULL, NULL));
    ASSERT_OK(mesh_evaluate(context, prompt_b(), 1, NULL, NULL));
}
END_TEST

START_TEST(prompts) {
    mesh_prompt *made = NULL;
    ASSERT_REFUSED(mesh_prompt_create(NULL, NULL, &made));
    ASSERT_REFUSED(mesh_prompt_create(model, NULL, NULL));
    ASSERT_OK(mesh_prompt_create(model, NULL, &made));
    ASSERT_REFUSED(mesh_prompt_fit(NULL, made, 1, 0));
    ASSERT_REFUSED(mesh_prompt_fit(model, NULL, 1, 0));
    mesh_prompt_free(made);
}
END_TEST

START_TEST(tasks) {
    mesh_task *task = NULL;
    ASSERT_REFUSED(mesh_task_generate(NULL, prompt, NULL, &task));
    ASSERT_REFUSED(mesh_task_generate(context, NULL, NULL, &task));
    ASSERT_REFUSED(mesh_task_generate(context, prompt, NULL, NULL));
    ASSERT_OK(mesh_task_generate(context, prompt, NULL, &task));
    finish(task);
    ASSERT_REFUSED(mesh_task_score(NULL, prompt, NULL, &task));
    ASSERT_REFUSED(mesh_task_score(context, NULL, NULL, &task));
    ASSERT_REFUSED(mesh_task_score(context, prompt, NULL, NULL));
    ASSERT_OK(mesh_task_score(context, prompt, NULL, &task));
    finish(task);
    ASSERT_REFUSED(mesh_task_score_words(NULL, prompt, NULL, &task));
    ASSERT_REFUSED(mesh_task_score_words(context, NULL, NULL, &task));
    ASSERT_REFUSED(mesh_task_score_words(context, prompt, NULL, NULL));
    ASSERT_OK(mesh_task_score_words(context, prompt, NULL, &task));
    finish(task);
    ck_assert_ptr_null(mesh_task_update(NULL));
}
END_TEST

START_TEST(inspecting) {
    const mesh_site site = {MESH_POINT_EMBEDDING, MESH_ALL, MESH_ALL, 0, MESH_ALL};
    request.watches = &site;
    request.watch_count = 1;
    mesh_task *task = NULL;
    ASSERT_REFUSED(mesh_task_inspect(NULL, prompt, &request, &task));
    ASSERT_REFUSED(mesh_task_inspect(context, NULL, &request, &task));
    ASSERT_REFUSED(mesh_task_inspect(context, prompt, NULL, &task));
    ASSERT_REFUSED(mesh_task_inspect(context, prompt, &request, NULL));
    ASSERT_REFUSED(mesh_task_embed(NULL, prompt, NULL, -1, MESH_POOLING_MEAN, &task));
    ASSERT_REFUSED(mesh_task_embed(context, NULL, NULL, -1, MESH_POOLING_MEAN, &task));
    ASSERT_REFUSED(mesh_task_embed(context, prompt, NULL, -1, MESH_POOLING_MEAN, NULL));
    ASSERT_OK(mesh_task_embed(context, prompt, NULL, -1, MESH_POOLING_MEAN, &task));
    finish(task);
    ASSERT_REFUSED(mesh_task_classify(NULL, prompt, NULL, &task));
    ASSERT_REFUSED(mesh_task_classify(context, NULL, NULL, &task));
    ASSERT_REFUSED(mesh_task_classify(context, prompt, NULL, NULL));
    float value = 0;
    ASSERT_REFUSED(mesh_unembed(NULL, &value, 0, &value));
    ASSERT_REFUSED(mesh_unembed(context, NULL, 1, &value));
    ASSERT_REFUSED(mesh_unembed(context, &value, 1, NULL));
    ASSERT_OK(mesh_unembed(context, NULL, 0, NULL));
}
END_TEST

START_TEST(samples) {
    mesh_samples *made = NULL;
    ASSERT_REFUSED(mesh_samples_create(NULL, prompt, NULL, &made));
    ASSERT_REFUSED(mesh_samples_create(context, NULL, NULL, &made));
    ASSERT_REFUSED(mesh_samples_create(context, prompt, NULL, NULL));
    ASSERT_OK(mesh_samples_create(context, prompt, NULL, &made));
    ck_assert(!mesh_samples_ready(NULL));
    mesh_task *task = NULL;
    ASSERT_REFUSED(mesh_samples_start(NULL, 0, NULL, &task));
    ASSERT_REFUSED(mesh_samples_start(made, 0, NULL, NULL));
    ASSERT_OK(mesh_samples_start(made, 0, NULL, &task));
    finish(task);
    mesh_samples_free(made);
}
END_TEST

START_TEST(records) {
    const mesh_request settings = request_for(NULL, 0, 2);
    mesh_task *task = NULL;
    ASSERT_OK(mesh_task_generate(context, prompt, &settings, &task));
    assert_succeeds(task);
    const char *json = NULL;
    ASSERT_REFUSED(mesh_task_record(NULL, "tiny", identity, &json));
    ASSERT_REFUSED(mesh_task_record(task, NULL, identity, &json));
    ASSERT_REFUSED(mesh_task_record(task, "tiny", NULL, &json));
    ASSERT_REFUSED(mesh_task_record(task, "tiny", identity, NULL));
    ASSERT_REFUSED(mesh_task_record_parts(NULL, "tiny", identity, MESH_RECORD_RUN, &json));
    ASSERT_REFUSED(mesh_task_record_parts(task, NULL, identity, MESH_RECORD_RUN, &json));
    ASSERT_REFUSED(mesh_task_record_parts(task, "tiny", NULL, MESH_RECORD_RUN, &json));
    ASSERT_REFUSED(mesh_task_record_parts(task, "tiny", identity, MESH_RECORD_RUN, NULL));
    ASSERT_OK(mesh_task_record(task, "tiny", identity, &json));
    mesh_record *record = NULL;
    ASSERT_REFUSED(mesh_record_parse(NULL, 0, &record));
    ASSERT_REFUSED(mesh_record_parse(json, strlen(json), NULL));
    ASSERT_OK(mesh_record_parse(json, strlen(json), &record));
    mesh_task_free(task);
    ASSERT_REFUSED(mesh_task_replay(NULL, record, identity, NULL, &task));
    ASSERT_REFUSED(mesh_task_replay(context, NULL, identity, NULL, &task));
    ASSERT_REFUSED(mesh_task_replay(context, record, NULL, NULL, &task));
    ASSERT_REFUSED(mesh_task_replay(context, record, identity, NULL, NULL));
    ASSERT_OK(mesh_task_replay(context, record, identity, NULL, &task));
    finish(task);
    mesh_record_free(record);
}
END_TEST

START_TEST(compression) {
    const mesh_model_options options = {.size = sizeof options, .precision = "i8"};
    mesh_model *i8_model = open_model(folder, &options);
    mesh_context *i8_context = open_context(i8_model, (mesh_context_options){.threads = 1});
    mesh_zip *zip = NULL;
    const mesh_zip_state *state = NULL;
    ASSERT_REFUSED(mesh_zip_open(NULL, MESH_ZIP_COMPRESS, &zip));
    ASSERT_REFUSED(mesh_zip_open(i8_context, MESH_ZIP_COMPRESS, NULL));
    ASSERT_OK(mesh_zip_open(i8_context, MESH_ZIP_COMPRESS, &zip));
    ASSERT_REFUSED(mesh_zip_feed(NULL, "a", 1, true));
    ASSERT_REFUSED(mesh_zip_feed(zip, NULL, 1, true));
    ASSERT_OK(mesh_zip_feed(zip, NULL, 0, true));
    ASSERT_REFUSED(mesh_zip_advance(NULL, &state));
    ASSERT_REFUSED(mesh_zip_advance(zip, NULL));
    ASSERT_OK(mesh_zip_advance(zip, &state));
    mesh_zip_close(zip);
    mesh_context_close(i8_context);
    mesh_model_close(i8_model);
}
END_TEST

int main(int argc, char **argv) {
    Suite *suite = suite_create("null");
    TCase *cases = tcase_create("arguments");
    tcase_add_checked_fixture(cases, open_all, close_all);
    tcase_add_test(cases, calls_that_accept_null_do_nothing);
    tcase_add_test(cases, models);
    tcase_add_test(cases, tokenizers);
    tcase_add_test(cases, contexts);
    tcase_add_test(cases, sequences);
    tcase_add_test(cases, blocking_calls);
    tcase_add_test(cases, prompts);
    tcase_add_test(cases, tasks);
    tcase_add_test(cases, inspecting);
    tcase_add_test(cases, samples);
    tcase_add_test(cases, records);
    tcase_add_test(cases, compression);
    suite_add_tcase(suite, cases);
    return run_on_subject(argc, argv, suite);
}
