/* Every operation of a backend against `ref`, byte for byte, over seeded awkward shapes. A failure names its
 * case, which is also its seed. */
#include "engine/backends.h"
#include "instruction_models.h"
#include "offload/offload.h"
#include "ref/host.h"
#include "rig.h"

#define PICK(random, ...)                                                                                    \
    pick((random), (const int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int))

/* With this, the subject is the device of an offload backend, so that offloading is tested without a GPU. */
static bool behind_offload;

/* If set, it replaces the subject's own, which must be the `cpu` backend with vector kernels. */
static const mesh_i8_kernel *stand_in;

static int pick(uint64_t *random, const int *choices, size_t count) {
    return choices[random_next(random) % count];
}

static int pick_rows(rig *r) {
    return PICK(&r->random, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 31, 32, 33, 64, 65, 129, 263);
}

static mesh_config awkward_config(uint64_t random) {
    mesh_config config = {.layers = 2, .context_length = 1024, .epsilon = 1e-5f};
    config.heads = PICK(&random, 1, 2, 3, 5);
    config.width = config.heads * PICK(&random, 1, 3, 8, 15, 17, 40, 63, 64, 64, 64, 65, 96, 130);
    config.inner_width = PICK(&random, 1, 7, 9, 63, 64, 65, 127, 200, 768, 3072, 6400);
    config.vocabulary = PICK(&random, 1, 2, 15, 17, 63, 64, 65, 1000, 1031, 4099);
    config.activation =
        (mesh_activation)PICK(&random, MESH_GELU_TANH, MESH_GELU_TANH, MESH_GELU_ERF, MESH_RELU);
    config.attended_pages = PICK(&random, 0, 0, 0, 3, 4, 4, 6, 12);
    return config;
}

static void compare_with_ref(void (*scenario)(rig *), mesh_config config, int seed) {
    mesh_backend *ref = NULL;
    mesh_backend *other = NULL;
    ASSERT_OK(mesh_ref_open(&config, &ref));
    ASSERT_OK(mesh_open_backend(&subject, &config, &other));
    if (stand_in != NULL) {
        ck_assert_ptr_nonnull(((mesh_host_backend *)other)->i8_kernel);
        ((mesh_host_backend *)other)->i8_kernel = stand_in;
    }
    if (behind_offload) {
        mesh_backend *host = NULL;
        ASSERT_OK(mesh_ref_open(&config, &host));
        ASSERT_OK(mesh_offload_open(host, other, (unsigned)seed % 16, &other));
    }
    rig *expected = rig_open(ref, subject_is_gpu() ? 8 : 2, (uint64_t)seed);
    rig *actual = rig_open(other, (const int[]){1, 2, 3, 1, 2, 5, 16}[seed % 7], (uint64_t)seed);
    scenario(expected);
    scenario(actual);
    ck_assert_uint_gt(expected->record.length, 0);
    const uint32_t *wanted = (const uint32_t *)expected->record.data;
    const uint32_t *got = (const uint32_t *)actual->record.data;
    const size_t count =
        (expected->record.length < actual->record.length ? expected->record.length : actual->record.length) /
        4;
    size_t same = 0;
    while (same < count && wanted[same] == got[same]) {
        same++;
    }
    ck_assert_msg(
        same == count,
        "case %d (%d heads, width %d, inner %d, vocabulary %d, %d rows): word %zu of %zu is %08x, not %08x",
        seed, config.heads, config.width, config.inner_width, config.vocabulary, actual->batch.row_count,
        same, count, got[same], wanted[same]);
    ck_assert_uint_eq(expected->record.length, actual->record.length);
    rig_close(expected);
    rig_close(actual);
}

static mesh_norm draw_norm(rig *r) {
    const float *gain = rig_vector(r, MESH_ROLE_NORM, NULL, r->backend->config.width);
    return (mesh_norm){gain, rig_vector(r, MESH_ROLE_NORM, NULL, r->backend->config.width)};
}

static mesh_dtype pick_dtype(rig *r) {
    if (r->backend->config.matrix_type == MESH_MATRIX_I8) {
        return MESH_I8;
    }
    return (mesh_dtype)PICK(&r->random, MESH_F32, MESH_F32, MESH_F16, MESH_BF16, MESH_Q8);
}

static void begin_with_rows(rig *r, int rows, int logit_rows) {
    rig_add_rows(r, rig_add_page_table(r, mesh_divide_up(rows, MESH_PAGE)), 0, rows, logit_rows);
    rig_begin(r);
}

