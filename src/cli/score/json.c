/* mesh-score's JSON. */
#include <string.h>

#include "base/json_writer.h"
#include "cli/score/score.h"

static bool is_listed(const char *name, const char *const *list) {
    while (*list != NULL && strcmp(*list, name) != 0) {
        list++;
    }
    return *list != NULL;
}

static bool is_result_field(const cli_scoring_flags *flags, const char *name) {
    static const char *const always[] = {"line",           "error",   "n_tokens", "n_scored",
                                         "n_scored_bytes", "logprob", "unit",     "perplexity",
                                         "bits_per_byte",  "digest",  "mesh",     NULL};
    static const char *const token[] = {"tokens",  "logprobs", "ranks", "entropies",
                                        "offsets", "pieces",   "bytes", NULL};
    static const char *const top[] = {"top_tokens", "top_logprobs", NULL};
    static const char *const classifying[] = {"line", "error", "n_tokens", "label", "logits", "mesh", NULL};
    if (flags->classify) {
        return is_listed(name, classifying);
    }
    return is_listed(name, always) || (flags->per == CLI_PER_TOKEN && is_listed(name, token)) ||
           (flags->top_logprobs > 0 && is_listed(name, top)) ||
           (flags->per == CLI_PER_WORD && strcmp(name, "words") == 0);
}

/* A field with a result's name gains "input_" until its name is free. */
static void pass_renamed(mesh_buffer *out, const mesh_json_object *record, const mesh_json_field *field) {
    char *name = mesh_format("input_%s", field->name);
    while (name != NULL && mesh_json_get(record->document, name) != NULL) {
        char *longer = mesh_format("input_%s", name);
        free(name);
        name = longer;
    }
    out->failed = out->failed || name == NULL;
    mesh_json_put_raw(out, name, field->value, field->length);
    free(name);
}

static void open_record(const scorer *score, const score_text *text, mesh_buffer *out) {
    mesh_json_open(out, NULL, '{');
    for (size_t i = 0; i < text->input.record.count; i++) {
        const mesh_json_field *field = &text->input.record.fields[i];
        if (is_result_field(&score->flags, field->name)) {
            pass_renamed(out, &text->input.record, field);
        } else {
            mesh_json_put_raw(out, field->name, field->value, field->length);
        }
    }
    if (score->flags.lines) {
        const mesh_prompt *prompt = text->input.prompt != NULL ? text->input.prompt : &(mesh_prompt){0};
        mesh_json_put_bytes(out, "text", prompt->text, prompt->text_length);
    }
    if (score->pipeline.input != NULL) {
        mesh_json_put_unsigned(out, "line", text->base.line);
    }
}

static void write_scaled(mesh_buffer *out, const char *key, const float *values, const score_text *text,
                         double scale) {
    mesh_json_open(out, key, '[');
    for (size_t i = text->input.prompt->lead; i < text->input.prompt->count; i++) {
        mesh_json_put_float(out, NULL, (float)(values[i] * scale));
    }
    mesh_json_close(out, ']');
}

static void write_spellings(mesh_buffer *out, const mesh_prompt *prompt) {
    const size_t *offsets = prompt->offsets;
    if (offsets == NULL) {
        mesh_json_put_null(out, "offsets");
        mesh_json_put_null(out, "pieces");
        mesh_json_put_null(out, "bytes");
        return;
    }
    mesh_json_open(out, "offsets", '[');
    for (size_t i = prompt->lead; i < prompt->count; i++) {
        mesh_json_open(out, NULL, '[');
        mesh_json_put_unsigned(out, NULL, offsets[i]);
        mesh_json_put_unsigned(out, NULL, offsets[i + 1]);
        mesh_json_close(out, ']');
    }
    mesh_json_close(out, ']');
    mesh_json_open(out, "pieces", '[');
    for (size_t i = prompt->lead; i < prompt->count; i++) {
        mesh_json_put_bytes(out, NULL, prompt->text + offsets[i], offsets[i + 1] - offsets[i]);
    }
    mesh_json_close(out, ']');
    mesh_json_open(out, "bytes", '[');
    for (size_t i = prompt->lead; i < prompt->count; i++) {
        mesh_json_put_raw(out, NULL, "\"", 1);
        for (size_t at = offsets[i]; at < offsets[i + 1]; at++) {
            mesh_print(out, "%02x", (unsigned char)prompt->text[at]);
        }
        mesh_append(out, "\"", 1);
    }
    mesh_json_close(out, ']');
}

