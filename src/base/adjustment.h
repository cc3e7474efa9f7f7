/* How a logit is changed before a token is chosen. Biases, penalties, bans and lists of allowed tokens all
 * reach a backend as one list of adjustments, which every backend applies with mesh_adjust.
 *
 * Whatever depends on the row's own token is left to the backend. So a step can be queued before the host has
 * seen that token. */
#ifndef MESH_BASE_ADJUSTMENT_H
#define MESH_BASE_ADJUSTMENT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arithmetic.h"

typedef enum mesh_adjustment_kind {
    MESH_ADJUST_BIAS,  /* adds `amount`; at most one for a token */
    MESH_ADJUST_COUNT, /* the token was generated `amount` times before the row's own; likewise */
    MESH_ADJUST_BAN,
    MESH_ADJUST_ALLOW
} mesh_adjustment_kind;

typedef struct mesh_adjustment {
    int32_t token;
    int32_t kind;
    float amount;
    int32_t after; /* it holds only if the row's own token is this one; -1: always */
} mesh_adjustment;

typedef struct mesh_sampling {
    float repeat_penalty;
    float temperature;
    int32_t top_k;
    float top_p;
    float min_p;
    /* These two count the row's own token, so they are 0 unless that was generated. */
    float presence_penalty;
    float frequency_penalty;
} mesh_sampling;

/* All that changes the logits of one row. */
typedef struct mesh_adjuster {
    const mesh_adjustment *list; /* in the order of their tokens */
    int count;
    int32_t row_token;
    const mesh_sampling *sampling;
    bool restricts; /* a token without MESH_ADJUST_ALLOW is banned */
} mesh_adjuster;

MESH_SCALAR int mesh_first_adjustment(mesh_adjuster adjuster, int token) {
    int first = 0;
    for (int end = adjuster.count; first < end;) {
        const int middle = first + (end - first) / 2;
        if (adjuster.list[middle].token < token) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return first;
}

/* `seen` says that the token is subject to the repetition penalty. One that is not seen, not the row's own
 * and not in the list keeps its logit, unless the adjuster restricts. A banned token gets -infinity, and no
 * other does. */
MESH_SCALAR float mesh_adjust(mesh_adjuster adjuster, int token, float logit, bool seen) {
    float bias = 0;
    float count = token == adjuster.row_token ? 1 : 0;
    bool allowed = !adjuster.restricts;
    bool banned = false;
    for (int i = mesh_first_adjustment(adjuster, token);
         i < adjuster.count && adjuster.list[i].token == token; i++) {
        const mesh_adjustment entry = adjuster.list[i];
        if (entry.after < 0 || entry.after == adjuster.row_token) {
            bias += entry.kind == MESH_ADJUST_BIAS ? entry.amount : 0;
            count += entry.kind == MESH_ADJUST_COUNT ? entry.amount : 0;
            banned = banned || entry.kind == MESH_ADJUST_BAN;
            allowed = allowed || entry.kind == MESH_ADJUST_ALLOW;
        }
    }
    const mesh_sampling *sampling = adjuster.sampling;
    const float biased = mesh_hold_finite(logit + bias);
    const float penalized = seen ? mesh_penalize(biased, sampling->repeat_penalty) : biased;
    const float discount = count > 0 ? count * sampling->frequency_penalty + sampling->presence_penalty : 0;
    return allowed && !banned ? mesh_hold_finite(penalized - discount) : -INFINITY;
}

#endif
