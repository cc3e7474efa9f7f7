/* Checked output. Use this and not stdio's stdout: nothing is held back, so no failure goes unseen. */
#ifndef MESH_CLI_OUTPUT_H
#define MESH_CLI_OUTPUT_H

#include <sys/stat.h>

#include "base/buffer.h"

/* Writes to standard output. If that is a file with no room for all the bytes, none is written. */
mesh_status cli_write(const char *bytes, size_t length);

/* Whether standard output is a file that is not empty. */
bool cli_output_has_content(void);

/* Writes the buffer to standard output, and empties it. */
mesh_status cli_flush(mesh_buffer *buffer);

/* Fails if the reader of standard output has gone. Cheap enough to call on every step of a long run. */
mesh_status cli_check_output(void);

/* A file that appears under its name only when it is whole. A pipe or a device is written directly. */
typedef struct cli_file cli_file;

mesh_status cli_file_create(const char *path, cli_file **file);

/* Gets the owner, permissions and times of `original`, and replaces whatever has the name, even a link. */
mesh_status cli_file_create_like(const char *path, const struct stat *original, cli_file **file);

mesh_status cli_file_write(cli_file *file, const void *bytes, size_t length);
mesh_status cli_file_commit(cli_file *file);

/* Removes what was not committed. Accepts NULL. */
void cli_file_close(cli_file *file);

#endif
