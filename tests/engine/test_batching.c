/* A seeded property: whatever calls are made on a context, each request gets the bits of a lone run. */
#include <stdlib.h>

#include "ahead.h"
#include "engine/context.h"
#include "sightings.h"
#include "steerings.h"
#include "subject.h"

enum {
    SLOTS = 7,
    MAX_GIVEN = 500,
    MAX_STEPS = 40,
    VOCABULARY = 1000, /* both test models have at least these */
    ACTIONS = 150,
    MAX_SITES = 3,
    ADDED_VALUES = 8192
};

/* A sequence, and what the test expects of it. */
typedef struct slot {
    mesh_sequence *sequence;
    bool running; /* until mesh_poll has shown its end */
    size_t length_before;
    mesh_request request;
    int32_t tokens[2 * MAX_GIVEN + 1]; /* those before the request, then its own */
    size_t ready_when_polled;
    size_t patience; /* a blocking call cancels itself once it has generated so many tokens */
    sightings seen;
    mesh_site watches[MAX_SITES];
    mesh_edit edits[MAX_SITES]; /* often kept for the next request, and by forks */
    size_t edit_count;
    steering_lists steering;
} slot;

typedef struct world {
    uint64_t random;
    mesh_context *context;
    mesh_context *lone;
    int context_length;
    int longest; /* what the context length and the budget allow */
    slot slots[SLOTS];
    uint8_t classes[2][2 * VOCABULARY];
    float added[ADDED_VALUES];
    uint64_t groups;
    int checked;
    bool calm; /* few requests run at once, as drafting needs */
} world;

/* What all the mixes have met. */
static mesh_context_info totals;
static int finishes[MESH_FINISH_ERROR + 1];
static size_t rows_observed;
static int edited_requests;
static int searches;
static int slides;
static int callbacks;

static bool chance(world *w, int percent) {
    return random_between(&w->random, 1, 100) <= percent;
}

static void observe(void *user, const mesh_observation *observation) {
    sightings_add(user, observation);
}

static size_t length_of(const mesh_sequence *sequence) {
    size_t length = 0;
    mesh_sequence_tokens(sequence, &length);
    return length;
}

static void draw_settings(world *w, mesh_request *request) {
    request->logprobs = chance(w, 50);
    request->top_count = chance(w, 30) ? 3 : 0;
    request->token_class = chance(w, 20) ? w->classes[chance(w, 50)] : NULL;
    request->observer = chance(w, 6) ? observe : NULL;
    request->min_p = chance(w, 15) ? 0.1f : 0;
    static const char *const stops[] = {"abc", "dddd", "cabad", "bb"};
    request->stops = stops;
    request->stop_count = chance(w, 30) ? (size_t)random_between(&w->random, 1, 4) : 0;
    request->repeat_penalty = chance(w, 30) ? 1.3f : 1;
    request->temperature = chance(w, 60) ? 1.5f : 0;
    request->top_k = chance(w, 30) ? 20 : 0;
    request->top_p = chance(w, 30) ? 0.8f : 1;
    request->seed = random_next(&w->random);
    request->group = request->seed % w->groups;
    if (chance(w, 25)) {
        /* Flat enough that end-of-text comes now and then. */
        request->temperature = 50;
        request->ignore_eos = false;
    }
}

/* Somewhere in the first `length` positions, or everywhere if that is 0. */
static mesh_site draw_site(world *w, mesh_point last_point, int length) {
    const mesh_model_info *info = &w->context->model->info;
    const mesh_point point = (mesh_point)random_between(&w->random, 0, (int)last_point);
    const bool weighs = point == MESH_POINT_ATTENTION_WEIGHTS;
    mesh_site site = {point, MESH_ALL, MESH_ALL, 0, MESH_ALL};
    if (weighs || (point > MESH_POINT_EMBEDDING && point < MESH_POINT_FINAL_NORM && chance(w, 80))) {
        site.layer = random_between(&w->random, 0, info->layers - 1);
    }
    if (weighs || ((point == MESH_POINT_QKV || point == MESH_POINT_ATTENTION) && chance(w, 50))) {
        site.head = random_between(&w->random, 0, info->heads - 1);
    }
    if (length > 0) {
        site.first_position = random_between(&w->random, 0, length - 1);
        site.position_count = weighs || chance(w, 60) ? random_between(&w->random, 1, 6) : MESH_ALL;
    }
    return site;
}

