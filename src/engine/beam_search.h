/* The rule of beam search: which continuations go on, which have ended, and when to stop. It knows nothing of
 * tracks or pages; beams.c runs it. */
#ifndef MESH_ENGINE_BEAM_SEARCH_H
#define MESH_ENGINE_BEAM_SEARCH_H

#include "engine/submission.h"

/* A continuation: its last token, and the beam of the step before that has the rest. */
typedef struct mesh_beam {
    uint64_t row_hash; /* of the logits that predict the token */
    int32_t token;
    int parent;
    int length;
    float score;
} mesh_beam;

/* Start from {0}. */
typedef struct mesh_beam_search {
    const mesh_submission *submission;
    int considered; /* how many candidates a step looks at */
    int offered;    /* how many each beam offers: the `top_count` of its logit request */

    int step;
    int live;              /* how many beams go on; 0 once the search has ended */
    mesh_beam *history;    /* [steps][beams], best first */
    mesh_beam *candidates; /* [beams * offered] */
    int candidate_count;
    mesh_beam ended[MESH_MAX_BEAMS]; /* best first, with the length penalty in their scores */
    int ended_count;

    int32_t *tokens; /* these two are scratch space, for finding stop strings */
    char *text;
} mesh_beam_search;

/* Starts with one beam, which is empty. */
mesh_status mesh_beam_search_open(mesh_beam_search *search, const mesh_submission *submission);
void mesh_beam_search_close(mesh_beam_search *search);

/* Takes a live beam's answer. The order of the beams does not matter. */
void mesh_beam_search_offer(mesh_beam_search *search, int beam, const mesh_answer *answer);

/* Call it once every live beam has offered. */
void mesh_beam_search_advance(mesh_beam_search *search);

/* Beam number `index` among those of `length` tokens, which is at least 1. */
const mesh_beam *mesh_beam_at(const mesh_beam_search *search, int length, int index);

/* Writes the beam's tokens and, unless that is NULL, their row hashes. */
void mesh_beam_spell(const mesh_beam_search *search, const mesh_beam *beam, int32_t *tokens,
                     uint64_t *row_hashes);

#endif
