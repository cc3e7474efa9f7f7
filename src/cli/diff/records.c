#include "cli/diff/records.h"

#include <stdio.h>
#include <string.h>

#include "base/json_writer.h"

#define EVENT_PREFIX "data: "

/* An object that a tool such as jq has indented runs from a line "{" to a line "}". */
static mesh_status read_object_text(diff_records *records, bool wait, cli_line *line) {
    MESH_TRY(cli_read_line(records->input, wait, line));
    if (line->length != 1 || line->text[0] != '{') {
        return MESH_OK;
    }
    mesh_bytes *joined = &records->joined.bytes;
    joined->length = 0;
    mesh_append(&records->joined, "{", 1);
    cli_line next = *line;
    while (next.state == CLI_LINE_READY && next.text[0] != '}') {
        MESH_TRY(cli_read_line(records->input, true, &next));
        if (next.state == CLI_LINE_TOO_LONG || joined->length + next.length > CLI_LINE_LIMIT) {
            return MESH_FAIL(MESH_ERROR_LIMIT, "line %zu: the record is longer than the limit of %d MiB",
                             line->number, CLI_LINE_LIMIT >> 20);
        }
        mesh_append(&records->joined, "\n", 1);
        mesh_append(&records->joined, next.text, next.length);
    }
    line->text = joined->data;
    line->length = joined->length;
    return mesh_buffer_status(&records->joined);
}

static bool is_object(mesh_json_span value) {
    return value.start != NULL && value.start[0] == '{';
}

static bool is_named(mesh_json_span key, const char *name) {
    return key.length == strlen(name) + 2 && memcmp(key.start + 1, name, key.length - 2) == 0;
}

/* {0} if `object` has no such field, or is no object. */
static mesh_json_span field_of(mesh_json_span object, const char *name) {
    mesh_json_span found = {0};
    for (mesh_json_span key, value = {0};
         is_object(object) && mesh_json_next_written(object, &key, &value);) {
        found = is_named(key, name) ? value : found;
    }
    return found;
}

static void copy_fields(mesh_buffer *out, mesh_json_span object) {
    for (mesh_json_span key, value = {0};
         is_object(object) && mesh_json_next_written(object, &key, &value);) {
        if (!is_named(key, "runs")) {
            mesh_json_put_raw(out, NULL, key.start, (size_t)(value.start - key.start) + value.length);
        }
    }
}

/* Of fields with one name, the last counts. */
static void copy_value(mesh_buffer *out, const char *name, mesh_json_span value) {
    if (value.start != NULL) {
        mesh_json_put_raw(out, name, value.start, value.length);
    }
}

static const mesh_json *setting(const diff_records *records, const char *name) {
    return mesh_json_get(mesh_json_object_get(&records->object, "mesh"), name);
}

static void add_scores(const diff_records *records, mesh_buffer *out) {
    const bool per_token = mesh_json_is_text(setting(records, "per"), "token");
    const bool has_top = setting(records, "top_count") != NULL;
    const struct {
        const char *name;
        bool is_result;
    } fields[] = {
        {"digest", true},
        {"logprob", true},
        {"tokens", per_token},
        {"logprobs", per_token},
        {"entropies", per_token},
        {"ranks", per_token},
        {"top_tokens", has_top},
        {"top_logprobs", has_top},
        {"words", mesh_json_is_text(setting(records, "per"), "word")},
        {"unit", true},
    };
    for (size_t i = 0; i < MESH_COUNT(fields); i++) {
        if (fields[i].is_result) {
            copy_value(out, fields[i].name, mesh_json_object_written(&records->object, fields[i].name));
        }
    }
}

static mesh_status keep_row(diff_records *records) {
    static const char *const scores[] = {"n_tokens", "surprisal", "corrected_surprisal"};
    if (records->row_count++ == 0) {
        mesh_buffer_free(&records->rows);
        mesh_json_open(&records->rows, NULL, '[');
    }
    mesh_json_open(&records->rows, NULL, '{');
    for (size_t i = 0; i < MESH_COUNT(scores); i++) {
        copy_value(&records->rows, scores[i], mesh_json_object_written(&records->object, scores[i]));
    }
    mesh_json_close(&records->rows, '}');
    return mesh_buffer_status(&records->rows);
}

static mesh_status refuse_rows(diff_records *records) {
    records->row_count = 0;
    return MESH_FAIL(MESH_ERROR_FORMAT, "a replay needs all the rows of an item, in their order");
}

static mesh_status add_rows(diff_records *records, mesh_buffer *out) {
    if (records->row_count != mesh_json_count(setting(records, "region_tokens"))) {
        return refuse_rows(records);
    }
    records->row_count = 0;
    mesh_json_close(&records->rows, ']');
    mesh_json_put_raw(out, "rows", records->rows.bytes.data, records->rows.bytes.length);
    return mesh_buffer_status(&records->rows);
}

/* A choice has a list of them, or as in a chat, an object for each token. */
static void add_logprobs(mesh_buffer *out, mesh_json_span logprobs) {
    copy_value(out, "logprobs", field_of(logprobs, "token_logprobs"));
    const mesh_json_span content = field_of(logprobs, "content");
    if (content.start == NULL || content.start[0] != '[') {
        return;
    }
    mesh_json_open(out, "logprobs", '[');
    for (mesh_json_span token = {0}; mesh_json_next_written_item(content, &token);) {
        const mesh_json_span logprob = field_of(token, "logprob");
        copy_value(out, NULL, logprob.start != NULL ? logprob : token);
    }
    mesh_json_close(out, ']');
}

