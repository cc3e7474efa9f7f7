/* The arithmetic coder and the coding of line ends, without a model. */
#include <math.h>

#include "support/runner.h"
#include "tasks/zip/lines.h"

enum {
    MAX_SYMBOLS = 200
};

typedef struct symbol {
    uint64_t first, end, total;
} symbol;

/* Many lie at an end of the range, which makes runs of 0x00 and 0xFF for a carry to cross. */
static symbol draw_symbol(uint64_t *random) {
    const uint64_t total = 1 + (random_next(random) >> random_between(random, 31, 63));
    const int place = random_between(random, 0, 3);
    const uint64_t first = place == 0 ? 0 : place == 1 ? total - 1 : random_next(random) % total;
    const uint64_t width = random_between(random, 0, 1) ? 0 : random_next(random) % (total - first);
    return (symbol){first, first + 1 + width, total};
}

static bool decodes(mesh_coder *coder, const symbol *symbols, int count) {
    mesh_coder_start(coder, true);
    bool found = true;
    for (const symbol *s = symbols; found && s < symbols + count; s++) {
        const uint64_t part = mesh_coder_peek(coder, s->total);
        found = part >= s->first && part < s->end;
        mesh_coder_narrow(coder, s->first, s->end, s->total);
    }
    mesh_coder_finish(coder);
    return found && !coder->broken;
}

START_TEST(a_code_is_within_a_byte_of_the_ideal_and_no_other_decodes_alike) {
    uint64_t random = 1;
    for (int round = 0; round < 2000; round++) {
        symbol symbols[MAX_SYMBOLS];
        const int count = random_between(&random, 0, MAX_SYMBOLS);
        mesh_coder coder = {0};
        mesh_coder_start(&coder, false);
        double bits = 0;
        for (symbol *s = symbols; s < symbols + count; s++) {
            *s = draw_symbol(&random);
            mesh_coder_narrow(&coder, s->first, s->end, s->total);
            bits += log2((double)s->total / (double)(s->end - s->first));
        }
        mesh_coder_finish(&coder);
        mesh_bytes *code = &coder.code.bytes;
        ck_assert((double)code->length <= bits / 8 + 1.001 && decodes(&coder, symbols, count));
        code->length++;
        ck_assert(!decodes(&coder, symbols, count));
        code->data[--code->length - 1]++;
        ck_assert(!decodes(&coder, symbols, count));
        mesh_buffer_free(&coder.code);
    }
}
END_TEST

/* Returns the code's length. The caller frees `text`. */
static size_t round_trip(const mesh_bytes *data, mesh_buffer *text) {
    const int width = mesh_unwrap_lines(data, text);
    mesh_coder coder = {0};
    for (int decoding = 0; decoding < 2; decoding++) {
        mesh_buffer restored = {0};
        mesh_coder_start(&coder, decoding);
        mesh_code_lines(&coder, &text->bytes, decoding ? NULL : data->data, data->length,
                        decoding ? 0 : width, &restored);
        mesh_coder_finish(&coder);
        ck_assert(!coder.broken && restored.bytes.length == data->length &&
                  memcmp(mesh_buffer_text(&restored), data->data, data->length) == 0);
        mesh_buffer_free(&restored);
    }
    const size_t length = coder.code.bytes.length;
    mesh_buffer_free(&coder.code);
    return length;
}

