/* What only the GPU has: its tiles, its copies of the scalar functions, offloading, and its own memory. */
#include <stdio.h>

#include "cuda/host/device.h"
#include "engine/model.h"
#include "ref/host.h"
#include "rig.h"
#include "simd/isa.h"

static mesh_cuda_backend *open_device(const mesh_config *config) {
    mesh_backend *backend = NULL;
    ASSERT_OK(mesh_open_backend(&subject, config, &backend));
    return (mesh_cuda_backend *)backend;
}

static const mesh_config plain_config = {
    .layers = 1, .heads = 1, .width = 8, .inner_width = 1700, .context_length = 64, .vocabulary = 8};

static void multiply_awkward_shapes(rig *r) {
    static const int shapes[][3] = {{1, 1, 1}, {131, 200, 263}, {50, 1700, 77}, {7, 64, 520}};
    for (int n = 0; n < 8; n++) {
        const int i = n / 2;
        const int rows = shapes[i][0];
        const int outputs = shapes[i][2];
        mesh_linear linear = {.rows = rows, .epilogue = (mesh_epilogue)(i % 3)};
        linear.weights =
            rig_matrix(r, MESH_ROLE_LINEAR, NULL, n % 2 == 0 ? MESH_F32 : MESH_Q8, shapes[i][1], outputs);
        linear.bias = rig_vector(r, MESH_ROLE_LINEAR, NULL, outputs);
        linear.input = rig_drawn_rows(r, rows, shapes[i][1], 1);
        linear.output = rig_drawn_rows(r, rows, outputs, 1);
        rig_begin(r);
        r->table->linear(r->stream, &linear);
        rig_end(r);
        rig_record_rows(r, linear.output, rows, outputs);
    }
}

START_TEST(every_tile_equals_ref) {
    mesh_backend *ref = NULL;
    ASSERT_OK(mesh_ref_open(&plain_config, &ref));
    rig *expected = rig_open(ref, 4, 1);
    multiply_awkward_shapes(expected);
    int tested = 0;
    for (int tile = 0, more = true; more; tile++) {
        mesh_cuda_backend *cuda = open_device(&plain_config);
        int shared_bytes = 0;
        const char *name = cuda->kernels->describe_tile(tile, &shared_bytes);
        cuda->launch.forced_tile = tile + 1;
        rig *actual = rig_open(&cuda->base, 1, 1);
        more = name != NULL;
        if (more && shared_bytes <= cuda->launch.shared_bytes) {
            multiply_awkward_shapes(actual);
            ck_assert_msg(memcmp(actual->record.data, expected->record.data, expected->record.length) == 0,
                          "tile %s differs", name);
            tested++;
        }
        rig_close(actual);
    }
    ck_assert_int_gt(tested, 0);
    rig_close(expected);
}
END_TEST

/* The first two are the shapes for wgmma, and the other three those for mma.sync. */
START_TEST(every_i8_tile_gives_the_bits_of_the_cpu) {
    mesh_model_options options[2] = {{.size = sizeof *options, .precision = "i8"}, subject};
    options[1].precision = "i8";
    mesh_request request = request_for(prompt_b(), 199, 0);
    request.score_from = 0;
    uint64_t digests[2];
    for (int i = 0; i < 2; i++) {
        mesh_model *model = open_model(seeded_model(_i % 2 == 0 ? "tiny" : "odd", MESH_F32), &options[i]);
        if (i == 1) {
            ((mesh_cuda_backend *)model->backend)->launch.forced_tile = 1 + _i / 2;
        }
        mesh_context *context = open_context(model, (mesh_context_options){0});
        digests[i] = digest_of(context, &request);
        mesh_context_close(context);
        mesh_model_close(model);
    }
    ck_assert_uint_eq(digests[1], digests[0]);
}
END_TEST

/* A race between a ring's copies and its readers shows only in full batches, and then in about one run of
 * fifty. */
START_TEST(full_i8_batches_always_give_one_digest) {
    enum {
        RUNS = 400,
        TOKENS = 16 * 1024
    };
    static int32_t tokens[TOKENS];
    for (int i = 0; i < TOKENS; i++) {
        tokens[i] = (37 * i + 11) % 997;
    }
    mesh_model_options options = subject;
    options.precision = "i8";
    mesh_model *model = open_model(seeded_model("small", MESH_F32), &options);
    mesh_context *context = open_context(model, (mesh_context_options){.prefix_pages = -1});
    mesh_request request = request_for(tokens, TOKENS, 0);
    request.score_from = 0;
    request.stride = 512;
    const uint64_t first = digest_of(context, &request);
    for (int run = 1; run < (subject.portable_gpu ? RUNS / 8 : RUNS); run++) {
        ck_assert_uint_eq(digest_of(context, &request), first);
    }
    mesh_context_close(context);
    mesh_model_close(model);
}
END_TEST