/* An event of a stream has only the end of its choice. */
static mesh_status add_choice(diff_records *records, mesh_json_span mesh, mesh_buffer *out) {
    const size_t count = mesh_json_count(setting(records, "runs"));
    const mesh_json *choices = mesh_json_object_get(&records->object, "choices");
    if (mesh_json_item(setting(records, "runs"), 0) == NULL ||
        (choices != NULL && (mesh_json_item(choices, 0) == NULL || mesh_json_count(choices) != count))) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"mesh\" must have one of \"runs\" for each of \"choices\"");
    }
    mesh_json_next_written_item(field_of(mesh, "runs"), &records->run);
    if (choices != NULL) {
        mesh_json_next_written_item(mesh_json_object_written(&records->object, "choices"), &records->choice);
    }
    records->next_choice = (records->next_choice + 1) % count;
    copy_fields(out, records->run);
    copy_value(out, "digest", field_of(records->choice, "digest"));
    copy_value(out, "seed", field_of(records->choice, "seed"));
    add_logprobs(out, field_of(records->choice, "logprobs"));
    copy_value(out, "words", field_of(records->choice, "words"));
    if (!mesh_json_is_true(setting(records, "stream"))) {
        copy_value(out, "tokens", field_of(records->choice, "token_ids"));
        if (!mesh_json_is_true(setting(records, "echo")) &&
            !mesh_json_is_true(setting(records, "skip_special_tokens"))) {
            copy_value(out, "text", field_of(records->choice, "text"));
            copy_value(out, "text", field_of(field_of(records->choice, "message"), "content"));
        }
    }
    return MESH_OK;
}

static mesh_status unpack(diff_records *records, diff_record *found) {
    const mesh_json_object *object = &records->object;
    const mesh_json_span mesh = mesh_json_object_written(object, "mesh");
    if (!is_object(mesh)) {
        return mesh_record_parse(object->source.data, object->source.length, &found->record);
    }
    const bool is_row = mesh_json_is_text(setting(records, "per"), "row");
    MESH_TRY(is_row ? keep_row(records) : MESH_OK);
    if (is_row && setting(records, "tokens") == NULL) {
        return MESH_OK;
    }
    mesh_buffer out = {0};
    mesh_json_open(&out, NULL, '{');
    copy_fields(&out, mesh);
    mesh_status status = MESH_OK;
    if (setting(records, "runs") != NULL) {
        found->choice = (int64_t)records->next_choice;
        status = add_choice(records, mesh, &out);
    } else if (is_row) {
        status = add_rows(records, &out);
    } else if (setting(records, "per") != NULL) {
        add_scores(records, &out);
    } else if (mesh_json_is_text(setting(records, "task"), "classify")) {
        copy_value(&out, "label", mesh_json_object_written(object, "label"));
        copy_value(&out, "logits", mesh_json_object_written(object, "logits"));
    }
    mesh_json_close(&out, '}');
    status = status == MESH_OK ? mesh_buffer_status(&out) : status;
    status = status == MESH_OK ? mesh_record_parse(out.bytes.data, out.bytes.length, &found->record) : status;
    mesh_buffer_free(&out);
    return status;
}

/* Of a saved stream, only the events that end a choice have a record. */
static mesh_status take_line(diff_records *records, cli_line line, diff_record *found) {
    const size_t prefix = strlen(EVENT_PREFIX);
    const bool is_event = line.length > prefix && memcmp(line.text, EVENT_PREFIX, prefix) == 0;
    if (is_event && line.text[prefix] != '{') {
        return MESH_OK;
    }
    mesh_json_object_free(&records->object);
    records->choice = records->run = (mesh_json_span){0};
    const size_t skipped = is_event ? prefix : 0;
    MESH_TRY(mesh_json_object_parse(line.text + skipped, line.length - skipped, MESH_JSON_NUL_IN_KEYS,
                                    &records->object));
    const bool has_none = is_event && mesh_json_object_get(&records->object, "choices") != NULL &&
                          mesh_json_object_get(&records->object, "mesh") == NULL;
    return has_none ? MESH_OK : unpack(records, found);
}

mesh_status diff_next_record(diff_records *records, bool wait, diff_record *found) {
    *found = (diff_record){.state = CLI_LINE_READY, .choice = -1};
    while (found->record == NULL && found->status == MESH_OK) {
        if (records->next_choice > 0) {
            found->status = unpack(records, found);
            continue;
        }
        cli_line line;
        MESH_TRY(read_object_text(records, wait, &line));
        if (line.state == CLI_LINE_END && records->row_count > 0) {
            found->status = refuse_rows(records);
            continue;
        }
        if (line.state == CLI_LINE_PENDING || line.state == CLI_LINE_END) {
            found->state = line.state;
            return MESH_OK;
        }
        records->line = line.number;
        found->status = line.state == CLI_LINE_READY ? take_line(records, line, found) : MESH_ERROR_LIMIT;
    }
    found->line = records->line;
    snprintf(found->error, sizeof found->error, "%s", found->status != MESH_OK ? mesh_last_error() : "");
    return MESH_OK;
}

void diff_records_free(diff_records *records) {
    mesh_buffer_free(&records->joined);
    mesh_buffer_free(&records->rows);
    mesh_json_object_free(&records->object);
}