START_TEST(untidy_lines_come_back) {
    static const char *const words[] = {"a", "word", "longer-word", "é", "\x80", "\r", " ", "", "\t"};
    static const char *const ends[] = {"\n", "\n", "\r\n", "\r\n", "\r\r\n", " \n", "\n\n", "\n\r"};
    uint64_t random = 2;
    int unwrapped = 0;
    for (int round = 0; round < 1000; round++) {
        mesh_buffer data = {0}, text = {0};
        const size_t width = (size_t)random_between(&random, 30, 270);
        for (int line = random_between(&random, 1, 30); line > 0; line--) {
            const size_t start = data.bytes.length;
            const int indent = random_between(&random, 0, 5) == 0 ? random_between(&random, 0, 70) : 0;
            mesh_print(&data, "%*s", indent, "");
            do {
                mesh_print(&data, "%s", words[random_between(&random, 0, MESH_COUNT(words) - 1)]);
                mesh_append(&data, random_between(&random, 0, 99) == 0 ? "" : " ", 1);
                mesh_append(&data, "\0\0\0", random_between(&random, 0, 49) == 0 ? 3 : 0);
            } while (data.bytes.length - start < width);
            data.bytes.length--;
            mesh_print(&data, "%s", ends[random_between(&random, 0, MESH_COUNT(ends) - 1)]);
        }
        mesh_print(&data, "%s", words[round % MESH_COUNT(words)]);
        unwrapped += mesh_unwrap_lines(&data.bytes, &text) > 0;
        text.bytes.length = 0;
        round_trip(&data.bytes, &text);
        mesh_buffer_free(&data);
        mesh_buffer_free(&text);
    }
    ck_assert_int_gt(unwrapped, 100);
}
END_TEST

START_TEST(a_wrapped_paragraph_becomes_one_line_for_a_few_bytes) {
    mesh_buffer data = {0}, expected = {0}, text = {0};
    uint64_t random = 3;
    for (int i = 0, column = 0; i < 2000; i++) {
        const int length = random_between(&random, 1, 9);
        const bool wraps = column + 1 + length > 72;
        mesh_print(&data, "%s%.*s", wraps ? "\r\n    " : " ", 2 * length, "ééééééééé");
        mesh_print(&expected, " %.*s", 2 * length, "ééééééééé");
        column = (wraps ? 4 : column + 1) + length;
    }
    ck_assert_uint_le(round_trip(&data.bytes, &text), 12);
    ck_assert(strcmp(text.bytes.data, expected.bytes.data) == 0);
    mesh_buffer_free(&data);
    mesh_buffer_free(&expected);
    mesh_buffer_free(&text);
}
END_TEST

START_TEST(a_run_of_nuls_becomes_one_for_two_bytes) {
    char padded[5001] = {[1000] = 'a', [1002] = 'b', [1003] = '\n'};
    mesh_buffer text = {0};
    ck_assert_uint_le(round_trip(&(mesh_bytes){.data = padded, .length = sizeof padded - 1}, &text), 6);
    ck_assert(text.bytes.length == 6 && memcmp(text.bytes.data, "\0a\0b\n\0", 6) == 0);
    mesh_buffer_free(&text);
}
END_TEST

START_TEST(a_false_code_stops_with_the_run_that_passes_the_size) {
    char nuls[1000] = {0};
    uint64_t random = 4;
    mesh_coder coder = {0};
    mesh_buffer restored = {0};
    for (size_t i = 0; i < sizeof nuls; i++) {
        mesh_append(&coder.code, &(char){(char)(random_next(&random) | 0x80)}, 1);
    }
    mesh_coder_start(&coder, true);
    mesh_code_lines(&coder, &(mesh_bytes){.data = nuls, .length = sizeof nuls}, NULL, sizeof nuls, 0,
                    &restored);
    ck_assert_uint_gt(restored.bytes.length, sizeof nuls);
    ck_assert_uint_le(restored.bytes.length, 2 * sizeof nuls + 1);
    mesh_buffer_free(&restored);
    mesh_buffer_free(&coder.code);
}
END_TEST

int main(void) {
    TCase *cases = tcase_create("coding");
    tcase_add_test(cases, a_code_is_within_a_byte_of_the_ideal_and_no_other_decodes_alike);
    tcase_add_test(cases, untidy_lines_come_back);
    tcase_add_test(cases, a_wrapped_paragraph_becomes_one_line_for_a_few_bytes);
    tcase_add_test(cases, a_run_of_nuls_becomes_one_for_two_bytes);
    tcase_add_test(cases, a_false_code_stops_with_the_run_that_passes_the_size);
    Suite *suite = suite_create("coding");
    suite_add_tcase(suite, cases);
    return run_suite(suite);
}
