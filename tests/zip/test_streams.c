/* Compression through the C API, on the backend that the first argument names. The case "fixture" is short
 * enough for an emulator, and "faults" is only for a CPU. */
#include "base/buffer.h"
#include "engine/subject.h"
#include "support/faults.h"
#include "zipping.h"

enum {
    HEADER = 17,
    STORED_BLOCK = 7, /* beside its data */
    PIECE = 1 << 14
};

static mesh_model *model;
static mesh_context *context;
static mesh_bytes keeper;

static void open_all(void) {
    mesh_model_options options = subject;
    options.precision = "i8";
    model = open_model(zip_model_folder(), &options);
    context = open_context(model, (mesh_context_options){.threads = 1});
    keeper = read_fixture("keeper.txt");
}

static void close_all(void) {
    ck_assert_uint_eq(mesh_context_describe(context)->pages_in_use, 0);
    ck_assert_uint_eq(mesh_context_describe(context)->running, 0);
    mesh_context_close(context);
    mesh_model_close(model);
    free(keeper.data);
}

static mesh_bytes first_of(mesh_bytes bytes, size_t length) {
    return (mesh_bytes){.data = bytes.data, .length = length};
}

static bool starts_with(mesh_bytes whole, mesh_bytes start) {
    return start.length <= whole.length &&
           (start.length == 0 || memcmp(whole.data, start.data, start.length) == 0);
}

static mesh_bytes compress(mesh_context *on, mesh_bytes data) {
    mesh_bytes packed;
    ASSERT_OK(zip_all(on, MESH_ZIP_COMPRESS, data, SIZE_MAX, &packed));
    return packed;
}

static void assert_gives(mesh_context *on, mesh_zip_direction direction, mesh_bytes input, size_t chunk,
                         mesh_bytes expected) {
    mesh_bytes output;
    ASSERT_OK(zip_all(on, direction, input, chunk, &output));
    ck_assert(output.length == expected.length && starts_with(expected, output));
    free(output.data);
}

static void assert_fixture(const char *name, mesh_bytes data) {
    const mesh_bytes packed = read_fixture(name);
    assert_gives(context, MESH_ZIP_DECOMPRESS, packed, 1, data);
    assert_gives(context, MESH_ZIP_COMPRESS, data, 1, packed);
    free(packed.data);
}

START_TEST(a_released_small_file_is_read_and_written) {
    assert_fixture("keeper.tiny.mesh", keeper);
}
END_TEST

START_TEST(a_released_file_of_several_blocks_is_read_and_written) {
    mesh_buffer data = {0};
    for (int i = 0; i < 23; i++) {
        mesh_append(&data, keeper.data, keeper.length);
        for (int controls = 0; i == 19 && controls < PIECE; controls++) {
            mesh_append(&data, "\1", 1);
        }
    }
    assert_fixture("blocks.tiny.mesh", data.bytes);
    mesh_buffer_free(&data);
}
END_TEST

static void append_random(mesh_buffer *data, uint64_t *random, size_t length) {
    for (size_t i = 0; i < length; i++) {
        mesh_append(data, &(char){(char)random_next(random)}, 1);
    }
}

static void append_text(mesh_buffer *data, uint64_t *random, size_t length) {
    for (const size_t end = data->bytes.length + length; data->bytes.length < end;) {
        const size_t start = random_next(random) % keeper.length, left = end - data->bytes.length;
        mesh_append(data, keeper.data + start, keeper.length - start < left ? keeper.length - start : left);
        append_random(data, random, data->bytes.length < end);
    }
}

