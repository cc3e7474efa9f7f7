#include "cli/serve/logprobs.h"

#include <math.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/utf8.h"

#define BYTES_PREFIX "bytes:"
#define ID_PREFIX "token_id:"

typedef struct spelling {
    int32_t token;
    const char *bytes;
    size_t length; /* 0: the token goes by its id */
} spelling;

static bool starts_with(spelling name, const char *prefix) {
    return name.length >= strlen(prefix) && memcmp(name.bytes, prefix, strlen(prefix)) == 0;
}

static spelling spell(const mesh_tokenizer *tokenizer, int32_t token) {
    spelling name = {token, "", 0};
    if (tokenizer != NULL) {
        name.bytes = mesh_token_bytes(tokenizer, token, &name.length);
    }
    name.length = starts_with(name, BYTES_PREFIX) || starts_with(name, ID_PREFIX) ? 0 : name.length;
    return name;
}

static bool is_utf8(spelling name) {
    for (size_t at = 0, size = 0; at < name.length; at += size) {
        size = mesh_utf8_length(name.bytes + at, name.length - at);
        if (size == 0) {
            return false;
        }
    }
    return true;
}

static void append_name(mesh_buffer *out, spelling name, bool is_first) {
    mesh_append(out, ", ", is_first ? 0 : 2);
    if (name.length == 0) {
        mesh_print(out, "\"" ID_PREFIX "%d\"", name.token);
    } else if (is_utf8(name)) {
        mesh_append_quoted(out, name.bytes, name.length);
    } else {
        mesh_print(out, "\"" BYTES_PREFIX);
        for (size_t i = 0; i < name.length; i++) {
            mesh_print(out, "\\\\x%02x", (unsigned char)name.bytes[i]);
        }
        mesh_append(out, "\"", 1);
    }
}

static int32_t token_at(const serve_choice *choice, size_t entry) {
    return entry < choice->prompt_scores ? choice->prompt->fitted->tokens[entry]
                                         : choice->tokens[entry - choice->prompt_scores];
}

typedef struct top_list {
    spelling names[MESH_MAX_TOP + 1];
    size_t count;
} top_list;

/* An added token may have the same bytes as another, and keys must differ. */
static void add_to_top(mesh_buffer *out, top_list *list, spelling name, float logprob) {
    for (size_t i = 0; i < list->count; i++) {
        const spelling *other = &list->names[i];
        if (other->token == name.token) {
            return;
        }
        if (other->length == name.length && memcmp(other->bytes, name.bytes, name.length) == 0) {
            name.length = 0;
        }
    }
    append_name(out, name, list->count == 0);
    list->names[list->count++] = name;
    mesh_append(out, ": ", 2);
    if (isfinite(logprob)) {
        mesh_append_float(out, logprob);
    } else {
        mesh_append(out, "null", 4);
    }
}

void serve_write_top(mesh_buffer *out, const mesh_tokenizer *tokenizer, const serve_choice *choice,
                     size_t entry) {
    if (isnan(choice->logprobs[entry])) {
        mesh_json_put_null(out, NULL);
        return;
    }
    const size_t top = choice->completion->request.top_count;
    top_list list;
    list.count = 0;
    mesh_json_open(out, NULL, '{');
    for (size_t i = entry * top; i < (entry + 1) * top; i++) {
        add_to_top(out, &list, spell(tokenizer, choice->top_tokens[i]), choice->top_logprobs[i]);
    }
    add_to_top(out, &list, spell(tokenizer, token_at(choice, entry)), choice->logprobs[entry]);
    mesh_json_close(out, '}');
}

void serve_write_logprobs(mesh_buffer *out, const mesh_tokenizer *tokenizer, const serve_choice *choice,
                          size_t first, size_t end) {
    mesh_json_open(out, "tokens", '[');
    for (size_t entry = first; entry < end; entry++) {
        append_name(out, spell(tokenizer, token_at(choice, entry)), entry == first);
    }
    mesh_json_close(out, ']');
    mesh_json_put_floats(out, "token_logprobs", choice->logprobs + first, end - first);
}

const char *serve_echoed_text(const mesh_prompt *prompt, size_t index, size_t *length) {
    *length = prompt->offsets != NULL ? prompt->offsets[index + 1] - prompt->offsets[index] : 0;
    return *length > 0 ? prompt->text + prompt->offsets[index] : "";
}

/* Leaves the object open. */
static void open_token(mesh_buffer *out, spelling name, float logprob, const char *bytes, size_t length) {
    mesh_json_open(out, NULL, '{');
    mesh_json_put_integer(out, "id", name.token);
    mesh_json_put_raw(out, "token", "", 0);
    append_name(out, name, true);
    mesh_json_put_float(out, "logprob", logprob);
    mesh_json_open(out, "bytes", '[');
    for (size_t i = 0; i < length; i++) {
        mesh_json_put_unsigned(out, NULL, (unsigned char)bytes[i]);
    }
    mesh_json_close(out, ']');
}

void serve_write_details(mesh_buffer *out, const mesh_tokenizer *tokenizer, const serve_choice *choice,
                         size_t entry) {
    const int32_t token = token_at(choice, entry);
    size_t length = 0;
    const char *bytes = entry < choice->prompt_scores
                            ? serve_echoed_text(choice->prompt->fitted, entry, &length)
                            : mesh_token_bytes(tokenizer, token, &length);
    open_token(out, spell(tokenizer, token), choice->logprobs[entry], bytes, length);
    mesh_json_open(out, "top_logprobs", '[');
    const size_t top = isnan(choice->logprobs[entry]) ? 0 : choice->completion->request.top_count;
    for (size_t i = entry * top; i < (entry + 1) * top; i++) {
        bytes = mesh_token_bytes(tokenizer, choice->top_tokens[i], &length);
        open_token(out, spell(tokenizer, choice->top_tokens[i]), choice->top_logprobs[i], bytes, length);
        mesh_json_close(out, '}');
    }
    mesh_append(out, "]}", 2);
}
