/* Steering: turns a request's biases, bans, choices and penalties into the adjustments of each row that
 * chooses a token. They depend only on the tokens before that choice, so a guessed row gets its own. */
#ifndef MESH_ENGINE_STEERING_H
#define MESH_ENGINE_STEERING_H

#include "engine/engine.h"
#include "engine/model.h"

typedef struct mesh_phrases {
    mesh_encoding **all;
    int count;
} mesh_phrases;

/* Start from {0}. */
typedef struct mesh_steering {
    const mesh_request *request; /* only its numbers are read once this is open */
    int vocabulary;
    int most_adjustments; /* of one row; 0 if no row has any */
    /* A row's adjustments need its own token, so it cannot be queued until the host has seen that. */
    bool needs_row_token;

    mesh_adjustment *constant; /* biases, and bans of one or two tokens, in order */
    int constant_count;
    mesh_phrases bans;
    mesh_phrases choices;
    int32_t *eos_tokens; /* none with `ignore_eos` */
    int eos_count;

    mesh_allowed_tokens_callback *allowed_tokens;
    void *callback_user;
    uint8_t *allowed;   /* [beams][vocabulary]: its latest answers */
    size_t steps_asked; /* how many steps it has been asked about */
} mesh_steering;

/* What comes before a choice. */
typedef struct mesh_steered_row {
    const int32_t *tokens; /* up to the row's own, which may be missing unless `needs_row_token` */
    int position;
    size_t step;              /* how many tokens have been generated, the row's own included */
    const int32_t *generated; /* those tokens; read only if `needs_row_token` */
    int beam;
} mesh_steered_row;

/* The most adjustments that any request can give one row. */
int mesh_most_adjustments(const mesh_model_info *info);

/* Checks the request's lists, and copies them. The request must outlive the steering. */
mesh_status mesh_steering_open(mesh_steering *steering, const mesh_model *model, const mesh_request *request);
void mesh_steering_close(mesh_steering *steering);

/* choices.c: refuses the choices that could be cut short within these steps, and drops those that the other
 * settings rule out. Call it while the request's lists are valid. */
mesh_status mesh_steering_settle_choices(mesh_steering *steering, size_t steps);

bool mesh_steering_ends_at(const mesh_steering *steering, int32_t token);

static inline uint8_t *mesh_steering_allowed(const mesh_steering *steering, int beam) {
    return steering->allowed + (size_t)beam * (size_t)steering->vocabulary;
}

/* adjustments.c: steers a logit request of the batch, which has room for `most_adjustments` more. */
void mesh_steer(const mesh_steering *steering, mesh_steered_row row, mesh_batch *batch,
                mesh_logit_request *request);

/* adjustments.c: sorts them, joins those that are alike, and returns how many are left. */
int mesh_sort_adjustments(mesh_adjustment *list, int count);

#endif
