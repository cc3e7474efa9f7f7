#include "rig.h"

#include "ref/pool.h"

static const float poison = -1.2345e30f;

rig *rig_open(mesh_backend *backend, int threads, uint64_t seed) {
    rig *r = mesh_allocate(1, sizeof *r);
    ck_assert_ptr_nonnull(r);
    r->backend = backend;
    r->table = &backend->table;
    r->random = seed;
    r->batch = (mesh_batch){.rows = r->rows,
                            .spans = r->spans,
                            .logit_requests = r->logit_requests,
                            .pages = r->pages,
                            .history = r->history,
                            .adjustments = r->adjustments,
                            .stepwise = true};
    const mesh_batch_limits limits = {RIG_ROWS, RIG_PAGES, RIG_HISTORY, RIG_ADJUSTMENTS, RIG_ROWS};
    ASSERT_OK(r->table->open_stream(backend, limits, threads, NULL, &r->stream));
    return r;
}

void rig_close(rig *r) {
    r->table->close_stream(r->stream);
    r->table->close(r->backend);
    free(r->record.data);
    free(r);
}

float *rig_draw(rig *r, size_t count, float range) {
    float *values = calloc(count + 1, sizeof *values);
    ck_assert_ptr_nonnull(values);
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = random_next(&r->random);
        const float factor = bits % 64 == 0 ? 8.0f : bits % 64 == 1 ? 0.0f : 1.0f;
        values[i] = (float)(int32_t)(bits >> 32) * 0x1p-31f * range * factor;
    }
    return values;
}

static mesh_status read_memory(const mesh_tensor *tensor, size_t offset, size_t length, void *out) {
    memcpy(out, (const char *)tensor->source + offset, length);
    return MESH_OK;
}

const float *rig_vector(rig *r, mesh_role role, const float *values, int count) {
    float *drawn = rig_draw(r, (size_t)count, 1);
    const mesh_tensor tensor = {MESH_F32, 1, count, read_memory, values != NULL ? values : drawn, 0};
    const float *vector = NULL;
    ASSERT_OK(r->table->load_vector(r->backend, role, &tensor, &vector));
    free(drawn);
    return vector;
}

mesh_matrix rig_matrix(rig *r, mesh_role role, const float *values, mesh_dtype dtype, int rows, int columns) {
    const size_t count = (size_t)rows * (size_t)columns;
    const mesh_matrix_type type = dtype == MESH_Q8   ? MESH_MATRIX_Q8
                                  : dtype == MESH_I8 ? MESH_MATRIX_I8
                                                     : MESH_MATRIX_FLOAT;
    dtype = type != MESH_MATRIX_FLOAT ? MESH_F32 : dtype;
    float *drawn = rig_draw(r, count, 0.25f);
    for (size_t i = 0; dtype != MESH_F32 && i < count; i++) {
        /* For F16: any sign and magnitude below 1, subnormals too. */
        const uint32_t bits = mesh_bits(drawn[i]);
        const uint16_t narrow =
            (uint16_t)(dtype == MESH_BF16 ? bits >> 16 : (bits >> 16 & 0x8000) | bits % 0x3C00);
        memcpy((char *)drawn + i * sizeof narrow, &narrow, sizeof narrow);
    }
    const mesh_tensor tensor = {dtype, rows, columns, read_memory, values != NULL ? values : drawn, 0};
    mesh_pool *pool = NULL;
    ASSERT_OK(mesh_pool_open(2, &pool));
    mesh_matrix matrix;
    ASSERT_OK(r->table->load_matrix(r->backend, role, &tensor, type, pool, &matrix));
    mesh_pool_close(pool);
    free(drawn);
    return matrix;
}

mesh_rows rig_rows(rig *r, int count, int width, const float *values) {
    mesh_rows rows;
    ASSERT_OK(r->table->create_rows(r->stream, count + 2, width, &rows));
    const mesh_rows host = {calloc((size_t)count + 2, (size_t)width * sizeof(float)), width, width};
    ck_assert_ptr_nonnull(host.data);
    for (size_t i = 0; i < ((size_t)count + 2) * (size_t)width; i++) {
        host.data[i] = poison;
    }
    if (values != NULL) {
        memcpy(host.data + width, values, (size_t)count * (size_t)width * sizeof *values);
    }
    r->table->upload(r->stream, host, rows, count + 2);
    free(host.data);
    return mesh_rows_from(rows, 1);
}