enum {
    SWEEP_FLOATS = 1 << 26,
    TASK_FLOATS = 1 << 14
};

typedef struct sweep {
    mesh_function function;
    uint32_t first_bits;
    const float *from_gpu;
    const mesh_kernels *kernels;
    _Atomic uint64_t *differences;
} sweep;

/* test_functions holds the vector kernels to the scalar functions on the same inputs. */
static void compare_piece(const void *argument, int task, int worker) {
    (void)worker;
    const sweep *s = argument;
    float values[TASK_FLOATS];
    for (uint32_t i = 0; i < TASK_FLOATS; i++) {
        values[i] = mesh_from_bits(s->first_bits + (uint32_t)task * TASK_FLOATS + i);
    }
    if (s->function == MESH_FUNCTION_EXP) {
        s->kernels->exp(values, TASK_FLOATS, values);
    } else if (s->function != MESH_FUNCTION_LOG) {
        s->kernels->finish(values, 1, TASK_FLOATS, MESH_ACTIVATE,
                           s->function == MESH_FUNCTION_GELU_ERF ? MESH_GELU_ERF : MESH_GELU_TANH,
                           (mesh_rows){values, TASK_FLOATS, TASK_FLOATS});
    }
    uint64_t differences = 0;
    for (size_t i = 0; i < TASK_FLOATS; i++) {
        const float on_cpu = s->function == MESH_FUNCTION_LOG ? mesh_log(values[i]) : values[i];
        const float on_gpu = s->from_gpu[(size_t)task * TASK_FLOATS + i];
        differences += on_cpu != on_gpu && !(isnan(on_cpu) && isnan(on_gpu));
    }
    *s->differences += differences;
}

START_TEST(functions_agree_on_every_input) {
    mesh_cuda_backend *cuda = open_device(&plain_config);
    _Atomic uint64_t differences = 0;
    sweep s = {.function = (mesh_function)_i, .differences = &differences};
    mesh_isa isa;
    ASSERT_OK(mesh_choose_isa(NULL, MESH_MATRIX_FLOAT, &isa));
    s.kernels = isa.floats;
    ck_assert_ptr_nonnull(s.kernels);
    mesh_pool *pool = NULL;
    ASSERT_OK(mesh_pool_open(16, &pool));
    float *on_device = NULL;
    ck_assert_int_eq(cudaMalloc((void **)&on_device, SWEEP_FLOATS * sizeof(float)), cudaSuccess);
    ck_assert_int_eq(cudaMallocHost((void **)&s.from_gpu, SWEEP_FLOATS * sizeof(float)), cudaSuccess);
    const uint64_t end = s.function == MESH_FUNCTION_LOG ? 1ull << 31 : 1ull << 32;
    for (uint64_t first = 0; first < end; first += SWEEP_FLOATS) {
        s.first_bits = (uint32_t)first;
        ck_assert_int_eq(cuda->kernels->sweep(NULL, s.function, s.first_bits, SWEEP_FLOATS, on_device),
                         cudaSuccess);
        ck_assert_int_eq(
            cudaMemcpy((void *)s.from_gpu, on_device, SWEEP_FLOATS * sizeof(float), cudaMemcpyDeviceToHost),
            cudaSuccess);
        mesh_pool_run(pool, SWEEP_FLOATS / TASK_FLOATS, compare_piece, &s);
    }
    ck_assert_uint_eq(differences, 0);
    cudaFree(on_device);
    cudaFreeHost((void *)s.from_gpu);
    mesh_pool_close(pool);
    cuda->base.table.close(&cuda->base);
}
END_TEST

