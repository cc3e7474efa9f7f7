#include "engine/continuation.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/utf8.h"

/* A stop string, searched for as by Knuth, Morris and Pratt, so the time is linear in it and in the text. */
typedef struct mesh_stop {
    char *bytes;
    size_t length;
    size_t *borders; /* [n]: the longest start of its first n bytes that also ends them, and is not all */
    size_t bordered; /* the last n that is filled in, which is done only when a match gets so far */
    size_t matched;  /* how many of its bytes the text ends with */
} mesh_stop;

static size_t extend_match(const mesh_stop *stop, size_t matched, char byte) {
    while (matched > 0 && stop->bytes[matched] != byte) {
        matched = stop->borders[matched];
    }
    return matched + (stop->bytes[matched] == byte);
}

/* Of a string that is longer than the text can become, the rest is never looked at. */
static mesh_status open_stop(mesh_stop *stop, const char *string, size_t capacity) {
    stop->length = strnlen(string, capacity + 1);
    stop->bordered = 1;
    stop->bytes = mesh_copy_bytes(string, stop->length);
    stop->borders = mesh_allocate(stop->length, sizeof *stop->borders);
    return stop->bytes != NULL && stop->borders != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

mesh_status mesh_continuation_open(mesh_continuation *text, size_t capacity, const char *const *stops,
                                   size_t stop_count) {
    text->bytes = mesh_allocate(capacity, 1);
    text->settled = mesh_allocate(capacity + 1, 1);
    text->stops = mesh_allocate(stop_count, sizeof *text->stops);
    if (text->bytes == NULL || text->settled == NULL || text->stops == NULL) {
        return MESH_ERROR_MEMORY;
    }
    text->stop_count = stop_count;
    for (size_t i = 0; i < stop_count; i++) {
        if (stops[i] == NULL || stops[i][0] == '\0') {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "stop string %zu is empty", i + 1);
        }
        MESH_TRY(open_stop(&text->stops[i], stops[i], capacity));
    }
    return MESH_OK;
}

void mesh_continuation_close(mesh_continuation *text) {
    for (size_t i = 0; i < text->stop_count; i++) {
        free(text->stops[i].bytes);
        free(text->stops[i].borders);
    }
    free(text->bytes);
    free(text->settled);
    free(text->stops);
}

static void settle(mesh_continuation *text, size_t length) {
    memcpy(text->settled + text->settled_length, text->bytes + text->settled_length,
           length - text->settled_length);
    text->settled_length = length;
}

/* Reads the text from `at` on, up to the end of the first match. Returns where that, or else the part of one
 * that ends the text, starts. */
static size_t search(mesh_stop *stop, const mesh_continuation *text, size_t at) {
    for (; at < text->length && stop->matched < stop->length; at++) {
        const size_t matched = stop->matched = extend_match(stop, stop->matched, text->bytes[at]);
        if (matched == stop->bordered + 1 && matched < stop->length) {
            stop->borders[matched] = extend_match(stop, stop->borders[matched - 1], stop->bytes[matched - 1]);
            stop->bordered = matched;
        }
    }
    return at - stop->matched;
}

bool mesh_continuation_append(mesh_continuation *text, const char *bytes, size_t length) {
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    size_t first_whole = text->length;
    size_t first_partial = text->length;
    for (mesh_stop *stop = text->stops; stop < text->stops + text->stop_count; stop++) {
        const size_t start = search(stop, text, text->length - length);
        size_t *first = stop->matched == stop->length ? &first_whole : &first_partial;
        *first = start < *first ? start : *first;
    }
    if (first_whole < text->length) {
        text->length = first_whole;
        return true;
    }
    const size_t unsettled = first_partial - text->settled_length;
    settle(text,
           text->settled_length + mesh_utf8_whole_length(text->bytes + text->settled_length, unsettled));
    return false;
}

bool mesh_continuation_finds_stop(const mesh_continuation *text, const char *bytes, size_t length) {
    for (size_t i = 0; i < text->stop_count; i++) {
        if (memmem(bytes, length, text->stops[i].bytes, text->stops[i].length) != NULL) {
            return true;
        }
    }
    return false;
}

void mesh_continuation_finish(mesh_continuation *text) {
    settle(text, text->length);
}
