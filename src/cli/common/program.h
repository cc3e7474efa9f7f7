/* How a program starts, reports and ends. The programs never set a locale, so numbers have one spelling. */
#ifndef MESH_CLI_PROGRAM_H
#define MESH_CLI_PROGRAM_H

#include "base/buffer.h"

enum {
    CLI_EXIT_OK = 0,
    CLI_EXIT_DIFFERENT = 1,
    CLI_EXIT_INPUT = 2,
    CLI_EXIT_MACHINE = 3
};

/* Call first. Afterwards a closed pipe is a failed write, and Ctrl-C removes unfinished files and then ends
 * the process by that signal. */
void cli_start(const char *name);

const char *cli_name(void);

/* Appends text that is safe on one line of a terminal: tabs, line ends, other control characters and bytes
 * that are not UTF-8 become \t, \n, \r and \xNN. */
void cli_append_visible(mesh_buffer *buffer, const char *bytes, size_t length);

/* Prints "NAME: message" on standard error. Control characters are shown as escapes. */
void cli_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints the buffer as a note, and frees it. */
void cli_note_buffer(mesh_buffer *message);

int cli_exit_code(mesh_status status);

/* Prints mesh_last_error() if `status` is a failure, and returns the exit code. */
int cli_finish(mesh_status status);

/* A monotonic clock. */
double cli_seconds(void);

/* Redraws the progress line if standard error is a terminal, at most ten times a second. Notes and output
 * erase it. */
void cli_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void cli_progress_erase(void);

/* Has a fatal signal remove `path`, until the second call. At most four paths are held, and not copied. */
void cli_remove_on_signal(const char *path);
void cli_keep_on_signal(const char *path);

/* Has a fatal signal print this line, which is not copied. */
void cli_say_on_signal(const char *line);

#endif
