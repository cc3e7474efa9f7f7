/* What a model is, apart from its weights, and how weights are handed to a backend. */
#ifndef MESH_BASE_SHAPE_H
#define MESH_BASE_SHAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mesh/status.h"

/* A function that both the host and the GPU run. */
#ifdef __CUDACC__
#define MESH_SCALAR static __forceinline__ __host__ __device__
#else
#define MESH_SCALAR static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The loader enforces these, and kernels rely on them. */
enum {
    MESH_MAX_LAYERS = 1024,
    MESH_MAX_WIDTH = 1 << 14,
    MESH_MAX_INNER_WIDTH = 1 << 16,
    MESH_MAX_CONTEXT = 1 << 20,
    MESH_MAX_VOCABULARY = 1 << 20,
    MESH_MAX_LABELS = 1 << 16,
    MESH_MAX_SPARSE_CONTEXT = 1 << 16
};

/* The values are part of a model's identity. */
typedef enum mesh_activation {
    MESH_GELU_TANH = 0,
    MESH_GELU_ERF = 1,
    MESH_RELU = 2
} mesh_activation;

/* An arithmetic is a type of matrix, which `linear` multiplies in its own way, and a type of cache, which
 * `append` and `attention` use in their own way. */
typedef enum mesh_matrix_type {
    MESH_MATRIX_FLOAT,
    MESH_MATRIX_Q8,
    MESH_MATRIX_I8
} mesh_matrix_type;

typedef enum mesh_cache_type {
    MESH_CACHE_F32,
    MESH_CACHE_I8 /* goes with MESH_MATRIX_I8, and with dense attention */
} mesh_cache_type;

typedef struct mesh_config {
    int layers;
    int heads;
    int width; /* a multiple of `heads` */
    int inner_width;
    int context_length;
    int vocabulary;
    int32_t bos_token; /* -1 if there is none; may lie past the vocabulary */
    int32_t eos_token;
    float epsilon;
    mesh_activation activation;
    bool scale_by_head_size; /* scale_attn_weights */
    bool scale_by_layer;     /* scale_attn_by_inverse_layer_idx */

    /* These are not the checkpoint's, but the user's. */
    mesh_matrix_type matrix_type;
    mesh_cache_type cache_type;
    int attended_pages; /* the most that a query attends to; 0 for dense attention */
} mesh_config;

typedef enum mesh_dtype {
    MESH_F32,
    MESH_F16,
    MESH_BF16,
    MESH_Q8, /* these two are only for a loaded matrix */
    MESH_I8
} mesh_dtype;

MESH_SCALAR bool mesh_is_float(mesh_dtype dtype) {
    return dtype != MESH_Q8 && dtype != MESH_I8;
}

/* Of a float type. */
MESH_SCALAR size_t mesh_dtype_size(mesh_dtype dtype) {
    return dtype == MESH_F32 ? 4 : 2;
}

/* A row-major matrix that is read piece by piece, so that no second copy of it is ever in memory. A vector
 * has one row. */
typedef struct mesh_tensor {
    mesh_dtype dtype;
    int rows;
    int columns;
    /* Copies `length` bytes, from `offset` bytes into the tensor. Threads may call it at once. */
    mesh_status (*read)(const struct mesh_tensor *tensor, size_t offset, size_t length, void *out);
    const void *source; /* for `read` */
    uint64_t start;     /* for `read` */
} mesh_tensor;

/* Converts exactly. `values` is aligned for its type, and does not overlap `out`. */
void mesh_widen(mesh_dtype dtype, const void *values, size_t count, float *out);

/* Reads `count` elements from element `first` on, widened. */
mesh_status mesh_tensor_read_widened(const mesh_tensor *tensor, size_t first, size_t count, float *out);

#ifdef __cplusplus
}
#endif

#endif
