/* A run record is a JSON object with all that is needed to check a generation, or the scores of a text, on
 * another machine. Every release reads the records of every earlier one. */
#ifndef MESH_RECORD_H
#define MESH_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "context.h"
#include "request.h"
#include "status.h"
#include "task.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For mesh_task_record_parts. The fields of the two together make a record. */
enum {
    MESH_RECORD_SETTINGS = 1, /* the model and the settings, which many runs may share */
    MESH_RECORD_RUN = 2       /* the tokens, the seed and the outcome */
};

/* Made by the library, which may add fields at the end. Threads may share one. */
typedef struct mesh_record {
    const char *model; /* the name that it was given */
    const char *model_identity;
    const char *backend; /* these four are as in mesh_model_options */
    const char *precision;
    bool sparse;
    int32_t sparse_pages;

    const mesh_request *request; /* the prompt's tokens and the settings, but no callback */

    const int32_t *tokens; /* the generated ones, or those of the scored text */
    size_t token_count;
    const char *text; /* NULL if the model had no tokenizer */
    size_t text_length;
    mesh_finish finish;
    uint64_t digest;

    /* "generate", "score", "score_words" or "classify", which has no digest. Except in generating, the
     * request has the text's tokens too. */
    const char *task;
    const char *model_commit; /* on the hub; NULL if the model was not opened by name */
} mesh_record;

/* Writes the record of a task that has finished generating, and did not score its prompt. `name` is what to
 * call the model, and `identity` comes from mesh_model_identity. `*json` is one NUL-terminated line without a
 * line end, and is valid until the task is recorded again or freed. Refuses NULL. */
MESH_API mesh_status mesh_task_record(mesh_task *task, const char *name, const char *identity,
                                      const char **json);

/* Like mesh_task_record, but for any task that generates, scores or classifies. It writes only the `parts`,
 * which are MESH_RECORD_ flags, and no value for each token. Once the task has finished, any one thread may
 * call it. Refuses NULL. */
MESH_API mesh_status mesh_task_record_parts(mesh_task *task, const char *name, const char *identity,
                                            uint32_t parts, const char **json);

/* Reads one record, and passes over the fields that it does not know. The text is copied. Fails with
 * MESH_ERROR_UNSUPPORTED if the record has the format of a later release. Refuses NULL. */
MESH_API mesh_status mesh_record_parse(const char *json, size_t length, mesh_record **record);

/* Accepts NULL. */
MESH_API void mesh_record_free(mesh_record *record);

/* Starts a task that checks the record, and ends with a verdict. It scores the recorded tokens in one pass,
 * or generates them again if the run was steered, searched or slid. The result's digest is to be compared
 * with the record's. Any log-probabilities in the record are checked too. `identity` is that of the context's
 * model. The record must outlive the task.
 *
 * Fails with MESH_ERROR_UNSUPPORTED if this is the recorded model, but was opened with another `precision`,
 * `sparse` or `sparse_pages`. Refuses NULL, except as `user`. */
MESH_API mesh_status mesh_task_replay(mesh_context *context, const mesh_record *record, const char *identity,
                                      void *user, mesh_task **task);

#ifdef __cplusplus
}
#endif

#endif
