/* mesh-diff: checks that backends agree, with each other or with a recorded run. */
#include "cli/common/program.h"
#include "cli/diff/diff.h"

static void describe(cli_command *command, diff_flags *flags) {
    command->usage = "Usage: mesh-diff (--prompt TEXT | --prompt-file FILE | --ids 1,2,3 | --batch FILE)\n"
                     "                 [--backends ref,cpu,cuda] [FLAGS]\n"
                     "       mesh-diff --score (FILE | --text TEXT | --ids 1,2,3) [FLAGS]\n"
                     "       mesh-diff --replay RUN.json [FLAGS]\n\n"
                     "Runs one prompt on several backends and compares the bits, or checks the JSON of\n"
                     "mesh-gen, mesh-score or mesh-serve. The last line is STATUS OK, FAIL or ERROR.";
    command->epilogue = "Examples:\n"
                        "  mesh-diff --prompt 'The dog' --steps 18 --backends ref,cpu,cuda\n"
                        "  mesh-diff --score story.txt --bos --per word --backends cpu:avx2,cpu:scalar\n"
                        "  mesh-diff --replay run.json\n\n"
                        "Exit status: 0 all agree, 1 a difference, 2 bad usage or input, 3 a failure of\n"
                        "the machine, such as a missing backend.";
    const cli_flag table[] = {
        {"--backends", "LIST",
         "what to compare with the first (default ref,cpu); a backend may have variants, as in cpu:avx2, "
         "cpu:linear+vocab, cpu:draft or cuda:portable",
         .text = &flags->backends},
        {"--replay", "FILE",
         "check each result in this file, with the model that it names if that is here; - is standard input",
         .text = &flags->replay},
        {"--score", NULL, "compare the scores of a text of any length, instead of generating",
         .on = &flags->score},
    };
    cli_add_flags(command, "Comparison", table, MESH_COUNT(table));
    cli_add_generation_flags(command, &flags->generation);
    command->max_operands = 1;
    cli_add_scoring_input_flags(command, "Scoring, as in mesh-score", &flags->scoring);
    cli_add_scoring_output_flags(command, NULL, &flags->scoring);
    cli_add_model_flags(command, &flags->engine);
    cli_add_engine_flags(command, &flags->engine);
}

static mesh_status replay(differ *diff) {
    MESH_TRY(cli_check_input_flags(&diff->flags.generation.input, true));
    cli_note_ignored_settings(&diff->flags.generation.settings,
                              "--replay takes its settings from the record");
    for (size_t i = 0; i < diff->backend_count; i++) {
        cli_input *input = NULL;
        MESH_TRY(cli_input_open(diff->flags.replay, &diff->flags.generation.input, &input));
        const mesh_status status = diff_replay(diff, &diff->backends[i], input);
        cli_input_close(input);
        MESH_TRY(status);
    }
    return MESH_OK;
}

/* The flags that give a prompt can give a text to score too. */
static mesh_status open_scoring(differ *diff) {
    const cli_generation_flags *prompt = &diff->flags.generation;
    cli_scoring_flags *flags = &diff->flags.scoring;
    if (cli_prompt_count(prompt) + (flags->file != NULL) + (flags->text != NULL) > 1) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "give only one of FILE, --text, --ids, --prompt, --prompt-file and --batch");
    }
    flags->text = prompt->prompt != NULL ? prompt->prompt : flags->text;
    flags->file = prompt->prompt_file != NULL ? prompt->prompt_file : flags->file;
    flags->file = prompt->batch != NULL ? prompt->batch : flags->file;
    flags->jsonl = flags->jsonl || prompt->batch != NULL;
    flags->text_field = prompt->batch != NULL ? "prompt" : "text";
    flags->ids = prompt->ids;
    flags->plain = prompt->plain;
    flags->input = prompt->input;
    return cli_scoring_open(&diff->scoring, flags);
}

static mesh_status run(differ *diff) {
    diff_flags *flags = &diff->flags;
    if (flags->replay != NULL && (cli_prompt_count(&flags->generation) > 0 || flags->score)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "--replay takes its prompt from the record, so give no prompt and no --score");
    }
    if (!flags->score && flags->scoring.file != NULL) {
        return MESH_FAIL(
            MESH_ERROR_ARGUMENT,
            "unexpected argument '%.200s'; a text goes after --prompt, in quotes, and a FILE needs "
            "--score",
            flags->scoring.file);
    }
    if (!flags->score && flags->scoring.given) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "mesh-score's flags, such as --text and --window, need --score; to generate, give "
                         "--prompt");
    }
    MESH_TRY(diff_list_backends(diff));
    if (flags->replay != NULL) {
        return replay(diff);
    }
    MESH_TRY(flags->score ? open_scoring(diff) : cli_generation_flags_open(&flags->generation));
    for (size_t i = 0; i < diff->backend_count; i++) {
        MESH_TRY(diff_open_backend(&diff->backends[i], &diff->backends[i].flags));
    }
    MESH_TRY(flags->score ? cli_scoring_fit_to_model(&diff->scoring, &diff->backends[0].engine) : MESH_OK);
    MESH_TRY(diff_compare(diff));
    if (diff->checked == 0 && diff->exit_code == CLI_EXIT_OK) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "%s has no records to compare",
                         cli_input_name(flags->score ? flags->scoring.file : flags->generation.batch));
    }
    return MESH_OK;
}

static int conclude(const differ *diff, mesh_status status) {
    const int error_code = status != MESH_OK ? cli_finish(status) : diff->exit_code;
    const mesh_status written = diff_write_status(diff, diff->different             ? "FAIL"
                                                        : error_code != CLI_EXIT_OK ? "ERROR"
                                                                                    : "OK");
    if (error_code != CLI_EXIT_OK) {
        return error_code;
    }
    return written != MESH_OK ? cli_finish(written) : diff->different ? CLI_EXIT_DIFFERENT : CLI_EXIT_OK;
}

int main(int argc, char **argv) {
    cli_start("mesh-diff");
    static differ diff;
    cli_command command = {0};
    describe(&command, &diff.flags);
    const mesh_status status = cli_parse(&command, argc, argv);
    if (status != MESH_OK || command.answered) {
        return cli_finish(status);
    }
    diff.flags.scoring.file = command.operands.items[0];
    const int exit_code = conclude(&diff, run(&diff));
    for (size_t i = 0; i < diff.backend_count; i++) {
        cli_engine_close(&diff.backends[i].engine);
    }
    cli_scoring_close(&diff.scoring);
    cli_generation_flags_close(&diff.flags.generation);
    return exit_code;
}
