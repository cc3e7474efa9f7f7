#include "tasks/zip/lines.h"

#include <string.h>

#include "base/arithmetic.h"

enum {
    /* These are part of the format. */
    WIDTHS = 256,
    INDENTS = 64,
    MAX_SHORTFALL = 8,
    MAX_OVERRUN = 3,
    /* These are the encoder's choice. */
    LEAST_WIDTH = 40,
    LEAST_WRAPS = 3
};

/* A character of UTF-8 takes one column. */
static int columns_of(const char *bytes, size_t length) {
    int columns = 0;
    for (size_t i = 0; i < length; i++) {
        columns += ((uint8_t)bytes[i] & 0xC0) != 0x80;
    }
    return columns;
}

static int word_columns(const char *word, const char *end) {
    const char *after = word;
    while (after < end && *after != ' ' && *after != '\n' && *after != '\r') {
        after++;
    }
    return columns_of(word, (size_t)(after - word));
}

typedef struct line {
    size_t length; /* without its end */
    int columns;
    const char *next; /* NULL if it has no end */
    size_t next_indent;
    int reach; /* its columns if the next line's first word had stayed on it; 0 if that cannot be */
} line;

/* The data ends in a NUL, as all mesh_bytes do. */
static line read_line(const char *start, const char *end) {
    const char *feed = memchr(start, '\n', (size_t)(end - start));
    if (feed == NULL) {
        return (line){.length = (size_t)(end - start)};
    }
    line found = {.length = (size_t)(feed - start) - (feed > start && feed[-1] == '\r'), .next = feed + 1};
    found.columns = columns_of(start, found.length);
    found.next_indent = strspn(found.next, " ");
    const int columns = word_columns(found.next + found.next_indent, end);
    if (columns > 0 && found.next_indent < INDENTS && memchr(start, ' ', found.length) != NULL) {
        found.reach = found.columns + 1 + columns;
    }
    return found;
}

/* The width at which most lines fit, but would not with one more word. */
static int find_width(const mesh_bytes *data) {
    int wraps[WIDTHS] = {0};
    int candidates = 0;
    for (const char *start = data->data; start != NULL;) {
        const line found = read_line(start, data->data + data->length);
        for (int width = found.columns; width < mesh_min(found.reach, WIDTHS); width++) {
            wraps[width]++;
        }
        candidates += found.reach > 0;
        start = found.next;
    }
    int best = LEAST_WIDTH;
    for (int width = LEAST_WIDTH; width < WIDTHS; width++) {
        best = wraps[width] > wraps[best] ? width : best;
    }
    return wraps[best] >= mesh_max(LEAST_WRAPS, candidates / 3) ? best : 0;
}

static size_t count_nuls(const char *start, const char *end) {
    const char *after = start;
    while (after < end && *after == '\0') {
        after++;
    }
    return (size_t)(after - start);
}

static void append_without_runs(mesh_buffer *text, const char *start, const char *end) {
    for (const char *nul; (nul = memchr(start, '\0', (size_t)(end - start))) != NULL;) {
        mesh_append(text, start, (size_t)(nul + 1 - start));
        start = nul + count_nuls(nul, end);
    }
    mesh_append(text, start, (size_t)(end - start));
}

int mesh_unwrap_lines(const mesh_bytes *data, mesh_buffer *text) {
    const int width = find_width(data);
    size_t skipped = 0;
    for (const char *start = data->data; start != NULL;) {
        const line found = read_line(start, data->data + data->length);
        const bool wraps = width > 0 && found.reach > width - MAX_SHORTFALL;
        append_without_runs(text, start + skipped, start + found.length);
        mesh_append(text, wraps ? " " : "\n", found.next != NULL);
        skipped = wraps ? found.next_indent : 0;
        start = found.next;
    }
    return width;
}

/* Codes the length of a run of NULs, appends the run, and returns its columns. */
static int code_run(mesh_coder *coder, const char *data, size_t size, mesh_bit_counts *long_runs,
                    mesh_buffer *restored) {
    static const char nuls[256];
    size_t run = data != NULL ? count_nuls(data + restored->bytes.length, data + size) : 1;
    run = mesh_code_bit(coder, run > 1, long_runs) ? 2 + mesh_code_uniform(coder, run - 2, size) : 1;
    for (int left = (int)run; left > 0; left -= (int)sizeof nuls) {
        mesh_append(restored, nuls, (size_t)mesh_min(left, (int)sizeof nuls));
    }
    return (int)run;
}

void mesh_code_lines(mesh_coder *coder, const mesh_bytes *text, const char *data, size_t size, int width,
                     mesh_buffer *restored) {
    mesh_bit_counts wraps[MAX_SHORTFALL + 1 + MAX_OVERRUN] = {0}, returns = {0}, indent_changes = {0};
    mesh_bit_counts long_runs = {0};
    const char *end = text->data + text->length;
    int column = 0, indent = 0;
    width = (int)mesh_code_uniform(coder, (uint64_t)width, WIDTHS);
    for (const char *at = text->data; at < end && restored->bytes.length <= size && !restored->failed; at++) {
        if (*at == '\0') {
            column += code_run(coder, data, size, &long_runs, restored);
            continue;
        }
        const char *original = data != NULL ? data + restored->bytes.length : "";
        const int word = width > 0 && *at == ' ' ? word_columns(at + 1, end) : 0;
        const int overrun = mesh_max(-MAX_SHORTFALL, mesh_min(column + 1 + word - width, MAX_OVERRUN));
        const bool wrapped =
            word > 0 && mesh_code_bit(coder, *original != ' ', &wraps[MAX_SHORTFALL + overrun]);
        if (!wrapped && *at != '\n') {
            mesh_append(restored, at, 1);
            column += columns_of(at, 1);
            continue;
        }
        const bool crlf = mesh_code_bit(coder, *original == '\r', &returns);
        const int spaces = wrapped && data != NULL ? (int)strspn(original + 1 + crlf, " ") : 0;
        if (wrapped && mesh_code_bit(coder, spaces != indent, &indent_changes)) {
            indent = (int)mesh_code_uniform(coder, (uint64_t)spaces, INDENTS);
        }
        column = wrapped ? indent : 0;
        mesh_print(restored, "%s%*s", crlf ? "\r\n" : "\n", column, "");
    }
}
