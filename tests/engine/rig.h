/* Runs single operations through a backend's table on seeded data, and records what they write. */
#ifndef MESH_TESTS_RIG_H
#define MESH_TESTS_RIG_H

#include "base/backend.h"
#include "base/memory.h"
#include "subject.h"

enum {
    RIG_ROWS = 400,
    RIG_PAGES = 160,
    RIG_ADJUSTMENTS = 4096,
    RIG_HISTORY = 512
};

typedef struct rig {
    mesh_backend *backend;
    const mesh_backend_table *table;
    mesh_stream *stream;
    uint64_t random;
    mesh_bytes record; /* 32-bit words, with NaNs and zeros made alike */

    mesh_batch batch;
    mesh_row rows[RIG_ROWS];
    mesh_span spans[RIG_ROWS];
    mesh_logit_request logit_requests[RIG_ROWS];
    void *pages[RIG_PAGES];
    int32_t history[RIG_HISTORY];
    mesh_adjustment adjustments[RIG_ADJUSTMENTS];
} rig;

/* Takes over the backend. Two rigs with one seed draw the same data. */
rig *rig_open(mesh_backend *backend, int threads, uint64_t seed);
void rig_close(rig *r);

/* In (-range, range), with a few much larger and a few exactly zero. The caller frees them. */
float *rig_draw(rig *r, size_t count, float range);

/* `values` may be NULL for drawn ones. */
const float *rig_vector(rig *r, mesh_role role, const float *values, int count);
mesh_matrix rig_matrix(rig *r, mesh_role role, const float *values, mesh_dtype dtype, int rows, int columns);

/* `count` rows between two guard rows. They are poisoned if `values` is NULL. */
mesh_rows rig_rows(rig *r, int count, int width, const float *values);
mesh_rows rig_drawn_rows(rig *r, int count, int width, float range);

/* Checks that the guards and the padding are intact, and records the first `columns` of each row. */
void rig_record_rows(rig *r, mesh_rows rows, int count, int columns);
void rig_record(rig *r, const void *words, size_t count, bool floats);

/* Makes `count` pages, and returns the index of their table. */
int rig_add_page_table(rig *r, int count);
void rig_clear_rows(rig *r);
/* Adds the rows of positions `first` to `end - 1`, of which the last `logit_rows` get a greedy logit request.
 */
void rig_add_rows(rig *r, int page_table, int first, int end, int logit_rows);

void rig_begin(rig *r);
const mesh_answer *rig_end(rig *r);

#endif