static void write_tokens(const scorer *score, const score_text *text, mesh_buffer *out) {
    const mesh_result *result = text->state->result;
    const size_t lead = text->input.prompt->lead;
    const size_t count = text->input.prompt->count - lead;
    mesh_json_put_ids(out, "tokens", text->input.prompt->tokens + lead, count);
    write_scaled(out, "logprobs", result->logprobs, text, score->scale);
    mesh_json_open(out, "ranks", '[');
    for (size_t i = text->input.prompt->lead; i < text->input.prompt->count; i++) {
        if (result->ranks[i] > 0) {
            mesh_json_put_integer(out, NULL, result->ranks[i]);
        } else {
            mesh_json_put_null(out, NULL);
        }
    }
    mesh_json_close(out, ']');
    write_scaled(out, "entropies", result->entropies, text, score->scale);
    write_spellings(out, text->input.prompt);
    if (score->flags.top_logprobs > 0) {
        mesh_json_put_top_lists(out, result, lead, count, score->scale);
    }
}

void score_open_mesh_key(const scorer *score, const score_text *text, uint32_t parts, mesh_buffer *out) {
    const char *record = NULL;
    mesh_json_open(out, "mesh", '{');
    if (mesh_task_record_parts(text->base.task, score->recorded_name, score->identity, parts, &record) ==
        MESH_OK) {
        mesh_json_put_fields(out, record);
    } else {
        out->failed = true;
    }
}

/* "per" and "top_count" tell a replay which of the fields outside are results, and not the input's. */
static void write_mesh_key(const scorer *score, const score_text *text, mesh_buffer *out) {
    static const char *const details[] = {
        [CLI_PER_TOKEN] = "token", [CLI_PER_WORD] = "word", [CLI_PER_TEXT] = "text"};
    score_open_mesh_key(score, text, MESH_RECORD_SETTINGS | MESH_RECORD_RUN, out);
    mesh_json_put_string(out, "per", details[score->flags.per]);
    if (score->flags.top_logprobs > 0) {
        mesh_json_put_integer(out, "top_count", score->flags.top_logprobs);
    }
    mesh_json_close(out, '}');
}

static void write_classification(const scorer *score, const score_text *text, mesh_buffer *out) {
    mesh_json_put_string(out, "label", text->state->label);
    mesh_json_put_floats(out, "logits", text->state->label_logits, score->engine.info->label_count);
    score_open_mesh_key(score, text, MESH_RECORD_SETTINGS | MESH_RECORD_RUN, out);
    mesh_json_close(out, '}');
}

static void write_scores(const scorer *score, const score_text *text, mesh_buffer *out) {
    mesh_json_put_unsigned(out, "n_scored", text->scored);
    if (text->input.prompt->offsets != NULL) {
        mesh_json_put_unsigned(out, "n_scored_bytes", text->scored_bytes);
    } else {
        mesh_json_put_null(out, "n_scored_bytes");
    }
    mesh_json_put_double(out, "logprob", text->logprob * score->scale);
    mesh_json_put_string(out, "unit", score->flags.bits ? "bits" : "nats");
    mesh_json_put_double(out, "perplexity", score_perplexity(text->logprob, text->scored));
    mesh_json_put_double(out, "bits_per_byte", score_bits_per_byte(text));
    mesh_json_put_digest(out, "digest", text->state->result->digest);
    if (score->flags.per == CLI_PER_TOKEN) {
        write_tokens(score, text, out);
    } else if (score->flags.per == CLI_PER_WORD) {
        mesh_json_put_words(out, text->input.prompt->text, text->state->words, text->state->word_count,
                            score->scale);
    }
    write_mesh_key(score, text, out);
}

void score_write_json(const scorer *score, const score_text *text, mesh_buffer *out) {
    open_record(score, text, out);
    mesh_json_put_unsigned(out, "n_tokens", text->input.prompt->count - text->input.prompt->lead);
    if (score->flags.classify) {
        write_classification(score, text, out);
    } else {
        write_scores(score, text, out);
    }
    mesh_json_end_line(out);
}

void score_write_json_error(const scorer *score, score_text *text) {
    open_record(score, text, &text->base.output);
    mesh_json_put_string(&text->base.output, "error", text->base.error);
    mesh_json_end_line(&text->base.output);
}
