/* The steering of a run record. A setting is left out where it has its default.
 *
 * A callback cannot be stored, so its answers are: "allowed_tokens" has a string for each call, with ids and
 * ranges of ids, such as "13 198-201". */
#include <math.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "tasks/record.h"

bool mesh_request_steers(const mesh_request *request) {
    return request->logit_bias_count > 0 || request->ban_count > 0 || request->choice_count > 0 ||
           request->eos_token_count > 0 || request->min_steps > 0 || request->presence_penalty != 0 ||
           request->frequency_penalty != 0 || request->no_repeat_ngram > 0 ||
           request->allowed_tokens != NULL || request->beams > 1 || request->slide;
}

static void write_biases(mesh_buffer *out, const mesh_request *request) {
    mesh_json_open(out, "logit_bias", '{');
    for (size_t i = 0; i < request->logit_bias_count; i++) {
        const mesh_logit_bias bias = request->logit_biases[i];
        char id[16];
        snprintf(id, sizeof id, "%d", bias.token);
        if (bias.bias == -INFINITY) {
            mesh_json_put_string(out, id, "-inf");
        } else {
            mesh_json_put_float(out, id, bias.bias);
        }
    }
    mesh_json_close(out, '}');
}

void mesh_record_write_steering(mesh_buffer *out, const mesh_request *request) {
    if (request->logit_bias_count > 0) {
        write_biases(out, request);
    }
    if (request->ban_count > 0) {
        mesh_json_put_strings(out, "ban", request->bans, request->ban_count);
    }
    if (request->choice_count > 0) {
        mesh_json_put_strings(out, "choice", request->choices, request->choice_count);
    }
    if (request->eos_token_count > 0) {
        mesh_json_put_ids(out, "eos_token", request->eos_tokens, request->eos_token_count);
    }
    if (request->min_steps > 0) { /* no run is that long, so it is the same */
        mesh_json_put_unsigned(out, "min_steps",
                               request->min_steps < INT32_MAX ? request->min_steps : INT32_MAX);
    }
    if (request->presence_penalty != 0) {
        mesh_json_put_float(out, "presence_penalty", request->presence_penalty);
    }
    if (request->frequency_penalty != 0) {
        mesh_json_put_float(out, "frequency_penalty", request->frequency_penalty);
    }
    if (request->no_repeat_ngram > 0) {
        mesh_json_put_integer(out, "no_repeat_ngram", request->no_repeat_ngram);
    }
    if (request->beams > 1) {
        mesh_json_put_integer(out, "beams", request->beams);
        mesh_json_put_float(out, "length_penalty", request->length_penalty);
    }
    if (request->slide) {
        mesh_json_put_bool(out, "slide", true);
    }
}

void mesh_record_note_allowed(mesh_buffer *answers, const uint8_t *allowed, int vocabulary) {
    mesh_print(answers, answers->bytes.length > 0 ? ", \"" : "\"");
    const char *gap = "";
    for (int first = 0; first < vocabulary; first++) {
        if (allowed[first] == 0) {
            continue;
        }
        int last = first;
        while (last + 1 < vocabulary && allowed[last + 1] != 0) {
            last++;
        }
        mesh_print(answers, "%s%d", gap, first);
        if (last > first) {
            mesh_print(answers, "-%d", last);
        }
        gap = " ";
        first = last;
    }
    mesh_print(answers, "\"");
}

void mesh_record_write_allowed(mesh_buffer *out, const mesh_buffer *answers) {
    mesh_json_open(out, "allowed_tokens", '[');
    mesh_append(out, mesh_buffer_text(answers), answers->bytes.length);
    mesh_json_close(out, ']');
}

/* Sets the bytes of those ids below `vocabulary` that the text names, unless `allowed` is NULL. Returns false
 * if it is no such list. */
static bool read_ranges(const char *text, uint8_t *allowed, int vocabulary) {
    static const char digits[] = "0123456789";
    while (text != NULL && strspn(text, digits) > 0) {
        char *end = NULL;
        const long first = strtol(text, &end, 10);
        const long last = end[0] == '-' && strspn(end + 1, digits) > 0 ? strtol(end + 1, &end, 10) : first;
        for (long token = first; allowed != NULL && token <= last && token < vocabulary; token++) {
            allowed[token] = 1;
        }
        text = end + (*end == ' ');
    }
    return text != NULL && *text == '\0';
}

void mesh_record_recall_allowed(const mesh_record *record, size_t call, uint8_t *allowed, int vocabulary) {
    const mesh_json *answer = mesh_json_item(mesh_record_storage_of(record)->allowed_tokens, call);
    if (answer != NULL) {
        read_ranges(mesh_json_string(answer, NULL), allowed, vocabulary);
    } else {
        memset(allowed, 1, (size_t)vocabulary);
    }
}

static mesh_status read_allowed(mesh_record_storage *record) {
    const mesh_json *answers = mesh_json_object_get(&record->object, "allowed_tokens");
    bool valid = answers == NULL || mesh_json_type_of(answers) == MESH_JSON_ARRAY;
    for (size_t i = 0; valid && i < mesh_json_count(answers); i++) {
        valid = read_ranges(mesh_json_string(mesh_json_item(answers, i), NULL), NULL, 0);
    }
    record->allowed_tokens = answers;
    return valid ? MESH_OK
                 : MESH_FAIL(MESH_ERROR_FORMAT,
                             "\"allowed_tokens\" must be a list of strings such as \"13 198-201\"");
}

static mesh_status read_lists(mesh_record_storage *record) {
    const mesh_json_object *object = &record->object;
    mesh_request *request = &record->request;
    if (mesh_json_object_get(object, "logit_bias") != NULL) {
        MESH_TRY(mesh_json_object_biases(object, "logit_bias", &record->biases, &request->logit_bias_count));
    }
    if (mesh_json_object_get(object, "eos_token") != NULL) {
        MESH_TRY(mesh_json_object_ids(object, "eos_token", INT32_MAX, &record->eos_tokens,
                                      &request->eos_token_count));
    }
    MESH_TRY(mesh_record_read_texts(object, "ban", &record->bans, &request->ban_count));
    MESH_TRY(mesh_record_read_texts(object, "choice", &record->choices, &request->choice_count));
    request->logit_biases = record->biases;
    request->eos_tokens = record->eos_tokens;
    request->bans = record->bans;
    request->choices = record->choices;
    return read_allowed(record);
}

mesh_status mesh_record_read_steering(mesh_record_storage *record) {
    const mesh_json_object *object = &record->object;
    mesh_request *request = &record->request;
    int32_t min_steps = 0;
    MESH_TRY(mesh_record_read_count(object, "min_steps", &min_steps));
    request->min_steps = (size_t)min_steps;
    MESH_TRY(mesh_record_read_float(object, "presence_penalty", &request->presence_penalty));
    MESH_TRY(mesh_record_read_float(object, "frequency_penalty", &request->frequency_penalty));
    MESH_TRY(mesh_record_read_count(object, "no_repeat_ngram", &request->no_repeat_ngram));
    MESH_TRY(mesh_record_read_count(object, "beams", &request->beams));
    MESH_TRY(mesh_record_read_count(object, "beam_rank", &request->beam_rank));
    MESH_TRY(mesh_record_read_float(object, "length_penalty", &request->length_penalty));
    MESH_TRY(mesh_record_read_flag(object, "slide", &request->slide));
    return read_lists(record);
}
