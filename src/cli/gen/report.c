/* All that mesh-gen prints. */
#include <inttypes.h>
#include <string.h>

#include "base/json_writer.h"
#include "cli/common/program.h"
#include "cli/gen/gen.h"

enum {
    NOTED_BYTES = 512 /* of field names; after that many, no more are mentioned */
};

static bool is_lone(const generator *gen) {
    return gen->flags.generation.batch == NULL && gen->flags.samples == 1;
}

void gen_show_prompt(generator *gen, gen_sample *sample) {
    const mesh_prompt *prompt = sample->shared->generation.prompt;
    mesh_buffer *out = &sample->base.output;
    sample->prompt_shown = true;
    if (sample->follows_text) {
        mesh_print(out, "---\n");
    }
    mesh_append(out, prompt->text, prompt->text_length);
    for (size_t i = 0; gen->engine.tokenizer == NULL && i < prompt->count; i++) {
        mesh_print(out, "%s%d", i > 0 ? " " : "", prompt->tokens[i]);
    }
}

void gen_show_growth(gen_sample *sample, const mesh_result *result) {
    mesh_buffer *out = &sample->base.output;
    if (result->text != NULL) {
        mesh_append(out, result->text + sample->shown, result->text_length - sample->shown);
        sample->shown = result->text_length;
    } else {
        for (; sample->shown < result->generated_count; sample->shown++) {
            mesh_print(out, " %d", result->tokens[result->given_count + sample->shown]);
        }
    }
    if (result->finish != MESH_FINISH_NONE) {
        mesh_print(out, "\n");
    }
}

static bool is_extra(const mesh_json_object *record, const char *field) {
    return !cli_is_setting(record, field) && strcmp(field, "prompt") != 0 && strcmp(field, "ids") != 0;
}

static void note_unknown_field(const generator *gen, const gen_sample *sample, const char *name) {
    mesh_buffer note = {0};
    mesh_print(&note, "line %zu: \"%s\" is not a setting, and is %s", sample->base.line, name,
               gen->flags.engine.json ? "copied to \"extra\"" : "ignored");
    const char *flag = cli_translate_flag(name);
    const char *meant = cli_is_steering(name) ? name : flag != NULL ? cli_field_of_flag(flag) : NULL;
    if (strcmp(name, "steering") == 0) {
        mesh_print(&note, "; it steers only as an object, such as {\"ban\": \"dog\"}");
    } else if (meant != NULL) {
        mesh_print(&note, "; did you mean \"%s\"%s?", meant,
                   cli_is_steering(meant) ? " inside \"steering\"" : "");
    }
    cli_note_buffer(&note);
}

void gen_note_unknown_fields(generator *gen, const gen_sample *sample) {
    const mesh_json_object *record = &sample->shared->generation.record;
    mesh_bytes *noted = &gen->noted_fields.bytes;
    for (size_t i = 0; i < record->count && noted->length < NOTED_BYTES; i++) {
        const char *name = record->fields[i].name;
        size_t at = 0;
        while (at < noted->length && strcmp(noted->data + at, name) != 0) {
            at += strlen(noted->data + at) + 1;
        }
        if (at == noted->length && is_extra(record, name)) {
            note_unknown_field(gen, sample, name);
            mesh_append(&gen->noted_fields, name, strlen(name) + 1);
        }
    }
}

/* Where the sample came from. */
static void write_origin(const generator *gen, gen_sample *sample) {
    mesh_buffer *out = &sample->base.output;
    if (gen->flags.generation.batch != NULL) {
        mesh_json_put_unsigned(out, "line", sample->base.line);
    }
    if (gen->flags.samples > 1) {
        mesh_json_put_unsigned(out, "sample", sample->index);
    }
    bool opened = false;
    for (size_t i = 0; sample->shared != NULL && i < sample->shared->generation.record.count; i++) {
        const mesh_json_field *field = &sample->shared->generation.record.fields[i];
        if (is_extra(&sample->shared->generation.record, field->name)) {
            if (!opened) {
                mesh_json_open(out, "extra", '{');
                opened = true;
            }
            mesh_json_put_raw(out, field->name, field->value, field->length);
        }
    }
    if (opened) {
        mesh_json_close(out, '}');
    }
}

mesh_status gen_write_record(const generator *gen, gen_sample *sample) {
    const char *record = NULL;
    MESH_TRY(mesh_task_record(sample->base.task, gen->engine.name, gen->identity, &record));
    mesh_buffer *out = &sample->base.output;
    mesh_json_open(out, NULL, '{');
    write_origin(gen, sample);
    mesh_json_put_fields(out, record);
    mesh_json_end_line(out);
    return MESH_OK;
}

void gen_write_error(const generator *gen, gen_sample *sample) {
    mesh_buffer *out = &sample->base.output;
    if (!gen->flags.engine.json) {
        if (sample->prompt_shown) {
            mesh_print(out, "\n");
        }
    } else if (!is_lone(gen)) {
        mesh_json_open(out, NULL, '{');
        write_origin(gen, sample);
        mesh_json_put_string(out, "error", sample->base.error);
        mesh_json_end_line(out);
    }
}

void gen_note_sample(const generator *gen, const gen_sample *sample) {
    static const char *const endings[] = {
        [MESH_FINISH_LENGTH] = "all steps",
        [MESH_FINISH_EOS] = "end-of-text",
        [MESH_FINISH_STOP] = "stop string",
        [MESH_FINISH_CONTEXT_FULL] = "context full",
    };
    if (gen->flags.engine.json && !is_lone(gen)) {
        return;
    }
    const cli_generation *generation = &sample->shared->generation;
    mesh_buffer note = {0};
    if (gen->flags.generation.batch != NULL) {
        mesh_print(&note, "line %zu: ", sample->base.line);
    }
    mesh_print(&note, "%zu token%s (%s), digest %016" PRIx64, sample->generated,
               sample->generated == 1 ? "" : "s", endings[sample->finish], sample->digest);
    if (generation->settings.temperature > 0) {
        mesh_print(&note, ", seed %" PRIu64, sample->seed);
    }
    if (generation->prompt->truncated > 0) {
        mesh_print(&note, ", first %zu tokens of the prompt dropped", generation->prompt->truncated);
    }
    cli_note_buffer(&note);
    if (is_lone(gen)) {
        const bool searched = generation->settings.beams > 1;
        mesh_print(&note, "%zu-token prompt%s in %.3f s", generation->prompt->count,
                   searched ? " and beam search" : "",
                   (searched ? sample->last_time : sample->first_time) - sample->start_time);
        if (!searched && sample->last_time > sample->first_time) {
            mesh_print(&note, ", then %.1f tokens/s",
                       (double)(sample->generated - 1) / (sample->last_time - sample->first_time));
        }
        mesh_print(&note, ", on ");
        cli_describe_backend(&note, &gen->engine);
        cli_note_buffer(&note);
    }
}

void gen_note_totals(const generator *gen) {
    if (!is_lone(gen)) {
        cli_pipeline_note(&gen->pipeline, gen->generated);
    }
}