static mesh_edit draw_edit(world *w, int length) {
    mesh_edit edit = {draw_site(w, MESH_POINT_LOGITS, length), 0.5f * (float)random_between(&w->random, 0, 3),
                      w->added + random_between(&w->random, 0, 99), 0};
    const mesh_columns columns = mesh_site_columns(mesh_model_config(w->context->model), edit.site);
    const int rows = chance(w, 30) ? 0 : chance(w, 50) ? 1 : mesh_max(1, edit.site.position_count);
    edit.add_count = (size_t)rows * (size_t)(columns.pieces * columns.length);
    return edit;
}

static void draw_sites(world *w, slot *s, int length) {
    if (length == 0 || chance(w, 50)) {
        s->edit_count = chance(w, 40) ? (size_t)random_between(&w->random, 1, MAX_SITES) : 0;
        for (size_t i = 0; i < s->edit_count; i++) {
            s->edits[i] = draw_edit(w, length);
        }
    }
    s->request.edits = s->edits;
    s->request.edit_count = s->edit_count;
    if (chance(w, 12)) {
        s->request.observer = observe;
        s->request.watches = s->watches;
        s->request.watch_count = (size_t)random_between(&w->random, 1, MAX_SITES);
        for (size_t i = 0; i < s->request.watch_count; i++) {
            s->watches[i] =
                draw_site(w, length > 0 ? MESH_POINT_ATTENTION_WEIGHTS : MESH_POINT_LOGITS, length);
        }
    }
}

/* Fills the slot's request, to follow `before` tokens, which must be fewer than the longest. */
static void draw_request(world *w, slot *s, int before) {
    const bool windowed = before == 0 && chance(w, 15);
    const int room = w->longest - before;
    const int given = !windowed && chance(w, 8) ? room
                                                : random_between(&w->random, 0,
                                                                 windowed        ? MAX_GIVEN
                                                                 : chance(w, 50) ? room
                                                                                 : 1);
    /* An empty sequence starts from a token that is not given. */
    const int room_for_steps = room - mesh_max(given, before == 0);
    const bool may_overrun = w->longest == w->context_length;
    const int steps =
        windowed || chance(w, 20)
            ? 0
            : random_between(&w->random, 0, may_overrun ? MAX_STEPS : mesh_min(MAX_STEPS, room_for_steps));
    /* Most prompts follow one of two texts, so that they share prefixes. */
    const int text = random_between(&w->random, 0, 1);
    const int departure = chance(w, 60) ? given : random_between(&w->random, 0, given);
    for (int i = before; i < before + given; i++) {
        s->tokens[i] =
            i - before < departure ? prompt_b()[i + text] : random_between(&w->random, 0, VOCABULARY - 1);
    }
    s->request = request_for(s->tokens + before, (size_t)given, (size_t)steps);
    draw_settings(w, &s->request);
    if (windowed || chance(w, 35)) {
        s->request.score_from = chance(w, 50) ? 0 : (size_t)random_between(&w->random, 0, given);
    }
    if (windowed) {
        s->request.window = (size_t)random_between(&w->random, 20, w->longest);
        s->request.stride = (size_t)random_between(&w->random, 20, (int)s->request.window);
    }
    draw_sites(w, s, windowed ? 0 : before + given + steps + 1);
    if (chance(w, 45)) {
        const bool may_slide = may_overrun && s->edit_count == 0 && before + given + steps > w->longest;
        draw_steering(&w->random, may_slide, &s->steering, &s->request);
    }
    s->request.user = &s->seen;
    s->length_before = (size_t)before;
}

