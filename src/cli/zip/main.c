/* mesh-zip: lossless compression with a language model. */
#include <string.h>

#include "cli/common/program.h"
#include "cli/zip/zip.h"

/* gzip's levels, which may stand among other letters, as in -9k. */
static const char *explain_unknown(const char *name) {
    const bool is_level = strcmp(name, "--best") == 0 || strcmp(name, "--fast") == 0 ||
                          (name[1] != '-' && strpbrk(name, "123456789") != NULL);
    return is_level ? "there are no levels of compression, so leave it out" : NULL;
}

static void describe(cli_command *command, zipper *zip) {
    command->usage = "Usage: mesh-zip [-d] [-c] [-k] [-f] [-t] [FILE]... [FLAGS]\n\n"
                     "Compresses text with a language model. FILE becomes FILE.mesh, which any\n"
                     "machine can decompress with the same model. With no FILE, or with -, standard\n"
                     "input goes to standard output.";
    command->epilogue = "Examples:\n"
                        "  mesh-zip -k book.txt --backend cuda\n"
                        "  mesh-zip -dc book.txt.mesh | less\n\n"
                        "Exit status: 0 success, 2 bad usage or a bad file, 3 a failure of the machine.";
    const cli_flag flags[] = {
        {"--decompress", NULL, "turn FILE.mesh back into FILE", .letter = 'd', .on = &zip->decompress},
        {"--stdout", NULL, "write to standard output, and keep the input", .letter = 'c',
         .on = &zip->to_stdout},
        {"--keep", NULL, "keep the input", .letter = 'k', .on = &zip->keep},
        {"--force", NULL,
         "replace an existing file, follow a symbolic link, remove a file that has other hard links, "
         "compress FILE.mesh again, or use a terminal for compressed data",
         .letter = 'f', .on = &zip->force},
        {"--test", NULL, "decompress and check, but write nothing", .letter = 't', .on = &zip->test},
        {"--verbose", NULL, "report each file's sizes and speed", .letter = 'v', .on = &zip->verbose},
    };
    cli_add_flags(command, "What to do", flags, MESH_COUNT(flags));
    cli_add_model_flags(command, &zip->engine_flags);
    cli_add_engine_flags(command, &zip->engine_flags);
    static const char *const unused[] = {"--json", "--precision", "--draft", "--sparse-pages"};
    for (size_t i = 0; i < MESH_COUNT(unused); i++) {
        cli_remove_flag(command, unused[i]);
    }
    zip->engine_flags.precision = "i8";
    const cli_flag precision = {"--precision", "i8", "the arithmetic; the format has no other",
                                .text = &zip->engine_flags.precision};
    cli_add_flags(command, NULL, &precision, 1);
}

/* A bad file does not stop the others. */
static int run(zipper *zip, char **paths, size_t count) {
    zip->decompress |= zip->test;
    int worst = count == 0 ? cli_finish(zip_operand(zip, "-")) : CLI_EXIT_OK;
    for (size_t i = 0; i < count && worst != CLI_EXIT_MACHINE && !zip->cannot_run; i++) {
        const int exit_code = cli_finish(zip_operand(zip, paths[i]));
        worst = exit_code > worst ? exit_code : worst;
    }
    return worst;
}

int main(int argc, char **argv) {
    cli_start("mesh-zip");
    cli_say_on_signal("mesh-zip: interrupted\n");
    zipper zip = {0};
    cli_command command = {.gathers_operands = true, .explain_unknown = explain_unknown};
    describe(&command, &zip);
    const mesh_status status = cli_parse(&command, argc, argv);
    const int exit_code =
        status == MESH_OK && !command.answered ? run(&zip, argv + 1, command.gathered) : cli_finish(status);
    cli_engine_close(&zip.engine);
    return exit_code;
}