static void embed_and_gather(rig *r) {
    const mesh_config *config = &r->backend->config;
    const int rows = pick_rows(r);
    const int logit_rows = random_between(&r->random, 1, rows);
    const mesh_matrix tokens =
        rig_matrix(r, MESH_ROLE_VOCAB, NULL, pick_dtype(r), config->vocabulary, config->width);
    const float *positions = rig_vector(r, MESH_ROLE_VOCAB, NULL, rows * config->width);
    const mesh_rows embedded = rig_rows(r, rows, config->width, NULL);
    const mesh_rows gathered = rig_rows(r, logit_rows, config->width, NULL);
    begin_with_rows(r, rows, logit_rows);
    r->table->embed(r->stream, tokens, positions, embedded);
    r->table->gather(r->stream, embedded, gathered);
    rig_end(r);
    rig_record_rows(r, embedded, rows, config->width);
    rig_record_rows(r, gathered, logit_rows, config->width);
}

static void norm(rig *r) {
    const int width = r->backend->config.width;
    const int rows = pick_rows(r);
    const mesh_norm weights = draw_norm(r);
    /* Small enough for subnormal squares, or large enough for infinite ones. */
    const mesh_rows input = rig_drawn_rows(r, rows, width, ldexpf(1, PICK(&r->random, 0, 0, 10, -70, 70)));
    const mesh_rows output = rig_rows(r, rows, width, NULL);
    begin_with_rows(r, rows, 0);
    r->table->norm(r->stream, weights, input, output, rows);
    rig_end(r);
    rig_record_rows(r, output, rows, width);
}

static void run_linear(rig *r, mesh_role role, int rows, int inputs, int outputs, bool normed,
                       mesh_dtype dtype) {
    const bool is_vocab = role == MESH_ROLE_VOCAB;
    mesh_linear linear = {.rows = rows};
    linear.epilogue =
        is_vocab ? MESH_STORE : (mesh_epilogue)PICK(&r->random, MESH_STORE, MESH_ACTIVATE, MESH_ADD);
    linear.weights =
        rig_matrix(r, role, NULL, dtype, is_vocab ? outputs : inputs, is_vocab ? inputs : outputs);
    linear.bias = is_vocab ? NULL : rig_vector(r, role, NULL, outputs);
    linear.norm = normed ? draw_norm(r) : (mesh_norm){0};
    linear.normalized = normed || is_vocab;
    float *values =
        rig_draw(r, (size_t)rows * (size_t)inputs, ldexpf(1, PICK(&r->random, 0, 0, 0, 3, -56, -130)));
    if ((dtype == MESH_Q8 || dtype == MESH_I8) && rows > 1) {
        values[random_between(&r->random, 0, inputs - 1)] = values[0] < 0 ? NAN : -INFINITY;
    }
    linear.input = rig_rows(r, rows, inputs, values);
    free(values);
    linear.output =
        linear.epilogue == MESH_ADD ? rig_drawn_rows(r, rows, outputs, 1) : rig_rows(r, rows, outputs, NULL);
    begin_with_rows(r, rows, 0);
    (is_vocab ? r->table->vocab : r->table->linear)(r->stream, &linear);
    rig_end(r);
    rig_record_rows(r, linear.output, rows, outputs);
}

/* Keeps `ref` quick. */
static int affordable_rows(rig *r, int inputs, int outputs) {
    const int budget = subject_is_gpu() ? 400000000 : 6000000;
    return mesh_min(pick_rows(r), mesh_max(1, budget / inputs / outputs));
}

static void run_block_linear(rig *r, mesh_dtype dtype) {
    const mesh_config *config = &r->backend->config;
    const bool widens = PICK(&r->random, false, true);
    run_linear(r, MESH_ROLE_LINEAR, affordable_rows(r, config->width, config->inner_width),
               widens ? config->width : config->inner_width, widens ? config->inner_width : config->width,
               widens, dtype);
}

static void run_vocab(rig *r, mesh_dtype dtype) {
    const mesh_config *config = &r->backend->config;
    const int rows = affordable_rows(r, config->width, config->vocabulary);
    run_linear(r, MESH_ROLE_VOCAB, rows, config->width, config->vocabulary, PICK(&r->random, false, true),
               dtype);
}

static void linear(rig *r) {
    run_block_linear(r, pick_dtype(r));
}

/* Products of very few rows may take their runs in another order than that of memory. */
static void deep_linear_of_few_rows(rig *r) {
    static const mesh_dtype dtypes[] = {MESH_F32, MESH_F16, MESH_BF16};
    const mesh_config *config = &r->backend->config;
    for (int i = 0; i < 9; i++) {
        rig_clear_rows(r);
        run_linear(r, MESH_ROLE_LINEAR, 1 + i / 3, config->inner_width, config->width, false, dtypes[i % 3]);
    }
}

static void q8_linear(rig *r) {
    run_block_linear(r, MESH_Q8);
}

