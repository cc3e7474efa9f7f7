/* Takes one input through a stream of libmesh, and shows how far it has come. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "cli/common/program.h"
#include "cli/zip/zip.h"

enum {
    CHUNK = 1 << 16
};

typedef struct transfer {
    zipper *zip;
    const zip_input *input;
    cli_file *output;
    mesh_zip *stream;
    double start;
    uint64_t written;
} transfer;

static mesh_status feed(const transfer *t) {
    static char chunk[CHUNK];
    ssize_t length = 0;
    while ((length = read(t->input->descriptor, chunk, sizeof chunk)) < 0 && errno == EAGAIN) {
        poll(&(struct pollfd){.fd = t->input->descriptor, .events = POLLIN}, 1, -1);
    }
    return length >= 0 ? mesh_zip_feed(t->stream, chunk, (size_t)length, length == 0)
                       : MESH_FAIL(MESH_ERROR_SYSTEM, "cannot read %s: %s", t->input->name, strerror(errno));
}

static mesh_status write_output(transfer *t, const mesh_zip_state *state) {
    t->written += state->output_length;
    if (t->output != NULL) {
        return cli_file_write(t->output, state->output, state->output_length);
    }
    if (t->zip->test) {
        return MESH_OK;
    }
    MESH_TRY(cli_write(state->output, state->output_length));
    return state->finished ? MESH_OK : cli_check_output();
}

static void show_progress(const transfer *t, const mesh_zip_state *state) {
    const char *work = t->zip->test ? "testing" : t->zip->decompress ? "decompressing" : "compressing";
    const double done = (double)state->input_done, size = (double)t->input->status.st_size;
    if (S_ISREG(t->input->status.st_mode) && done > 0 && done <= size) {
        cli_progress("%s: %.0f%%, %.0f s left", work, 100 * done / size,
                     (cli_seconds() - t->start) * (size - done) / done);
    } else {
        cli_progress("%s: %.0f kB", work, done / 1000);
    }
}

static void report(const transfer *t, const mesh_zip_state *state) {
    const double seconds = cli_seconds() - t->start;
    mesh_buffer line = {0};
    mesh_print(&line, "%s: %" PRIu64 " to %" PRIu64 " bytes, ", t->input->name, state->input_done,
               t->written);
    mesh_print(&line, "%" PRIu64 " tokens in %.3f s, %.1f tokens/s, on ", state->tokens, seconds,
               (double)state->tokens / seconds);
    cli_describe_backend(&line, &t->zip->engine);
    cli_note_buffer(&line);
}

static mesh_status pump(transfer *t) {
    const mesh_zip_state *state = NULL;
    do {
        const mesh_status status = mesh_zip_advance(t->stream, &state);
        if (status != MESH_OK) {
            return MESH_FAIL(status, "%s: %s%s", t->input->name, mesh_last_error(),
                             status == MESH_ERROR_ARGUMENT ? ". Name the right model with --model" : "");
        }
        MESH_TRY(write_output(t, state));
        show_progress(t, state);
        MESH_TRY(state->wants_input ? feed(t) : MESH_OK);
    } while (!state->finished);
    if (t->zip->verbose) {
        report(t, state);
    }
    return MESH_OK;
}

mesh_status zip_transfer(zipper *zip, const zip_input *input, cli_file *output) {
    transfer t = {.zip = zip, .input = input, .output = output};
    mesh_status status =
        zip->engine.model == NULL ? cli_engine_open(&zip->engine, &zip->engine_flags) : MESH_OK;
    if (status == MESH_OK) {
        status = mesh_zip_open(zip->engine.context, zip->decompress ? MESH_ZIP_DECOMPRESS : MESH_ZIP_COMPRESS,
                               &t.stream);
    }
    zip->cannot_run = status != MESH_OK;
    t.start = cli_seconds();
    status = status == MESH_OK ? pump(&t) : status;
    mesh_zip_close(t.stream);
    return status;
}
