/* What only C can see of steering. Its definitions are checked in tests/python/test_steering.py, and its
 * independence of the batch in test_batching.c. */
#include <math.h>

#include "ahead.h"
#include "engine/context.h"
#include "subject.h"

enum {
    VOCABULARY = 1000
};

static mesh_model *model;
static mesh_context *context;

static void open_tiny(void) {
    model = open_model(seeded_model_with_words("tiny"), &subject);
    context = open_context(model, (mesh_context_options){.threads = 1});
}

static void close_tiny(void) {
    mesh_context_close(context);
    mesh_model_close(model);
}

static void ignore(void *user, const mesh_observation *observation) {
    (void)user;
    (void)observation;
}

/* Changes a good request by these assignments to `r`, and expects a refusal with that text. */
#define ASSERT_REFUSED(text, ...)                                                                            \
    do {                                                                                                     \
        mesh_request r = request_for(prompt_b(), 3, 5);                                                      \
        __VA_ARGS__;                                                                                         \
        assert_refused(&r, text);                                                                            \
    } while (0)

static void assert_refused(const mesh_request *request, const char *text) {
    const mesh_result *result = NULL;
    ck_assert(mesh_generate(context, request, &result) != MESH_OK && result == NULL);
    ck_assert_msg(strstr(mesh_last_error(), text) != NULL, "%s", mesh_last_error());
}

START_TEST(bad_settings_are_refused_by_name) {
    const mesh_logit_bias biases[] = {{5, 1}, {5, 2}, {VOCABULARY, 1}, {6, NAN}, {6, INFINITY}};
    const char *const texts[] = {"a", "", NULL};
    const int32_t ids[] = {1, -1};
    const mesh_edit edit = {{MESH_POINT_EMBEDDING, MESH_ALL, MESH_ALL, 1, MESH_ALL}, 0, NULL, 0};
    ASSERT_REFUSED("logit_biases is NULL", r.logit_bias_count = 1);
    ASSERT_REFUSED("token 5 has more than one logit bias", r.logit_biases = biases, r.logit_bias_count = 2);
    ASSERT_REFUSED("id 1000, outside", r.logit_biases = biases + 2, r.logit_bias_count = 1);
    ASSERT_REFUSED("must be finite", r.logit_biases = biases + 3, r.logit_bias_count = 1);
    ASSERT_REFUSED("must be finite", r.logit_biases = biases + 4, r.logit_bias_count = 1);
    ASSERT_REFUSED("bans is NULL", r.ban_count = 1);
    ASSERT_REFUSED("the most is 4096", r.bans = texts, r.ban_count = SIZE_MAX);
    ASSERT_REFUSED("banned text must not be empty", r.bans = texts, r.ban_count = 2);
    ASSERT_REFUSED("choice must not be empty", r.choices = texts + 2, r.choice_count = 1);
    ASSERT_REFUSED("ignore_eos is set", r.choices = texts, r.choice_count = 1);
    ASSERT_REFUSED("ignore_eos would", r.eos_tokens = ids, r.eos_token_count = 1);
    ASSERT_REFUSED("id -1, outside", r.eos_tokens = ids, r.eos_token_count = 2, r.ignore_eos = false);
    ASSERT_REFUSED("presence_penalty", r.presence_penalty = NAN);
    ASSERT_REFUSED("frequency_penalty", r.frequency_penalty = INFINITY);
    ASSERT_REFUSED("no_repeat_ngram", r.no_repeat_ngram = -1);
    ASSERT_REFUSED("beams", r.beams = 0);
    ASSERT_REFUSED("beams", r.beams = MESH_MAX_BEAMS + 1);
    ASSERT_REFUSED("beam_rank", r.beams = 2, r.beam_rank = 2);
    ASSERT_REFUSED("length_penalty", r.length_penalty = 5);
    ASSERT_REFUSED("does not sample", r.beams = 2, r.temperature = 1);
    ASSERT_REFUSED("cannot slide", r.beams = 2, r.slide = true);
    ASSERT_REFUSED("cannot be observed", r.beams = 2, r.observer = ignore);
    ASSERT_REFUSED("cannot be observed", r.slide = true, r.observer = ignore);
    ASSERT_REFUSED("at most 1048576 steps", r.slide = true, r.steps = SIZE_MAX);
    ASSERT_REFUSED("cover them all", r.slide = true, r.edits = &edit, r.edit_count = 1);
}
END_TEST

START_TEST(a_request_of_an_earlier_size_is_not_steered) {
    mesh_request request = request_for(prompt_b(), 120, 20);
    const uint64_t plain = digest_of(context, &request);
    request.size = offsetof(mesh_request, logit_biases);
    memset((char *)&request + request.size, 0xff, sizeof request - request.size);
    ck_assert_uint_eq(digest_of(context, &request), plain);
}
END_TEST

