#include "cli/serve/fields.h"

#include <string.h>

#include "model/locate.h"

mesh_status serve_parse_body(const char *body, size_t length, mesh_json_object *record) {
    *record = (mesh_json_object){0};
    if (length == 0) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "the body is empty; it must be a JSON object");
    }
    if (memchr(body, '\0', length) != NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "the body has a NUL byte; send JSON as UTF-8, uncompressed");
    }
    const mesh_status status = mesh_json_object_parse(body, length, 0, record);
    if (status == MESH_OK || status == MESH_ERROR_MEMORY) {
        return status;
    }
    /* The record's own messages speak of files and lines. */
    mesh_json *document = NULL;
    MESH_TRY(mesh_json_parse(body, length, 0, "the body", &document));
    mesh_json_free(document);
    return MESH_FAIL(MESH_ERROR_FORMAT, "the body must be a JSON object");
}

static mesh_status refuse_field(const char *name, const char *const *names) {
    mesh_buffer known = {0};
    for (size_t i = 0; names[i] != NULL; i++) {
        mesh_print(&known, "%s%s", i > 0 ? ", " : "", names[i]);
    }
    mesh_set_error("\"%.100s\" is not a parameter of this route, which knows %s", name,
                   mesh_buffer_text(&known));
    const mesh_status status = known.failed ? mesh_buffer_status(&known) : MESH_ERROR_ARGUMENT;
    mesh_buffer_free(&known);
    return status;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names != NULL && strcmp(name, *names) != 0) {
        names++;
    }
    return *names != NULL;
}

/* A repository that has been renamed goes by both its names. */
static const char *usual_name(const char *name) {
    const char *repository = mesh_canonical_repository(name);
    return repository != NULL ? repository : name;
}

mesh_status serve_check_model_name(const serve_model *model, const char *name, size_t length) {
    if (length != strlen(name) || strcmp(usual_name(name), usual_name(model->name)) != 0) {
        return MESH_FAIL(MESH_ERROR_NOT_FOUND, "\"model\" is '%.200s', but this server has only '%s'", name,
                         model->name);
    }
    return MESH_OK;
}

mesh_status serve_check_fields(const mesh_json_object *record, const serve_model *model,
                               const char *const *names) {
    for (mesh_json_member member = {0}; mesh_json_next(record->document, &member);) {
        if (mesh_json_type_of(member.value) != MESH_JSON_NULL && !is_among(member.key, names)) {
            return refuse_field(member.key, names);
        }
    }
    const mesh_json *value = mesh_json_object_get(record, "model");
    size_t length = 0;
    const char *name = mesh_json_string(value, &length);
    if (value != NULL && name == NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"model\" must be a string");
    }
    return name != NULL ? serve_check_model_name(model, name, length) : MESH_OK;
}
