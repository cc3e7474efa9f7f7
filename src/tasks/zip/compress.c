/* Compressing. A piece is scored as any long text is, and its tokens' intervals are then coded. Every choice
 * here follows from the data alone. */
#include <assert.h>
#include <string.h>

#include "tasks/zip/lines.h"
#include "tasks/zip/stream.h"

enum {
    USUAL_TOKENS = MESH_ZIP_MAX_CODED / 4,
    BYTES_PER_RUN = 32 /* of control bytes, in text; random data has a run in every 11 */
};

/* Enough to fill the two steps that a GPU has pending, and the one after them. */
static size_t places(const mesh_zip *zip) {
    return 2 + 3 * (size_t)mesh_context_describe(zip->context)->max_rows / USUAL_TOKENS;
}

static void put_number(mesh_buffer *out, uint64_t value, int bytes) {
    for (int shift = 8 * (bytes - 1); shift >= 0; shift -= 8) {
        const char byte = (char)(value >> shift);
        mesh_append(out, &byte, 1);
    }
}

static void put_header(mesh_zip *zip) {
    mesh_append(&zip->output, MESH_ZIP_MAGIC, MESH_ZIP_MAGIC_BYTES);
    put_number(&zip->output, MESH_ZIP_VERSION, 1);
    put_number(&zip->output, zip->identity, MESH_ZIP_IDENTITY_BYTES);
    put_number(&zip->output, zip->spelling, MESH_ZIP_SPELLING_BYTES);
}

/* Without a `code`, the data is stored. */
static void put_block(mesh_zip *zip, const mesh_bytes *data, const mesh_bytes *code, bool last) {
    const uint64_t flags = (code != NULL ? MESH_ZIP_CODED : 0) | (last ? MESH_ZIP_LAST : 0);
    put_number(&zip->output, data->length | flags, MESH_ZIP_SIZE_BYTES);
    if (code != NULL) {
        put_number(&zip->output, code->length, MESH_ZIP_LENGTH_BYTES);
    }
    const mesh_bytes *body = code != NULL ? code : data;
    mesh_append(&zip->output, body->data, body->length);
    put_number(&zip->output, mesh_zip_check(zip, data, last), MESH_ZIP_CHECK_BYTES);
}

/* A piece that is not the last ends with a line, or else with a word, if there is one in its second half. */
static size_t piece_size(const char *input) {
    const size_t half = MESH_ZIP_MAX_CODED / 2;
    const char *feed = memrchr(input + half, '\n', half);
    const char *end = feed != NULL ? feed + 1 : memrchr(input + half, ' ', half);
    return end != NULL ? (size_t)(end - input) : MESH_ZIP_MAX_CODED;
}

static bool is_control(uint8_t byte) {
    return byte != 0 && byte < ' ' && (byte < '\t' || byte > '\r') && byte != '\033';
}

/* Text may be padded with NULs, as in a tar file, but not riddled with them, as UTF-16 is. Padding does not
 * make up for other control bytes. */
static bool is_text(const uint8_t *data, size_t size) {
    size_t length = 0, nul_runs = 0, controls = 0, control_runs = 0;
    for (size_t i = 0; i < size; i++) {
        const uint8_t before = i > 0 ? data[i - 1] : ' ';
        length += data[i] != 0 || before != 0;
        nul_runs += data[i] == 0 && before != 0;
        controls += is_control(data[i]);
        control_runs += is_control(data[i]) && !is_control(before);
    }
    return nul_runs <= size / BYTES_PER_RUN && control_runs <= length / BYTES_PER_RUN &&
           2 * controls < length;
}

/* Some tokenizers change or drop characters, and some have tokens that their model lacks. */
static bool spells(const mesh_zip *zip, const mesh_encoding *encoding, const mesh_bytes *text) {
    size_t at = 0;
    for (size_t i = 0; i < encoding->count; i++) {
        size_t length = 0;
        const char *bytes = mesh_token_bytes(zip->tokenizer, encoding->tokens[i], &length);
        if ((uint64_t)encoding->tokens[i] >= zip->vocabulary || length == 0 || length > text->length - at ||
            memcmp(bytes, text->data + at, length) != 0) {
            return false;
        }
        at += length;
    }
    return at == text->length;
}

