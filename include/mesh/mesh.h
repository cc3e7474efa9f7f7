/* libmesh: GPT-2 with the same bits on every backend, thread count and batch.
 *
 * This header includes the whole API, and adds the blocking calls that most programs need. Each runs one
 * request on a fresh sequence that the context owns; other running requests advance beside it. */
#ifndef MESH_MESH_H
#define MESH_MESH_H

#include "context.h"
#include "inspect.h"
#include "model.h"
#include "prompt.h"
#include "record.h"
#include "request.h"
#include "status.h"
#include "task.h"
#include "tokenizer.h"
#include "trace.h"
#include "zip.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the request to its end, and returns its status. `*result` is valid until the context's next blocking
 * call. It is NULL if the request was refused, and holds what was done if the request failed later. Refuses
 * NULL. */
MESH_API mesh_status mesh_generate(mesh_context *context, const mesh_request *request,
                                   const mesh_result **result);

/* Like mesh_generate, but generates nothing. Unless the request says otherwise it scores every token, in
 * windows that overlap by half if the text is longer than one. Refuses NULL. */
MESH_API mesh_status mesh_score(mesh_context *context, const mesh_request *request,
                                const mesh_result **result);

/* Fills `logits`, [count][vocabulary], and `hidden`, [layers + 1][count][width]. Either may be NULL. As in
 * transformers, hidden[0] is the embedding, hidden[i] is the output of block i - 1, and the last has the
 * final norm applied. Refuses a NULL context, and NULL tokens unless `count` is 0. */
MESH_API mesh_status mesh_evaluate(mesh_context *context, const int32_t *tokens, size_t count, float *logits,
                                   float *hidden);

#ifdef __cplusplus
}
#endif

#endif
