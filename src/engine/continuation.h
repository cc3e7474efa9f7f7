/* The text of generated tokens, cut at a stop string, and released only as far as it is settled. */
#ifndef MESH_ENGINE_CONTINUATION_H
#define MESH_ENGINE_CONTINUATION_H

#include <stdbool.h>
#include <stddef.h>

#include "mesh/status.h"

/* Start from {0}. */
typedef struct mesh_continuation {
    char *bytes; /* all so far */
    size_t length;
    char *settled; /* a NUL-terminated copy of their start */
    size_t settled_length;
    struct mesh_stop *stops;
    size_t stop_count;
} mesh_continuation;

/* Takes all the memory that up to `capacity` bytes will need. */
mesh_status mesh_continuation_open(mesh_continuation *text, size_t capacity, const char *const *stops,
                                   size_t stop_count);
void mesh_continuation_close(mesh_continuation *text);

/* Returns true if the bytes complete a stop string. The text then ends where the earliest one starts. */
bool mesh_continuation_append(mesh_continuation *text, const char *bytes, size_t length);

/* Whether any of the stop strings occurs in these other bytes. */
bool mesh_continuation_finds_stop(const mesh_continuation *text, const char *bytes, size_t length);

/* Releases what was held back. */
void mesh_continuation_finish(mesh_continuation *text);

#endif
