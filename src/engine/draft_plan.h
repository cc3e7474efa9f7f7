/* Decides how much to guess, from how often guesses have been right and how long steps have taken. */
#ifndef MESH_ENGINE_DRAFT_PLAN_H
#define MESH_ENGINE_DRAFT_PLAN_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MESH_MAX_DRAFTING = 4, /* more sequences already share the cost of reading the weights */
    MESH_MAX_CHECKED_ROWS = 24,
    MESH_LONGEST_REPEAT = 16
};

/* A repeat is the more trustworthy the longer it has been going on. */
typedef enum mesh_guess_source {
    MESH_FROM_MODEL,
    MESH_FROM_REPEAT_OF_2,
    MESH_FROM_REPEAT_OF_4,
    MESH_FROM_REPEAT_OF_8,
    MESH_FROM_REPEAT_OF_16,
    MESH_GUESS_SOURCES
} mesh_guess_source;

/* Start from {0}. Costs are in plain steps, and are 0 until they have been measured. */
typedef struct mesh_draft_planner {
    struct {
        double right;
        double wrong;
    } odds[MESH_GUESS_SOURCES];
    uint64_t right_by_model; /* in all, for the benchmark */

    int sequences; /* that the times below were measured with */
    double plain_time;
    int rounds_since_plain;
    double model_cost;
    double check_costs[MESH_MAX_CHECKED_ROWS + 1];
    double debt; /* what guessing has lost; negative for a gain */

    bool ignores_time;    /* for tests, which then guess alike on any machine */
    bool ignores_repeats; /* for measuring what they contribute */
} mesh_draft_planner;

/* What the planner is told about one sequence of a turn. */
typedef struct mesh_draft_chance {
    int sequences;
    int most_guesses;
    int repeat_length;
    bool has_model;
    bool runs_ahead; /* the backend queues plain steps ahead, which a checking step cannot be */
    int steps;       /* of the whole request */
} mesh_draft_chance;

typedef struct mesh_draft_choice {
    mesh_guess_source source;
    int guesses;
    bool ends_in_close_call; /* found while guessing; if that guess is wrong, no later one is wasted */
} mesh_draft_choice;

/* A whole turn, with or without guesses. */
typedef struct mesh_draft_outcome {
    int sequences;
    int guesses;
    int right_guesses;
    int model_steps;
    double guessing_time;
    double time;
} mesh_draft_outcome;

mesh_draft_choice mesh_draft_choose(const mesh_draft_planner *planner, mesh_draft_chance chance);
void mesh_draft_learn_odds(mesh_draft_planner *planner, mesh_draft_choice choice, int right);
void mesh_draft_learn_costs(mesh_draft_planner *planner, const mesh_draft_outcome *outcome);

#endif
