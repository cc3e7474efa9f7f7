#include "tasks/zip/stream.h"

#include <string.h>
#include <xxhash.h>

#include "base/options.h"

static mesh_status check_arithmetic(const mesh_model_info *info) {
    if (strcmp(info->precision, "i8") != 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "compression needs the precision i8, but the model has %s",
                         info->precision);
    }
    return MESH_OK;
}

/* Decoding needs nothing of a tokenizer but each token's bytes. */
static uint32_t hash_spelling(const mesh_zip *zip) {
    uint64_t hash = 0;
    for (uint64_t token = 0; token < zip->vocabulary; token++) {
        size_t length = 0;
        const char *bytes = mesh_token_bytes(zip->tokenizer, (int32_t)token, &length);
        hash = XXH3_64bits_withSeed(bytes, length, hash);
    }
    return (uint32_t)hash;
}

static mesh_status fit_to_model(mesh_zip *zip) {
    const mesh_model *model = mesh_context_model(zip->context);
    const mesh_model_info *info = mesh_model_describe(model);
    MESH_TRY(check_arithmetic(info));
    const mesh_status status = mesh_model_tokenizer(model, &zip->tokenizer);
    if (status != MESH_OK) {
        return MESH_FAIL(status, "compression needs a tokenizer: %s", mesh_last_error());
    }
    zip->vocabulary = (uint64_t)info->vocabulary;
    zip->window = (size_t)info->context_length;
    zip->stride = zip->window - (size_t)mesh_divide_up(info->context_length, 4);
    MESH_TRY(mesh_choose_windows(model, &zip->window, &zip->stride));
    zip->spelling = hash_spelling(zip);

    char identity[33];
    MESH_TRY(mesh_context_model_identity(zip->context, identity));
    identity[2 * MESH_ZIP_IDENTITY_BYTES] = '\0';
    zip->identity = strtoull(identity, NULL, 16);
    return MESH_OK;
}

mesh_status mesh_zip_open(mesh_context *context, mesh_zip_direction direction, mesh_zip **zip) {
    MESH_TRY(mesh_require(zip, "zip"));
    *zip = NULL;
    MESH_TRY(mesh_require(context, "context"));
    MESH_TRY(mesh_require_range(direction, MESH_ZIP_COMPRESS, MESH_ZIP_DECOMPRESS, "direction"));
    mesh_zip *opened = mesh_allocate(1, sizeof *opened);
    if (opened == NULL) {
        return MESH_ERROR_MEMORY;
    }
    opened->stages = direction == MESH_ZIP_COMPRESS ? &mesh_compressing : &mesh_decompressing;
    opened->context = context;
    STAILQ_INIT(&opened->pieces);
    const mesh_status status = fit_to_model(opened);
    if (status != MESH_OK) {
        mesh_zip_close(opened);
        return status;
    }
    *zip = opened;
    return MESH_OK;
}

mesh_status mesh_zip_feed(mesh_zip *zip, const void *bytes, size_t length, bool last) {
    MESH_TRY(mesh_require(zip, "zip"));
    MESH_TRY(length > 0 ? mesh_require(bytes, "bytes") : MESH_OK);
    if (zip->input_ended) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "the stream's input has already ended");
    }
    if (zip->input_start > zip->input.length / 2) {
        zip->input.length -= zip->input_start;
        memmove(zip->input.data, zip->input.data + zip->input_start, zip->input.length);
        zip->input_start = 0;
    }
    MESH_TRY(mesh_bytes_append(&zip->input, length > 0 ? bytes : "", length));
    zip->input_ended = last;
    return MESH_OK;
}

void mesh_zip_skip(mesh_zip *zip, size_t length) {
    zip->input_start += length;
    zip->input_offset += length;
}

static size_t room_for(const mesh_zip_piece *piece) {
    return piece->size > MESH_ZIP_MAX_CODED ? piece->size : MESH_ZIP_MAX_CODED;
}

mesh_status mesh_zip_add_piece(mesh_zip *zip, size_t size, size_t input_length, bool last,
                               mesh_zip_piece **piece) {
    *piece = mesh_allocate(1, sizeof **piece);
    if (*piece == NULL) {
        return MESH_ERROR_MEMORY;
    }
    **piece = (mesh_zip_piece){
        .size = size, .last = last, .input_length = input_length, .input_offset = zip->input_offset};
    STAILQ_INSERT_TAIL(&zip->pieces, *piece, link);
    zip->held += room_for(*piece);
    zip->awaits_blocks = !last;
    mesh_zip_skip(zip, input_length);
    return MESH_OK;
}

mesh_status mesh_zip_submit(mesh_zip *zip, mesh_zip_piece *piece, const mesh_request *request,
                            uint32_t point) {
    if (piece->sequence == NULL) {
        MESH_TRY(mesh_sequence_create(zip->context, &piece->sequence));
        mesh_sequence_hide(piece->sequence);
        zip->running++;
    }
    MESH_TRY(mesh_submit(piece->sequence, request));
    mesh_sequence_find_intervals(piece->sequence, point, piece->intervals);
    return MESH_OK;
}

void mesh_zip_release(mesh_zip *zip, mesh_zip_piece *piece) {
    zip->running -= piece->sequence != NULL;
    mesh_sequence_free(piece->sequence);
    free(piece->intervals);
    free(piece->tokens);
    piece->sequence = NULL;
    piece->intervals = NULL;
    piece->tokens = NULL;
}

