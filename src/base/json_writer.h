/* Writes JSON into a buffer, one value a line, placing commas itself. `key` is NULL for an item of an array
 * and for the outermost value. Write the buffer out only between lines. */
#ifndef MESH_BASE_JSON_WRITER_H
#define MESH_BASE_JSON_WRITER_H

#include <stdint.h>

#include "base/buffer.h"
#include "mesh/task.h"

/* `bracket` is '{' or '[', then '}' or ']'. */
void mesh_json_open(mesh_buffer *out, const char *key, char bracket);
void mesh_json_close(mesh_buffer *out, char bracket);

/* Closes the outermost object and ends the line. */
void mesh_json_end_line(mesh_buffer *out);

/* Any bytes give a valid string: what is not UTF-8 becomes U+FFFD. NULL gives null. */
void mesh_json_put_bytes(mesh_buffer *out, const char *key, const char *bytes, size_t length);
void mesh_json_put_string(mesh_buffer *out, const char *key, const char *text);

/* Such a string alone, with no comma before it. */
void mesh_append_quoted(mesh_buffer *out, const char *bytes, size_t length);

void mesh_json_put_null(mesh_buffer *out, const char *key);
void mesh_json_put_bool(mesh_buffer *out, const char *key, bool value);
void mesh_json_put_integer(mesh_buffer *out, const char *key, int64_t value);
void mesh_json_put_unsigned(mesh_buffer *out, const char *key, uint64_t value);

/* These read back exactly. NaN and infinity give null. */
void mesh_json_put_float(mesh_buffer *out, const char *key, float value);
void mesh_json_put_double(mesh_buffer *out, const char *key, double value);

void mesh_json_put_strings(mesh_buffer *out, const char *key, const char *const *texts, size_t count);
void mesh_json_put_ids(mesh_buffer *out, const char *key, const int32_t *ids, size_t count);
void mesh_json_put_floats(mesh_buffer *out, const char *key, const float *values, size_t count);

/* "top_tokens" and "top_logprobs" for `count` tokens from `first`: a list for each, or null if it is
 * unscored. Log-probabilities are multiplied by `scale`. */
void mesh_json_put_top_lists(mesh_buffer *out, const mesh_result *result, size_t first, size_t count,
                             double scale);

/* "words", for those of `text`. Log-probabilities are multiplied by `scale`. */
void mesh_json_put_words(mesh_buffer *out, const char *text, const mesh_word *words, size_t count,
                         double scale);

/* 16 hex digits. */
void mesh_json_put_digest(mesh_buffer *out, const char *key, uint64_t digest);

/* `json` is a valid value already. */
void mesh_json_put_raw(mesh_buffer *out, const char *key, const char *json, size_t length);

/* Adds the fields of another object, which has some and is a line of this writer's without its end. */
void mesh_json_put_fields(mesh_buffer *out, const char *object);

#endif
