#include "base/json_object.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"

static mesh_status read_name(mesh_json_span written, char **name) {
    mesh_json *key = NULL;
    MESH_TRY(mesh_json_parse(written.start, written.length, 0, "a field's name", &key));
    size_t length = 0;
    const char *text = mesh_json_string(key, &length);
    *name = mesh_copy_bytes(text, length);
    mesh_json_free(key);
    return *name != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

static mesh_status list_fields(mesh_json_object *object, const char *given_text, size_t given_length) {
    const mesh_json_span text = {object->source.data, object->source.length};
    const char *brace = memchr(given_text, '{', given_length); /* after any BOM */
    const mesh_json_span given = {brace, given_length - (size_t)(brace - given_text)};
    mesh_json_span given_key;
    mesh_json_span given_value = {0};
    for (mesh_json_span key, value = {0}; mesh_json_next_written(text, &key, &value); object->count++) {
        if (!mesh_reserve(&object->fields, &object->capacity, object->count + 1, sizeof *object->fields)) {
            return MESH_ERROR_MEMORY;
        }
        mesh_json_field *field = &object->fields[object->count];
        mesh_json_next_written(given, &given_key, &given_value);
        *field = (mesh_json_field){.value = value.start,
                                   .length = value.length,
                                   .non_finite = value.start[0] != given_value.start[0],
                                   .given = given_value};
        MESH_TRY(read_name(key, &field->name));
    }
    return MESH_OK;
}

/* Whether the text starts an object, and ends as the first line of an indented one would. */
static bool goes_on(const char *text, size_t length) {
    while (length > 0 && (text[length - 1] == ' ' || text[length - 1] == '\t')) {
        length--;
    }
    return length > 0 && text[0] == '{' && strchr("{[,", text[length - 1]) != NULL;
}

static mesh_status parse(const char *text, size_t length, unsigned flags, mesh_json_object *object) {
    if (memchr(text, '\0', length) != NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "the record has a NUL byte; if it is UTF-16, it needs a byte order mark");
    }
    if (length > 0 && text[0] == '[') {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "the record is not a JSON object; jq -c '.[]' turns a list into one object a line");
    }
    const mesh_status status = mesh_json_parse_and_keep(text, length, flags | MESH_JSON_LONE_SURROGATES,
                                                        "the record", &object->document, &object->source);
    if (status == MESH_ERROR_FORMAT && goes_on(text, length)) {
        return MESH_FAIL(status, "%s; jq -c . turns indented JSON into one object a line", mesh_last_error());
    }
    MESH_TRY(status);
    if (mesh_json_type_of(object->document) != MESH_JSON_OBJECT) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "the record is not a JSON object; give one object a line");
    }
    return list_fields(object, text, length);
}

mesh_status mesh_json_object_parse(const char *text, size_t length, unsigned flags,
                                   mesh_json_object *object) {
    *object = (mesh_json_object){0};
    const mesh_status status = parse(text, length, flags, object);
    if (status != MESH_OK) {
        mesh_json_object_free(object);
    }
    return status;
}

void mesh_json_object_free(mesh_json_object *object) {
    for (size_t i = 0; i < object->count; i++) {
        free(object->fields[i].name);
    }
    free(object->fields);
    free(object->source.data);
    mesh_json_free(object->document);
    *object = (mesh_json_object){0};
}

const mesh_json *mesh_json_object_get(const mesh_json_object *object, const char *name) {
    const mesh_json *value = mesh_json_get(object->document, name);
    return mesh_json_type_of(value) == MESH_JSON_NULL ? NULL : value;
}

mesh_json_span mesh_json_object_written(const mesh_json_object *object, const char *name) {
    for (size_t i = object->count; i-- > 0;) { /* of repeated names, the last counts */
        if (strcmp(object->fields[i].name, name) == 0) {
            return (mesh_json_span){object->fields[i].value, object->fields[i].length};
        }
    }
    return (mesh_json_span){0};
}

char *mesh_json_object_spelling(const mesh_json_object *object, const char *name) {
    int64_t whole = 0;
    if (mesh_json_integer(mesh_json_get(object->document, name), &whole)) {
        return mesh_format("%" PRId64, whole);
    }
    const mesh_json_span value = mesh_json_object_written(object, name);
    return mesh_copy_bytes(value.start, value.length);
}

mesh_status mesh_json_object_ids(const mesh_json_object *object, const char *name, int64_t limit,
                                 int32_t **ids, size_t *count) {
    const mesh_json *list = mesh_json_object_get(object, name);
    if (mesh_json_type_of(list) != MESH_JSON_ARRAY) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"%s\" must be a list of token ids", name);
    }
    *count = mesh_json_count(list);
    *ids = mesh_allocate(*count, sizeof **ids);
    if (*ids == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (size_t i = 0; i < *count; i++) {
        int64_t id = 0;
        if (!mesh_json_integer(mesh_json_item(list, i), &id)) {
            return MESH_FAIL(MESH_ERROR_FORMAT, "item %zu of \"%s\" is not a token id", i + 1, name);
        }
        if (id < 0 || id >= limit) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT,
                             "\"%s\" has the id %" PRId64 ", but ids run from 0 to %" PRId64, name, id,
                             limit - 1);
        }
        (*ids)[i] = (int32_t)id;
    }
    return MESH_OK;
}

static mesh_status read_bias(const char *name, mesh_json_member member, mesh_logit_bias *bias) {
    const size_t digits = strspn(member.key, "0123456789");
    if (digits == 0 || digits > 9 || member.key[digits] != '\0') {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"%s\" has the key \"%.40s\", which is not a token id", name,
                         member.key);
    }
    double number = -INFINITY;
    if (!mesh_json_is_text(member.value, "-inf") &&
        (!mesh_json_number(member.value, &number) || !isfinite((float)number))) {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "\"%s\" must give token %s a number from -3.4e38 to 3.4e38, or \"-inf\"", name,
                         member.key);
    }
    *bias = (mesh_logit_bias){(int32_t)strtol(member.key, NULL, 10), (float)number + 0.0F};
    return MESH_OK;
}

mesh_status mesh_json_object_biases(const mesh_json_object *object, const char *name,
                                    mesh_logit_bias **biases, size_t *count) {
    const mesh_json *given = mesh_json_object_get(object, name);
    if (mesh_json_type_of(given) != MESH_JSON_OBJECT) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"%s\" must map token ids to biases, as in {\"50256\": -100}",
                         name);
    }
    *count = 0;
    *biases = mesh_allocate(mesh_json_count(given), sizeof **biases);
    if (*biases == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (mesh_json_member member = {0}; mesh_json_next(given, &member); ++*count) {
        MESH_TRY(read_bias(name, member, *biases + *count));
    }
    return MESH_OK;
}