/* Choices are refused if they do not suit the other settings. Returns false if there is none to drop. */
static bool drop_choice(mesh_request *request) {
    if (request->choice_count == 0) {
        return false;
    }
    request->choices++;
    request->choice_count--;
    return true;
}

static void submit(world *w, slot *s) {
    const int before = (int)length_of(s->sequence);
    if (before < w->longest) {
        draw_request(w, s, before);
        mesh_status status = mesh_submit(s->sequence, &s->request);
        while (status == MESH_ERROR_ARGUMENT && drop_choice(&s->request)) {
            status = mesh_submit(s->sequence, &s->request);
        }
        ASSERT_OK(status);
        s->running = true;
        s->ready_when_polled = mesh_sequence_result(s->sequence)->ready_count;
    }
}

static void assert_same_entries(const void *actual, const void *lone, size_t skipped, size_t count) {
    ck_assert((actual == NULL) == (lone == NULL));
    ck_assert(actual == NULL || memcmp(actual, (const char *)lone + skipped * 4, count * 4) == 0);
}

/* A request that ran to its end has been shown all that a lone run is, unless it followed other tokens. */
static void check_sightings(slot *s, sightings *alone, bool is_whole) {
    ck_assert(sightings_within(&s->seen, alone));
    ck_assert(!is_whole || sightings_within(alone, &s->seen));
    rows_observed += s->seen.count;
    sightings_clear(&s->seen);
    sightings_clear(alone);
}

/* Runs the whole sequence as one fresh request. A cancelled request must agree as far as it got. */
static void check_against_lone_run(world *w, slot *s, const mesh_result *actual) {
    const size_t before = s->length_before;
    sightings alone = {0};
    mesh_request whole = s->request;
    whole.tokens = s->tokens;
    whole.token_count += before;
    whole.score_from += whole.score_from != MESH_SCORE_NONE ? before : 0;
    whole.on_progress = NULL;
    whole.user = &alone;
    const mesh_result *lone = NULL;
    const mesh_status status = mesh_generate(w->lone, &whole, &lone);
    /* Steering may leave no token, or too few beams. */
    ck_assert_msg(lone != NULL && (status == MESH_OK || status == MESH_ERROR_ARGUMENT), "%s",
                  mesh_last_error());

    const size_t count = actual->ready_count;
    const size_t top = actual->top_count;
    if (actual->status != MESH_ERROR_CANCELLED) {
        ck_assert_int_eq(actual->finish, lone->finish);
        ck_assert_str_eq(actual->error, lone->error);
        ck_assert_uint_eq(before + count, lone->ready_count);
        ck_assert_uint_eq(actual->digest, lone->digest);
        ck_assert(actual->logprob == lone->logprob);
        ck_assert_uint_eq(actual->scored_count, lone->scored_count);
        ck_assert_str_eq(actual->text, lone->text);
    }
    check_sightings(s, &alone, before == 0 && actual->status == MESH_OK);
    finishes[actual->finish]++;
    edited_requests += whole.edit_count > 0;
    searches += whole.beams > 1 && actual->generated_count > 1;
    slides += whole.slide && before + count > (size_t)w->context_length + 1;
    callbacks += whole.allowed_tokens != NULL && actual->generated_count > 1;
    assert_same_entries(actual->tokens, lone->tokens, before, count);
    assert_same_entries(actual->logprobs, lone->logprobs, before, count);
    assert_same_entries(actual->entropies, lone->entropies, before, count);
    assert_same_entries(actual->class_logprobs, lone->class_logprobs, before, count);
    assert_same_entries(actual->ranks, lone->ranks, before, count);
    assert_same_entries(actual->choices, lone->choices, before, count);
    assert_same_entries(actual->top_tokens, lone->top_tokens, before * top, count * top);
    assert_same_entries(actual->top_logprobs, lone->top_logprobs, before * top, count * top);
    w->checked++;
}

