/* An arithmetic coder on integers. The same calls encode and decode, so a rule that uses them is written
 * once: they take the value to encode, which a decoder ignores, and return the value that was coded. */
#ifndef MESH_TASKS_ZIP_CODER_H
#define MESH_TASKS_ZIP_CODER_H

#include <stdint.h>

#include "base/buffer.h"

typedef struct mesh_coder {
    mesh_buffer code;
    bool decodes;
    bool broken;     /* no encoder can have written this code */
    size_t position; /* of the decoder's next byte; the code is followed by zeros */
    uint64_t range;
    uint64_t value; /* encoding, the range's low end; decoding, how far above that the code lies */
} mesh_coder;

/* How often a bit has been 0 and 1. Start from {0}. */
typedef struct mesh_bit_counts {
    uint32_t of[2];
} mesh_bit_counts;

/* A decoder's `code` must be filled first. */
void mesh_coder_start(mesh_coder *coder, bool decodes);

/* Which of `total` equal parts of the range the decoder's code lies in. `total` is at most 2^33. */
uint64_t mesh_coder_peek(mesh_coder *coder, uint64_t total);

/* Keeps the parts from `first` up to `end`. */
void mesh_coder_narrow(mesh_coder *coder, uint64_t first, uint64_t end, uint64_t total);

/* One of the values below `total`, which are equally likely. */
uint64_t mesh_code_uniform(mesh_coder *coder, uint64_t value, uint64_t total);

/* A bit that is as likely as it has been so far. */
bool mesh_code_bit(mesh_coder *coder, bool bit, mesh_bit_counts *counts);

/* An encoder writes its last byte. A decoder is broken unless its code ends with that byte. */
void mesh_coder_finish(mesh_coder *coder);

#endif