static mesh_status encode(mesh_zip *zip, mesh_zip_piece *piece, const int32_t *tokens, size_t count) {
    mesh_coder *coder = &piece->coder;
    mesh_coder_start(coder, false);
    mesh_code_uniform(coder, piece->text.bytes.length - 1, piece->size);
    mesh_code_uniform(coder, (uint64_t)tokens[0], zip->vocabulary);
    for (size_t i = 1; i < count; i++) {
        mesh_zip_code_token(zip, coder, tokens[i], piece->intervals[i]);
    }
    zip->state.tokens += count;

    mesh_buffer restored = {0};
    mesh_code_lines(coder, &piece->text.bytes, piece->data.bytes.data, piece->size, piece->width, &restored);
    mesh_coder_finish(coder);
    const mesh_status status = mesh_buffer_status(restored.failed ? &restored : &coder->code);
    assert(restored.failed || (restored.bytes.length == piece->size &&
                               memcmp(restored.bytes.data, piece->data.bytes.data, piece->size) == 0));
    mesh_buffer_free(&restored);
    return status;
}

/* The first token is not predicted, so a piece of zeros needs no model. */
static mesh_status score(mesh_zip *zip, mesh_zip_piece *piece, const mesh_encoding *encoding) {
    if (encoding->count == 1) {
        return encode(zip, piece, encoding->tokens, 1);
    }
    piece->intervals = mesh_allocate(encoding->count, sizeof *piece->intervals);
    if (piece->intervals == NULL) {
        return MESH_ERROR_MEMORY;
    }
    mesh_request request;
    mesh_request_init(&request, sizeof request);
    request.tokens = encoding->tokens;
    request.token_count = encoding->count;
    request.score_from = 0;
    request.window = zip->window;
    request.stride = zip->stride;
    return mesh_zip_submit(zip, piece, &request, 0);
}

static mesh_status start(mesh_zip *zip, mesh_zip_piece *piece) {
    const mesh_bytes *text = &piece->text.bytes;
    piece->width = mesh_unwrap_lines(&piece->data.bytes, &piece->text);
    MESH_TRY(mesh_buffer_status(&piece->text));
    mesh_encoding *encoding = NULL;
    MESH_TRY(mesh_tokenize(zip->tokenizer, text->data, text->length,
                           MESH_TOKENIZE_PLAIN | MESH_TOKENIZE_CONTINUATION, &encoding));
    const mesh_status status = spells(zip, encoding, text) ? score(zip, piece, encoding) : MESH_OK;
    mesh_encoding_free(encoding);
    return status;
}

/* A piece is cut only once it is known whether it is the last. */
static mesh_status take(mesh_zip *zip, const char *input, size_t length) {
    if (!zip->has_begun) {
        put_header(zip);
        zip->has_begun = zip->awaits_blocks = true;
    }
    const bool last = length <= MESH_ZIP_MAX_CODED;
    if (!zip->awaits_blocks || (last && !zip->input_ended)) {
        return MESH_OK;
    }
    const size_t size = last ? length : piece_size(input);
    mesh_zip_piece *piece = NULL;
    MESH_TRY(mesh_zip_add_piece(zip, size, size, last, &piece));
    mesh_append(&piece->data, input, size);
    MESH_TRY(mesh_buffer_status(&piece->data));
    return is_text((const uint8_t *)input, size) ? start(zip, piece) : MESH_OK;
}

static mesh_status update(mesh_zip *zip, mesh_zip_piece *piece, const mesh_result *result) {
    piece->input_done = piece->size * result->ready_count / result->given_count;
    if (result->finish != MESH_FINISH_NONE) {
        MESH_TRY(encode(zip, piece, result->tokens, result->given_count));
        mesh_zip_release(zip, piece);
    }
    return MESH_OK;
}

/* Neighbouring pieces that are stored share a block. A code must also pay for parting them. */
static mesh_status give(mesh_zip *zip, const mesh_zip_piece *piece) {
    mesh_bytes *stored = &zip->stored.bytes;
    const mesh_bytes *code = &piece->coder.code.bytes;
    const size_t parting = stored->length > 0 ? 2 * (MESH_ZIP_SIZE_BYTES + MESH_ZIP_CHECK_BYTES) : 0;
    const bool coded = code->length > 0 && code->length + MESH_ZIP_LENGTH_BYTES + parting < piece->size;
    if (stored->length > 0 && (coded || stored->length + piece->size > MESH_ZIP_MAX_STORED)) {
        put_block(zip, stored, NULL, false);
        stored->length = 0;
    }
    if (coded) {
        put_block(zip, &piece->data.bytes, code, piece->last);
        return MESH_OK;
    }
    mesh_append(&zip->stored, piece->data.bytes.data, piece->size);
    MESH_TRY(mesh_buffer_status(&zip->stored));
    if (piece->last) {
        put_block(zip, stored, NULL, true);
    }
    return MESH_OK;
}

const mesh_zip_stages mesh_compressing = {places, take, update, give};
