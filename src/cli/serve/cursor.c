#include "cli/serve/cursor.h"

#include "base/json_writer.h"
#include "base/utf8.h"
#include "cli/serve/logprobs.h"

static const serve_request *request_of(const serve_cursor *at) {
    return &at->choice->completion->request;
}

static const mesh_tokenizer *tokenizer_of(const serve_cursor *at) {
    return at->choice->completion->model->engine->tokenizer;
}

static size_t echoed_count(const serve_cursor *at) {
    return request_of(at)->echo ? at->choice->prompt->fitted->count : 0;
}

/* Returns the index of the character in which the token starts. */
static size_t append_token_text(serve_cursor *at, const char *bytes, size_t length) {
    const size_t start = at->text.bytes.length;
    size_t offset = at->characters;
    mesh_append(&at->text, bytes, length);
    for (size_t i = start; i < at->text.bytes.length; i++) {
        if (i == 0 || !mesh_utf8_is_within_character(at->text.bytes.data + at->last_character,
                                                     i + 1 - at->last_character)) {
            at->last_character = i;
            at->characters++;
        }
        offset = i == start ? at->characters - 1 : offset;
    }
    return offset;
}

/* The bytes that a generated token adds to the text, which a stop string cuts short. */
static const char *take_generated_text(serve_cursor *at, int32_t token, size_t *length) {
    const char *bytes = mesh_token_bytes(tokenizer_of(at), token, length);
    const size_t left = at->part.progress.text_length - at->generated_bytes;
    *length = *length < left ? *length : left;
    at->generated_bytes += *length;
    if (request_of(at)->skip_special_tokens && mesh_token_is_special(tokenizer_of(at), token)) {
        *length = 0;
    }
    return bytes;
}

serve_progress serve_settled_progress(const serve_cursor *at) {
    serve_progress progress = serve_choice_progress(at->choice);
    size_t end = at->generated_bytes;
    for (size_t i = at->generated; i < progress.generated && progress.finish == MESH_FINISH_NONE; i++) {
        size_t length = 0;
        mesh_token_bytes(tokenizer_of(at), at->choice->tokens[i], &length);
        end += length;
        progress.generated = end > progress.text_length ? i : progress.generated;
    }
    return progress;
}

void serve_begin_part(mesh_buffer *out, serve_cursor *at, serve_progress progress) {
    const serve_request *request = request_of(at);
    const serve_choice *choice = at->choice;
    const size_t end = echoed_count(at) + progress.generated;
    at->part = (serve_part){progress, end, request->logprobs ? at->tokens : end};
    mesh_append(out, "{", 1);
    mesh_json_put_unsigned(out, "index", (size_t)(choice - choice->completion->choices));
    if (request->token_details && request->route == SERVE_ROUTE_COMPLETIONS && at->tokens == 0) {
        mesh_json_put_ids(out, "prompt_token_ids", choice->prompt->fitted->tokens,
                          choice->prompt->fitted->count);
    }
    if (!request->logprobs) {
        return;
    }
    mesh_json_open(out, "logprobs", '{');
    if (!request->token_details) {
        serve_write_logprobs(out, tokenizer_of(at), choice, at->tokens, end);
    }
    mesh_json_open(out, request->token_details ? "content" : "top_logprobs", '[');
}

/* Returns false if the piece fills first. It then ends between two lists. */
static bool write_tops(mesh_buffer *out, serve_cursor *at) {
    serve_part *part = &at->part;
    while (part->next_top < part->end) {
        if (request_of(at)->token_details) {
            serve_write_details(out, tokenizer_of(at), at->choice, part->next_top++);
        } else {
            serve_write_top(out, tokenizer_of(at), at->choice, part->next_top++);
        }
        if (part->next_top < part->end && out->bytes.length >= SERVE_PIECE_BYTES) {
            mesh_append(out, ", ", 2);
            return false;
        }
    }
    return true;
}

/* Moves the cursor past the part's tokens, and ends "logprobs". */
static void write_tokens(mesh_buffer *out, serve_cursor *at) {
    const serve_request *request = request_of(at);
    const serve_choice *choice = at->choice;
    const size_t echoed = echoed_count(at);
    const bool has_offsets = request->logprobs && !request->token_details;
    if (has_offsets) {
        mesh_json_close(out, ']');
        mesh_json_open(out, "text_offset", '[');
    }
    for (; at->tokens < at->part.end; at->tokens++) {
        size_t length = 0;
        const char *bytes = at->tokens < echoed
                                ? serve_echoed_text(choice->prompt->fitted, at->tokens, &length)
                                : take_generated_text(at, choice->tokens[at->tokens - echoed], &length);
        const size_t offset = append_token_text(at, bytes, length);
        if (has_offsets) {
            mesh_json_put_unsigned(out, NULL, offset);
        }
    }
    if (request->logprobs) {
        mesh_append(out, "]}", 2);
    } else {
        mesh_json_put_null(out, "logprobs");
    }
    const size_t generated = at->part.progress.generated;
    if (request->route != SERVE_ROUTE_SCORE) {
        mesh_json_put_ids(out, "token_ids", choice->tokens + at->generated, generated - at->generated);
    }
    at->generated = generated;
}

static void write_text(mesh_buffer *out, serve_cursor *at, bool is_first) {
    out->failed = out->failed || at->text.failed;
    if (out->failed || tokenizer_of(at) == NULL) {
        mesh_json_put_null(out, "text");
        return;
    }
    const char *text = mesh_buffer_text(&at->text) + at->bytes_written;
    const size_t unwritten = at->text.bytes.length - at->bytes_written;
    const size_t length =
        at->part.progress.finish != MESH_FINISH_NONE ? unwritten : mesh_utf8_whole_length(text, unwritten);
    at->bytes_written += length;
    if (request_of(at)->route != SERVE_ROUTE_CHAT) {
        mesh_json_put_bytes(out, "text", text, length);
        return;
    }
    mesh_json_open(out, request_of(at)->stream ? "delta" : "message", '{');
    if (is_first) {
        mesh_json_put_string(out, "role", "assistant");
    }
    mesh_json_put_bytes(out, "content", text, length);
    mesh_json_close(out, '}');
}

static void write_ending(mesh_buffer *out, serve_cursor *at) {
    const serve_choice *choice = at->choice;
    const serve_progress progress = at->part.progress;
    const bool stopped = progress.finish == MESH_FINISH_EOS || progress.finish == MESH_FINISH_STOP;
    if (request_of(at)->route == SERVE_ROUTE_SCORE) {
        mesh_json_put_words(out, choice->prompt->fitted->text, choice->words, choice->word_count, 1);
    } else {
        mesh_json_put_string(out, "finish_reason", stopped ? "stop" : "length");
    }
    mesh_json_put_digest(out, "digest", progress.digest);
    if (request_of(at)->settings.temperature > 0) {
        mesh_json_put_unsigned(out, "seed", choice->seed);
    }
    at->finished = true;
    mesh_buffer_free(&at->text);
}

bool serve_continue_part(mesh_buffer *out, serve_cursor *at) {
    if (!write_tops(out, at)) {
        return false;
    }
    const bool is_first = at->tokens == 0;
    write_tokens(out, at);
    write_text(out, at, is_first);
    if (at->part.progress.finish == MESH_FINISH_NONE) {
        mesh_json_put_null(out, "finish_reason");
    } else {
        write_ending(out, at);
    }
    mesh_json_close(out, '}');
    return true;
}
