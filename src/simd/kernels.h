/* What an instruction set supplies. The kernels are written once, in generic/, over the few vector
 * primitives that avx512.c, avx2.c and neon.c each define. Lanes always hold different outputs, never parts
 * of one sum, so the width of a vector cannot change a result. The products of integers, in integer/, need
 * instructions that are optional within each of those sets, and so are chosen by themselves. */
#ifndef MESH_SIMD_KERNELS_H
#define MESH_SIMD_KERNELS_H

#include "ref/i8.h"

enum {
    MESH_TILE_ROWS = 6
};

/* sums[row][0..64) += the rows of `input` x `depth` rows of one panel, run by run. */
typedef struct mesh_product {
    const float *input;
    size_t input_stride;
    int rows;
    const void *panel;
    mesh_dtype dtype;
    int depth;
    float *sums;
} mesh_product;

/* The same for MESH_Q8 weights, over whole runs. */
typedef struct mesh_q8_product {
    const mesh_q8_run *inputs; /* [run][row] */
    size_t run_stride;
    int rows;
    const mesh_q8_block *blocks;
    int runs;
    float *sums;
} mesh_q8_product;

typedef struct mesh_q8_kernel {
    void (*multiply)(const mesh_q8_product *product);
} mesh_q8_kernel;

/* sums[row][0..64) = the rows of `inputs` x some blocks, with each group's integer sums times its scale. */
typedef struct mesh_i8_product {
    mesh_i8_rows inputs; /* may be read up to the next multiple of MESH_I8_SPARE_ROWS rows */
    int rows;
    const mesh_i8_block *blocks;
    int runs;
    bool grouped;      /* otherwise all runs are one group */
    bool mixes_values; /* the blocks are a page's values, and the inputs are unsigned, with no corrections */
    float *sums;
    const void *ahead; /* a hint: as many blocks from here on are needed soon */
} mesh_i8_product;

typedef struct mesh_i8_kernel {
    void (*multiply)(const mesh_i8_product *product);
    int tile_rows; /* it is fastest on multiples of this */
} mesh_i8_kernel;

typedef struct mesh_kernels {
    void (*multiply)(const mesh_product *product);
    /* Writes 64 sums a row to the first `columns` of `output`. Not for MESH_APPEND. */
    void (*finish)(const float *sums, int rows, int columns, mesh_epilogue epilogue,
                   mesh_activation activation, mesh_rows output);
    void (*norm)(const float *input, int width, mesh_norm norm, float epsilon, float *output);
    /* Returns the row's dot product with the weights' centers, if they have any. */
    float (*quantize)(const float *input, mesh_matrix weights, mesh_q8_run *runs, size_t run_stride);
    void (*attend)(const mesh_head_span *span, float *scratch);
    void (*answer)(const mesh_batch *batch, const mesh_logit_request *request, const float *logits, int count,
                   float *scratch, mesh_answer *answer);

    /* Rotates and quantizes a row, padded to whole runs, which it overwrites. `start` gets its dot product
     * with the weights' centers, or 0. */
    void (*quantize_i8_row)(float *values, mesh_matrix weights, bool grouped, mesh_i8_rows to, float *start);
    /* The same for one group of each row, from `count` panels of [rows][64]. */
    void (*quantize_i8_panels)(float *panels, int count, int rows, mesh_i8_rows to);
    /* sums[row][0..64) += dots[row][0..64) * scales[row] */
    void (*fold_i8_group)(const float *dots, const float *scales, int rows, float *sums);
    /* sums[row][i] = sums[row][i] * scales[i] + bias[i], or + starts[row] if `bias` is NULL */
    void (*scale_i8_sums)(float *sums, int rows, const float *scales, const float *bias, const float *starts);
    void (*activate_i8)(float *values, int count, mesh_activation activation);
    /* Each needs two floats of scratch space for each component, in whole runs. */
    void (*append_i8_key)(const mesh_config *config, const float *key, mesh_i8_head_page *page, int place,
                          float *scratch);
    void (*append_i8_value)(const mesh_config *config, const float *value, mesh_i8_head_page *page, int place,
                            float *scratch);
    void (*attend_i8)(const mesh_head_span *span, float *scratch);

    /* For tests of these functions alone; `count` is a multiple of 64. */
    void (*exp)(const float *input, size_t count, float *output);
    void (*exp2)(const float *input, size_t count, float *output);
} mesh_kernels;

/* The floats of scratch space that `attend`, `attend_i8` and `answer` need. */
static inline size_t mesh_attend_scratch(const mesh_config *config) {
    return (size_t)MESH_PAGE * (size_t)(MESH_PAGE + mesh_round_up(mesh_head_size(config), MESH_PANEL));
}

static inline size_t mesh_attend_i8_scratch(const mesh_config *config) {
    return (size_t)mesh_head_runs(config) * MESH_PAGE * (MESH_RUN + MESH_RUN / sizeof(float));
}

static inline size_t mesh_answer_scratch(const mesh_config *config) {
    return 2 * (size_t)mesh_round_up(config->vocabulary, MESH_PANEL);
}

static inline const mesh_kernels *mesh_kernels_of(const mesh_host_stream *stream) {
    return mesh_host_backend_of(stream)->kernels;
}

extern const mesh_kernels mesh_avx512_kernels;
extern const mesh_kernels mesh_avx2_kernels;
extern const mesh_kernels mesh_avx2_streaming_kernels;
extern const mesh_kernels mesh_neon_kernels;
extern const mesh_q8_kernel mesh_q8_avx512_vnni_kernel;
extern const mesh_q8_kernel mesh_q8_avx_vnni_kernel;
extern const mesh_q8_kernel mesh_q8_avx2_kernel;
extern const mesh_q8_kernel mesh_q8_neon_dot_kernel;
extern const mesh_q8_kernel mesh_q8_neon_kernel;
extern const mesh_i8_kernel mesh_i8_amx_kernel;
extern const mesh_i8_kernel mesh_i8_avx512_vnni_kernel;
extern const mesh_i8_kernel mesh_i8_avx_vnni_kernel;
extern const mesh_i8_kernel mesh_i8_avx2_kernel;
extern const mesh_i8_kernel mesh_i8_neon_dot_kernel;
extern const mesh_i8_kernel mesh_i8_neon_kernel;

/* The `cpu` backend. */
mesh_status mesh_cpu_open(const mesh_config *config, const char *isa_name, mesh_backend **backend);

#endif
