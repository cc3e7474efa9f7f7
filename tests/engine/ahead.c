#include "ahead.h"

#include "engine/model.h"
#include "support/runner.h"

enum {
    MAX_ROWS = 1024
};

static mesh_backend_table plain;
static mesh_batch resolved; /* the latest batch, with each token known */
static mesh_row rows[MAX_ROWS];
static mesh_answer answers[2][MAX_ROWS];
static int answer_counts[2];
static bool awaited[2];

static bool begin(mesh_stream *stream, const mesh_batch *batch, const void *weights) {
    const int before = !batch->slot;
    bool refers_back_rightly = true;
    ck_assert(batch->row_count <= MAX_ROWS && !awaited[batch->slot]);
    for (int i = 0; i < batch->row_count; i++) {
        rows[i] = batch->rows[i];
        const int request = -1 - rows[i].token;
        if (request >= 0) {
            refers_back_rightly &= awaited[before] && request < answer_counts[before];
            rows[i].token = mesh_max(0, answers[before][request].choice);
        }
    }
    ck_assert(refers_back_rightly);
    resolved = *batch;
    resolved.rows = rows;
    return plain.begin(stream, &resolved, weights);
}

static bool end(mesh_stream *stream) {
    const mesh_answer *given = NULL;
    ck_assert(plain.end(stream));
    ASSERT_OK(plain.wait(stream, resolved.slot, &given));
    memcpy(answers[resolved.slot], given, (size_t)resolved.logit_request_count * sizeof *given);
    answer_counts[resolved.slot] = resolved.logit_request_count;
    awaited[resolved.slot] = true;
    return true;
}

static mesh_status wait_for_step(mesh_stream *stream, int slot, const mesh_answer **given) {
    (void)stream;
    ck_assert(awaited[slot]);
    awaited[slot] = false;
    *given = answers[slot];
    return MESH_OK;
}

void run_ahead(mesh_model *model) {
    mesh_backend *backend = model->backend;
    if (!backend->runs_ahead) {
        plain = backend->table;
        awaited[0] = awaited[1] = false;
        backend->runs_ahead = true;
        backend->table.begin = begin;
        backend->table.end = end;
        backend->table.wait = wait_for_step;
    }
}
