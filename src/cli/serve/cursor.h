/* Writing the members of one choice: all at once, or in parts as a stream does. */
#ifndef MESH_SERVE_CURSOR_H
#define MESH_SERVE_CURSOR_H

#include "cli/serve/completion.h"

enum {
    SERVE_PIECE_BYTES =
        64 << 10 /* a piece ends with the choice, or the list of top tokens, that passes this */
};

/* What is new of a choice. Its lists of top tokens can take megabytes, so it may span several pieces. */
typedef struct serve_part {
    serve_progress progress;
    size_t end;      /* among the cursor's tokens */
    size_t next_top; /* likewise */
} serve_part;

/* How much of a choice has been written. Its tokens are the echoed prompt's, then the generated ones. */
typedef struct serve_cursor {
    const serve_choice *choice;
    size_t tokens;
    size_t generated;
    size_t generated_bytes; /* of those tokens, as the library's `text_length` counts them */
    mesh_buffer text;       /* what they leave in the reply's text */
    size_t bytes_written;
    size_t characters; /* in `text`, as a reader of the JSON counts them */
    size_t last_character;
    serve_part part; /* the latest */
    bool finished;
} serve_cursor;

/* Leaves out the last tokens while their text is held back, since their offsets may yet change. */
serve_progress serve_settled_progress(const serve_cursor *at);

/* Opens the object for what lies between the cursor and `progress`. */
void serve_begin_part(mesh_buffer *out, serve_cursor *at, serve_progress progress);

/* Writes the rest of that object. Returns false if the piece fills first. */
bool serve_continue_part(mesh_buffer *out, serve_cursor *at);

#endif
