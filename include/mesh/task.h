/* A task does one thing that a user asks for, such as a sample or the scores of a text's words, with as many
 * requests as that takes. It runs beside the context's other work, and belongs to the context's thread.
 *
 * Start tasks, and call mesh_step. mesh_poll returns their sequences too, with the request's `user` in the
 * result: update that task then, and leave the sequence itself alone. For a single task, this is enough:
 *
 *     while (!mesh_task_update(task)->finished) {
 *         mesh_step(context);
 *     }
 *
 * The calls that start a task take its settings from `request`, which may be NULL, and its tokens from
 * `prompt`. The prompt, and what the request points to, must outlive the task or samples. Free tasks and
 * samples before their context. */
#ifndef MESH_TASK_H
#define MESH_TASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "context.h"
#include "prompt.h"
#include "request.h"
#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mesh_task mesh_task;
typedef struct mesh_samples mesh_samples;

/* A word or a region. These come in arrays, so the struct never gains fields. */
typedef struct mesh_word {
    size_t start; /* bytes of the prompt's text, without the white space before the word */
    size_t end;
    size_t first_token; /* in the prompt */
    size_t token_count;
    /* In nats, and NaN if a token that they need is unscored. The first is the sum over the word's tokens.
     * The second adds the cost of ending this word, and takes off that of ending the one before. */
    double logprob;
    double corrected_logprob;
} mesh_word;

/* What was seen at one site. These come in arrays, so the struct never gains fields. */
typedef struct mesh_capture {
    const float *values; /* [layers][heads][rows][width] */
    size_t layers;       /* 1 outside the blocks */
    size_t heads;        /* 1, but for the attention weights of all heads */
    size_t rows;         /* one for each position */
    size_t width;        /* for attention weights, the prompt's length */
} mesh_capture;

/* What replaying a record has found. Later releases may add values; treat an unknown one as a difference. */
typedef enum mesh_verdict {
    MESH_VERDICT_NONE = 0, /* the task is no replay, is still running, or has failed */
    MESH_VERDICT_SAME = 1,
    MESH_VERDICT_DIFFERENT_MODEL = 2,
    MESH_VERDICT_DIFFERENT_TOKENS = 3,
    MESH_VERDICT_DIFFERENT_DIGEST = 4, /* the tokens agree, but some logit does not */
    MESH_VERDICT_DIFFERENT_TEXT = 5,   /* the digest agrees, but the tokens spell another text here */
    MESH_VERDICT_DIFFERENT_SCORES = 6  /* the digest agrees, but a value such as a log-probability does not */
} mesh_verdict;

/* Owned by its task, with all that it points to. The library may add fields at the end. */
typedef struct mesh_task_state {
    bool finished; /* it has succeeded or failed, and holds no cache pages any more */
    mesh_status status;
    const char *error; /* "" while `status` is MESH_OK */

    /* The request that gives the task's result on an empty sequence, with its tokens, seed and windows. */
    const mesh_request *request;
    /* It grows with each mesh_step. A sample that shares its prompt is given only the prompt's last token, so
     * find the generated tokens by `given_count`. */
    const mesh_result *result;

    const mesh_word *words; /* once mesh_task_score_words has succeeded */
    size_t word_count;

    mesh_verdict verdict;
    /* With MESH_VERDICT_DIFFERENT_TOKENS: the first step that differs, and the token that is picked here. */
    size_t different_step;
    int32_t different_token;

    const mesh_capture *captures; /* once mesh_task_inspect or mesh_task_embed has succeeded */
    size_t capture_count;

    /* With MESH_VERDICT_DIFFERENT_SCORES: the record's field. `different_step` is the place in its list. */
    const char *different_field;

    /* Once mesh_task_classify has succeeded: a logit for each of the model's `labels`, and the first label
     * whose logit is the highest. */
    const float *label_logits;
    const char *label;
} mesh_task_state;

/* Continues the prompt. Refuses NULL, except as `request`. */
MESH_API mesh_status mesh_task_generate(mesh_context *context, const mesh_prompt *prompt,
                                        const mesh_request *request, mesh_task **task);

/* Scores the prompt's text, but not its lead, and generates nothing. If the prompt is longer than the
 * request's window, it is scored in windows as mesh_choose_windows gives them. The result's arrays have an
 * entry for each token of the prompt, or none if the text has no tokens. Refuses NULL, except as `request`.
 */
MESH_API mesh_status mesh_task_score(mesh_context *context, const mesh_prompt *prompt,
                                     const mesh_request *request, mesh_task **task);

/* Like mesh_task_score, with the same sums and digest, and also scores each of the prompt's regions or, if it
 * has none, each word. Words end at ASCII white space and end-of-text. The prompt must have its `text`. The
 * request's `token_class` is not used. Refuses NULL, except as `request`. */
MESH_API mesh_status mesh_task_score_words(mesh_context *context, const mesh_prompt *prompt,
                                           const mesh_request *request, mesh_task **task);

/* Gives the whole prompt to the head of a GPT2ForSequenceClassification. The prompt must not be empty, and
 * must fit the model's context. Of the request, only `edits`, `user` and `group` are used. Fails with
 * MESH_ERROR_UNSUPPORTED if the model has no such head, and with MESH_ERROR_LIMIT if that has too many
 * labels. Refuses NULL, except as `request`. */
MESH_API mesh_status mesh_task_classify(mesh_context *context, const mesh_prompt *prompt,
                                        const mesh_request *request, mesh_task **task);

/* Takes in what the steps so far have done, submits any request that is due, and returns the task's state,
 * which is always at the same address. It may be called at any time. NULL gives NULL. */
MESH_API const mesh_task_state *mesh_task_update(mesh_task *task);

/* Drops any work that is left. Accepts NULL. */
MESH_API void mesh_task_free(mesh_task *task);

/* Prepares several continuations of one prompt, which is computed only once unless the request scores or
 * observes it. Refuses NULL, except as `request`. */
MESH_API mesh_status mesh_samples_create(mesh_context *context, const mesh_prompt *prompt,
                                         const mesh_request *request, mesh_samples **samples);

/* False from when a sample starts to compute the prompt until its task has been updated with that done. A
 * sample that is started meanwhile has the same result, but computes the prompt again. NULL gives false. */
MESH_API bool mesh_samples_ready(const mesh_samples *samples);

/* Starts what mesh_task_generate would with the seed mesh_sample_seed(seed, index), and with this `user`.
 * With beams, `index` is the `beam_rank` instead, and each sample runs the search. Refuses NULL, except as
 * `user`. */
MESH_API mesh_status mesh_samples_start(mesh_samples *samples, uint64_t index, void *user, mesh_task **task);

/* Call it once the last sample has started, to give up the prompt's pages. The tasks go on. Accepts NULL. */
MESH_API void mesh_samples_free(mesh_samples *samples);

#ifdef __cplusplus
}
#endif

#endif