/* On a GPU, this is the test that each side reads what the other wrote. */
START_TEST(the_cpu_writes_the_same_bytes_with_any_batch_and_both_read_them) {
    uint64_t random = (uint64_t)_i;
    mesh_buffer data = {0};
    append_text(&data, &random, (size_t)random_between(&random, 1, 3) * PIECE + (size_t)_i - 1);
    append_random(&data, &random, _i % 2 == 0 ? 0 : (size_t)random_between(&random, 1, 3 * PIECE));
    append_text(&data, &random, _i % 2 == 0 ? 0 : (size_t)random_between(&random, 1, PIECE));
    const mesh_model_options options = {.size = sizeof options, .precision = "i8", .threads = 1};
    mesh_model *cpu = open_model(zip_model_folder(), &options);
    const uint64_t page = mesh_model_describe(cpu)->page_bytes;
    const mesh_context_options limits[] = {{.threads = 1, .max_sequences = 1, .max_rows = 37},
                                           {.threads = 1, .cache_bytes = 9 * page},
                                           {.threads = 2, .max_sequences = 2, .prefix_pages = -1}};
    mesh_context *other = open_context(cpu, limits[_i % MESH_COUNT(limits)]);

    const mesh_bytes packed = compress(context, data.bytes);
    ck_assert_uint_lt(packed.length, data.bytes.length - PIECE / 4);
    assert_gives(other, MESH_ZIP_COMPRESS, data.bytes, (size_t)random_between(&random, 1, PIECE), packed);
    assert_gives(other, MESH_ZIP_DECOMPRESS, packed, (size_t)random_between(&random, 1, PIECE), data.bytes);
    if (subject_is_gpu()) {
        assert_gives(context, MESH_ZIP_DECOMPRESS, packed, SIZE_MAX, data.bytes);
    }
    ck_assert_uint_eq(mesh_context_describe(other)->pages_in_use, 0);
    free(packed.data);
    mesh_buffer_free(&data);
    mesh_context_close(other);
    mesh_model_close(cpu);
}
END_TEST

START_TEST(short_inputs_come_back) {
    uint64_t random = 7;
    for (size_t length = 0; length < 120; length++) {
        mesh_buffer data = {0};
        mesh_append(&data, "", 0);
        (length % 3 == 2 ? append_random : append_text)(&data, &random, length);
        const mesh_bytes packed = compress(context, data.bytes);
        ck_assert_uint_le(packed.length, HEADER + STORED_BLOCK + length);
        assert_gives(context, MESH_ZIP_DECOMPRESS, packed, 5, data.bytes);
        free(packed.data);
        mesh_buffer_free(&data);
    }
}
END_TEST

START_TEST(other_data_is_stored_in_blocks_of_a_mebibyte_without_the_model) {
    uint64_t random = 8;
    mesh_buffer data = {0};
    append_random(&data, &random, 5 << 19);
    const mesh_bytes packed = compress(context, data.bytes);
    ck_assert_uint_eq(packed.length, data.bytes.length + HEADER + 3 * STORED_BLOCK);
    assert_gives(context, MESH_ZIP_DECOMPRESS, packed, 100000, data.bytes);
    ck_assert_uint_eq(mesh_context_describe(context)->rows_computed, 0);
    free(packed.data);
    mesh_buffer_free(&data);
}
END_TEST

START_TEST(a_released_tar_is_read_and_written) {
    const mesh_bytes tar = read_fixture("keeper.tar");
    assert_fixture("tar.tiny.mesh", tar);
    free(tar.data);
}
END_TEST

START_TEST(zeros_are_coded_without_the_model) {
    const mesh_bytes zeros = {.data = calloc(64, PIECE), .length = 64 * PIECE};
    const mesh_bytes packed = compress(context, zeros);
    ck_assert_uint_lt(packed.length, zeros.length / 900);
    assert_gives(context, MESH_ZIP_DECOMPRESS, packed, SIZE_MAX, zeros);
    ck_assert_uint_eq(mesh_context_describe(context)->rows_computed, 0);
    free(packed.data);
    free(zeros.data);
}
END_TEST

START_TEST(utf16_and_padded_noise_are_stored_without_the_model) {
    uint64_t random = 9;
    mesh_buffer data = {0};
    append_random(&data, &random, _i == 0 ? 0 : keeper.length);
    for (size_t i = 0; i < 4 * keeper.length; i++) {
        mesh_append(&data, _i == 0 ? &keeper.data[i / 4] : "", 1);
        mesh_append(&data, "", 1);
    }
    const mesh_bytes packed = compress(context, data.bytes);
    ck_assert_uint_eq(packed.length, data.bytes.length + HEADER + STORED_BLOCK);
    ck_assert_uint_eq(mesh_context_describe(context)->rows_computed, 0);
    free(packed.data);
    mesh_buffer_free(&data);
}
END_TEST

