/* What the parts of mesh-zip share. */
#ifndef MESH_CLI_ZIP_H
#define MESH_CLI_ZIP_H

#include <sys/stat.h>

#include "cli/common/engine.h"
#include "cli/common/output.h"

typedef struct zipper {
    cli_engine_flags engine_flags;
    bool decompress;
    bool to_stdout;
    bool keep;
    bool force;
    bool test;
    bool verbose;

    cli_engine engine; /* opened for the first input that needs it */
    bool cannot_run;   /* the model is at fault, so no other input is tried */
} zipper;

typedef struct zip_input {
    const char *name; /* for messages */
    int descriptor;
    struct stat status; /* as it was opened */
} zip_input;

/* Does what the flags ask with one operand. */
mesh_status zip_operand(zipper *zip, const char *path);

/* Compresses or decompresses all of the input. Without a file, the result goes to standard output, unless it
 * is only tested. */
mesh_status zip_transfer(zipper *zip, const zip_input *input, cli_file *output);

#endif
