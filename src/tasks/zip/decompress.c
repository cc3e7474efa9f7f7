/* Decompressing. Each piece is a sequence that generates one token a step: the one at the point that its code
 * names. Every token adds a byte or more, so a block costs at most as many as the size that it states. */
#include <inttypes.h>
#include <string.h>

#include "tasks/zip/lines.h"
#include "tasks/zip/stream.h"

/* A piece that was evicted would compute its whole window again for each token, so all must fit the cache. */
static size_t places(const mesh_zip *zip) {
    const mesh_context_info *info = mesh_context_describe(zip->context);
    const uint64_t windows = info->page_budget / (uint64_t)mesh_divide_up((int)zip->window, MESH_PAGE);
    return windows >= (uint64_t)info->max_sequences ? (size_t)info->max_sequences : windows > 0 ? windows : 1;
}

static uint64_t read_number(const char **at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++) {
        value = value << 8 | (uint8_t) * (*at)++;
    }
    return value;
}

static mesh_status damaged(uint64_t offset) {
    return MESH_FAIL(MESH_ERROR_FORMAT, "the compressed data is damaged, in the block at byte %" PRIu64,
                     offset);
}

static mesh_status await_input(const mesh_zip *zip, size_t length) {
    return zip->input_ended ? MESH_FAIL(MESH_ERROR_FORMAT,
                                        "the compressed data is cut short: it ends after %" PRIu64 " bytes",
                                        zip->input_offset + length)
                            : MESH_OK;
}

static mesh_status take_header(mesh_zip *zip, const char *input, size_t length) {
    if (memcmp(input, MESH_ZIP_MAGIC, length < MESH_ZIP_MAGIC_BYTES ? length : MESH_ZIP_MAGIC_BYTES) != 0) {
        return zip->has_begun ? MESH_FAIL(MESH_ERROR_FORMAT,
                                          "other bytes follow the compressed data, from byte %" PRIu64,
                                          zip->input_offset)
                              : MESH_FAIL(MESH_ERROR_FORMAT, "the data is not in mesh-zip's format");
    }
    if (length < MESH_ZIP_HEADER_BYTES) {
        return zip->has_begun && length == 0 ? MESH_OK : await_input(zip, length);
    }
    input += MESH_ZIP_MAGIC_BYTES;
    const uint64_t version = read_number(&input, 1);
    const uint64_t identity = read_number(&input, MESH_ZIP_IDENTITY_BYTES);
    const uint64_t spelling = read_number(&input, MESH_ZIP_SPELLING_BYTES);
    if (version != MESH_ZIP_VERSION) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "the data is in format %" PRIu64 ", and this release of mesh reads only format %d",
                         version, MESH_ZIP_VERSION);
    }
    if (identity != zip->identity) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "the data was compressed with another model, whose identity starts with %016" PRIx64
                         "; this model's starts with %016" PRIx64,
                         identity, zip->identity);
    }
    if (spelling != zip->spelling) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "the data was compressed with this model's weights, but with another tokenizer");
    }
    zip->has_begun = zip->awaits_blocks = true;
    mesh_zip_skip(zip, MESH_ZIP_HEADER_BYTES);
    return MESH_OK;
}

static mesh_status add_token(mesh_zip *zip, mesh_zip_piece *piece, int32_t token) {
    size_t length = 0;
    const char *bytes = mesh_token_bytes(zip->tokenizer, token, &length);
    if (length == 0 || length > piece->text_length - piece->text.bytes.length) {
        piece->coder.broken = true;
        return MESH_OK;
    }
    mesh_append(&piece->text, bytes, length);
    MESH_TRY(mesh_buffer_status(&piece->text));
    piece->tokens[piece->token_count++] = token;
    piece->input_done = piece->input_length * piece->text.bytes.length / piece->text_length;
    zip->state.tokens++;
    if (piece->token_count < zip->window) {
        return MESH_OK;
    }
    piece->token_count -= zip->stride;
    memmove(piece->tokens, piece->tokens + zip->stride, piece->token_count * sizeof *piece->tokens);
    return piece->sequence != NULL ? mesh_sequence_rewind(piece->sequence, 0) : MESH_OK;
}

/* Gives the sequence what it lacks of the window. */
static mesh_status request_token(mesh_zip *zip, mesh_zip_piece *piece, uint32_t point) {
    size_t held = 0;
    mesh_sequence_tokens(piece->sequence, &held);
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.tokens = piece->tokens + held;
    request.token_count = piece->token_count - held;
    request.steps = 1;
    request.ignore_eos = true;
    return mesh_zip_submit(zip, piece, &request, point);
}

