/* One JSON object, such as a line of input. Beside the parsed values it keeps each field as it was written,
 * so that numbers of any size or precision can be read or passed on exactly. */
#ifndef MESH_BASE_JSON_OBJECT_H
#define MESH_BASE_JSON_OBJECT_H

#include "base/json.h"
#include "mesh/request.h"

typedef struct mesh_json_field {
    char *name;
    const char *value; /* as written; not NUL-terminated */
    size_t length;
    bool non_finite;      /* it was NaN or an infinity, and `value` stands in for that */
    mesh_json_span given; /* before anything in it was replaced; it lies in the caller's text */
} mesh_json_field;

typedef struct mesh_json_object {
    mesh_bytes source;
    mesh_json *document;
    mesh_json_field *fields; /* in their order */
    size_t count;
    size_t capacity;
} mesh_json_object;

/* Copies the text. `flags` are mesh_json_parse's; lone surrogates are always allowed. On failure the object
 * is left empty. */
mesh_status mesh_json_object_parse(const char *text, size_t length, unsigned flags, mesh_json_object *object);
void mesh_json_object_free(mesh_json_object *object);

/* NULL if the field is absent or null. */
const mesh_json *mesh_json_object_get(const mesh_json_object *object, const char *name);

/* The value as it was written; {0} if the field is absent. */
mesh_json_span mesh_json_object_written(const mesh_json_object *object, const char *name);

/* The value of a field that is present, as text for strtod or strtoull. Data frames write 3 as 3.0 in a
 * column that has gaps, so a whole number comes as plain digits. The caller frees it; NULL without memory. */
char *mesh_json_object_spelling(const mesh_json_object *object, const char *name);

/* Reads a list of ids, each below `limit`. The caller frees `*ids`, on failure too. */
mesh_status mesh_json_object_ids(const mesh_json_object *object, const char *name, int64_t limit,
                                 int32_t **ids, size_t *count);

/* Reads an object from ids to biases, as OpenAI has it. A bias may also be "-inf". The caller frees
 * `*biases`, on failure too. */
mesh_status mesh_json_object_biases(const mesh_json_object *object, const char *name,
                                    mesh_logit_bias **biases, size_t *count);

#endif
