/* What the backends that run on the CPU share: memory, layouts and threads. `ref` is this with the plain
 * operations of operations.h. The others start from `ref` and replace what they do differently. */
#ifndef MESH_REF_HOST_H
#define MESH_REF_HOST_H

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/backend.h"
#include "base/i8.h"
#include "ref/pool.h"

/* A matrix is stored as panels of 64 columns, [panel][inputs][64], padded with zeros. */
enum {
    MESH_PANEL = 64
};

/* One run of a MESH_I8 panel. Dot-product instructions take four terms of a column at once, and on x86 they
 * want one side unsigned. */
typedef struct mesh_i8_block {
    uint8_t values[MESH_RUN / 4][MESH_PANEL][4]; /* plus MESH_Q8_OFFSET */
} mesh_i8_block;

/* One run of a MESH_Q8 panel starts in the same way. */
typedef struct mesh_q8_block {
    uint8_t values[MESH_RUN / 4][MESH_PANEL][4]; /* plus MESH_Q8_OFFSET */
    uint16_t scales[MESH_PANEL / 2][2];          /* BF16, of columns c and c + 32 */
} mesh_q8_block;

/* Rows that are rotated and quantized for MESH_I8 weights. */
typedef struct mesh_i8_rows {
    int8_t *values; /* [run][row][64] */
    float *scales;  /* [group][row]; NULL stands for ones */
    int32_t
        *corrections; /* [group][row], to dot products with weights that are too large by MESH_Q8_OFFSET */
    size_t stride;    /* rows from one run, or group, to the next */
} mesh_i8_rows;

typedef struct mesh_host_backend {
    mesh_backend base;
    mesh_arena memory;
    bool keeps_narrow_weights;
    const void *kernels; /* these three are for a backend built on this one */
    const void *q8_kernel;
    const void *i8_kernel;
    size_t scratch_floats;      /* for each worker */
    size_t shared_scratch_size; /* in bytes, for all of them */
} mesh_host_backend;

typedef struct mesh_host_stream {
    mesh_stream base;
    mesh_arena memory;
    mesh_pool *pool;
    mesh_rows normed;        /* the input of a linear layer, after its norm */
    mesh_q8_run *quantized;  /* that input for MESH_Q8 weights, [run][row] */
    mesh_i8_rows i8_inputs;  /* that input for MESH_I8 weights */
    mesh_i8_rows i8_outputs; /* room for a transient output in that form */
    bool has_i8_inputs;      /* the last linear layer has left the next one's input there */
    bool spans_stand_alone;  /* every row needs logits, and no span reads a page that another writes */
    bool attention_appends;  /* the last linear layer has left that to the next call */
    float *row_starts;       /* what each row's sums start from, if those weights have centers */
    float *scratch;
    void *shared_scratch;
    mesh_answer *answers;
} mesh_host_stream;

mesh_status mesh_ref_open(const mesh_config *config, mesh_backend **backend);

static inline const mesh_host_backend *mesh_host_backend_of(const mesh_host_stream *stream) {
    return (const mesh_host_backend *)stream->base.backend;
}

/* A worker's own `scratch_floats` floats. */
static inline float *mesh_host_scratch(const mesh_host_stream *stream, int worker) {
    return stream->scratch + (size_t)worker * mesh_host_backend_of(stream)->scratch_floats;
}

/* Makes each worker's scratch space hold at least `floats`. */
void mesh_host_need_scratch(mesh_host_backend *backend, size_t floats);

/* The rows that `linear` multiplies: its input, after its norm if it has one. */
mesh_rows mesh_host_normed_input(mesh_host_stream *stream, const mesh_linear *linear);

static inline size_t mesh_panel_index(mesh_matrix matrix, int input, int output) {
    return ((size_t)(output / MESH_PANEL) * (size_t)matrix.inputs + (size_t)input) * MESH_PANEL +
           (size_t)(output % MESH_PANEL);
}

/* In bytes. */
static inline size_t mesh_run_offset(mesh_matrix matrix, int panel, int run) {
    if (matrix.dtype == MESH_Q8 || matrix.dtype == MESH_I8) {
        return ((size_t)panel * (size_t)mesh_divide_up(matrix.inputs, MESH_RUN) + (size_t)run) *
               (matrix.dtype == MESH_Q8 ? sizeof(mesh_q8_block) : sizeof(mesh_i8_block));
    }
    return mesh_panel_index(matrix, run * MESH_RUN, panel * MESH_PANEL) * mesh_dtype_size(matrix.dtype);
}

static inline size_t mesh_packed_size(mesh_matrix matrix) {
    return mesh_run_offset(matrix, mesh_divide_up(matrix.outputs, MESH_PANEL), 0);
}

