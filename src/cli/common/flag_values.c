#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "cli/common/flags.h"

static const char digits[] = "0123456789";

static bool is_made_of(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

static mesh_status set_integer(const cli_flag *flag, const char *label, const char *text) {
    errno = 0;
    const int64_t value = strtoll(text, NULL, 10);
    if (!is_made_of(text + (text[0] == '-'), digits) || errno != 0 || (double)value < flag->lowest ||
        (double)value > flag->highest) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must be a whole number from %.0f to %.0f, not '%s'", label,
                         flag->lowest, flag->highest, text);
    }
    *flag->integer = value;
    return MESH_OK;
}

static mesh_status set_seed(const cli_flag *flag, const char *label, const char *text) {
    errno = 0;
    const uint64_t value = strtoull(text, NULL, 10);
    if (!is_made_of(text, digits) || errno != 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must be a whole number from 0 to %" PRIu64 ", not '%s'",
                         label, UINT64_MAX, text);
    }
    *flag->seed = value;
    return MESH_OK;
}

static mesh_status set_number(const cli_flag *flag, const char *label, const char *text) {
    char *end = NULL;
    const double value = strtod(text, &end);
    if (!is_made_of(text, "0123456789+-.eE") || *end != '\0' || !isfinite(value) || value < flag->lowest ||
        value > flag->highest) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must be a number from %g to %g, not '%s'%s", label,
                         flag->lowest, flag->highest, text,
                         strchr(text, ',') != NULL ? " (write a decimal point)" : "");
    }
    *flag->number = value + 0.0;
    return MESH_OK;
}

static mesh_status set_choice(const cli_flag *flag, const char *label, const char *text) {
    int index = 0;
    for (const char *word = flag->value; *word != '\0'; index++) {
        const size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncmp(word, text, length) == 0) {
            *flag->choice = index;
            return MESH_OK;
        }
        word += length + (word[length] == '|');
    }
    return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must be one of %s, not '%s'", label, flag->value, text);
}

static mesh_status set_switch(const cli_flag *flag, const char *label, const char *text) {
    if (strcmp(text, "true") != 0 && strcmp(text, "false") != 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must be true or false, not '%s'", label, text);
    }
    *flag->on = text[0] == 't';
    return MESH_OK;
}

static mesh_status add_text(cli_texts *texts, const char *label, const char *text) {
    if (texts->count == CLI_MAX_TEXTS) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "%s takes at most %d values", label, CLI_MAX_TEXTS);
    }
    texts->items[texts->count++] = text;
    return MESH_OK;
}

cli_list *cli_list_of(const cli_flag *flag) {
    return flag->phrases != NULL ? flag->phrases : flag->ids != NULL ? flag->ids : flag->biases;
}

void cli_clear_list(const cli_flag *flag) {
    cli_list *list = cli_list_of(flag);
    if (list == NULL) {
        return;
    }
    if (list->capacity > 0) {
        for (size_t i = 0; flag->phrases != NULL && i < list->count; i++) {
            free(((char **)list->items)[i]);
        }
        free(list->items);
    }
    *list = (cli_list){0};
}

static mesh_status append(cli_list *list, const void *item, size_t size) {
    if (!mesh_reserve(&list->items, &list->capacity, list->count + 1, size)) {
        return MESH_ERROR_MEMORY;
    }
    memcpy((char *)list->items + list->count++ * size, item, size);
    return MESH_OK;
}

static mesh_status add_phrase(cli_list *phrases, const char *label, const char *text) {
    if (text[0] == '\0') {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must not be empty", label);
    }
    char *copy = mesh_copy_bytes(text, strlen(text));
    const mesh_status status = copy != NULL ? append(phrases, &copy, sizeof copy) : MESH_ERROR_MEMORY;
    if (status != MESH_OK) {
        free(copy);
    }
    return status;
}

static mesh_status add_ids(cli_list *list, const char *label, const char *text) {
    int32_t *ids = NULL;
    size_t count = 0;
    mesh_status status = cli_parse_ids(label, text, INT32_MAX, &ids, &count);
    for (size_t i = 0; status == MESH_OK && i < count; i++) {
        status = append(list, &ids[i], sizeof *ids);
    }
    free(ids);
    return status;
}

static mesh_status add_bias(cli_list *biases, const char *label, const char *text) {
    const size_t id_length = strspn(text, digits);
    if (id_length == 0 || id_length > 9 || text[id_length] != '=') {
        return MESH_FAIL(
            MESH_ERROR_ARGUMENT,
            "%s must be a token id and a number, as in 50256=-100, not '%s'; see mesh-model tokenize", label,
            text);
    }
    const char *value = text + id_length + 1;
    if (strchr(value, '=') != NULL) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s takes one token, not '%s'; repeat the flag for each", label,
                         text);
    }
    double number = -INFINITY;
    const cli_flag amount = {.number = &number, .lowest = -FLT_MAX, .highest = FLT_MAX};
    MESH_TRY(strcmp(value, "-inf") == 0 ? MESH_OK : set_number(&amount, "a logit bias", value));
    const mesh_logit_bias bias = {(int32_t)strtol(text, NULL, 10), (float)number};
    return append(biases, &bias, sizeof bias);
}