START_TEST(exactly_the_named_operations_are_offloaded) {
    static const char *const names[] = {"linear", "attention", "norm", "vocab"};
    static const struct {
        const char *shape;
        size_t prompt, steps;
        uint64_t digest;
    } answers[] = {{"tiny", 3, 8, 0xdbc7c3f7a7d3f596},
                   {"tiny", 120, 20, 0x1cc9ff6469f82dd0},
                   {"odd", 3, 8, 0xc82df2241578a007},
                   {"odd", 120, 20, 0x92b106f045a85ef1}};
    static const int32_t prompt_a[] = {1, 2, 3};
    char list[64] = "";
    for (int role = 0; role < 4; role++) {
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", _i >> role & 1 ? names[role] : "",
                 _i >> role & 1 ? "," : "");
    }
    const mesh_model_options options = {
        .size = sizeof options, .offload = list, .portable_gpu = subject.portable_gpu};
    for (int i = 0; i < 4; i++) {
        mesh_model *model = open_model(seeded_model(answers[i].shape, MESH_F32), &options);
        mesh_context *context = open_context(model, (mesh_context_options){.threads = 2});
        const mesh_request request =
            request_for(answers[i].prompt == 3 ? prompt_a : prompt_b(), answers[i].prompt, answers[i].steps);
        ck_assert_uint_eq(digest_of(context, &request), answers[i].digest);
        const uint64_t layers = (uint64_t)mesh_model_describe(model)->layers;
        const uint64_t per_step[] = {4 * layers, layers, 2 * layers + 1, 1};
        for (int role = 0; role < 4; role++) {
            ck_assert_uint_eq(mesh_context_describe(context)->offloaded_calls[role],
                              _i >> role & 1 ? per_step[role] * answers[i].steps : 0);
        }
        mesh_context_close(context);
        mesh_model_close(model);
    }
}
END_TEST

/* Takes all of the device's memory but about `spared` bytes. */
static void hog(mesh_device_memory *hoard, size_t spared) {
    void *reserve = NULL;
    ck_assert_int_eq(cudaMalloc(&reserve, spared), cudaSuccess);
    for (size_t size = (size_t)1 << 36; size >= 1 << 16; size /= 2) {
        for (void *block = NULL; mesh_cuda_allocate(hoard, NULL, size, &block) == MESH_OK;) {
        }
    }
    ck_assert_int_eq(cudaFree(reserve), cudaSuccess);
}

START_TEST(running_out_of_memory_leaves_the_process_usable) {
    const char *folder = seeded_model("small", MESH_F32);
    mesh_model *model = open_model(folder, &subject);
    mesh_context *context = open_context(model, (mesh_context_options){0});
    const mesh_request short_run = request_for(prompt_b(), 120, 20);
    const mesh_request long_run = request_for(prompt_b(), 896, 128);
    ck_assert_uint_eq(digest_of(context, &short_run), 0xe8df986a092b9a95);

    mesh_device_memory hoard = {0};
    hog(&hoard, 20 << 20);
    mesh_model *second_model = NULL;
    mesh_context *second_context = NULL;
    const mesh_result *result = NULL;
    ASSERT_FAILS(mesh_model_open(folder, &subject, &second_model), MESH_ERROR_MEMORY, "out of GPU memory");
    ASSERT_FAILS(mesh_context_open(model, NULL, &second_context), MESH_ERROR_MEMORY, "out of GPU memory");
    ASSERT_FAILS(mesh_generate(context, &long_run, &result), MESH_ERROR_MEMORY, "out of GPU memory");
    ck_assert_uint_eq(digest_of(context, &short_run), 0xe8df986a092b9a95);
    mesh_cuda_release(&hoard);

    ck_assert_uint_eq(digest_of(context, &long_run), 0x8dda7f27717dba25);
    mesh_context_close(context);
    mesh_model_close(model);
}
END_TEST

START_TEST(a_missing_gpu_is_named) {
    mesh_model_options options = subject;
    options.device = 99;
    mesh_model *model = NULL;
    ASSERT_FAILS(mesh_model_open(seeded_model("tiny", MESH_F32), &options, &model), MESH_ERROR_DEVICE,
                 "no GPU 99");
}
END_TEST

int main(int argc, char **argv) {
    Suite *suite = suite_create("cuda");
    TCase *tiles = tcase_create("tiles");
    tcase_add_test(tiles, every_tile_equals_ref);
    tcase_add_loop_test(tiles, every_i8_tile_gives_the_bits_of_the_cpu, 0, 10);
    suite_add_tcase(suite, tiles);
    TCase *races = tcase_create("races");
    tcase_add_test(races, full_i8_batches_always_give_one_digest);
    suite_add_tcase(suite, races);
    TCase *offload = tcase_create("offload");
    tcase_add_loop_test(offload, exactly_the_named_operations_are_offloaded, 0, 16);
    suite_add_tcase(suite, offload);
    TCase *functions = tcase_create("functions");
    tcase_add_loop_test(functions, functions_agree_on_every_input, MESH_FUNCTION_EXP, MESH_FUNCTION_LOG + 1);
    suite_add_tcase(suite, functions);
    TCase *errors = tcase_create("errors");
    tcase_add_test(errors, running_out_of_memory_leaves_the_process_usable);
    tcase_add_test(errors, a_missing_gpu_is_named);
    suite_add_tcase(suite, errors);
    return run_on_subject(argc, argv, suite);
}