static bool count_up(void *user, const int32_t *generated, size_t count, uint8_t *allowed) {
    size_t *calls = user;
    ck_assert_uint_eq(count, (*calls)++);
    ck_assert(memchr(allowed, 1, VOCABULARY) == NULL &&
              (count == 0 || generated[count - 1] == (int)count - 1));
    allowed[count] = 1;
    return count < 30;
}

START_TEST(the_callback_is_asked_once_for_each_token_and_may_cancel) {
    run_ahead(model);
    size_t calls = 0;
    mesh_request request = request_for(prompt_b(), 70, _i == 0 ? 30 : 40);
    request.allowed_tokens = count_up;
    request.user = &calls;
    const mesh_result *result = NULL;
    ck_assert_int_eq(mesh_generate(context, &request, &result), _i == 0 ? MESH_OK : MESH_ERROR_CANCELLED);
    ck_assert_uint_eq(result->generated_count, 30);
    ck_assert_uint_eq(calls, 30 + (size_t)_i);
}
END_TEST

/* The GPU's speed depends on this. */
START_TEST(biases_bans_and_penalties_keep_the_device_a_step_ahead) {
    run_ahead(model);
    mesh_request request = request_for(prompt_b(), 3, 20);
    request.logit_biases = &(mesh_logit_bias){5, 1};
    request.bans = (const char *const[]){"abcdabcdabcdabcd"};
    request.logit_bias_count = request.ban_count = 1;
    request.no_repeat_ngram = 2;
    request.frequency_penalty = 1;
    mesh_sequence *sequence = NULL;
    ASSERT_OK(mesh_sequence_create(context, &sequence));
    ASSERT_OK(mesh_submit(sequence, &request));
    for (int step = 1; step < 20; step++) {
        ASSERT_OK(mesh_step(context));
        ck_assert_int_eq(context->pending_count, 1);
    }
}
END_TEST

START_TEST(beams_share_their_steps_and_their_prompt) {
    mesh_request request = request_for(prompt_b(), 2 * MESH_PAGE, 10);
    request.beams = 4;
    digest_of(context, &request);
    const mesh_context_info *info = mesh_context_describe(context);
    ck_assert_uint_eq(info->steps, 10);
    ck_assert_uint_eq(info->rows_computed, 2 * MESH_PAGE + 9 * 4);
    ck_assert_uint_eq(info->pages_allocated, 2 + 4);
}
END_TEST

START_TEST(the_most_beams_need_only_one_page_and_one_row) {
    mesh_request request = request_for(prompt_b(), 5, 4);
    request.beams = MESH_MAX_BEAMS;
    mesh_context *cramped = open_context(
        model, (mesh_context_options){.threads = 1, .max_rows = 1, .cache_bytes = model->info.page_bytes});
    ck_assert_uint_eq(digest_of(cramped, &request), digest_of(context, &request));
    mesh_context_close(cramped);
}
END_TEST

START_TEST(sequences_wait_when_a_step_has_no_room_for_their_adjustments) {
    enum {
        SEQUENCES = 64
    };
    static mesh_logit_bias biases[VOCABULARY];
    for (int token = 0; token < VOCABULARY; token++) {
        biases[token] = (mesh_logit_bias){token, (float)(token * 7 % 11)};
    }
    mesh_request request = request_for(prompt_b(), 1, 3);
    request.logit_biases = biases;
    request.logit_bias_count = VOCABULARY;
    mesh_context *crowded =
        open_context(model, (mesh_context_options){.threads = 1, .max_sequences = SEQUENCES});
    mesh_sequence *sequences[SEQUENCES];
    for (int i = 0; i < SEQUENCES; i++) {
        ASSERT_OK(mesh_sequence_create(crowded, &sequences[i]));
        ASSERT_OK(mesh_submit(sequences[i], &request));
    }
    run_until_idle(crowded);
    ck_assert_uint_gt(mesh_context_describe(crowded)->steps, 3);
    const uint64_t alone = digest_of(context, &request);
    for (int i = 0; i < SEQUENCES; i++) {
        ck_assert_uint_eq(mesh_sequence_result(sequences[i])->digest, alone);
    }
    mesh_context_close(crowded);
}
END_TEST

int main(int argc, char **argv) {
    Suite *suite = suite_create("steering");
    TCase *cases = tcase_create("steering");
    tcase_add_checked_fixture(cases, open_tiny, close_tiny);
    tcase_add_test(cases, bad_settings_are_refused_by_name);
    tcase_add_test(cases, a_request_of_an_earlier_size_is_not_steered);
    tcase_add_loop_test(cases, the_callback_is_asked_once_for_each_token_and_may_cancel, 0, 2);
    tcase_add_test(cases, biases_bans_and_penalties_keep_the_device_a_step_ahead);
    tcase_add_test(cases, beams_share_their_steps_and_their_prompt);
    tcase_add_test(cases, the_most_beams_need_only_one_page_and_one_row);
    tcase_add_test(cases, sequences_wait_when_a_step_has_no_room_for_their_adjustments);
    suite_add_tcase(suite, cases);
    return run_on_subject(argc, argv, suite);
}
