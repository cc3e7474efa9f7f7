/* Lossless compression with a model, in the format of mesh-zip. What one backend writes, any other reads.
 *
 * A stream belongs to its context's thread, and is closed before that context. Its sequences never come from
 * mesh_poll, and the context's other requests advance beside them.
 *
 *     do {
 *         if (mesh_zip_advance(zip, &state) != MESH_OK) { ... }
 *         fwrite(state->output, 1, state->output_length, out);
 *         if (state->wants_input) {
 *             size_t length = fread(chunk, 1, sizeof chunk, in);
 *             if (mesh_zip_feed(zip, chunk, length, length == 0) != MESH_OK) { ... }
 *         }
 *     } while (!state->finished); */
#ifndef MESH_ZIP_H
#define MESH_ZIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "context.h"
#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mesh_zip mesh_zip;

typedef enum mesh_zip_direction {
    MESH_ZIP_COMPRESS = 0,
    MESH_ZIP_DECOMPRESS = 1
} mesh_zip_direction;

/* Owned by its stream, and valid until the next mesh_zip_advance. The library may add fields at the end. */
typedef struct mesh_zip_state {
    const char *output; /* what this call has made; decompressed bytes have passed their checksum */
    size_t output_length;
    bool wants_input; /* nothing more is computed until the stream is fed */
    bool finished;
    uint64_t input_done; /* about how many bytes of the input have been dealt with */
    uint64_t tokens;     /* how many the model has coded */
} mesh_zip_state;

/* The model must have a tokenizer, and be opened with the precision "i8". A context's first stream reads the
 * model's files again, for its identity. Refuses NULL. */
MESH_API mesh_status mesh_zip_open(mesh_context *context, mesh_zip_direction direction, mesh_zip **zip);

/* Copies the next bytes of the input, which `last` ends. How the input is divided changes no output. Memory
 * stays flat if a stream is fed only when it wants input. On failure nothing has changed. Refuses NULL,
 * except as `bytes` whose `length` is 0. */
MESH_API mesh_status mesh_zip_feed(mesh_zip *zip, const void *bytes, size_t length, bool last);

/* Does some of the work, with at most one mesh_step. Input that is cut short or damaged gives
 * MESH_ERROR_FORMAT, that of another model MESH_ERROR_ARGUMENT, and that of a later format
 * MESH_ERROR_UNSUPPORTED. The blocks before a fault are put out first. A stream that has failed can only be
 * closed. Refuses NULL. */
MESH_API mesh_status mesh_zip_advance(mesh_zip *zip, const mesh_zip_state **state);

/* Drops any work that is left. Accepts NULL. */
MESH_API void mesh_zip_close(mesh_zip *zip);

#ifdef __cplusplus
}
#endif

#endif