/* Decodes until the model is needed, or the piece is whole or broken. */
static mesh_status decode(mesh_zip *zip, mesh_zip_piece *piece) {
    mesh_coder *coder = &piece->coder;
    const uint64_t total = MESH_ZIP_POINTS + zip->vocabulary;
    while (piece->text.bytes.length < piece->text_length && !coder->broken) {
        const uint64_t point = mesh_coder_peek(coder, total);
        if (point < MESH_ZIP_POINTS) {
            return request_token(zip, piece, (uint32_t)point);
        }
        mesh_coder_narrow(coder, point, point + 1, total);
        MESH_TRY(add_token(zip, piece, (int32_t)(point - MESH_ZIP_POINTS)));
    }
    mesh_zip_release(zip, piece);
    if (!coder->broken) {
        mesh_code_lines(coder, &piece->text.bytes, NULL, piece->size, 0, &piece->data);
        mesh_coder_finish(coder);
    }
    return mesh_buffer_status(&piece->data);
}

static mesh_status start(mesh_zip *zip, mesh_zip_piece *piece) {
    piece->tokens = mesh_allocate(zip->window, sizeof *piece->tokens);
    piece->intervals = mesh_allocate(zip->window, sizeof *piece->intervals);
    if (piece->tokens == NULL || piece->intervals == NULL) {
        return MESH_ERROR_MEMORY;
    }
    mesh_coder_start(&piece->coder, true);
    piece->text_length = 1 + mesh_code_uniform(&piece->coder, 0, piece->size);
    MESH_TRY(add_token(zip, piece, (int32_t)mesh_code_uniform(&piece->coder, 0, zip->vocabulary)));
    return decode(zip, piece);
}

static mesh_status take_block(mesh_zip *zip, const char *input, size_t length) {
    if (length < MESH_ZIP_SIZE_BYTES + MESH_ZIP_CHECK_BYTES) {
        return await_input(zip, length);
    }
    const char *at = input;
    const uint64_t field = read_number(&at, MESH_ZIP_SIZE_BYTES);
    const size_t size = field % MESH_ZIP_CODED;
    const bool coded = (field & MESH_ZIP_CODED) != 0;
    const size_t body_length = coded ? read_number(&at, MESH_ZIP_LENGTH_BYTES) : size;
    if (coded ? size > MESH_ZIP_MAX_CODED || body_length >= size : size > MESH_ZIP_MAX_STORED) {
        return damaged(zip->input_offset);
    }
    const size_t block_length = (size_t)(at - input) + body_length + MESH_ZIP_CHECK_BYTES;
    if (length < block_length) {
        return await_input(zip, length);
    }
    mesh_zip_piece *piece = NULL;
    MESH_TRY(mesh_zip_add_piece(zip, size, block_length, (field & MESH_ZIP_LAST) != 0, &piece));
    mesh_buffer *body = coded ? &piece->coder.code : &piece->data;
    mesh_append(body, at, body_length);
    MESH_TRY(mesh_buffer_status(body));
    at += body_length;
    piece->check = (uint32_t)read_number(&at, MESH_ZIP_CHECK_BYTES);
    return coded ? start(zip, piece) : MESH_OK;
}

static mesh_status take(mesh_zip *zip, const char *input, size_t length) {
    return zip->awaits_blocks ? take_block(zip, input, length) : take_header(zip, input, length);
}

static mesh_status update(mesh_zip *zip, mesh_zip_piece *piece, const mesh_result *result) {
    if (result->finish == MESH_FINISH_NONE) {
        return MESH_OK;
    }
    const int32_t token = result->tokens[result->given_count];
    mesh_zip_code_token(zip, &piece->coder, token, piece->intervals[result->given_count]);
    MESH_TRY(add_token(zip, piece, token));
    return decode(zip, piece);
}

static mesh_status give(mesh_zip *zip, const mesh_zip_piece *piece) {
    if (piece->coder.broken || piece->data.bytes.length != piece->size ||
        mesh_zip_check(zip, &piece->data.bytes, piece->last) != piece->check) {
        return damaged(piece->input_offset);
    }
    mesh_append(&zip->output, piece->data.bytes.data, piece->size);
    return MESH_OK;
}

const mesh_zip_stages mesh_decompressing = {places, take, update, give};
