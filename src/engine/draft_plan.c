/* Of all sources and numbers of guesses, the planner takes the one that it expects to give the most tokens
 * for its cost. Costs are measured in plain steps, which are steps without guesses.
 *
 * Estimates can be wrong, so the planner also keeps an account of what guessing has really lost: its `debt`.
 * It makes no guess that, if it failed entirely, would take the debt past an overdraft. Each turn forgives
 * ALLOWANCE of a step, so that guessing is tried again later, and costs at most that share of the time. */
#include "engine/draft_plan.h"

#include <limits.h>

#include "base/arithmetic.h"

#define LARGEST_OVERDRAFT 2.0
#define OVERDRAFT_FOR_A_STEP 0.025 /* a short request's overdraft is this share of its steps */
#define ALLOWANCE 0.02
#define LARGEST_GAIN 8.0 /* how much of what guessing has saved may pay for later losses */
#define LEAST_SPEEDUP 1.05
#define ODDS_MEMORY 0.97 /* the weight that past guesses keep after each turn */
#define COST_MEMORY 0.75 /* the weight that a known cost keeps against a new measurement */
#define PRIOR_WEIGHT 4.0
#define PRIOR_MODEL_COST 0.3

enum {
    /* The plain step's time drifts with the context's length and the machine's load. */
    ROUNDS_BETWEEN_PLAIN = 48,
    /* The draft model's first turn is short, since its cost may be far above the prior. */
    TRIAL_GUESSES = 2
};

static double chance_of_right(const mesh_draft_planner *planner, mesh_guess_source source) {
    static const double priors[MESH_GUESS_SOURCES] = {0.95, 0.4, 0.65, 0.85, 0.95};
    const double right = planner->odds[source].right;
    return (right + PRIOR_WEIGHT * priors[source]) / (right + planner->odds[source].wrong + PRIOR_WEIGHT);
}

/* What checking adds to a plain step, until it has been measured. */
typedef struct check_prior {
    double for_any;
    double for_each;
} check_prior;

static const check_prior waiting_prior = {0, 0.03};
static const check_prior running_ahead_prior = {1.2, 0.09}; /* an H100, past the persistent kernel's rows */

/* A number of rows that has not been tried is judged from the nearest smaller one that has. */
static double check_cost(const mesh_draft_planner *planner, mesh_draft_chance chance, int guesses) {
    const check_prior prior = chance.runs_ahead ? running_ahead_prior : waiting_prior;
    const int rows = chance.sequences * (guesses + 1);
    int tried = rows;
    while (tried > chance.sequences && planner->check_costs[tried] == 0) {
        tried--;
    }
    const double known = tried > chance.sequences ? planner->check_costs[tried] : 1 + prior.for_any;
    return known + prior.for_each * (rows - tried);
}

typedef struct candidate {
    mesh_draft_choice choice;
    double speedup;
} candidate;

/* Tries each number of guesses from `source`, and keeps the best in `*best`. The cost is estimated as if the
 * turn's other sequences made the same choice. */
static void consider(const mesh_draft_planner *planner, mesh_draft_chance chance, mesh_guess_source source,
                     candidate *best) {
    const double model_cost = planner->model_cost > 0 ? planner->model_cost : PRIOR_MODEL_COST;
    const double right = chance_of_right(planner, source);
    const double overdraft = fmin(LARGEST_OVERDRAFT, OVERDRAFT_FOR_A_STEP * chance.steps);
    const bool is_trial = source == MESH_FROM_MODEL && planner->model_cost == 0 && !planner->ignores_time;
    const int most_guesses = mesh_min(
        chance.most_guesses, is_trial ? TRIAL_GUESSES : MESH_MAX_CHECKED_ROWS / chance.sequences - 1);
    double all_right = 1;
    double tokens = 1;
    for (int guesses = 1; guesses <= most_guesses; guesses++) {
        all_right *= right;
        tokens += all_right;
        const double cost =
            check_cost(planner, chance, guesses) + (source == MESH_FROM_MODEL ? guesses * model_cost : 0);
        if (planner->debt + cost - 1 <= overdraft && tokens / cost > best->speedup) {
            *best = (candidate){{.source = source, .guesses = guesses}, tokens / cost};
        }
    }
}

mesh_draft_choice mesh_draft_choose(const mesh_draft_planner *planner, mesh_draft_chance chance) {
    candidate best = {.speedup = LEAST_SPEEDUP};
    const bool knows_plain =
        planner->sequences == chance.sequences && planner->rounds_since_plain < ROUNDS_BETWEEN_PLAIN;
    if (planner->ignores_time) {
        /* Tests guess alike on every backend, and for requests of any length. */
        chance.runs_ahead = false;
        chance.steps = INT_MAX;
    } else if (!knows_plain) {
        return best.choice;
    }
    if (chance.has_model) {
        consider(planner, chance, MESH_FROM_MODEL, &best);
    }
    int doublings = 0;
    while (2 << doublings <= chance.repeat_length) {
        doublings++;
    }
    if (doublings > 0 && !planner->ignores_repeats) {
        consider(planner, chance, (mesh_guess_source)(MESH_FROM_REPEAT_OF_2 + doublings - 1), &best);
    }
    return best.choice;
}

void mesh_draft_learn_odds(mesh_draft_planner *planner, mesh_draft_choice choice, int right) {
    planner->odds[choice.source].right += right;
    planner->odds[choice.source].wrong += right < choice.guesses - choice.ends_in_close_call;
    planner->right_by_model += choice.source == MESH_FROM_MODEL ? (uint64_t)right : 0;
}

/* A running average. A measurement counts as at most twice the known value, so one stall cannot ruin it. */
static double blend(double known, double measured) {
    return known > 0 ? COST_MEMORY * known + (1 - COST_MEMORY) * fmin(measured, 2 * known) : measured;
}

static void learn_plain_time(mesh_draft_planner *planner, const mesh_draft_outcome *outcome) {
    if (planner->sequences != outcome->sequences) {
        planner->sequences = outcome->sequences;
        planner->plain_time = planner->model_cost = 0;
        memset(planner->check_costs, 0, sizeof planner->check_costs);
    }
    planner->plain_time = blend(planner->plain_time, outcome->time);
    planner->rounds_since_plain = 0;
}

void mesh_draft_learn_costs(mesh_draft_planner *planner, const mesh_draft_outcome *outcome) {
    for (int source = 0; source < MESH_GUESS_SOURCES; source++) {
        planner->odds[source].right *= ODDS_MEMORY;
        planner->odds[source].wrong *= ODDS_MEMORY;
    }
    if (planner->ignores_time) {
        return;
    }
    if (outcome->guesses == 0) {
        learn_plain_time(planner, outcome);
        /* A cost that was measured at a bad moment would otherwise never be measured again. */
        planner->model_cost *= planner->model_cost > PRIOR_MODEL_COST ? 1 - ALLOWANCE / 2 : 1;
    } else {
        double *check = &planner->check_costs[outcome->sequences + outcome->guesses];
        *check = blend(*check, fmax(1, (outcome->time - outcome->guessing_time) / planner->plain_time));
        if (outcome->model_steps > 0) {
            planner->model_cost = blend(planner->model_cost,
                                        outcome->guessing_time / outcome->model_steps / planner->plain_time);
        }
        planner->debt +=
            outcome->time / planner->plain_time - 1 - (double)outcome->right_guesses / outcome->sequences;
        planner->rounds_since_plain++;
    }
    planner->debt = fmax(planner->debt - ALLOWANCE, -LARGEST_GAIN);
}
