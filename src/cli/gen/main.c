/* mesh-gen: continues prompts. */
#include <string.h>

#include "cli/common/program.h"
#include "cli/gen/gen.h"

static void describe(cli_command *command, gen_flags *flags) {
    command->usage = "Usage: mesh-gen (--prompt TEXT | --prompt-file FILE | --ids 1,2,3 | --batch FILE)\n"
                     "                [FLAGS]\n\n"
                     "Continues a prompt, greedily unless a temperature is given. The text goes to\n"
                     "standard output; the digest and the speed go to standard error.";
    command->epilogue = "Examples:\n"
                        "  mesh-gen --prompt 'The dog' --steps 18\n"
                        "  mesh-gen --prompt 'Once' --temperature 0.8 --top-p 0.95 --samples 4\n"
                        "  mesh-gen --prompt 'The dog' --beams 4 --no-repeat-ngram 2 --ban police\n"
                        "  mesh-gen --prompt 'Water is' --choice ' wet' --choice ' dry'\n"
                        "  mesh-gen --batch prompts.jsonl --json > runs.jsonl\n\n"
                        "Exit status: 0 success, 2 bad usage or input, 3 a failure of the machine.";
    cli_add_generation_flags(command, &flags->generation);
    flags->samples = 1;
    const cli_flag outputs[] = {
        {"--samples", "N",
         "make N continuations of each prompt, each with its own seed; with --beams, the N best",
         .integer = &flags->samples, .lowest = 1, .highest = INT32_MAX},
        {"--logprobs", NULL, "with --json: each new token's log-probability", .on = &flags->logprobs},
        {"--top-logprobs", "K", "with --json: also the K likeliest tokens at each step",
         .integer = &flags->top_logprobs, .highest = MESH_MAX_TOP, .given = &flags->logprobs},
        {"--logits", "FILE", "save the logits of the prompt and its continuation as .npy",
         .text = &flags->logits},
        {"--hidden", "FILE", "save their hidden states, for every layer, as .npy", .text = &flags->hidden},
    };
    cli_add_flags(command, "Output", outputs, MESH_COUNT(outputs));
    cli_add_model_flags(command, &flags->engine);
    cli_add_engine_flags(command, &flags->engine);
    flags->engine.draft = "lazy";
}

static mesh_status check_flags(const gen_flags *flags) {
    if (flags->logprobs && !flags->engine.json) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "--logprobs and --top-logprobs need --json");
    }
    if ((flags->logits != NULL || flags->hidden != NULL) &&
        (flags->generation.batch != NULL || flags->samples > 1)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "--logits and --hidden take one run, so not --batch or --samples");
    }
    if (flags->logits != NULL && flags->hidden != NULL && strcmp(flags->logits, flags->hidden) == 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "--logits and --hidden both name %s", flags->logits);
    }
    const cli_settings *settings = &flags->generation.settings;
    if ((flags->logits != NULL || flags->hidden != NULL) && settings->slide) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "--logits and --hidden hold one context, so not --slide");
    }
    if (settings->beams > 1 && flags->samples > settings->beams) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "--samples gives the best of the --beams, and so cannot be more");
    }
    if (flags->samples > 1 && flags->generation.batch == NULL && settings->temperature == 0 &&
        settings->beams == 1) {
        cli_note("without --temperature, all samples are the same");
    }
    return MESH_OK;
}

static mesh_status run(generator *gen, cli_file **logits, cli_file **hidden) {
    gen_flags *flags = &gen->flags;
    MESH_TRY(check_flags(flags));
    MESH_TRY(cli_generation_flags_open(&flags->generation));
    MESH_TRY(flags->logits != NULL ? cli_file_create(flags->logits, logits) : MESH_OK);
    MESH_TRY(flags->hidden != NULL ? cli_file_create(flags->hidden, hidden) : MESH_OK);
    MESH_TRY(cli_engine_open(&gen->engine, &flags->engine));
    MESH_TRY(flags->engine.json ? mesh_model_identity(gen->engine.model, gen->identity) : MESH_OK);
    gen->pipeline = (cli_pipeline){
        .engine = &gen->engine,
        .input = flags->generation.batch_input,
        .stages = &gen_stages,
        .user = gen,
        .quiet = !flags->engine.json, /* it would overwrite streamed text */
    };
    MESH_TRY(cli_pipeline_run(&gen->pipeline));
    gen_note_totals(gen);
    return gen->all_tokens != NULL ? gen_save_arrays(gen, *logits, *hidden) : MESH_OK;
}

int main(int argc, char **argv) {
    cli_start("mesh-gen");
    generator gen = {0};
    cli_command command = {0};
    describe(&command, &gen.flags);
    cli_file *logits = NULL;
    cli_file *hidden = NULL;
    mesh_status status = cli_parse(&command, argc, argv);
    if (status == MESH_OK && !command.answered) {
        status = run(&gen, &logits, &hidden);
    }
    const int exit_code = status != MESH_OK ? cli_finish(status) : gen.pipeline.exit_code;
    cli_file_close(logits);
    cli_file_close(hidden);
    gen_end_sampling(&gen);
    free(gen.all_tokens);
    mesh_buffer_free(&gen.noted_fields);
    cli_generation_flags_close(&gen.flags.generation);
    cli_engine_close(&gen.engine);
    return exit_code;
}
