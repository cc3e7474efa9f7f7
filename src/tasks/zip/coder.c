#include "tasks/zip/coder.h"

enum {
    TOP_BYTE_SHIFT = 56,
    LOOKAHEAD = 7 /* how many more bytes a decoder has read than the encoder wrote in all */
};

static const uint64_t LEAST_RANGE = (uint64_t)1 << TOP_BYTE_SHIFT;

static void shift_byte(mesh_coder *coder) {
    const mesh_bytes *code = &coder->code.bytes;
    uint8_t next = 0;
    if (coder->decodes) {
        next = coder->position < code->length ? (uint8_t)code->data[coder->position] : 0;
        coder->broken |= ++coder->position > code->length + LOOKAHEAD;
    } else {
        const char top = (char)(coder->value >> TOP_BYTE_SHIFT);
        mesh_append(&coder->code, &top, 1);
    }
    coder->value = coder->value << 8 | next;
}

/* Adds to the encoder's low end, and carries into the bytes that it has written. */
static void raise_low_end(mesh_coder *coder, uint64_t amount) {
    uint8_t *code = (uint8_t *)coder->code.bytes.data;
    bool carries = __builtin_add_overflow(coder->value, amount, &coder->value);
    for (size_t i = coder->code.bytes.length; carries && i > 0; i--) {
        carries = ++code[i - 1] == 0;
    }
}

void mesh_coder_start(mesh_coder *coder, bool decodes) {
    *coder = (mesh_coder){.code = coder->code, .decodes = decodes, .range = UINT64_MAX};
    while (decodes && coder->position < sizeof coder->value) {
        shift_byte(coder);
    }
}

uint64_t mesh_coder_peek(mesh_coder *coder, uint64_t total) {
    const uint64_t part = coder->value / (coder->range / total);
    coder->broken |= part >= total;
    return part < total ? part : 0;
}

void mesh_coder_narrow(mesh_coder *coder, uint64_t first, uint64_t end, uint64_t total) {
    const uint64_t unit = coder->range / total;
    if (coder->decodes) {
        coder->value -= unit * first;
    } else {
        raise_low_end(coder, unit * first);
    }
    for (coder->range = unit * (end - first); coder->range < LEAST_RANGE; coder->range <<= 8) {
        shift_byte(coder);
    }
}

uint64_t mesh_code_uniform(mesh_coder *coder, uint64_t value, uint64_t total) {
    value = coder->decodes ? mesh_coder_peek(coder, total) : value;
    mesh_coder_narrow(coder, value, value + 1, total);
    return value;
}

bool mesh_code_bit(mesh_coder *coder, bool bit, mesh_bit_counts *counts) {
    const uint64_t zeros = 2 * (uint64_t)counts->of[0] + 1;
    const uint64_t total = zeros + 2 * (uint64_t)counts->of[1] + 1;
    bit = coder->decodes ? mesh_coder_peek(coder, total) >= zeros : bit;
    mesh_coder_narrow(coder, bit ? zeros : 0, bit ? total : zeros, total);
    counts->of[bit]++;
    return bit;
}

/* The code is the least value in the range that needs only one more byte. */
void mesh_coder_finish(mesh_coder *coder) {
    if (coder->decodes) {
        coder->broken |=
            coder->value >= LEAST_RANGE || coder->position != coder->code.bytes.length + LOOKAHEAD;
    } else {
        raise_low_end(coder, LEAST_RANGE - 1);
        shift_byte(coder);
    }
}