mesh_rows rig_drawn_rows(rig *r, int count, int width, float range) {
    float *values = rig_draw(r, (size_t)count * (size_t)width, range);
    const mesh_rows rows = rig_rows(r, count, width, values);
    free(values);
    return rows;
}

void rig_record(rig *r, const void *words, size_t count, bool floats) {
    const size_t start = r->record.length;
    ASSERT_OK(mesh_bytes_append(&r->record, words, count * sizeof(float)));
    float *values = (float *)(r->record.data + start);
    for (size_t i = 0; floats && i < count; i++) {
        values[i] = isnan(values[i]) ? NAN : values[i] + 0.0f;
    }
}

void rig_record_rows(rig *r, mesh_rows rows, int count, int columns) {
    const mesh_rows whole = {rows.data - rows.stride, rows.stride, rows.stride};
    const mesh_rows host = {calloc((size_t)count + 2, (size_t)rows.stride * sizeof(float)), rows.stride,
                            rows.stride};
    ck_assert_ptr_nonnull(host.data);
    ASSERT_OK(r->table->download(r->stream, whole, host, count + 2));
    int damaged = 0;
    int unwritten = 0;
    for (int row = 0; row < count + 2; row++) {
        const float *values = mesh_rows_from(host, row).data;
        const bool is_guard = row == 0 || row == count + 1;
        for (int i = 0; i < rows.stride; i++) {
            damaged += i >= rows.width ? values[i] != 0 : is_guard && values[i] != poison;
            unwritten += i < columns && !is_guard && values[i] == poison;
        }
        if (!is_guard) {
            rig_record(r, values, (size_t)columns, true);
        }
    }
    free(host.data);
    ck_assert_msg(damaged == 0 && unwritten == 0, "%d x %d: %d guard values damaged, %d outputs not written",
                  count, rows.width, damaged, unwritten);
}

int rig_add_page_table(rig *r, int count) {
    const int first = r->batch.page_count;
    ck_assert_int_le(first + count, RIG_PAGES);
    for (int i = 0; i < count; i++) {
        ASSERT_OK(r->table->create_page(r->stream, &r->pages[r->batch.page_count++]));
    }
    return first;
}

void rig_clear_rows(rig *r) {
    r->batch.row_count = r->batch.span_count = r->batch.logit_request_count = 0;
}

void rig_add_rows(rig *r, int page_table, int first, int end, int logit_rows) {
    mesh_batch *batch = &r->batch;
    ck_assert_int_le(batch->row_count + end - first, RIG_ROWS);
    for (int position = first; position < end; position++) {
        if (position == first || position % MESH_PAGE == 0) {
            r->spans[batch->span_count++] =
                (mesh_span){batch->row_count, 0, position, page_table, batch->logit_request_count, 0};
        }
        mesh_span *span = &r->spans[batch->span_count - 1];
        if (position >= end - logit_rows) {
            r->logit_requests[batch->logit_request_count++] = (mesh_logit_request){
                .row = batch->row_count, .target = -1, .sampling = {.repeat_penalty = 1, .top_p = 1}};
            span->logit_rows++;
        }
        const int token = random_between(&r->random, 0, r->backend->config.vocabulary - 1);
        r->rows[batch->row_count++] = (mesh_row){token, position, page_table + position / MESH_PAGE};
        span->rows++;
    }
}

void rig_begin(rig *r) {
    ck_assert(!r->table->begin(r->stream, &r->batch, NULL));
}

const mesh_answer *rig_end(rig *r) {
    const mesh_answer *answers = NULL;
    ck_assert(r->table->end(r->stream));
    ASSERT_OK(r->table->wait(r->stream, 0, &answers));
    return answers;
}