static void drop_oldest(mesh_zip *zip) {
    mesh_zip_piece *piece = STAILQ_FIRST(&zip->pieces);
    STAILQ_REMOVE_HEAD(&zip->pieces, link);
    zip->held -= room_for(piece);
    mesh_zip_release(zip, piece);
    mesh_buffer_free(&piece->data);
    mesh_buffer_free(&piece->text);
    mesh_buffer_free(&piece->coder.code);
    free(piece);
}

/* The least point whose share of the total, as mesh_share_of gives it, is `mass` or more. */
static uint64_t first_point(uint64_t mass, uint64_t total) {
    return (uint64_t)(((__uint128_t)mass * MESH_ZIP_POINTS + total - 1) / total);
}

void mesh_zip_code_token(const mesh_zip *zip, mesh_coder *coder, int32_t token, mesh_interval interval) {
    uint64_t first = first_point(interval.below, interval.total);
    uint64_t end = first_point(interval.below + interval.own, interval.total);
    if (first == end) {
        first = MESH_ZIP_POINTS + (uint64_t)token;
        end = first + 1;
    }
    mesh_coder_narrow(coder, first, end, MESH_ZIP_POINTS + zip->vocabulary);
}

uint32_t mesh_zip_check(mesh_zip *zip, const mesh_bytes *data, bool last) {
    const uint64_t hash = XXH3_64bits_withSeed(data->data, data->length, zip->checksum + last);
    zip->checksum = last ? 0 : hash;
    return (uint32_t)hash;
}

/* Pieces that are done wait for those before them, so there is room for twice as many as can run. */
static mesh_status take_pieces(mesh_zip *zip) {
    const size_t places = zip->stages->places(zip);
    zip->state.wants_input = false;
    while (zip->running < places && zip->held < 2 * places * MESH_ZIP_MAX_CODED) {
        const uint64_t before = zip->input_offset;
        const char *input = zip->input.data != NULL ? zip->input.data + zip->input_start : "";
        const mesh_status status = zip->stages->take(zip, input, zip->input.length - zip->input_start);
        if (zip->input_offset == before) {
            zip->state.wants_input = status == MESH_OK && !zip->input_ended;
            /* A fault in the input is met again, once what precedes it has been put out. */
            return status == MESH_ERROR_MEMORY || STAILQ_EMPTY(&zip->pieces) ? status : MESH_OK;
        }
        MESH_TRY(status);
    }
    return MESH_OK;
}

static mesh_status step(mesh_zip *zip) {
    MESH_TRY(mesh_step(zip->context));
    mesh_zip_piece *piece = NULL;
    STAILQ_FOREACH(piece, &zip->pieces, link) {
        const mesh_result *result = mesh_sequence_result(piece->sequence);
        if (result != NULL && result->status != MESH_OK) {
            return MESH_FAIL(result->status, "%s", result->error);
        }
        MESH_TRY(result != NULL ? zip->stages->update(zip, piece, result) : MESH_OK);
    }
    return MESH_OK;
}

static bool oldest_is_done(const mesh_zip *zip) {
    return !STAILQ_EMPTY(&zip->pieces) && STAILQ_FIRST(&zip->pieces)->sequence == NULL;
}

/* It stops at the first piece that has output, so that a failure of the next cannot hide that. */
static mesh_status advance(mesh_zip *zip) {
    mesh_zip_state *state = &zip->state;
    zip->output.bytes.length = 0;
    MESH_TRY(take_pieces(zip));
    MESH_TRY(zip->running > 0 && !state->wants_input ? step(zip) : MESH_OK);
    while (oldest_is_done(zip) && zip->output.bytes.length == 0) {
        MESH_TRY(zip->stages->give(zip, STAILQ_FIRST(&zip->pieces)));
        drop_oldest(zip);
    }
    state->wants_input &= !oldest_is_done(zip);
    state->output = mesh_buffer_text(&zip->output);
    state->output_length = zip->output.bytes.length;
    state->finished = zip->input_ended && zip->input_start == zip->input.length && !zip->awaits_blocks &&
                      STAILQ_EMPTY(&zip->pieces);
    state->input_done = zip->input_offset;
    const mesh_zip_piece *piece = NULL;
    STAILQ_FOREACH(piece, &zip->pieces, link) {
        state->input_done -= piece->sequence != NULL ? piece->input_length - piece->input_done : 0;
    }
    return mesh_buffer_status(&zip->output);
}

mesh_status mesh_zip_advance(mesh_zip *zip, const mesh_zip_state **state) {
    MESH_TRY(mesh_require(state, "state"));
    *state = NULL;
    MESH_TRY(mesh_require(zip, "zip"));
    if (zip->failed) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "the stream has already failed");
    }
    const mesh_status status = advance(zip);
    zip->failed = status != MESH_OK;
    *state = zip->failed ? NULL : &zip->state;
    return status;
}

void mesh_zip_close(mesh_zip *zip) {
    if (zip == NULL) {
        return;
    }
    while (!STAILQ_EMPTY(&zip->pieces)) {
        drop_oldest(zip);
    }
    mesh_buffer_free(&zip->stored);
    mesh_buffer_free(&zip->output);
    free(zip->input.data);
    free(zip);
}
