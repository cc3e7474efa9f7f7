/* What compressing and decompressing share. docs/reference/zip-format.md defines the format.
 *
 * A stream cuts pieces from its input, has the model work on several at once, and puts them out in order. */
#ifndef MESH_TASKS_ZIP_STREAM_H
#define MESH_TASKS_ZIP_STREAM_H

#include <sys/queue.h>

#include "base/error.h"
#include "engine/engine.h"
#include "mesh/zip.h"
#include "tasks/zip/coder.h"

#define MESH_ZIP_MAGIC "\x89MSH"

enum {
    MESH_ZIP_VERSION = 1,
    MESH_ZIP_MAX_CODED = 1 << 14, /* bytes of data in one block */
    MESH_ZIP_MAX_STORED = 1 << 20,

    /* The sizes of the fields of the header, and of a block. */
    MESH_ZIP_MAGIC_BYTES = 4,
    MESH_ZIP_IDENTITY_BYTES = 8,
    MESH_ZIP_SPELLING_BYTES = 4,
    MESH_ZIP_HEADER_BYTES = MESH_ZIP_MAGIC_BYTES + 1 + MESH_ZIP_IDENTITY_BYTES + MESH_ZIP_SPELLING_BYTES,
    MESH_ZIP_SIZE_BYTES = 3,
    MESH_ZIP_LENGTH_BYTES = 2,
    MESH_ZIP_CHECK_BYTES = 4,

    /* Flags in a block's size. */
    MESH_ZIP_CODED = 1 << 22,
    MESH_ZIP_LAST = 1 << 23
};

/* The model's tokens share this many points. Each token also has one point after those, its escape, for when
 * its share holds none. */
#define MESH_ZIP_POINTS ((uint64_t)1 << 32)

typedef struct mesh_zip_piece {
    STAILQ_ENTRY(mesh_zip_piece) link;
    size_t size; /* of its data */
    bool last;
    mesh_buffer data;
    mesh_buffer text; /* what the model reads: from mesh_unwrap_lines */
    mesh_coder coder;
    mesh_sequence *sequence; /* NULL unless the model is at work on it */
    mesh_interval *intervals;
    size_t input_length; /* what it took of the stream's input, and how much of that has been dealt with */
    size_t input_done;

    int width; /* compressing: from mesh_unwrap_lines */

    /* Decompressing. */
    uint64_t input_offset;
    uint32_t check;
    size_t text_length;
    int32_t *tokens; /* the current window's */
    size_t token_count;
} mesh_zip_piece;

/* What differs between the directions. */
typedef struct mesh_zip_stages {
    /* How many pieces the model should work on at once. */
    size_t (*places)(const mesh_zip *zip);
    /* Takes what comes next in the input, and starts any piece that it holds. Takes nothing if too little is
     * there. */
    mesh_status (*take)(mesh_zip *zip, const char *input, size_t length);
    /* Follows each step. It submits another request or releases the sequence, once the last has finished. */
    mesh_status (*update)(mesh_zip *zip, mesh_zip_piece *piece, const mesh_result *result);
    /* Puts out the oldest piece. */
    mesh_status (*give)(mesh_zip *zip, const mesh_zip_piece *piece);
} mesh_zip_stages;

extern const mesh_zip_stages mesh_compressing, mesh_decompressing;

struct mesh_zip {
    const mesh_zip_stages *stages;
    mesh_context *context;
    const mesh_tokenizer *tokenizer;
    uint64_t vocabulary;
    size_t window;
    size_t stride;
    uint64_t identity; /* the header's */
    uint32_t spelling;

    mesh_bytes input;
    size_t input_start;    /* what lies before it has been taken */
    uint64_t input_offset; /* of that place, in all of the input */
    bool input_ended;
    bool has_begun;     /* a header has been taken or written, */
    bool awaits_blocks; /* and the last block that belongs to it has not been taken */

    STAILQ_HEAD(, mesh_zip_piece) pieces;
    size_t running; /* pieces that have a sequence */
    size_t held;    /* the room that the pieces take, in bytes */

    mesh_buffer stored; /* compressing: the data of a stored block that may still grow */
    uint64_t checksum;  /* of the blocks put out since the header */
    mesh_buffer output;
    mesh_zip_state state;
    bool failed;
};

/* Passes over that much of the input. */
void mesh_zip_skip(mesh_zip *zip, size_t length);

/* Queues an empty piece for `size` bytes of data, and passes over the input that it comes from. */
mesh_status mesh_zip_add_piece(mesh_zip *zip, size_t size, size_t input_length, bool last,
                               mesh_zip_piece **piece);

/* Submits a request that finds intervals, on the piece's sequence, which is made if need be. */
mesh_status mesh_zip_submit(mesh_zip *zip, mesh_zip_piece *piece, const mesh_request *request,
                            uint32_t point);

/* Ends the model's work on a piece. */
void mesh_zip_release(mesh_zip *zip, mesh_zip_piece *piece);

/* Narrows the range to a token's points or, if it has none, to its escape. */
void mesh_zip_code_token(const mesh_zip *zip, mesh_coder *coder, int32_t token, mesh_interval interval);

/* Adds a block's data to the running checksum, and returns the block's check. */
uint32_t mesh_zip_check(mesh_zip *zip, const mesh_bytes *data, bool last);

#endif
