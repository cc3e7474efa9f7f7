#include "cli/common/generation.h"

#include "cli/common/program.h"
#include "cli/common/warnings.h"

void cli_add_generation_flags(cli_command *command, cli_generation_flags *flags) {
    const cli_flag table[] = {
        {"--prompt", "TEXT", "the prompt; an empty one starts from end-of-text", .text = &flags->prompt},
        {"--prompt-file", "FILE", "read the prompt, line ends included; - is standard input",
         .text = &flags->prompt_file},
        {"--ids", "1,2,3", "the prompt as token ids", .text = &flags->ids},
        {"--batch", "FILE",
         "one JSON object a line, with \"prompt\" or \"ids\" and any settings of its own, such as \"top_k\"",
         .text = &flags->batch},
        {"--truncate", NULL, "drop the start of a prompt that leaves no room for the steps",
         .on = &flags->truncate},
        {"--plain", NULL, "read special tokens, such as <|endoftext|>, as ordinary text",
         .on = &flags->plain},
    };
    cli_add_flags(command, "Prompt", table, MESH_COUNT(table));
    cli_add_input_flags(command, &flags->input);
    command->operand_flag = "--prompt";
    flags->settings = cli_default_settings();
    cli_add_settings_flags(command, &flags->settings);
}

int cli_prompt_count(const cli_generation_flags *flags) {
    return (flags->prompt != NULL) + (flags->prompt_file != NULL) + (flags->ids != NULL) +
           (flags->batch != NULL);
}

mesh_status cli_generation_flags_open(cli_generation_flags *flags) {
    if (cli_prompt_count(flags) != 1) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "give %s of --prompt, --prompt-file, --ids and --batch; see --help",
                         cli_prompt_count(flags) == 0 ? "one" : "only one");
    }
    MESH_TRY(cli_check_input_flags(&flags->input, flags->batch != NULL || flags->prompt_file != NULL));
    if (flags->batch != NULL) {
        return cli_input_open(flags->batch, &flags->input, &flags->batch_input);
    }
    const cli_settings *settings = &flags->settings;
    if (settings->temperature == 0 && (settings->top_k > 0 || settings->top_p < 1 || settings->min_p > 0)) {
        cli_note("--top-k, --top-p and --min-p have no effect without --temperature");
    }
    if (settings->beams == 1 && settings->length_penalty != 1) {
        cli_note("--length-penalty has no effect without --beams");
    }
    return flags->prompt_file != NULL ? cli_read_text(flags->prompt_file, &flags->input, &flags->file_text)
                                      : MESH_OK;
}

void cli_generation_flags_close(cli_generation_flags *flags) {
    cli_settings_free(&flags->settings);
    free(flags->file_text.data);
    cli_input_close(flags->batch_input);
}

static mesh_status read_line(cli_generation *generation, const cli_engine *engine, const cli_line *line,
                             mesh_prompt_options options) {
    const mesh_json_object *record = &generation->record;
    MESH_TRY(
        mesh_json_object_parse(line->text, line->length, MESH_JSON_NON_FINITE_AS_NULL, &generation->record));
    const mesh_json *ids = mesh_json_object_get(record, "ids");
    if ((ids != NULL) == (mesh_json_object_get(record, "prompt") != NULL)) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "the record needs \"prompt\" or \"ids\"%s",
                         ids != NULL ? ", not both" : "");
    }
    if (ids != NULL && mesh_json_type_of(ids) != MESH_JSON_ARRAY) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"ids\" must be a list of token ids");
    }
    MESH_TRY(cli_read_settings(record, &generation->settings));
    return cli_prompt_from_field(engine, options, record, ids != NULL ? "ids" : "prompt",
                                 &generation->prompt);
}

mesh_status cli_generation_read(cli_generation *generation, const cli_generation_flags *flags,
                                const cli_engine *engine, const cli_line *line, bool with_text) {
    *generation = (cli_generation){.settings = cli_borrow_settings(&flags->settings)};
    mesh_prompt_options options = cli_prompt_options(flags->plain);
    options.tokens_only = !with_text;
    if (flags->batch != NULL) {
        return read_line(generation, engine, line, options);
    }
    const char *text = flags->prompt != NULL ? flags->prompt : flags->file_text.data;
    const size_t length = flags->prompt != NULL ? SIZE_MAX : flags->file_text.length;
    MESH_TRY(cli_prompt_from_flags(engine, options, flags->ids, text, length, &generation->prompt));
    cli_warn_of_prompt(generation->prompt, 0);
    return MESH_OK;
}

mesh_status cli_generation_prepare(cli_generation *generation, const cli_generation_flags *flags,
                                   const cli_engine *engine) {
    cli_settings *settings = &generation->settings;
    for (size_t i = 0; i < settings->stops.count; i++) {
        MESH_TRY(cli_need_tokenizer(engine, "a stop string"));
        if (settings->stops.items[i][0] == '\0') {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s must not be empty",
                             flags->batch != NULL ? "\"stop\"" : "--stop");
        }
    }
    const mesh_status status =
        mesh_prompt_fit(engine->model, generation->prompt, (size_t)settings->steps,
                        flags->truncate ? MESH_TRUNCATE_FOR_STEPS : MESH_TRUNCATE_NONE);
    if (status == MESH_ERROR_LIMIT) {
        return MESH_FAIL(status, "%s; --truncate keeps its end", mesh_last_error());
    }
    return status == MESH_OK ? cli_choose_seed(settings) : status;
}

void cli_generation_free(cli_generation *generation) {
    cli_settings_free(&generation->settings);
    mesh_prompt_free(generation->prompt);
    mesh_json_object_free(&generation->record);
}