mesh_status cli_set_flag(const cli_flag *flag, const char *label, const char *text) {
    if (flag->given != NULL) {
        *flag->given = true;
    }
    if (flag->text != NULL) {
        *flag->text = text;
        return MESH_OK;
    }
    return flag->on != NULL        ? set_switch(flag, label, text)
           : flag->texts != NULL   ? add_text(flag->texts, label, text)
           : flag->phrases != NULL ? add_phrase(flag->phrases, label, text)
           : flag->ids != NULL     ? add_ids(flag->ids, label, text)
           : flag->biases != NULL  ? add_bias(flag->biases, label, text)
           : flag->choice != NULL  ? set_choice(flag, label, text)
           : flag->integer != NULL ? set_integer(flag, label, text)
           : flag->number != NULL  ? set_number(flag, label, text)
                                   : set_seed(flag, label, text);
}

static mesh_status set_texts(const mesh_json *value, const char *label, const cli_flag *flag) {
    const bool listed = mesh_json_type_of(value) == MESH_JSON_ARRAY;
    if (flag->texts != NULL) {
        flag->texts->count = 0;
    }
    for (size_t i = 0; i < (listed ? mesh_json_count(value) : 1); i++) {
        size_t length = 0;
        const char *text = mesh_json_string(listed ? mesh_json_item(value, i) : value, &length);
        if (text == NULL || strlen(text) != length) {
            return MESH_FAIL(MESH_ERROR_FORMAT, "%s must be a string or a list of strings, with no NUL",
                             label);
        }
        MESH_TRY(cli_set_flag(flag, label, text));
    }
    return MESH_OK;
}

/* From a JSON object of biases, or a JSON list of ids. */
static mesh_status set_list(const mesh_json_object *record, const char *name, const cli_flag *flag) {
    cli_list *list = cli_list_of(flag);
    mesh_logit_bias *biases = NULL;
    int32_t *ids = NULL;
    const mesh_status status = flag->biases != NULL
                                   ? mesh_json_object_biases(record, name, &biases, &list->count)
                                   : mesh_json_object_ids(record, name, INT32_MAX, &ids, &list->count);
    list->items = flag->biases != NULL ? (void *)biases : (void *)ids;
    list->capacity = list->count > 0 ? list->count : 1;
    return status;
}

mesh_status cli_set_flag_from_field(const mesh_json_object *record, const char *name, const cli_flag *flag) {
    const mesh_json *value = mesh_json_object_get(record, name);
    if (value == NULL) {
        return MESH_OK;
    }
    char label[64];
    snprintf(label, sizeof label, "\"%s\"", name);
    cli_clear_list(flag);
    if (flag->texts != NULL || flag->phrases != NULL) {
        return set_texts(value, label, flag);
    }
    if (flag->biases != NULL || (flag->ids != NULL && mesh_json_type_of(value) == MESH_JSON_ARRAY)) {
        return set_list(record, name, flag);
    }
    char *text = mesh_json_object_spelling(record, name);
    const mesh_status status = text != NULL ? cli_set_flag(flag, label, text) : MESH_ERROR_MEMORY;
    free(text);
    return status;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static mesh_status read_ids(const char *label, const char *text, int64_t limit, int32_t *ids, size_t *count) {
    const char *at = skip_spaces(text);
    const bool bracketed = *at == '[';
    at = skip_spaces(at + bracketed);
    while (*at != '\0' && *at != ']') {
        const size_t length = strcspn(at, ", \t\r\n]");
        const int shown = length < 40 ? (int)length : 40;
        if (length == 0 || strspn(at, digits) != length) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must list token ids, as in 1,2,3; item %zu is '%.*s'",
                             label, *count + 1, shown, at);
        }
        const int64_t id = strtoll(at, NULL, 10);
        if (id >= limit || id > INT32_MAX) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s has the id %.*s, but the vocabulary ends at %" PRId64,
                             label, shown, at, limit - 1);
        }
        ids[(*count)++] = (int32_t)id;
        at = skip_spaces(at + length);
        at = skip_spaces(at + (*at == ','));
    }
    if (bracketed != (*at == ']') || *skip_spaces(at + bracketed) != '\0') {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s has brackets that do not enclose the list: '%.40s'", label,
                         text);
    }
    return MESH_OK;
}

mesh_status cli_parse_ids(const char *label, const char *text, int64_t limit, int32_t **ids, size_t *count) {
    *count = 0;
    *ids = mesh_allocate(strlen(text) / 2 + 1, sizeof **ids);
    const mesh_status status = *ids != NULL ? read_ids(label, text, limit, *ids, count) : MESH_ERROR_MEMORY;
    if (status != MESH_OK) {
        free(*ids);
        *ids = NULL;
    }
    return status;
}
