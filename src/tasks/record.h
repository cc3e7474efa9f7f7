/* Run records as JSON. */
#ifndef MESH_TASKS_RECORD_H
#define MESH_TASKS_RECORD_H

#include <string.h>

#include "base/json_object.h"
#include "mesh/record.h"
#include "tasks/task.h"

/* What mesh_record_parse makes. */
typedef struct mesh_record_storage {
    mesh_record view; /* first, so that the two share an address */
    mesh_request request;
    mesh_json_object object; /* holds the strings, and the scores */
    int32_t *prompt_tokens;  /* followed by `tokens` */
    int32_t *tokens;
    int32_t *region_tokens; /* how many each region has */
    size_t region_count;
    const char **stops;
    mesh_edit *edits; /* followed by the values that they add */
    mesh_logit_bias *biases;
    const char **bans;
    const char **choices;
    int32_t *eos_tokens;
    const mesh_json *allowed_tokens; /* NULL if the run had no callback */
} mesh_record_storage;

static inline const mesh_record_storage *mesh_record_storage_of(const mesh_record *record) {
    return (const mesh_record_storage *)record;
}

static inline bool mesh_record_generates(const mesh_record *record) {
    return strcmp(record->task, MESH_TASK_GENERATE) == 0;
}

static inline bool mesh_record_classifies(const mesh_record *record) {
    return strcmp(record->task, MESH_TASK_CLASSIFY) == 0;
}

/* Adds the fields that mesh_record_parse requires to an open object. `parts` are MESH_RECORD_ flags. */
void mesh_record_write(mesh_buffer *out, const mesh_record *record, uint32_t parts);

/* These three leave `*out` alone if the field is absent. The engine checks ranges, when a record is replayed.
 */
mesh_status mesh_record_read_count(const mesh_json_object *object, const char *name, int32_t *out);
mesh_status mesh_record_read_float(const mesh_json_object *object, const char *name, float *out);
mesh_status mesh_record_read_flag(const mesh_json_object *object, const char *name, bool *out);

/* The strings belong to the object. The caller frees `*texts`, on failure too. */
mesh_status mesh_record_read_texts(const mesh_json_object *object, const char *name, const char ***texts,
                                   size_t *count);

/* recorded_steering.c: whether the request has any of the settings that need format 3. */
bool mesh_request_steers(const mesh_request *request);
void mesh_record_write_steering(mesh_buffer *out, const mesh_request *request);
mesh_status mesh_record_read_steering(mesh_record_storage *record);

/* recorded_steering.c: the answers of `allowed_tokens` are noted one by one, written, and later recalled by
 * the number of their call. Past the last, every token is allowed. */
void mesh_record_note_allowed(mesh_buffer *answers, const uint8_t *allowed, int vocabulary);
void mesh_record_write_allowed(mesh_buffer *out, const mesh_buffer *answers);
void mesh_record_recall_allowed(const mesh_record *record, size_t call, uint8_t *allowed, int vocabulary);

/* recorded_edits.c: both do nothing if there are no edits. */
void mesh_record_write_edits(mesh_buffer *out, const mesh_request *request);
mesh_status mesh_record_read_edits(mesh_record_storage *record);

/* recorded_scores.c: how many of the likeliest tokens the record lists at a place. */
int32_t mesh_record_top_count(const mesh_record *record);

/* recorded_scores.c: as mesh_record_scores_agree, for the `count` logits of a classification. */
bool mesh_record_logits_agree(const mesh_record *record, mesh_task_state *state, size_t count);

/* recorded_scores.c: compares whatever scores the record has with those in the state. At the first that
 * differs, it sets `different_field` and `different_step`, and returns false. */
bool mesh_record_scores_agree(const mesh_record *record, mesh_task_state *state);

#endif