static void vocab(rig *r) {
    run_vocab(r, pick_dtype(r));
}

static void q8_vocab(rig *r) {
    run_vocab(r, MESH_Q8);
}

static void average_keys(rig *r) {
    if (r->backend->config.attended_pages > 0) {
        r->table->average_keys(r->stream, 1);
    }
}

/* Writes positions `first` to `end - 1` of a sequence's cache, with drawn values or with NaN and infinity. */
static void fill_cache(rig *r, int page_table, int first, int end, bool poisoned) {
    const int width = 3 * r->backend->config.width;
    for (; first < end; first += RIG_ROWS) {
        const int rows = mesh_min(RIG_ROWS, end - first);
        float *values = rig_draw(r, (size_t)rows * (size_t)width, 1);
        for (int i = 0; poisoned && i < rows * width; i++) {
            values[i] = values[i] < 0 ? NAN : INFINITY;
        }
        const mesh_rows qkv = rig_rows(r, rows, width, values);
        free(values);
        rig_clear_rows(r);
        rig_add_rows(r, page_table, first, first + rows, 0);
        rig_begin(r);
        r->table->append(r->stream, qkv, 1);
        average_keys(r);
        rig_end(r);
    }
}

/* Makes the batch's queries, keys and values, and puts the last two in the cache. */
static mesh_rows make_qkv(rig *r) {
    const int width = r->backend->config.width;
    const int rows = r->batch.row_count;
    if (PICK(&r->random, false, true)) {
        float *values = rig_draw(r, (size_t)rows * 3 * (size_t)width, 1);
        values[rows * 3 * width - 1] = INFINITY; /* no earlier row may see it */
        const mesh_rows qkv = rig_rows(r, rows, 3 * width, values);
        free(values);
        rig_begin(r);
        r->table->append(r->stream, qkv, 1);
        return qkv;
    }
    mesh_linear fused = {.rows = rows, .epilogue = MESH_APPEND, .layer = 1};
    const int inputs = r->backend->config.matrix_type == MESH_MATRIX_I8 ? width : 20;
    fused.weights = rig_matrix(r, MESH_ROLE_LINEAR, NULL, pick_dtype(r), inputs, 3 * width);
    fused.bias = rig_vector(r, MESH_ROLE_LINEAR, NULL, 3 * width);
    fused.input = rig_drawn_rows(r, rows, inputs, 1);
    fused.output = rig_rows(r, rows, 3 * width, NULL);
    rig_begin(r);
    r->table->linear(r->stream, &fused);
    rig_record_rows(r, fused.output, rows, width);
    return fused.output;
}

enum {
    FEW_ROWS = 8, /* a GPU's persistent kernel takes so many */
    ANY_ROWS = RIG_ROWS
};

/* Fills the batch with the rows of a few sequences, whose caches hold their past, and poison after it. */
static void add_sequences(rig *r, int most_rows) {
    enum {
        MAX_SEQUENCES = FEW_ROWS
    };
    const int sequences = random_between(&r->random, 1, most_rows == ANY_ROWS ? 3 : most_rows);
    int tables[MAX_SEQUENCES];
    int firsts[MAX_SEQUENCES];
    int ends[MAX_SEQUENCES];
    for (int i = 0; i < sequences; i++) {
        firsts[i] = PICK(&r->random, 0, 0, 1, 30, 62, 63, 64, 65, 127, 128, 255, 256, 300, 440, 700);
        firsts[i] += r->backend->config.attended_pages > 0 && firsts[i] < 255 ? 6 * MESH_PAGE : 0;
        const int rows = PICK(&r->random, 1, 1, 1, 1, 2, 3, 5, 7, 33, 64, 70);
        ends[i] = firsts[i] + mesh_min(rows, most_rows - (sequences - 1 - i));
        most_rows -= ends[i] - firsts[i];
        tables[i] = rig_add_page_table(r, mesh_divide_up(ends[i], MESH_PAGE));
        fill_cache(r, tables[i], 0, firsts[i], false);
        fill_cache(r, tables[i], firsts[i], mesh_round_up(ends[i], MESH_PAGE), true);
        const int copy = rig_add_page_table(r, 1);
        r->table->copy_page(r->stream, r->pages[tables[i]], r->pages[copy]);
        r->pages[tables[i]] = r->pages[copy];
    }
    rig_clear_rows(r);
    for (int i = 0; i < sequences; i++) {
        rig_add_rows(r, tables[i], firsts[i], ends[i],
                     random_between(&r->random, i == 0, ends[i] - firsts[i]));
    }
}

