#include "base/json_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/utf8.h"

/* How many bytes one U+FFFD stands for: the longest start of a character, as Unicode recommends. */
static size_t broken_length(const char *bytes, size_t length) {
    size_t kept = length < 3 ? length : 3;
    while (kept > 1 && !mesh_utf8_is_within_character(bytes, kept)) {
        kept--;
    }
    return kept;
}

void mesh_append_quoted(mesh_buffer *out, const char *bytes, size_t length) {
    static const char special[] = "\"\\\n\r\t";
    mesh_append(out, "\"", 1);
    for (size_t at = 0, size = 0; at < length; at += size) {
        const unsigned char byte = (unsigned char)bytes[at];
        const char *found = memchr(special, byte, sizeof special - 1);
        size = mesh_utf8_length(bytes + at, length - at);
        if (size == 0) {
            mesh_append(out, "\xEF\xBF\xBD", 3);
            size = broken_length(bytes + at, length - at);
        } else if (found != NULL) {
            mesh_print(out, "\\%c", "\"\\nrt"[found - special]);
        } else if (byte < ' ' || byte == 0x7F) {
            mesh_print(out, "\\u%04x", byte);
        } else if (size == 2 && byte == 0xC2 && (unsigned char)bytes[at + 1] < 0xA0) {
            mesh_print(out, "\\u%04x", (unsigned char)bytes[at + 1]);
        } else if (size == 3 && memcmp(bytes + at, "\xE2\x80", 2) == 0 && (bytes[at + 2] & 0xFE) == 0xA8) {
            /* Some readers end a line at U+2028 and U+2029. */
            mesh_print(out, "\\u%04x", 0x2028 + (bytes[at + 2] & 1));
        } else {
            mesh_append(out, bytes + at, size);
        }
    }
    mesh_append(out, "\"", 1);
}

static void begin_value(mesh_buffer *out, const char *key) {
    if (out->bytes.length > 0 && strchr("{[\n", out->bytes.data[out->bytes.length - 1]) == NULL) {
        mesh_append(out, ", ", 2);
    }
    if (key != NULL) {
        mesh_append_quoted(out, key, strlen(key));
        mesh_append(out, ": ", 2);
    }
}

void mesh_json_put_raw(mesh_buffer *out, const char *key, const char *json, size_t length) {
    begin_value(out, key);
    mesh_append(out, json, length);
}

void mesh_json_put_fields(mesh_buffer *out, const char *object) {
    mesh_json_put_raw(out, NULL, object + 1, strlen(object) - 2);
}

void mesh_json_open(mesh_buffer *out, const char *key, char bracket) {
    mesh_json_put_raw(out, key, &bracket, 1);
}

void mesh_json_close(mesh_buffer *out, char bracket) {
    mesh_append(out, &bracket, 1);
}

void mesh_json_end_line(mesh_buffer *out) {
    mesh_append(out, "}\n", 2);
}

void mesh_json_put_null(mesh_buffer *out, const char *key) {
    mesh_json_put_raw(out, key, "null", 4);
}

void mesh_json_put_bytes(mesh_buffer *out, const char *key, const char *bytes, size_t length) {
    if (bytes == NULL) {
        mesh_json_put_null(out, key);
        return;
    }
    begin_value(out, key);
    mesh_append_quoted(out, bytes, length);
}

void mesh_json_put_string(mesh_buffer *out, const char *key, const char *text) {
    mesh_json_put_bytes(out, key, text, text != NULL ? strlen(text) : 0);
}

void mesh_json_put_bool(mesh_buffer *out, const char *key, bool value) {
    begin_value(out, key);
    mesh_print(out, "%s", value ? "true" : "false");
}

/* Every record lists its ids, and printf would take most of the time. */
static void append_digits(mesh_buffer *out, uint64_t value) {
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    mesh_append(out, digits + start, sizeof digits - start);
}

void mesh_json_put_integer(mesh_buffer *out, const char *key, int64_t value) {
    begin_value(out, key);
    mesh_append(out, "-", value < 0);
    append_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void mesh_json_put_unsigned(mesh_buffer *out, const char *key, uint64_t value) {
    begin_value(out, key);
    append_digits(out, value);
}

void mesh_json_put_float(mesh_buffer *out, const char *key, float value) {
    if (!isfinite(value)) {
        mesh_json_put_null(out, key);
        return;
    }
    begin_value(out, key);
    mesh_append_float(out, value);
}

void mesh_json_put_double(mesh_buffer *out, const char *key, double value) {
    if (!isfinite(value)) {
        mesh_json_put_null(out, key);
        return;
    }
    begin_value(out, key);
    mesh_append_double(out, value);
}

void mesh_json_put_strings(mesh_buffer *out, const char *key, const char *const *texts, size_t count) {
    mesh_json_open(out, key, '[');
    for (size_t i = 0; i < count; i++) {
        mesh_json_put_string(out, NULL, texts[i]);
    }
    mesh_json_close(out, ']');
}

void mesh_json_put_ids(mesh_buffer *out, const char *key, const int32_t *ids, size_t count) {
    mesh_json_open(out, key, '[');
    for (size_t i = 0; i < count; i++) {
        mesh_json_put_integer(out, NULL, ids[i]);
    }
    mesh_json_close(out, ']');
}

void mesh_json_put_floats(mesh_buffer *out, const char *key, const float *values, size_t count) {
    mesh_json_open(out, key, '[');
    for (size_t i = 0; i < count; i++) {
        mesh_json_put_float(out, NULL, values[i]);
    }
    mesh_json_close(out, ']');
}

void mesh_json_put_top_lists(mesh_buffer *out, const mesh_result *result, size_t first, size_t count,
                             double scale) {
    for (int ids = 1; ids >= 0; ids--) {
        mesh_json_open(out, ids ? "top_tokens" : "top_logprobs", '[');
        for (size_t i = first; i < first + count; i++) {
            if (result->ranks[i] == 0) {
                mesh_json_put_null(out, NULL);
                continue;
            }
            mesh_json_open(out, NULL, '[');
            for (size_t j = i * result->top_count; j < (i + 1) * result->top_count; j++) {
                if (ids) {
                    mesh_json_put_integer(out, NULL, result->top_tokens[j]);
                } else {
                    mesh_json_put_float(out, NULL, (float)(result->top_logprobs[j] * scale));
                }
            }
            mesh_json_close(out, ']');
        }
        mesh_json_close(out, ']');
    }
}

void mesh_json_put_words(mesh_buffer *out, const char *text, const mesh_word *words, size_t count,
                         double scale) {
    mesh_json_open(out, "words", '[');
    for (size_t i = 0; i < count; i++) {
        const mesh_word *word = &words[i];
        mesh_json_open(out, NULL, '{');
        mesh_json_put_bytes(out, "word", text + word->start, word->end - word->start);
        mesh_json_put_unsigned(out, "start", word->start);
        mesh_json_put_unsigned(out, "end", word->end);
        mesh_json_put_unsigned(out, "n_tokens", word->token_count);
        mesh_json_put_float(out, "logprob", (float)(word->logprob * scale));
        mesh_json_put_float(out, "corrected_logprob", (float)(word->corrected_logprob * scale));
        mesh_json_close(out, '}');
    }
    mesh_json_close(out, ']');
}

void mesh_json_put_digest(mesh_buffer *out, const char *key, uint64_t digest) {
    begin_value(out, key);
    mesh_print(out, "\"%016" PRIx64 "\"", digest);
}