START_TEST(pieces_are_decompressed_as_a_batch_and_no_more_are_read_than_it_holds) {
    const mesh_bytes packed = compress(context, first_of(keeper, 300));
    mesh_context *small = open_context(model, (mesh_context_options){.threads = 1, .max_sequences = 8});
    const mesh_context_info *info = mesh_context_describe(small);
    mesh_zip *zip = NULL;
    ASSERT_OK(mesh_zip_open(small, MESH_ZIP_DECOMPRESS, &zip));
    const mesh_zip_state *state = NULL;
    size_t fed = 0, given = 0;
    do {
        ASSERT_OK(mesh_zip_advance(zip, &state));
        given += state->output_length;
        ck_assert(fed - given / 300 <= 16 && mesh_poll(small) == NULL);
        ASSERT_OK(state->wants_input ? mesh_zip_feed(zip, packed.data, packed.length, ++fed == 24) : MESH_OK);
    } while (!state->finished);
    ck_assert_uint_eq(given, 24 * 300);
    ck_assert_uint_le(7 * info->steps, state->tokens);
    mesh_zip_close(zip);
    mesh_context_close(small);
    free(packed.data);
}
END_TEST

static void assert_refused(mesh_bytes packed, const char *words) {
    mesh_bytes output;
    ck_assert_int_ne(zip_all(context, MESH_ZIP_DECOMPRESS, packed, SIZE_MAX, &output), MESH_OK);
    ck_assert_msg(strstr(mesh_last_error(), words) != NULL, "%s", mesh_last_error());
    ck_assert(starts_with(keeper, output));
    free(output.data);
}

START_TEST(every_cut_and_every_flipped_bit_is_refused) {
    const mesh_bytes packed = compress(context, first_of(keeper, _i == 0 ? 60 : 2));
    ck_assert_int_eq(packed.data[HEADER] & 0x40, _i == 0 ? 0x40 : 0);
    for (size_t at = 0; at < packed.length; at++) {
        assert_refused(first_of(packed, at), "cut short");
        const char *words = at < 4        ? "not in mesh-zip's format"
                            : at < 5      ? "reads only format 1"
                            : at < 13     ? "another model"
                            : at < HEADER ? "another tokenizer"
                                          : "the compressed data";
        for (int bit = 0; bit < 8; bit++) {
            ((uint8_t *)packed.data)[at] ^= 1 << bit;
            assert_refused(packed, words);
            ((uint8_t *)packed.data)[at] ^= 1 << bit;
        }
    }
    free(packed.data);
}
END_TEST

START_TEST(the_blocks_before_a_fault_come_out) {
    const mesh_bytes data = first_of(keeper, 200), packed = compress(context, data);
    mesh_buffer three = {0};
    for (int i = 0; i < 3; i++) {
        mesh_append(&three, packed.data, packed.length);
    }
    const size_t places[] = {0, HEADER + 1, HEADER + 5, packed.length - 1};
    if (_i < (int)MESH_COUNT(places)) {
        three.bytes.data[2 * packed.length + places[_i]] ^= 0x55;
    } else {
        three.bytes.length--;
    }
    mesh_bytes output;
    ck_assert_int_eq(zip_all(context, MESH_ZIP_DECOMPRESS, three.bytes, SIZE_MAX, &output),
                     MESH_ERROR_FORMAT);
    ck_assert(output.length == 2 * data.length && starts_with(output, data));
    free(packed.data);
    free(output.data);
    mesh_buffer_free(&three);
}
END_TEST

START_TEST(a_missing_block_is_noticed) {
    const size_t block = STORED_BLOCK + (1 << 20);
    const mesh_bytes controls = {.data = malloc(2 * block), .length = 2 * block};
    memset(controls.data, 1, controls.length);
    mesh_bytes packed = compress(context, controls), output;
    packed.length -= block;
    memmove(packed.data + HEADER, packed.data + HEADER + block, packed.length - HEADER);
    ASSERT_FAILS(zip_all(context, MESH_ZIP_DECOMPRESS, packed, SIZE_MAX, &output), MESH_ERROR_FORMAT,
                 "damaged, in the block at byte 17");
    free(controls.data);
    free(packed.data);
    free(output.data);
}
END_TEST

