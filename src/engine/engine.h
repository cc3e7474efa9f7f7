/* What src/tasks needs of the engine beyond the public API. */
#ifndef MESH_ENGINE_ENGINE_H
#define MESH_ENGINE_ENGINE_H

#include "base/shape.h"
#include "base/step.h"
#include "mesh/context.h"
#include "model/class_head.h"

const mesh_model *mesh_context_model(const mesh_context *context);
const mesh_config *mesh_model_config(const mesh_model *model);
const mesh_class_head *mesh_model_class_head(const mesh_model *model);

/* Gives the observer of the sequence's running request a `user` other than the request's own. */
void mesh_sequence_set_observer_user(mesh_sequence *sequence, void *user);

/* As mesh_model_identity, but only a context's first call reads the files. */
mesh_status mesh_context_model_identity(mesh_context *context, char identity[33]);

/* Keeps mesh_poll from returning a new sequence. */
void mesh_sequence_hide(mesh_sequence *sequence);

/* Has the request that was just submitted write the interval of each token that it scores or generates, at
 * that token's index in its result. It must be greedy, and generates the token at `point` instead: see
 * mesh_logit_request. */
void mesh_sequence_find_intervals(mesh_sequence *sequence, uint32_t point, mesh_interval *intervals);

typedef bool mesh_allowed_tokens_callback(void *user, const int32_t *generated, size_t count,
                                          uint8_t *allowed);

/* Replaces the `allowed_tokens` of the sequence's request, which has one and has not taken a step. */
void mesh_sequence_set_allowed_tokens(mesh_sequence *sequence, mesh_allowed_tokens_callback *allowed_tokens,
                                      void *user);

/* Copies a caller's request, which may be of another release's size. NULL gives the defaults. */
mesh_status mesh_request_copy(const mesh_request *given, mesh_request *request);

/* As mesh_tokenize, for a model that has a tokenizer. A long text is shared among the model's threads. */
mesh_status mesh_model_tokenize(const mesh_model *model, const char *text, size_t length, uint32_t flags,
                                mesh_encoding **encoding);

/* The token that an empty prompt starts from: end-of-text, or BOS if the model names only that. */
mesh_status mesh_model_start_token(const mesh_model *model, int32_t *token);

/* A `token_class` of the tokens that show a word to have ended: those that start with a space, and
 * end-of-text. The model keeps the one table, so that all requests which use it can share a step. NULL
 * without a tokenizer. */
const uint8_t *mesh_model_word_boundaries(const mesh_model *model);

#endif
