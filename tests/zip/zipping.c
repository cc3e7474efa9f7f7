#include "zipping.h"

#include <stdio.h>

#include "base/error.h"
#include "base/file.h"
#include "model/fuzz_file.h"
#include "model/seeded.h"

mesh_bytes read_fixture(const char *name) {
    char path[4096];
    const char *source = getenv("MESH_SOURCE");
    snprintf(path, sizeof path, "%s/tests/zip/fixtures/%s", source != NULL ? source : CONFIGURED_SOURCE,
             name);
    mesh_bytes contents;
    REQUIRE(mesh_file_read_all(path, 1 << 20, &contents) == MESH_OK);
    return contents;
}

const char *zip_model_folder(void) {
    static bool written;
    static const char *const names[] = {"vocab.json", "merges.txt"};
    for (size_t i = 0; !written && i < MESH_COUNT(names); i++) {
        const mesh_bytes contents = read_fixture(names[i]);
        fuzz_write(names[i], contents.data, contents.length);
        free(contents.data);
    }
    REQUIRE(written || mesh_write_seeded_model(fuzz_folder(), "tiny", MESH_F32) == MESH_OK);
    written = true;
    return fuzz_folder();
}

static mesh_status pump(mesh_zip *zip, mesh_bytes input, size_t chunk, mesh_bytes *output) {
    const mesh_zip_state *state = NULL;
    size_t fed = 0;
    uint64_t done = 0;
    do {
        MESH_TRY(mesh_zip_advance(zip, &state));
        REQUIRE(state->input_done >= done && state->input_done <= fed);
        done = state->input_done;
        MESH_TRY(mesh_bytes_append(output, state->output, state->output_length));
        if (state->wants_input) {
            const size_t length = input.length - fed < chunk ? input.length - fed : chunk;
            MESH_TRY(mesh_zip_feed(zip, input.data + fed, length, fed + length == input.length));
            fed += length;
        }
    } while (!state->finished);
    REQUIRE(done == input.length);
    return MESH_OK;
}

mesh_status zip_all(mesh_context *context, mesh_zip_direction direction, mesh_bytes input, size_t chunk,
                    mesh_bytes *output) {
    *output = (mesh_bytes){0};
    mesh_zip *zip = NULL;
    MESH_TRY(mesh_zip_open(context, direction, &zip));
    const mesh_status status = pump(zip, input, chunk, output);
    mesh_zip_close(zip);
    return status;
}
