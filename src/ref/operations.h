/* The plain scalar operations. They read like docs/reference/numerics.md, and define the bits of every exact
 * backend. */
#ifndef MESH_REF_OPERATIONS_H
#define MESH_REF_OPERATIONS_H

#include "ref/host.h"

float mesh_tree(const float lanes[MESH_RUN]);

void mesh_ref_norm(mesh_stream *stream, mesh_norm norm, mesh_rows input, mesh_rows output, int rows);
void mesh_ref_linear(mesh_stream *stream, const mesh_linear *linear);
void mesh_ref_average_keys(mesh_stream *stream, int layer);
void mesh_ref_attention(mesh_stream *stream, const mesh_attention *attention);
void mesh_ref_reduce(mesh_stream *stream, mesh_rows logits, int first_request, int count);

/* Sets `chosen[0..last_page]` for one head's query. Call it only if the query skips some pages. */
void mesh_ref_choose_pages(const mesh_config *config, void *const *pages, int layer, int head, int last_page,
                           const float *query, bool *chosen);

/* Applies a linear layer's epilogue to `count` finished sums of one row, from column `first` on. */
void mesh_ref_finish_linear(const mesh_stream *stream, const mesh_linear *linear, int row, int first,
                            int count, const float *sums);

/* Parts of `reduce` that vectors would not speed up. */

/* Fills `scores` with the request's adjustments of `logits - top - log_total`, which is the logits themselves
 * or their log-probabilities. */
void mesh_ref_adjust(const mesh_batch *batch, const mesh_logit_request *request, const float *logits,
                     int count, float top, float log_total, float *scores);

/* Goes on from token `first`, with the interval's `total` and the mass `below` that token already set. */
void mesh_ref_finish_interval(const mesh_logit_request *request, const float *logits, float top, int first,
                              mesh_answer *answer);

/* Fills in an answer's scores, all but the rank. */
void mesh_ref_write_scores(const mesh_batch *batch, const mesh_logit_request *request, const float *logits,
                           int count, float top, mesh_masses masses, float *scratch, mesh_answer *answer);

#endif
