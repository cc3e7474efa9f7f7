#include "cli/common/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/system.h"
#include "base/utf8.h"

enum {
    UNFINISHED_CAPACITY = 4
};

static const char *program_name = "mesh";
static const char *_Atomic unfinished[UNFINISHED_CAPACITY];
static const char *_Atomic last_words;
static bool progress_wanted;
static atomic_bool progress_shown;
static double progress_due;

static void say_in_handler(const char *text) {
    (void)!write(STDERR_FILENO, text, strlen(text));
}

static void end_by_signal(int number) {
    for (size_t i = 0; i < UNFINISHED_CAPACITY; i++) {
        const char *path = unfinished[i];
        if (path != NULL) {
            unlink(path);
        }
    }
    if (last_words != NULL) {
        say_in_handler(progress_shown ? "\r\033[K" : "");
        say_in_handler(last_words);
    }
    signal(number, SIG_DFL);
    raise(number);
}

/* A file opened later must not take the number of a closed standard stream. The stand-in is open in the
 * wrong direction, so using it still fails. */
static void occupy_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
}

void cli_start(const char *name) {
    program_name = name;
    occupy_closed_streams();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    const int fatal[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        if (signal(fatal[i], end_by_signal) == SIG_IGN) {
            signal(fatal[i], SIG_IGN); /* as under nohup */
        }
    }
    progress_wanted = isatty(STDERR_FILENO);
    progress_due = cli_seconds() + 0.5;
}

const char *cli_name(void) {
    return program_name;
}

void cli_append_visible(mesh_buffer *buffer, const char *bytes, size_t length) {
    for (size_t at = 0; at < length;) {
        const unsigned char byte = (unsigned char)bytes[at];
        const size_t size = mesh_utf8_length(bytes + at, length - at);
        const bool control =
            byte < ' ' || byte == 0x7F || (size == 2 && byte == 0xC2 && (unsigned char)bytes[at + 1] < 0xA0);
        if (size > 0 && !control) {
            mesh_append(buffer, bytes + at, size);
            at += size;
            continue;
        }
        if (byte == '\t' || byte == '\n' || byte == '\r') {
            mesh_print(buffer, "\\%c", byte == '\t' ? 't' : byte == '\n' ? 'n' : 'r');
        } else {
            mesh_print(buffer, "\\x%02x", byte);
        }
        at++;
    }
}

void cli_note(const char *format, ...) {
    char message[2 * MESH_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    mesh_buffer shown = {0};
    cli_append_visible(&shown, message, strlen(message));
    cli_progress_erase();
    fprintf(stderr, "%s: %s\n", program_name, shown.failed ? "out of memory" : mesh_buffer_text(&shown));
    mesh_buffer_free(&shown);
}

void cli_note_buffer(mesh_buffer *message) {
    cli_note("%s", message->failed ? "out of memory" : mesh_buffer_text(message));
    mesh_buffer_free(message);
}

int cli_exit_code(mesh_status status) {
    switch (status) {
    case MESH_OK:
        return CLI_EXIT_OK;
    case MESH_ERROR_ARGUMENT:
    case MESH_ERROR_NOT_FOUND:
    case MESH_ERROR_FORMAT:
    case MESH_ERROR_UNSUPPORTED:
    case MESH_ERROR_LIMIT:
    case MESH_ERROR_NUMERIC:
        return CLI_EXIT_INPUT;
    default:
        return CLI_EXIT_MACHINE;
    }
}

int cli_finish(mesh_status status) {
    cli_progress_erase();
    if (status != MESH_OK) {
        cli_note("%s", mesh_last_error());
    }
    return cli_exit_code(status);
}

double cli_seconds(void) {
    return (double)mesh_nanoseconds() * 1e-9;
}

void cli_progress(const char *format, ...) {
    if (!progress_wanted || cli_seconds() < progress_due) {
        return;
    }
    char line[80];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%s\033[K", line);
    progress_shown = true;
    progress_due = cli_seconds() + 0.1;
}

void cli_progress_erase(void) {
    if (progress_shown) {
        fputs("\r\033[K", stderr);
        progress_shown = false;
    }
}

static void replace_unfinished(const char *old_path, const char *new_path) {
    for (size_t i = 0; i < UNFINISHED_CAPACITY; i++) {
        if (unfinished[i] == old_path) {
            unfinished[i] = new_path;
            return;
        }
    }
}

void cli_remove_on_signal(const char *path) {
    replace_unfinished(NULL, path);
}

void cli_keep_on_signal(const char *path) {
    replace_unfinished(path, NULL);
}

void cli_say_on_signal(const char *line) {
    last_words = line;
}
