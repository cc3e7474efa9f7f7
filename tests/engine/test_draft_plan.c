/* The planner of drafts, on simulated machines whose costs and odds it does not know. */
#include "engine/draft_plan.h"
#include "support/runner.h"

typedef struct machine {
    double model_cost; /* in plain steps; 0 for a GPU, which has no draft model */
    double check_cost; /* of any guesses at all */
    double guess_cost;
    int percent_right;
    int repeat_length;
    double least_speedup;
} machine;

static double speedup_on(machine m, int tokens) {
    mesh_draft_planner planner = {0};
    uint64_t random = 7;
    double time = 0;
    for (int made = 0; made < tokens;) {
        const mesh_draft_chance chance = {.sequences = 1,
                                          .most_guesses = tokens - made - 1,
                                          .repeat_length = m.repeat_length,
                                          .has_model = m.model_cost > 0,
                                          .runs_ahead = m.model_cost == 0,
                                          .steps = tokens};
        const mesh_draft_choice choice = mesh_draft_choose(&planner, chance);
        ck_assert_int_le(choice.guesses, chance.most_guesses);
        mesh_draft_outcome outcome = {.sequences = 1, .guesses = choice.guesses};
        while (outcome.right_guesses < choice.guesses && random_between(&random, 1, 100) <= m.percent_right) {
            outcome.right_guesses++;
        }
        outcome.model_steps = choice.source == MESH_FROM_MODEL ? choice.guesses : 0;
        outcome.guessing_time = outcome.model_steps * m.model_cost;
        outcome.time =
            1 + outcome.guessing_time + (choice.guesses > 0) * m.check_cost + choice.guesses * m.guess_cost;
        mesh_draft_learn_odds(&planner, choice, outcome.right_guesses);
        mesh_draft_learn_costs(&planner, &outcome);
        made += 1 + outcome.right_guesses;
        time += outcome.time;
    }
    return tokens / time;
}

static const machine machines[] = {
    {0.28, 0, 0.03, 96, 0, 1.8},  /* a CPU that is bound by memory */
    {0.28, 0, 0.03, 40, 4, 0.95}, /* its guesses are often wrong */
    {0.28, 0, 0.03, 0, 16, 0.95}, /* none is ever right */
    {0.6, 0, 0.6, 96, 0, 0.95},   /* a CPU that is bound by arithmetic */
    {0, 1.2, 0.09, 98, 16, 3},    /* a GPU, on text that repeats */
    {0, 1.2, 0.09, 0, 16, 0.95},  /* every repeat ends when it is guessed */
    {0, 1.2, 0.09, 10, 2, 0.99},  /* short repeats, as in any text */
    {0, 1.2, 0.01, 98, 16, 4},    /* a GPU whose guesses are cheaper than the planner expects */
    {0, 1.2, 0.01, 0, 16, 0.95},  /* and never right */
};

START_TEST(drafting_gains_where_it_can) {
    ck_assert_double_ge(speedup_on(machines[_i], 128), machines[_i].least_speedup);
    ck_assert_double_ge(speedup_on(machines[_i], 5000), machines[_i].least_speedup);
}
END_TEST

START_TEST(no_length_of_request_loses_five_percent) {
    for (int tokens = 1; tokens <= 300; tokens++) {
        const double speedup = speedup_on(machines[_i], tokens);
        ck_assert_msg(speedup >= 0.95, "%d tokens run at %.3f of plain speed", tokens, speedup);
    }
}
END_TEST

START_TEST(a_close_call_that_fails_does_not_shorten_later_turns) {
    const mesh_draft_chance chance = {.sequences = 1, .most_guesses = 100, .has_model = true};
    int guesses[2];
    for (int close = 0; close < 2; close++) {
        mesh_draft_planner planner = {.ignores_time = true};
        for (int turn = 0; turn < 10; turn++) {
            mesh_draft_learn_odds(&planner, (mesh_draft_choice){MESH_FROM_MODEL, 4, close}, 3);
        }
        guesses[close] = mesh_draft_choose(&planner, chance).guesses;
    }
    ck_assert_int_le(guesses[0], 3);
    ck_assert_int_gt(guesses[1], 4);
}
END_TEST

int main(void) {
    const int machine_count = sizeof machines / sizeof *machines;
    Suite *suite = suite_create("draft plan");
    TCase *cases = tcase_create("simulated");
    tcase_add_loop_test(cases, drafting_gains_where_it_can, 0, machine_count);
    tcase_add_loop_test(cases, no_length_of_request_loses_five_percent, 0, machine_count);
    tcase_add_test(cases, a_close_call_that_fails_does_not_shorten_later_turns);
    suite_add_tcase(suite, cases);
    return run_suite(suite);
}
