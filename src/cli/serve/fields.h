/* The body of a POST as a JSON object, and the checks that every route makes of its fields. */
#ifndef MESH_SERVE_FIELDS_H
#define MESH_SERVE_FIELDS_H

#include "cli/serve/request.h"

/* On failure the record is left empty. */
mesh_status serve_parse_body(const char *body, size_t length, mesh_json_object *record);

/* Refuses fields that are not among `names`, which ends in NULL, and a "model" that is not this one. */
mesh_status serve_check_fields(const mesh_json_object *record, const serve_model *model,
                               const char *const *names);

/* `name` is NUL-terminated. */
mesh_status serve_check_model_name(const serve_model *model, const char *name, size_t length);

#endif