static void attention(rig *r) {
    add_sequences(r, ANY_ROWS);
    mesh_attention call = {.layer = 1, .logit_rows_only = PICK(&r->random, false, false, true)};
    call.scale = (float)PICK(&r->random, 1, 3, 40) / 11;
    const int rows = call.logit_rows_only ? r->batch.logit_request_count : r->batch.row_count;
    call.output = rig_rows(r, rows, r->backend->config.width, NULL);
    call.qkv = make_qkv(r);
    average_keys(r);
    r->table->attention(r->stream, &call);
    rig_end(r);
    rig_record_rows(r, call.output, rows, r->backend->config.width);
}

static mesh_linear draw_fused_layer(rig *r, mesh_dtype dtype, mesh_rows input, mesh_epilogue epilogue,
                                    mesh_rows output) {
    const bool widens = epilogue != MESH_ADD;
    mesh_linear linear = {.input = input,
                          .output = output,
                          .rows = r->batch.row_count,
                          .normalized = widens,
                          .epilogue = epilogue,
                          .transient = widens,
                          .layer = 1};
    linear.norm = widens ? draw_norm(r) : (mesh_norm){0};
    linear.weights = rig_matrix(r, MESH_ROLE_LINEAR, NULL, dtype, input.width, output.width);
    linear.bias = rig_vector(r, MESH_ROLE_LINEAR, NULL, output.width);
    return linear;
}

/* A block as the forward pass fuses it, so that only the residual shows. The second step reads what the first
 * one cached. */
static void fused_block(rig *r) {
    const mesh_config *config = &r->backend->config;
    const bool is_large = config->width * config->inner_width > 500000 && !subject_is_gpu();
    add_sequences(r, is_large ? 1 : PICK(&r->random, 1, 3, FEW_ROWS, FEW_ROWS, ANY_ROWS, ANY_ROWS));
    const int rows = r->batch.row_count;
    const mesh_dtype dtype = pick_dtype(r);
    const mesh_rows residual = rig_drawn_rows(r, rows, config->width, 1);
    const mesh_rows hidden = rig_rows(r, rows, config->inner_width, NULL);
    mesh_attention call = {rig_rows(r, rows, 3 * config->width, NULL),
                           rig_rows(r, rows, config->width, NULL),
                           1,
                           0.02f,
                           false,
                           true};
    const mesh_linear layers[] = {draw_fused_layer(r, dtype, residual, MESH_APPEND, call.qkv),
                                  draw_fused_layer(r, dtype, call.output, MESH_ADD, residual),
                                  draw_fused_layer(r, dtype, residual, MESH_ACTIVATE, hidden),
                                  draw_fused_layer(r, dtype, hidden, MESH_ADD, residual)};
    r->batch.stepwise = false;
    rig_begin(r);
    r->table->linear(r->stream, &layers[0]);
    average_keys(r);
    r->table->attention(r->stream, &call);
    for (int i = 1; i < 4; i++) {
        r->table->linear(r->stream, &layers[i]);
    }
    rig_end(r);
    rig_record_rows(r, residual, rows, config->width);

    call.qkv = rig_drawn_rows(r, rows, 3 * config->width, 1);
    call.transient = false;
    rig_begin(r);
    r->table->attention(r->stream, &call);
    rig_end(r);
    rig_record_rows(r, call.output, rows, config->width);
}

/* A query of zeros scores every page alike, so the tie rule chooses. The context is past one word of pages.
 */
static void tied_pages(rig *r) {
    const int width = r->backend->config.width;
    const int end = r->backend->config.context_length - 3;
    const int rows = PICK(&r->random, 1, 9);
    const int table = rig_add_page_table(r, mesh_divide_up(end, MESH_PAGE));
    fill_cache(r, table, 0, end, false);
    rig_clear_rows(r);
    rig_add_rows(r, table, end - rows, end, 0);
    float *queries = rig_draw(r, (size_t)rows * 3 * (size_t)width, 1);
    memset(queries, 0, (size_t)width / 2 * sizeof *queries);
    const mesh_attention call = {
        rig_rows(r, rows, 3 * width, queries), rig_rows(r, rows, width, NULL), 1, 0.3f, false, false};
    free(queries);
    rig_begin(r);
    r->table->attention(r->stream, &call);
    rig_end(r);
    rig_record_rows(r, call.output, rows, width);
}

