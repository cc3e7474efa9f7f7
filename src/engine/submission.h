/* A submitted request: its checked settings, and the result that it fills. */
#ifndef MESH_ENGINE_SUBMISSION_H
#define MESH_ENGINE_SUBMISSION_H

#include "engine/continuation.h"
#include "engine/edits.h"
#include "engine/model.h"
#include "engine/steering.h"
#include "engine/watching.h"

typedef struct mesh_submission {
    mesh_result result;
    mesh_request request; /* its text and its lists are not kept */
    const mesh_model *model;
    mesh_sampling sampling;
    mesh_steering steering;
    mesh_watching watching;
    mesh_edits *edits;
    size_t steps; /* as many of the request's as the context has room for */
    int dropped;  /* how many tokens the sequence has lost by sliding */

    /* The result's arrays, in one allocation that starts with the row hashes. */
    uint64_t *row_hashes;
    int32_t *tokens;
    float *logprobs;
    float *entropies;
    float *class_logprobs;
    int32_t *ranks;
    int32_t *choices;
    int32_t *top_tokens;
    float *top_logprobs;
    uint8_t *states;

    mesh_interval *intervals; /* the caller's; NULL unless mesh_sequence_find_intervals has set them */
    uint32_t point;

    mesh_continuation text;
    char *error;
} mesh_submission;

/* Whether each row must wait until the host has its token, so that none is run ahead or guessed. */
static inline bool mesh_submission_awaits_tokens(const mesh_submission *submission) {
    return submission->request.observer != NULL || submission->steering.needs_row_token;
}

/* Checks a request for a sequence of `length` tokens, and takes all the memory that its result needs. */
mesh_status mesh_submission_create(const mesh_model *model, const mesh_request *request, size_t length,
                                   mesh_submission **submission);
void mesh_submission_free(mesh_submission *submission);

/* Checks a request and resolves its defaults, all but those that depend on its tokens. */
mesh_status mesh_request_read(const mesh_request *given, const mesh_model *model, mesh_request *request);

/* Marks given tokens `first` to `end - 1` as ones that will be scored. Call mesh_submission_advance once all
 * are marked. */
void mesh_submission_expect_scores(mesh_submission *submission, size_t first, size_t end);

/* Takes entry `index` of the result, which is `token`, and the answer that predicts it. If that is a
 * generated token which ends the request, says why. */
mesh_finish mesh_submission_record(mesh_submission *submission, size_t index, int32_t token,
                                   const mesh_answer *answer);

/* Brings the result's ready count, sums and digest up to date. */
void mesh_submission_advance(mesh_submission *submission);

/* A status other than MESH_OK comes with the thread's error message. */
void mesh_submission_finish(mesh_submission *submission, mesh_finish finish, mesh_status status);

#endif