static inline const void *mesh_run_of(mesh_matrix matrix, int panel, int run) {
    return (const char *)matrix.data + mesh_run_offset(matrix, panel, run);
}

static inline int mesh_i8_block_value(const mesh_i8_block *block, int k, int column) {
    return block->values[k / 4][column][k % 4] - MESH_Q8_OFFSET;
}

static inline void mesh_i8_block_store(mesh_i8_block *block, int column, const int8_t values[MESH_RUN]) {
    for (int quad = 0; quad < MESH_RUN / 4; quad++) {
        uint32_t word = 0;
        memcpy(&word, values + 4 * quad, sizeof word);
        word ^= MESH_Q8_OFFSET * 0x01010101u;
        memcpy(block->values[quad][column], &word, sizeof word);
    }
}

static inline int mesh_q8_block_value(const mesh_q8_block *block, int k, int column) {
    return block->values[k / 4][column][k % 4] - MESH_Q8_OFFSET;
}

static inline float mesh_q8_block_scale(const mesh_q8_block *block, int column) {
    return mesh_from_bits((uint32_t)block->scales[column % (MESH_PANEL / 2)][column / (MESH_PANEL / 2)]
                          << 16);
}

static inline int mesh_head_size(const mesh_config *config) {
    return config->width / config->heads;
}

/* An F32 cache page holds, for each layer and head, the keys as [head size][position] and then the values as
 * panels, [panel][position][64]. So both are matrices in the layout of the weights. */
static inline size_t mesh_keys_and_values_floats(const mesh_config *config) {
    const int head_size = mesh_head_size(config);
    return (size_t)(head_size + mesh_round_up(head_size, MESH_PANEL)) * MESH_PAGE;
}

/* Under sparse attention, the mean key follows them. */
static inline size_t mesh_head_floats(const mesh_config *config) {
    return mesh_keys_and_values_floats(config) +
           (config->attended_pages > 0 ? (size_t)mesh_round_up(mesh_head_size(config), MESH_PANEL) : 0);
}

static inline float *mesh_page_keys(const mesh_config *config, void *page, int layer, int head) {
    return (float *)page + ((size_t)layer * (size_t)config->heads + (size_t)head) * mesh_head_floats(config);
}

static inline float *mesh_page_values(const mesh_config *config, void *page, int layer, int head) {
    return mesh_page_keys(config, page, layer, head) + (size_t)mesh_head_size(config) * MESH_PAGE;
}

static inline float *mesh_page_mean_key(const mesh_config *config, void *page, int layer, int head) {
    return mesh_page_keys(config, page, layer, head) + mesh_keys_and_values_floats(config);
}

static inline size_t mesh_value_index(int place, int component) {
    return mesh_panel_index((mesh_matrix){.inputs = MESH_PAGE}, place, component);
}

/* One head of the rows of one span. */
typedef struct mesh_head_span {
    const mesh_host_backend *backend;
    const mesh_config *config;
    void *const *pages;
    int layer;
    int head;
    float scale;
    int first_position;
    int rows;
    mesh_rows queries; /* both start at the head's first column */
    mesh_rows output;
    bool appends;      /* the rows' keys and values are not in the cache yet, but follow the queries */
    const void *ahead; /* a hint: the first page that the worker will read after this span's, or NULL */
} mesh_head_span;

/* `keys` and `values` are one head's, in one page. */
static inline void mesh_store_key(float *keys, int place, int first, int count, const float *components) {
    for (int i = 0; i < count; i++) {
        keys[(first + i) * MESH_PAGE + place] = components[i];
    }
}

static inline void mesh_store_value(float *values, int place, int first, int count, const float *components) {
    for (int i = 0, length = 0; i < count; i += length) {
        length = mesh_min(count - i, MESH_PANEL - (first + i) % MESH_PANEL);
        memcpy(values + mesh_value_index(place, first + i), components + i, (size_t)length * sizeof *values);
    }
}

/* Shares an attention call among the threads. `attend` gets its worker's scratch space. */
void mesh_host_attention(mesh_stream *stream, const mesh_attention *attention,
                         void (*attend)(const mesh_head_span *span, float *scratch));

/* Writes `count` columns of a batch row's query, key and value, from column `first` on, to the cache. Those
 * that belong to the query are skipped. */
void mesh_host_append_columns(const mesh_stream *stream, int layer, int row, int first, int count,
                              const float *columns);

mesh_status mesh_host_load_matrix(mesh_backend *backend, mesh_role role, const mesh_tensor *tensor,
                                  mesh_matrix_type type, mesh_pool *pool, mesh_matrix *matrix);

#endif