/* Some lists ban every token, and some name a token several times. */
static void draw_adjustments(rig *r, mesh_logit_request *request) {
    const int count = r->backend->config.vocabulary;
    const int end =
        mesh_min(RIG_ADJUSTMENTS - 1, r->batch.adjustment_count + PICK(&r->random, 0, 0, 1, 5, 100));
    const int gap = PICK(&r->random, 1, 3, count / 5 + 1);
    const int32_t own = r->batch.rows[request->row].token;
    request->restricts = PICK(&r->random, false, false, false, true);
    request->lists_adjusted = request->scores && PICK(&r->random, false, false, true);
    request->sampling.presence_penalty = 0.7f * (float)PICK(&r->random, 0, 0, 0, -30, 1);
    request->sampling.frequency_penalty = 0.3f * (float)PICK(&r->random, 0, 0, 0, -3, 5);
    request->first_adjustment = r->batch.adjustment_count;
    for (int token = random_between(&r->random, 0, gap - 1); token < count && r->batch.adjustment_count < end;
         token += random_between(&r->random, 1, gap)) {
        for (int kind = MESH_ADJUST_BIAS; kind <= MESH_ADJUST_ALLOW && r->batch.adjustment_count < end;
             kind++) {
            const float amount = kind == MESH_ADJUST_COUNT ? (float)PICK(&r->random, 1, 2, 40)
                                                           : (float)PICK(&r->random, -30, -1, 2, 9, 30) *
                                                                 (PICK(&r->random, 0, 0, 0, 1) ? 1e37f : 1);
            r->adjustments[r->batch.adjustment_count] =
                (mesh_adjustment){token, kind, amount, PICK(&r->random, -1, own, own + 1)};
            r->batch.adjustment_count += PICK(&r->random, 0, 1);
        }
    }
    request->adjustment_count = r->batch.adjustment_count - request->first_adjustment;
}

static void draw_logit_request(rig *r, mesh_logit_request *request) {
    const int count = r->backend->config.vocabulary;
    request->noise_key = random_next(&r->random);
    request->scores = PICK(&r->random, false, true, true);
    request->sums_class = request->scores && PICK(&r->random, false, true);
    request->target =
        request->scores && PICK(&r->random, false, true) ? random_between(&r->random, 0, count - 1) : -1;
    request->top_count = request->scores ? mesh_min(count, PICK(&r->random, 0, 1, 5, MESH_MAX_TOP)) : 0;
    request->sampling.repeat_penalty = (float)PICK(&r->random, 10, 10, 13, 5) / 10;
    request->sampling.temperature = (float)PICK(&r->random, 0, 0, 1, 80, 100, 500) / 100;
    request->sampling.top_k = PICK(&r->random, 0, 0, 1, 2, 50, 900) % count;
    request->sampling.top_p = (float)PICK(&r->random, 100, 100, 0, 10, 90, 99) / 100;
    request->sampling.min_p = (float)PICK(&r->random, 0, 0, 5, 100) / 100;
    request->first_history = random_between(&r->random, 0, RIG_HISTORY / 2);
    request->history_count =
        request->sampling.repeat_penalty != 1 ? random_between(&r->random, 0, RIG_HISTORY / 2) : 0;
    request->is_guess = PICK(&r->random, false, false, true);
    draw_adjustments(r, request);
}

/* The first and last tokens and points are drawn often. */
static void draw_interval_request(rig *r, mesh_logit_request *request) {
    const int count = r->backend->config.vocabulary;
    const uint32_t points[] = {0, UINT32_MAX, 1u << 31, (uint32_t)random_next(&r->random)};
    const int targets[] = {-1, 0, count - 1, random_between(&r->random, 0, count - 1)};
    *request = (mesh_logit_request){
        .row = request->row, .finds_interval = true, .sampling = {.repeat_penalty = 1, .top_p = 1}};
    request->point = points[PICK(&r->random, 0, 1, 2, 3, 3, 3)];
    request->target = targets[PICK(&r->random, 0, 0, 0, 0, 1, 2, 3, 3)];
    request->scores = PICK(&r->random, false, true);
}

/* Rows that are smooth, full of ties, all alike, as wide as binary32 allows, or not finite. */
static void shape_logits(rig *r, float *logits, int count) {
    const int kind = PICK(&r->random, 0, 0, 0, 1, 1, 2, 3, 4);
    for (int i = 0; i < count; i++) {
        logits[i] = kind == 1   ? truncf(logits[i] / 4)
                    : kind == 2 ? -3
                    : kind == 3 ? logits[i] * 1e37f
                                : logits[i];
    }
    if (kind == 4) {
        logits[random_between(&r->random, 0, count - 1)] = logits[0] < 0 ? NAN : -INFINITY;
    }
}

static void record_answer(rig *r, const mesh_logit_request *request, const mesh_answer *answer) {
    const int32_t outcome[] = {answer->finite, answer->choice};
    rig_record(r, outcome, 2, false);
    rig_record(r, &answer->row_hash, answer->finite ? 2 : 0, false);
    if (answer->finite && request->finds_interval) {
        rig_record(r, &answer->interval, sizeof answer->interval / 4, false);
    }
    if (answer->finite && request->scores) {
        const float scores[] = {answer->logprob, answer->entropy, answer->class_logprob};
        rig_record(r, scores, 3, true);
        rig_record(r, &answer->rank, 1, false);
        rig_record(r, answer->top_tokens, (size_t)request->top_count, false);
        rig_record(r, answer->top_logprobs, (size_t)request->top_count, true);
    }
}

