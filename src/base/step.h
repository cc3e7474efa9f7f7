/* One forward pass, as the scheduler describes it to a backend, and what comes back. Plain data, so that it
 * can be copied to a GPU as it is. */
#ifndef MESH_BASE_STEP_H
#define MESH_BASE_STEP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/adjustment.h"
#include "mesh/request.h"

/* A token of the batch. A negative `token` stands for the token that logit request `-1 - token` of the step
 * before chose, which lets the host queue a step before it has seen the last one's results. */
typedef struct mesh_row {
    int32_t token;
    int32_t position;
    int32_t page; /* index in the step's `pages` of the page that holds `position` */
} mesh_row;

/* Consecutive rows of one sequence that lie in one page. The last `logit_rows` of them need logits. */
typedef struct mesh_span {
    int32_t first_row;
    int32_t rows;
    int32_t first_position;
    int32_t page_table;    /* index in the step's `pages` of the sequence's page 0 */
    int32_t first_request; /* index of the first one's logit request */
    int32_t logit_rows;
} mesh_span;

/* The rows of a span that an attention call computes, and where it writes them. */
typedef struct mesh_attending {
    int first_row;
    int rows;
    int first_position;
    int page_table;
    int first_output;
} mesh_attending;

MESH_SCALAR mesh_attending mesh_attending_rows(mesh_span span, bool logit_rows_only) {
    const int skipped = logit_rows_only ? span.rows - span.logit_rows : 0;
    const mesh_attending attending = {span.first_row + skipped, span.rows - skipped,
                                      span.first_position + skipped, span.page_table,
                                      logit_rows_only ? span.first_request : span.first_row};
    return attending;
}

/* About the error of the gap between two of the draft model's logits. */
#define MESH_CLOSE_GAP 0.05f

/* What is wanted of one row's logits. A batch's requests are in the order of their rows. */
typedef struct mesh_logit_request {
    uint64_t noise_key;
    int32_t row;
    int32_t target; /* the token to score; -1: the chosen one */
    int32_t top_count;
    bool scores;
    bool sums_class;
    bool restricts; /* as in mesh_adjuster */
    /* For beam search: the top list has the largest adjusted log-probabilities, and may end in -infinity. */
    bool lists_adjusted;
    /* Finds the target's interval. Without a target, the choice is the token whose interval holds
     * mesh_share_of(total, point). The request must be greedy, with nothing that changes its logits. */
    bool finds_interval;
    bool is_guess; /* of the draft model, whose answer may say that it is a close call */
    uint32_t point;
    mesh_sampling sampling;
    /* The repetition penalty applies to the row's own token, and to these entries of the step's `history`. */
    int32_t first_history;
    int32_t history_count;
    int32_t first_adjustment; /* in the step's `adjustments` */
    int32_t adjustment_count;
} mesh_logit_request;

/* Whether anything changes the logits before the choice. */
MESH_SCALAR bool mesh_adjusts(const mesh_logit_request *request) {
    const mesh_sampling *sampling = &request->sampling;
    return sampling->repeat_penalty != 1 || sampling->presence_penalty != 0 ||
           sampling->frequency_penalty != 0 || request->adjustment_count > 0 || request->restricts;
}

MESH_SCALAR int mesh_scored_token(const mesh_logit_request *request, int choice) {
    return request->target >= 0 ? request->target : choice >= 0 ? choice : 0;
}

/* A token's place among a row's masses, when those are laid end to end in the order of their ids. */
typedef struct mesh_interval {
    uint64_t below;
    uint64_t own;
    uint64_t total;
} mesh_interval;

/* Whether a request that finds an interval wants a token from `end` on. The tokens before that have the mass
 * `below`. */
MESH_SCALAR bool mesh_interval_lies_past(const mesh_logit_request *request, int end, uint64_t below,
                                         uint64_t total) {
    return request->target >= 0 ? request->target >= end : mesh_share_of(total, request->point) >= below;
}

/* The answer to a logit request. If the logits are not all finite, only `finite` and `choice` (0) are set. */
typedef struct mesh_answer {
    uint64_t row_hash;
    int32_t finite;
    int32_t choice; /* -1 if every token is banned; token 0 is then scored, and passed to the next step */
    mesh_interval interval; /* set if the request finds one */
    /* Set if the request scores. */
    int32_t rank;
    float logprob;
    float entropy;
    float class_logprob;
    int32_t top_tokens[MESH_MAX_TOP];
    float top_logprobs[MESH_MAX_TOP];
    /* A hint, which a backend need not give: another token would win if its logit were MESH_CLOSE_GAP higher.
     */
    bool is_close_call;
} mesh_answer;

typedef struct mesh_batch {
    mesh_row *rows;
    mesh_span *spans;
    mesh_logit_request *logit_requests;
    void **pages; /* the sequences' page tables, one after another */
    int32_t *history;
    mesh_adjustment *adjustments;
    const uint8_t *token_class; /* [vocabulary], or NULL */
    int row_count;
    int span_count;
    int logit_request_count;
    int page_count;
    int history_count;
    int adjustment_count;
    int slot;      /* steps take turns at 0 and 1, so that one can be prepared while the other runs */
    bool stepwise; /* the host copies rows between some operations, so none may be deferred or recorded */
} mesh_batch;

/* Sequences with the same prefix share its pages, even one that this step completes. */
static inline bool mesh_reads_page_of(const mesh_batch *batch, mesh_span reader, mesh_span writer) {
    const int page = writer.first_position / MESH_PAGE;
    return page <= reader.first_position / MESH_PAGE &&
           batch->pages[reader.page_table + page] == batch->pages[writer.page_table + page];
}

/* The most that a batch holds. It has no more spans or logit requests than rows. */
typedef struct mesh_batch_limits {
    int rows;
    int pages;
    int history;
    int adjustments;
    int logit_rows; /* in one call of `vocab` or `reduce` */
} mesh_batch_limits;

#endif
