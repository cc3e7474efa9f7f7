/* Where things lie in the GPU's memory. Everything is padded with zeros.
 *
 *   rows          floats, with a stride of whole runs
 *   float matrix  strips of 8 columns, [strip][inputs, in whole runs][8], shuffled as mesh_shuffled_term says
 *   `q8` matrix   [strip][run] of mesh_q8_strip_run
 *   F32 page      for each layer and head, keys as [head size, in whole runs][position], and then values as
 *                 [run of the head][position][64]; after them all, under sparse attention, the mean keys */
#ifndef MESH_CUDA_LAYOUT_H
#define MESH_CUDA_LAYOUT_H

#include "base/backend.h"
#include "base/q8.h"

enum {
    MESH_STRIP = 8
};

enum {
    MESH_Q8_ROW_PADDING = 128
};

typedef struct mesh_q8_strip_run {
    int8_t values[MESH_STRIP][MESH_RUN];
    uint16_t scales[MESH_STRIP]; /* BF16 */
} mesh_q8_strip_run;

/* The input of a linear layer that has MESH_Q8 weights. */
typedef struct mesh_q8_rows {
    int8_t *values;    /* [run][row][64] */
    float *scales;     /* [run][row] */
    float *starts;     /* [row], if the weights have centers */
    size_t run_stride; /* in rows: the most of a batch, padded to whole tiles */
} mesh_q8_rows;

MESH_SCALAR int mesh_padded_head_size(const mesh_config *config) {
    return mesh_round_up(config->width / config->heads, MESH_RUN);
}

/* In floats, from the start of a page. The head's values follow its keys. */
MESH_SCALAR size_t mesh_keys_offset(const mesh_config *config, int layer, int head) {
    return ((size_t)layer * (size_t)config->heads + (size_t)head) * 2 * MESH_PAGE *
           (size_t)mesh_padded_head_size(config);
}

MESH_SCALAR size_t mesh_mean_key_offset(const mesh_config *config, int layer, int head) {
    return mesh_keys_offset(config, config->layers, 0) +
           mesh_keys_offset(config, layer, head) / 2 / MESH_PAGE;
}

MESH_SCALAR int mesh_chosen_page_words(const mesh_config *config) {
    return config->attended_pages > 0 ? mesh_divide_up(config->context_length, 32 * MESH_PAGE) : 0;
}

MESH_SCALAR size_t mesh_q8_strip_index(mesh_matrix matrix, int run, int output) {
    return (size_t)(output / MESH_STRIP) * (size_t)mesh_divide_up(matrix.inputs, MESH_RUN) + (size_t)run;
}

/* Where term k of a run is stored. A warp reads the same term of four runs at once; this puts them in
 * different banks of shared memory without padding, so that one copy can bring all four. */
MESH_SCALAR int mesh_shuffled_term(int run, int k) {
    return k ^ (run & 3);
}

MESH_SCALAR size_t mesh_strip_index(mesh_matrix matrix, int input, int output) {
    input = mesh_shuffled_term(input / MESH_RUN, input);
    return ((size_t)(output / MESH_STRIP) * (size_t)mesh_round_up(matrix.inputs, MESH_RUN) + (size_t)input) *
               MESH_STRIP +
           (size_t)(output % MESH_STRIP);
}

#endif
