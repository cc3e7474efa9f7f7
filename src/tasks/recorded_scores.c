/* Compares the scores in a record with those of its replay. Each is rounded as it was when it was written,
 * and must then be equal. A list for tokens ends with the last token, and may start anywhere. */
#include <math.h>

#include "tasks/record.h"

typedef struct comparison {
    const mesh_json_object *record;
    mesh_task_state *state;
    double scale; /* from nats to the record's unit */
} comparison;

/* A field with an entry for each token. One of the arrays is set, if the replay scored anything. */
typedef struct token_field {
    const char *name;
    const float *floats;
    const int32_t *integers;
    bool lists; /* an entry is a list of the likeliest tokens */
} token_field;

static double scale_of(const mesh_json_object *record, const char *unit) {
    return mesh_json_is_text(mesh_json_object_get(record, unit), "bits") ? M_LOG2E : 1;
}

static bool differs(const comparison *check, const char *field, size_t index) {
    check->state->different_field = field;
    check->state->different_step = index;
    return false;
}

/* Null stands for what is unscored. */
static bool equals(const mesh_json *recorded, double value, bool is_float) {
    double number = 0;
    if (!isfinite(value)) {
        return mesh_json_type_of(recorded) == MESH_JSON_NULL;
    }
    return mesh_json_number(recorded, &number) &&
           (is_float ? (float)number == (float)value : number == value);
}

static bool value_agrees(const comparison *check, const token_field *field, const mesh_json *recorded,
                         size_t at) {
    return field->floats != NULL ? equals(recorded, field->floats[at] * check->scale, true)
                                 : field->integers != NULL && equals(recorded, field->integers[at], false);
}

static bool entry_agrees(const comparison *check, const token_field *field, const mesh_json *entry,
                         size_t token) {
    const mesh_result *result = check->state->result;
    if (result->ranks == NULL || result->ranks[token] == 0) {
        return mesh_json_type_of(entry) == MESH_JSON_NULL;
    }
    if (!field->lists) {
        return value_agrees(check, field, entry, token);
    }
    bool agrees = mesh_json_count(entry) == result->top_count;
    for (size_t i = 0; agrees && i < result->top_count; i++) {
        agrees = value_agrees(check, field, mesh_json_item(entry, i), token * result->top_count + i);
    }
    return agrees;
}

static bool list_agrees(const comparison *check, const token_field *field) {
    const mesh_json *list = mesh_json_object_get(check->record, field->name);
    const size_t count = mesh_json_count(list);
    const size_t total = check->state->result->ready_count;
    if (count > total || (list != NULL && mesh_json_type_of(list) != MESH_JSON_ARRAY)) {
        return differs(check, field->name, 0);
    }
    for (size_t i = 0; i < count; i++) {
        if (!entry_agrees(check, field, mesh_json_item(list, i), total - count + i)) {
            return differs(check, field->name, i);
        }
    }
    return true;
}

static bool words_agree(const comparison *check) {
    const mesh_json *list = mesh_json_object_get(check->record, "words");
    const size_t count = check->state->word_count;
    for (size_t i = 0; list != NULL && i < count; i++) {
        const mesh_word *word = &check->state->words[i];
        const mesh_json *entry = mesh_json_item(list, i);
        if (!equals(mesh_json_get(entry, "logprob"), word->logprob * check->scale, true) ||
            !equals(mesh_json_get(entry, "corrected_logprob"), word->corrected_logprob * check->scale,
                    true)) {
            return differs(check, "words", i);
        }
    }
    return mesh_json_count(list) <= count || differs(check, "words", count);
}

/* A table has a row for each region, and a unit of its own. */
static bool rows_agree(const comparison *check) {
    const mesh_json *list = mesh_json_object_get(check->record, "rows");
    const double scale = -scale_of(check->record, "surprisal_unit");
    for (size_t i = 0; list != NULL && i < check->state->word_count; i++) {
        const mesh_word *region = &check->state->words[i];
        const mesh_json *row = mesh_json_item(list, i);
        if (!equals(mesh_json_get(row, "n_tokens"), (double)region->token_count, false) ||
            !equals(mesh_json_get(row, "surprisal"), region->logprob * scale, true) ||
            !equals(mesh_json_get(row, "corrected_surprisal"), region->corrected_logprob * scale, true)) {
            return differs(check, "rows", i);
        }
    }
    return true;
}

static bool sum_agrees(const comparison *check) {
    const mesh_result *result = check->state->result;
    const mesh_json *sum = mesh_json_get(check->record->document, "logprob");
    return sum == NULL ||
           equals(sum, result->scored_count > 0 ? result->logprob * check->scale : NAN, false) ||
           differs(check, "logprob", 0);
}

int32_t mesh_record_top_count(const mesh_record *record) {
    const mesh_json *lists = mesh_json_object_get(&mesh_record_storage_of(record)->object, "top_logprobs");
    size_t count = 0;
    for (size_t i = 0; i < mesh_json_count(lists) && count == 0; i++) {
        count = mesh_json_count(mesh_json_item(lists, i));
    }
    return count < MESH_MAX_TOP ? (int32_t)count : MESH_MAX_TOP;
}

bool mesh_record_scores_agree(const mesh_record *record, mesh_task_state *state) {
    const mesh_json_object *object = &mesh_record_storage_of(record)->object;
    const comparison check = {object, state, scale_of(object, "unit")};
    const mesh_result *result = state->result;
    const token_field fields[] = {
        {"logprobs", .floats = result->logprobs},
        {"entropies", .floats = result->entropies},
        {"ranks", .integers = result->ranks},
        {"top_logprobs", .floats = result->top_logprobs, .lists = true},
        {"top_tokens", .integers = result->top_tokens, .lists = true},
    };
    bool agrees = true;
    for (size_t i = 0; agrees && i < MESH_COUNT(fields); i++) {
        agrees = list_agrees(&check, &fields[i]);
    }
    return agrees && (mesh_record_generates(record) ||
                      (words_agree(&check) && rows_agree(&check) && sum_agrees(&check)));
}

bool mesh_record_logits_agree(const mesh_record *record, mesh_task_state *state, size_t count) {
    const comparison check = {&mesh_record_storage_of(record)->object, state, 1};
    const mesh_json *logits = mesh_json_object_get(check.record, "logits");
    for (size_t i = 0; i < count; i++) {
        if (!equals(mesh_json_item(logits, i), state->label_logits[i], true)) {
            return differs(&check, "logits", i);
        }
    }
    const mesh_json *label = mesh_json_object_get(check.record, "label");
    if (label != NULL && !mesh_json_is_text(label, state->label)) {
        return differs(&check, "label", 0);
    }
    return mesh_json_count(logits) == count || differs(&check, "logits", count);
}