/* The sequence holds the tokens from before its request, then the result's, but for those that slid out. */
static void check_tokens(slot *s, const mesh_result *result) {
    const size_t added = s->request.stride > 0 ? 0 : result->given_count + result->generated_count;
    size_t length = 0;
    const int32_t *tokens = mesh_sequence_tokens(s->sequence, &length);
    memcpy(s->tokens + s->length_before, result->tokens, added * sizeof *tokens);
    const size_t dropped = s->length_before + added - length;
    ck_assert(dropped == 0 || (s->request.slide && dropped < s->length_before + added));
    memmove(s->tokens, s->tokens + dropped, length * sizeof *tokens);
    ck_assert(length == 0 || memcmp(tokens, s->tokens, length * sizeof *tokens) == 0);
}

/* mesh_poll must return every sequence that has grown or finished. */
static void check_updates(world *w) {
    for (mesh_sequence *sequence = NULL; (sequence = mesh_poll(w->context)) != NULL;) {
        slot *s = w->slots;
        while (s < w->slots + SLOTS && s->sequence != sequence) {
            s++;
        }
        ck_assert(s < w->slots + SLOTS && s->running);
        const mesh_result *result = mesh_sequence_result(sequence);
        s->ready_when_polled = result->ready_count;
        if (result->finish != MESH_FINISH_NONE) {
            check_against_lone_run(w, s, result);
            check_tokens(s, result);
            s->running = false;
        }
    }
    uint64_t running = 0;
    bool all_shown = true;
    for (const slot *s = w->slots; s < w->slots + SLOTS; s++) {
        running += s->running;
        all_shown &= !s->running || mesh_sequence_result(s->sequence)->ready_count == s->ready_when_polled;
    }
    const mesh_context_info *info = mesh_context_describe(w->context);
    ck_assert(all_shown && info->running == running && info->pages_allocated <= info->page_budget);
}

static void fork_slot(const slot *from, slot *to) {
    ASSERT_OK(mesh_sequence_fork(from->sequence, &to->sequence));
    size_t length = 0;
    const int32_t *tokens = mesh_sequence_tokens(from->sequence, &length);
    ck_assert_uint_eq(length_of(to->sequence), length);
    for (size_t i = 0; i < length; i++) {
        to->tokens[i] = tokens[i];
    }
    memcpy(to->edits, from->edits, sizeof to->edits);
    to->edit_count = from->edit_count;
}

static void empty_slot(slot *s) {
    mesh_sequence_free(s->sequence);
    sightings_clear(&s->seen);
    *s = (slot){0};
}

/* Later checks show that these calls changed nothing. */
static void make_refused_calls(world *w, const slot *s) {
    const size_t length = length_of(s->sequence);
    const int32_t unknown[] = {1, -1};
    const mesh_request bad = request_for(unknown, 2, 1);
    const mesh_request too_long = request_for(prompt_b(), 1025, 1);
    const mesh_request beyond_budget = request_for(prompt_b(), (size_t)w->longest + 1, 1);
    ck_assert(mesh_submit(s->sequence, &bad) != MESH_OK);
    ck_assert(mesh_submit(s->sequence, w->longest < MAX_GIVEN ? &beyond_budget : &too_long) != MESH_OK);
    ck_assert_int_eq(mesh_sequence_rewind(s->sequence, s->running ? 0 : length + 1), MESH_ERROR_ARGUMENT);
    ck_assert_uint_eq(length_of(s->sequence), length);
}

static bool is_patient(void *user, const mesh_result *result) {
    const slot *s = (const slot *)((const char *)user - offsetof(slot, seen));
    return result->generated_count < s->patience;
}

/* The other requests advance beside it. */
static void make_blocking_call(world *w) {
    slot call = {.patience = (size_t)random_between(&w->random, 1, 2 * MAX_STEPS)};
    draw_request(w, &call, 0);
    call.request.on_progress = is_patient;
    if (chance(w, 15)) {
        mesh_context_interrupt(w->context);
    }
    const mesh_result *result = NULL;
    mesh_status status = mesh_generate(w->context, &call.request, &result);
    while (result == NULL && drop_choice(&call.request)) {
        status = mesh_generate(w->context, &call.request, &result);
    }
    ck_assert_msg(result != NULL && status == result->status, "%s", mesh_last_error());
    check_against_lone_run(w, &call, result);
}