static uint8_t *draw_token_class(rig *r) {
    uint8_t *token_class = calloc((size_t)r->backend->config.vocabulary, 1);
    ck_assert_ptr_nonnull(token_class);
    for (int i = 0; i < r->backend->config.vocabulary; i++) {
        token_class[i] = (uint8_t)PICK(&r->random, 0, 0, 1, 200);
    }
    return token_class;
}

static void reduce(rig *r) {
    const int count = r->backend->config.vocabulary;
    const int rows = mesh_min(pick_rows(r), subject_is_gpu() ? 70 : 1 + 100000 / count);
    const int skipped = random_between(&r->random, 0, 2);
    rig_add_rows(r, rig_add_page_table(r, 5), 0, skipped + rows, skipped + rows);
    uint8_t *token_class = draw_token_class(r);
    r->batch.token_class = token_class;
    for (r->batch.history_count = 0; r->batch.history_count < RIG_HISTORY; r->batch.history_count++) {
        r->history[r->batch.history_count] = random_between(&r->random, 0, count - 1);
    }
    float *values = rig_draw(r, (size_t)rows * (size_t)count, 4);
    for (int row = 0; row < rows; row++) {
        shape_logits(r, values + row * count, count);
        (PICK(&r->random, 0, 0, 1) ? draw_interval_request
                                   : draw_logit_request)(r, &r->logit_requests[skipped + row]);
    }
    const mesh_rows logits = rig_rows(r, rows, count, values);
    rig_begin(r);
    r->table->reduce(r->stream, logits, skipped, rows);
    const mesh_answer *answers = rig_end(r);
    for (int i = skipped; i < skipped + rows; i++) {
        record_answer(r, &r->logit_requests[i], &answers[i]);
    }
    rig_record_rows(r, logits, rows, count);
    free(values);
    free(token_class);
}

/* The GPU's filter of adjusted tokens repeats after this many. */
enum {
    FILTER_PERIOD = 1 << 16
};

/* In each row the likeliest token is banned, and the next likeliest shares its bit of that filter. */
static void bans_a_period_apart(rig *r) {
    enum {
        ROWS = 3
    };
    const int count = r->backend->config.vocabulary;
    rig_add_rows(r, rig_add_page_table(r, 1), 0, ROWS, ROWS);
    float *values = rig_draw(r, (size_t)ROWS * (size_t)count, 1);
    int runners_up[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const int offset = random_between(&r->random, 0, count % FILTER_PERIOD - 1);
        const int banned = offset + row * FILTER_PERIOD;
        runners_up[row] = offset + (row + 1) % ROWS * FILTER_PERIOD;
        values[row * count + banned] = 1e6f;
        values[row * count + runners_up[row]] = 1e5f;
        r->adjustments[r->batch.adjustment_count++] = (mesh_adjustment){banned, MESH_ADJUST_BAN, 0, -1};
        r->logit_requests[row].first_adjustment = row;
        r->logit_requests[row].adjustment_count = 1;
    }
    const mesh_rows logits = rig_rows(r, ROWS, count, values);
    rig_begin(r);
    r->table->reduce(r->stream, logits, 0, ROWS);
    const mesh_answer *answers = rig_end(r);
    for (int row = 0; row < ROWS; row++) {
        ck_assert_int_eq(answers[row].choice, runners_up[row]);
        record_answer(r, &r->logit_requests[row], &answers[row]);
    }
    free(values);
}

/* A batch that only scores, which a backend may answer without storing logits. Some tokens are alike, so that
 * logits tie, and one row is not finite. */
