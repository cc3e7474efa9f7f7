/* Any bytes, decompressed: the output and the model's work stay within the sizes that the blocks state. A
 * short input is also compressed, and must come back. */
#include <string.h>

#include "model/fuzz_file.h"
#include "zipping.h"

enum {
    HEADER = 17,
    LONGEST_ROUND_TRIP = 200
};

static mesh_model *model;
static mesh_context *context;

static void close_model(void) {
    mesh_context_close(context);
    mesh_model_close(model);
}

static void open_model(void) {
    mesh_model_options options;
    mesh_model_options_init(&options, sizeof options);
    options.precision = "i8";
    options.threads = 1;
    REQUIRE(mesh_model_open(zip_model_folder(), &options, &model) == MESH_OK);
    const mesh_context_options limits = {.size = sizeof limits, .threads = 1, .max_sequences = 2};
    REQUIRE(mesh_context_open(model, &limits, &context) == MESH_OK);
    atexit(close_model);
}

typedef struct stated_sizes {
    size_t all;
    size_t coded;
} stated_sizes;

static stated_sizes read_sizes(const uint8_t *data, size_t length) {
    stated_sizes stated = {0};
    for (size_t at = HEADER; at + 5 <= length;) {
        const size_t size = (size_t)(data[at] & 0x3F) << 16 | (size_t)data[at + 1] << 8 | data[at + 2];
        const bool coded = (data[at] & 0x40) != 0, last = (data[at] & 0x80) != 0;
        stated.all += size;
        stated.coded += coded ? size : 0;
        at += 3 + (coded ? 2 + ((size_t)data[at + 3] << 8 | data[at + 4]) : size) + 4 + (last ? HEADER : 0);
    }
    return stated;
}

static void check_round_trip(mesh_bytes data) {
    mesh_bytes packed, unpacked;
    REQUIRE(zip_all(context, MESH_ZIP_COMPRESS, data, SIZE_MAX, &packed) == MESH_OK);
    REQUIRE(zip_all(context, MESH_ZIP_DECOMPRESS, packed, SIZE_MAX, &unpacked) == MESH_OK);
    REQUIRE(unpacked.length == data.length && memcmp(unpacked.data, data.data, data.length) == 0);
    free(packed.data);
    free(unpacked.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (model == NULL) {
        open_model();
    }
    const mesh_context_info *info = mesh_context_describe(context);
    const uint64_t rows_before = info->rows_computed;
    const mesh_bytes input = {.data = (char *)data, .length = size};
    mesh_bytes output;
    const mesh_status status = zip_all(context, MESH_ZIP_DECOMPRESS, input, 1 + size % 50, &output);
    const stated_sizes stated = read_sizes(data, size);
    REQUIRE(status == MESH_OK ? output.length == stated.all : output.length <= stated.all);
    REQUIRE(status == MESH_OK || status == MESH_ERROR_FORMAT || status == MESH_ERROR_ARGUMENT ||
            status == MESH_ERROR_UNSUPPORTED);
    REQUIRE(3 * (info->rows_computed - rows_before) <= 4 * stated.coded); /* windows overlap by a quarter */
    REQUIRE(info->running == 0 && info->pages_in_use == 0);
    free(output.data);
    if (size <= LONGEST_ROUND_TRIP) {
        check_round_trip(input);
    }
    return 0;
}