static void act(world *w) {
    slot *s = &w->slots[random_between(&w->random, 0, SLOTS - 1)];
    const slot *other = &w->slots[random_between(&w->random, 0, SLOTS - 1)];
    if (s->sequence == NULL && other->sequence != NULL && chance(w, 50)) {
        fork_slot(other, s);
    } else if (s->sequence == NULL) {
        ASSERT_OK(mesh_sequence_create(w->context, &s->sequence));
    } else if (chance(w, s->running ? 5 : 30)) {
        empty_slot(s);
    } else if (chance(w, 5)) {
        make_refused_calls(w, s);
    } else if (chance(w, 3)) {
        make_blocking_call(w);
    } else if (s->running && chance(w, 5)) {
        mesh_sequence_cancel(s->sequence);
    } else if (!s->running && chance(w, 50)) {
        ASSERT_OK(mesh_sequence_rewind(s->sequence,
                                       (size_t)random_between(&w->random, 0, (int)length_of(s->sequence))));
    }
    if (s->sequence != NULL && !s->running && chance(w, 80)) {
        submit(w, s);
    }
    check_updates(w);
    for (int steps = random_between(&w->random, 0, w->calm ? 12 : 4); steps > 0; steps--) {
        ASSERT_OK(mesh_step(w->context));
        if (steps == 1 || chance(w, 70)) {
            check_updates(w);
        }
    }
}

START_TEST(any_mix_gives_the_bits_of_a_lone_run) {
    world *w = calloc(1, sizeof *w);
    ck_assert_ptr_nonnull(w);
    w->random = (uint64_t)_i;
    w->groups = _i % 7 < 3 ? 1 : (uint64_t)_i % 7;
    for (int i = 0; i < 2 * VOCABULARY; i++) {
        w->classes[0][i] = chance(w, 50);
        w->classes[1][i] = chance(w, 10);
    }
    for (int i = 0; i < ADDED_VALUES; i++) {
        w->added[i] = (float)random_between(&w->random, -100, 100) / 200;
    }
    mesh_model_options plain = {.size = sizeof plain, .precision = _i % 4 == 3 ? "q8" : "f32"};
    plain.sparse = _i % 5 == 2;
    plain.sparse_pages = plain.sparse;
    plain.precision = !plain.sparse && (_i % 4 == 1 || _i % 8 == 6) ? "i8" : plain.precision;
    mesh_model_options tested = subject;
    tested.precision = plain.precision;
    tested.sparse = plain.sparse;
    tested.sparse_pages = plain.sparse_pages;
    w->calm = _i % 3 == 1;
    tested.draft = w->calm || _i % 6 == 0 ? "auto" : "none";
    const char *folder = seeded_model_with_words(plain.sparse ? "long" : _i % 4 == 2 ? "odd" : "tiny");
    mesh_model *model = open_model(folder, &tested);
    if (chance(w, 50)) {
        run_ahead(model);
    }
    mesh_model *on_cpu = open_model(folder, &plain);
    const mesh_model_info *info = mesh_model_describe(model);
    const int pages = _i == 0 ? 5 : chance(w, 70) ? random_between(&w->random, plain.sparse ? 6 : 1, 9) : 100;
    w->context_length = info->context_length;
    w->longest = mesh_min(mesh_min(info->context_length, MAX_GIVEN), pages * MESH_PAGE);
    mesh_context_options options = {.cache_bytes = (uint64_t)pages * info->page_bytes};
    options.threads = random_between(&w->random, 1, 3);
    options.max_rows = chance(w, 60) ? random_between(&w->random, 3, 100) : 600;
    options.max_sequences = chance(w, 30) ? random_between(&w->random, 1, 4) : SLOTS;
    options.prefix_pages = random_between(&w->random, -1, 8);
    w->context = open_context(model, options);
    w->context->planner.ignores_time = true;
    w->lone = open_context(on_cpu, (mesh_context_options){.threads = 1, .prefix_pages = -1});

    for (int action = 0; action < ACTIONS; action++) {
        act(w);
    }
    run_until_idle(w->context);
    check_updates(w);
    for (slot *s = w->slots; s < w->slots + SLOTS; s++) {
        ck_assert(!s->running);
        empty_slot(s);
    }
    ck_assert_int_gt(w->checked, 0);
    ck_assert_uint_eq(mesh_context_describe(w->context)->pages_in_use, 0);
    totals.evictions += mesh_context_describe(w->context)->evictions;
    totals.rows_reused += mesh_context_describe(w->context)->rows_reused;
    totals.guesses += mesh_context_describe(w->context)->guesses;
    totals.right_guesses += mesh_context_describe(w->context)->right_guesses;
    mesh_context_close(w->context);
    mesh_context_close(w->lone);
    mesh_model_close(model);
    mesh_model_close(on_cpu);
    free(w);
}
END_TEST