static void scoring(rig *r) {
    const mesh_config *config = &r->backend->config;
    const int rows = affordable_rows(r, config->width, config->vocabulary);
    const size_t width = (size_t)config->width;
    float *table = rig_draw(r, (size_t)config->vocabulary * width, 0.25f);
    const int kinds = PICK(&r->random, 1, 7, 200, MESH_MAX_VOCABULARY);
    for (int token = kinds; token < config->vocabulary; token++) {
        memcpy(table + (size_t)token * width, table + (size_t)(token % kinds) * width, width * sizeof *table);
    }
    float *inputs = rig_draw(r, (size_t)rows * width, 1);
    inputs[0] = rows > 1 ? INFINITY : inputs[0];
    mesh_linear head = {.input = rig_rows(r, rows, config->width, inputs), .rows = rows, .normalized = true};
    head.output = rig_rows(r, rows, config->vocabulary, NULL);
    head.norm = draw_norm(r);
    head.weights = rig_matrix(r, MESH_ROLE_VOCAB, table, pick_dtype(r), config->vocabulary, config->width);
    uint8_t *token_class = draw_token_class(r);
    r->batch.token_class = PICK(&r->random, false, true) ? token_class : NULL;
    rig_add_rows(r, rig_add_page_table(r, 5), 0, rows, rows);
    const bool finds_intervals = PICK(&r->random, false, true);
    for (int row = 0; row < rows; row++) {
        r->logit_requests[row].finds_interval = finds_intervals && row % 5 != 2;
        r->logit_requests[row].scores = true;
        r->logit_requests[row].sums_class = r->batch.token_class != NULL && row % 3 != 1;
        r->logit_requests[row].target = random_between(&r->random, 0, config->vocabulary - 1);
    }
    r->batch.stepwise = false;
    for (int step = 0; step < 2; step++) {
        rig_begin(r);
        if (r->table->vocab_and_reduce == NULL || !r->table->vocab_and_reduce(r->stream, &head)) {
            r->table->vocab(r->stream, &head);
            r->table->reduce(r->stream, head.output, 0, rows);
        }
        const mesh_answer *answers = rig_end(r);
        for (int row = 0; row < rows; row++) {
            record_answer(r, &r->logit_requests[row], &answers[row]);
        }
    }
    free(table);
    free(inputs);
    free(token_class);
}

/* A fused step of a few rows, with calls that are wired at random. A backend may defer some of them, and must
 * still give the results of running them in order. */
static void calls_in_any_order(rig *r) {
    enum {
        BUFFERS = 3,
        CALLS = 12
    };
    const int width = r->backend->config.width;
    const mesh_norm weights = draw_norm(r);
    const int rows = PICK(&r->random, 1, 1, 2, 3, 5, FEW_ROWS);
    mesh_linear layers[2] = {{.rows = rows}, {.rows = PICK(&r->random, rows, rows, 1)}};
    for (int i = 0; i < 2; i++) {
        layers[i].weights = rig_matrix(r, MESH_ROLE_LINEAR, NULL, pick_dtype(r), width, width);
        layers[i].bias = rig_vector(r, MESH_ROLE_LINEAR, NULL, width);
    }
    mesh_rows buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) {
        buffers[i] = rig_drawn_rows(r, rows, width, 1);
    }
    r->batch.stepwise = false;
    begin_with_rows(r, rows, rows);
    for (int call = 0, to = 0; call < CALLS; call++) {
        const int from = (to + PICK(&r->random, 0, 0, 0, 1)) % BUFFERS;
        to = (from + random_between(&r->random, 1, BUFFERS - 1)) % BUFFERS;
        mesh_linear linear = layers[PICK(&r->random, 0, 0, 1)];
        linear.input = buffers[from];
        linear.output = buffers[to];
        linear.norm = PICK(&r->random, false, true) ? weights : (mesh_norm){0};
        linear.normalized = linear.norm.gain != NULL;
        linear.epilogue = (mesh_epilogue)PICK(&r->random, MESH_STORE, MESH_ACTIVATE, MESH_ADD);
        const int kind = random_between(&r->random, 0, 7);
        if (kind == 0) {
            r->table->norm(r->stream, weights, buffers[from], buffers[to], rows);
        } else if (kind == 1) {
            r->table->gather(r->stream, buffers[from], buffers[to]);
        } else if (kind == 2) {
            rig_record_rows(r, buffers[from], rows, width);
        } else {
            r->table->linear(r->stream, &linear);
        }
    }
    rig_end(r);
    for (int i = 0; i < BUFFERS; i++) {
        rig_record_rows(r, buffers[i], rows, width);
    }
}

/* Steps of one shape take turns between two sets of weights. A backend that records steps must tell them
 * apart. */
static void steps_with_other_weights(rig *r) {
    const int width = r->backend->config.width;
    const int rows = PICK(&r->random, 1, 3);
    mesh_linear layers[2];
    const mesh_rows input = rig_drawn_rows(r, rows, width, 1);
    const mesh_rows output = rig_rows(r, rows, width, NULL);
    for (int i = 0; i < 2; i++) {
        layers[i] = (mesh_linear){.input = input, .output = output, .rows = rows};
        layers[i].weights = rig_matrix(r, MESH_ROLE_LINEAR, NULL, MESH_F32, width, width);
    }
    for (int row = 0; row < rows; row++) {
        rig_add_rows(r, rig_add_page_table(r, 1), 0, 1, 1);
    }
    r->batch.stepwise = false;
    for (int step = 0; step < 8; step++) {
        const mesh_linear *layer = &layers[step / 3 % 2];
        if (!r->table->begin(r->stream, &r->batch, layer)) {
            r->table->linear(r->stream, layer);
        }
        rig_end(r);
        rig_record_rows(r, output, rows, width);
    }
}