START_TEST(misuse_is_named) {
    mesh_zip *zip = NULL;
    const mesh_zip_state *state = NULL;
    ASSERT_FAILS(mesh_zip_open(context, (mesh_zip_direction)2, &zip), MESH_ERROR_ARGUMENT, "direction");
    ASSERT_OK(mesh_zip_open(context, MESH_ZIP_DECOMPRESS, &zip));
    ASSERT_OK(mesh_zip_feed(zip, "text", 4, true));
    ASSERT_FAILS(mesh_zip_feed(zip, "", 0, true), MESH_ERROR_ARGUMENT, "already ended");
    ASSERT_FAILS(mesh_zip_advance(zip, &state), MESH_ERROR_FORMAT, "not in mesh-zip's format");
    ASSERT_FAILS(mesh_zip_advance(zip, &state), MESH_ERROR_ARGUMENT, "already failed");
    mesh_zip_close(zip);

    const struct {
        const char *folder;
        const char *precision;
        const char *words;
    } unfit[] = {{zip_model_folder(), "q8", "the precision i8"},
                 {seeded_model("tiny", MESH_F32), "i8", "needs a tokenizer"}};
    for (size_t i = 0; i < MESH_COUNT(unfit); i++) {
        const mesh_model_options options = {.size = sizeof options, .precision = unfit[i].precision};
        mesh_model *other = open_model(unfit[i].folder, &options);
        mesh_context *on = open_context(other, (mesh_context_options){.threads = 1});
        ck_assert(mesh_zip_open(on, MESH_ZIP_COMPRESS, &zip) != MESH_OK && zip == NULL);
        ck_assert_msg(strstr(mesh_last_error(), unfit[i].words) != NULL, "%s", mesh_last_error());
        mesh_context_close(on);
        mesh_model_close(other);
    }
}
END_TEST

/* The sanitizer build finds what a failure leaks. */
START_TEST(each_allocation_may_fail) {
    const mesh_bytes data = first_of(keeper, 120), packed = compress(context, data);
    const mesh_zip_direction direction = _i % 2;
    const mesh_bytes expected = direction == MESH_ZIP_COMPRESS ? packed : data;
    int errors = 0;
    for (long successes = 0, failed = true; failed; successes++) {
        mesh_bytes output;
        faults_arm(successes, _i >= 2);
        const mesh_status status =
            zip_all(context, direction, direction == MESH_ZIP_COMPRESS ? data : packed, 50, &output);
        failed = faults_disarm();
        if (status == MESH_OK) {
            ck_assert_uint_eq(output.length, expected.length);
        } else {
            ASSERT_FAILS(status, MESH_ERROR_MEMORY, "out of memory");
            errors++;
        }
        ck_assert(starts_with(expected, output));
        free(output.data);
    }
    ck_assert_int_gt(errors, 10);
    free(packed.data);
}
END_TEST

static TCase *add_case(Suite *suite, const char *name) {
    TCase *cases = tcase_create(name);
    tcase_add_checked_fixture(cases, open_all, close_all);
    suite_add_tcase(suite, cases);
    return cases;
}

int main(int argc, char **argv) {
    Suite *suite = suite_create("zip");
    zip_model_folder();
    tcase_add_test(add_case(suite, "fixture"), a_released_small_file_is_read_and_written);
    TCase *cases = add_case(suite, "streams");
    tcase_add_test(cases, a_released_file_of_several_blocks_is_read_and_written);
    tcase_add_loop_test(cases, the_cpu_writes_the_same_bytes_with_any_batch_and_both_read_them, 0,
                        argc > 2 ? (int)strtol(argv[2], NULL, 10) : 3);
    tcase_add_test(cases, short_inputs_come_back);
    tcase_add_test(cases, other_data_is_stored_in_blocks_of_a_mebibyte_without_the_model);
    tcase_add_test(cases, a_released_tar_is_read_and_written);
    tcase_add_test(cases, zeros_are_coded_without_the_model);
    tcase_add_loop_test(cases, utf16_and_padded_noise_are_stored_without_the_model, 0, 2);
    tcase_add_test(cases, pieces_are_decompressed_as_a_batch_and_no_more_are_read_than_it_holds);
    tcase_add_loop_test(cases, every_cut_and_every_flipped_bit_is_refused, 0, 2);
    tcase_add_loop_test(cases, the_blocks_before_a_fault_come_out, 0, 5);
    tcase_add_test(cases, a_missing_block_is_noticed);
    tcase_add_test(cases, misuse_is_named);
    if (argc < 2 || strncmp(argv[1], "cuda", 4) != 0) {
        tcase_add_loop_test(add_case(suite, "faults"), each_allocation_may_fail, 0, 4);
    }
    return run_on_subject(argc, argv, suite);
}