START_TEST(the_mixes_met_evictions_prefix_hits_guesses_and_stops) {
    ck_assert_uint_gt(totals.evictions, 0);
    ck_assert_uint_gt(totals.rows_reused, 0);
    ck_assert_uint_gt(totals.right_guesses, 0);
    ck_assert_uint_gt(totals.guesses, totals.right_guesses);
    ck_assert_uint_gt(rows_observed, 0);
    ck_assert_int_gt(edited_requests, 0);
    ck_assert_msg(searches > 0 && slides > 0 && callbacks > 0, "%d searches, %d slides and %d callbacks",
                  searches, slides, callbacks);
    ck_assert(finishes[MESH_FINISH_STOP] > 0 && finishes[MESH_FINISH_ERROR] > 0);
}
END_TEST

START_TEST(scoring_a_generated_text_repeats_its_numbers) {
    enum {
        PROMPT = 140,
        STEPS = 50
    };
    mesh_model *model = open_model(seeded_model("odd", MESH_F32), &subject);
    mesh_context *context = open_context(model, (mesh_context_options){.prefix_pages = _i == 0 ? -1 : 0});
    mesh_request request = request_for(prompt_b(), PROMPT, STEPS);
    request.temperature = 1.2f;
    request.repeat_penalty = 1.2f;
    request.logprobs = true;
    mesh_sequence *sequence = NULL;
    ASSERT_OK(mesh_sequence_create(context, &sequence));
    ASSERT_OK(mesh_submit(sequence, &request));
    run_until_idle(context);
    const mesh_result *generated = mesh_sequence_result(sequence);

    request.tokens = generated->tokens;
    request.token_count = PROMPT + STEPS;
    request.score_from = PROMPT;
    const mesh_result *scored = NULL;
    ASSERT_OK(mesh_score(context, &request, &scored));
    ck_assert_uint_eq(mesh_context_describe(context)->rows_reused, _i == 0 ? 0 : 128);
    ck_assert_uint_eq(scored->digest, generated->digest);
    ck_assert_uint_eq(scored->scored_count, STEPS);
    assert_same_entries(scored->logprobs, generated->logprobs, 0, PROMPT + STEPS);
    assert_same_entries(scored->choices + PROMPT, generated->tokens, PROMPT, STEPS);
    mesh_context_close(context);
    mesh_model_close(model);
}
END_TEST

/* The second argument is the number of mixes, and the third the seed of the first. A failure names its seed
 * after the name of the test. */
int main(int argc, char **argv) {
    const int mixes = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 30;
    const int first = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    Suite *suite = suite_create("batching");
    TCase *cases = tcase_create("properties");
    tcase_add_loop_test(cases, any_mix_gives_the_bits_of_a_lone_run, first, first + mixes);
    tcase_add_test(cases, the_mixes_met_evictions_prefix_hits_guesses_and_stops);
    tcase_add_loop_test(cases, scoring_a_generated_text_repeats_its_numbers, 0, 2);
    suite_add_tcase(suite, cases);
    return run_on_subject(argc, argv, suite);
}