static void (*const scenarios[])(rig *) = {embed_and_gather, norm,      linear,    linear, q8_linear, vocab,
                                           q8_vocab,         attention, attention, reduce};

static void (*const i8_scenarios[])(rig *) = {embed_and_gather, linear,      linear,  vocab,
                                              attention,        fused_block, scoring, calls_in_any_order};

enum {
    SCENARIOS = sizeof scenarios / sizeof *scenarios,
    I8_SCENARIOS = sizeof i8_scenarios / sizeof *i8_scenarios
};

static const mesh_config gpt2_config = {.layers = 2,
                                        .heads = 12,
                                        .width = 768,
                                        .inner_width = 3072,
                                        .context_length = 1024,
                                        .vocabulary = 50257,
                                        .epsilon = 1e-5f};

START_TEST(awkward_shapes_equal_ref) {
    compare_with_ref(scenarios[_i % SCENARIOS], awkward_config((uint64_t)_i), _i);
}
END_TEST

START_TEST(gpt2_shapes_equal_ref) {
    mesh_config config = gpt2_config;
    config.attended_pages = _i % 2 * 5;
    compare_with_ref(scenarios[_i % SCENARIOS], config, _i);
}
END_TEST

START_TEST(deferred_and_recorded_calls_equal_ref) {
    mesh_config config = _i / 4 % 5 == 4 && subject_is_gpu() ? gpt2_config : awkward_config((uint64_t)_i);
    config.attended_pages = 0;
    static void (*const fused[])(rig *) = {calls_in_any_order, calls_in_any_order, fused_block,
                                           steps_with_other_weights};
    compare_with_ref(fused[_i % 4], config, _i);
}
END_TEST

/* Every tenth round has GPT-2's shapes. */
START_TEST(i8_equals_ref) {
    mesh_config config = _i / I8_SCENARIOS % 10 == 9 ? gpt2_config : awkward_config((uint64_t)_i);
    config.matrix_type = MESH_MATRIX_I8;
    config.cache_type = MESH_CACHE_I8;
    config.attended_pages = 0;
    compare_with_ref(i8_scenarios[_i % I8_SCENARIOS], config, _i);
}
END_TEST

START_TEST(deep_products_of_few_rows_equal_ref) {
    mesh_config config = awkward_config((uint64_t)_i);
    config.inner_width = (const int[]){6400, 3072, 1600, 200, 3139, 260, 6403}[_i];
    compare_with_ref(deep_linear_of_few_rows, config, _i);
}
END_TEST

START_TEST(a_ban_in_a_large_vocabulary_spares_other_tokens) {
    mesh_config config = awkward_config(0);
    config.vocabulary = 2 * FILTER_PERIOD + 1031;
    compare_with_ref(bans_a_period_apart, config, 0);
}
END_TEST

START_TEST(tied_pages_equal_ref) {
    const mesh_config config = {.layers = 2,
                                .heads = 2,
                                .width = 16,
                                .inner_width = 1,
                                .context_length = 40 * MESH_PAGE,
                                .vocabulary = 1,
                                .attended_pages = 4 + 7 * _i};
    compare_with_ref(tied_pages, config, _i);
}
END_TEST

/* The second argument is the number of rounds over all operations. A third is "behind-offload", or names a
 * modelled kernel. */
int main(int argc, char **argv) {
    const int rounds = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 40;
    behind_offload = argc > 3 && strcmp(argv[3], "behind-offload") == 0;
    stand_in = argc > 3 ? modelled_kernel(argv[3]) : NULL;
    Suite *suite = suite_create("operations");
    TCase *cases = tcase_create("against ref");
    tcase_add_loop_test(cases, awkward_shapes_equal_ref, 0, rounds * SCENARIOS);
    tcase_add_loop_test(cases, gpt2_shapes_equal_ref, 0, rounds / 20 * SCENARIOS);
    tcase_add_loop_test(cases, deep_products_of_few_rows_equal_ref, 0, 7);
    tcase_add_test(cases, a_ban_in_a_large_vocabulary_spares_other_tokens);
    tcase_add_loop_test(cases, tied_pages_equal_ref, 0, rounds < 20 ? 2 : 5);
    tcase_add_loop_test(cases, deferred_and_recorded_calls_equal_ref, 0, 2 * rounds);
    suite_add_tcase(suite, cases);
    TCase *i8 = tcase_create("i8");
    tcase_add_loop_test(i8, i8_equals_ref, 0, rounds * I8_SCENARIOS);
    suite_add_tcase(suite, i8);
    return run_on_subject(argc, argv, suite);
}
