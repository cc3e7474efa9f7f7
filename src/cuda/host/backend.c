/* Opening the `cuda` backend, and loading weights onto the device. */
#include "cuda/host/backend.h"

#include "base/error.h"
#include "base/memory.h"
#include "cuda/host/device.h"
#include "ref/quantize.h"

enum {
    PIECE_FLOATS = 1 << 20
};

static void close_backend(mesh_backend *backend) {
    mesh_cuda_backend *cuda = (mesh_cuda_backend *)backend;
    if (cuda->launch.stream != NULL) {
        void *host_context = mesh_cuda_enter(cuda);
        mesh_cuda_release(&cuda->memory);
        cudaStreamDestroy(cuda->launch.stream);
        mesh_cuda_leave(cuda, host_context);
    }
    free(cuda);
}

/* Where a tensor's pieces go. */
typedef struct destination {
    float *values; /* the tensor itself, or with `matrix` one piece on its way there */
    mesh_matrix *matrix;
    bool transposed;
} destination;

static mesh_status send_pieces(const mesh_cuda_backend *cuda, const mesh_tensor *tensor, destination to,
                               float *piece) {
    cudaStream_t stream = cuda->launch.stream;
    const size_t total = (size_t)tensor->rows * (size_t)tensor->columns;
    const size_t columns = to.matrix != NULL ? (size_t)tensor->columns : 1;
    const size_t most = PIECE_FLOATS / columns * columns;
    for (size_t first = 0; first < total; first += most) {
        const size_t count = total - first < most ? total - first : most;
        MESH_TRY(mesh_tensor_read_widened(tensor, first, count, piece));
        /* From pageable memory, this returns once `piece` has been read. */
        MESH_TRY(mesh_cuda_status(cudaMemcpyAsync(to.values + (to.matrix != NULL ? 0 : first), piece,
                                                  count * sizeof(float), cudaMemcpyHostToDevice, stream),
                                  "receive weights"));
        if (to.matrix != NULL) {
            MESH_TRY(mesh_cuda_status(cuda->kernels->pack(stream, to.values, (int)(first / columns),
                                                          (int)(count / columns), to.transposed, *to.matrix),
                                      "pack weights"));
        }
    }
    return mesh_cuda_status(cudaStreamSynchronize(stream), "load weights");
}

/* `size` is the padded size of what `*loaded` will point to. */
static mesh_status load(mesh_cuda_backend *cuda, const mesh_tensor *tensor, size_t size, destination to,
                        void *loaded) {
    const size_t total = (size_t)tensor->rows * (size_t)tensor->columns;
    float *piece = mesh_allocate(total < PIECE_FLOATS ? total : PIECE_FLOATS, sizeof *piece);
    if (piece == NULL) {
        return MESH_ERROR_MEMORY;
    }
    void *host_context = mesh_cuda_enter(cuda);
    mesh_status status = mesh_cuda_allocate(&cuda->memory, cuda->launch.stream, size, loaded);
    if (status == MESH_OK && to.matrix != NULL && cuda->piece == NULL) {
        status = mesh_cuda_allocate(&cuda->memory, cuda->launch.stream, PIECE_FLOATS * sizeof(float),
                                    &cuda->piece);
    }
    if (status == MESH_OK) {
        to.values = to.matrix != NULL ? cuda->piece : *(float **)loaded;
        cuda->base.weight_bytes += size;
        status = send_pieces(cuda, tensor, to, piece);
    }
    mesh_cuda_leave(cuda, host_context);
    free(piece);
    return status;
}

static mesh_status load_vector(mesh_backend *backend, mesh_role role, const mesh_tensor *tensor,
                               const float **vector) {
    (void)role;
    const size_t padded = (size_t)tensor->rows * (size_t)tensor->columns + MESH_I8_TILE;
    return load((mesh_cuda_backend *)backend, tensor, padded * sizeof(float), (destination){0}, vector);
}

static void store_q8_run(void *packed, mesh_matrix shape, int run, int output, const mesh_q8_run *weights) {
    mesh_q8_strip_run *place = (mesh_q8_strip_run *)packed + mesh_q8_strip_index(shape, run, output);
    memcpy(place->values[output % MESH_STRIP], weights->values, MESH_RUN);
    place->scales[output % MESH_STRIP] = (uint16_t)(mesh_bits(weights->scale) >> 16);
}

static void store_i8_run(void *packed, mesh_matrix shape, int run, int output, const mesh_q8_run *weights) {
    for (int k = 0; k < MESH_RUN; k += 4) {
        memcpy((char *)packed + mesh_i8_weight_offset(shape, run * MESH_RUN + k, output), weights->values + k,
               4);
    }
}

static mesh_status send(mesh_cuda_backend *cuda, const void *bytes, size_t size, char **loaded) {
    cudaStream_t stream = cuda->launch.stream;
    MESH_TRY(mesh_cuda_allocate(&cuda->memory, stream, size, loaded));
    cuda->base.weight_bytes += size;
    MESH_TRY(mesh_cuda_status(cudaMemcpyAsync(*loaded, bytes, size, cudaMemcpyHostToDevice, stream),
                              "receive weights"));
    return mesh_cuda_status(cudaStreamSynchronize(stream), "load weights");
}

/* The host quantizes. Any scales, centers and spreads follow the integers. */
static mesh_status load_quantized(mesh_cuda_backend *cuda, mesh_role role, const mesh_tensor *tensor,
                                  mesh_matrix_type type, mesh_pool *pool, mesh_matrix *matrix) {
    const bool is_i8 = type == MESH_MATRIX_I8;
    const int tiles = mesh_divide_up(matrix->outputs, MESH_I8_TILE);
    const size_t integers_size =
        is_i8 ? mesh_i8_tile_offset(*matrix, tiles, 0)
              : mesh_q8_strip_index(*matrix, 0, mesh_round_up(matrix->outputs, MESH_STRIP)) *
                    sizeof(mesh_q8_strip_run);
    const size_t columns = is_i8 ? (size_t)tiles * MESH_I8_TILE : 0;
    const size_t channels = role == MESH_ROLE_VOCAB ? (size_t)mesh_round_up(matrix->inputs, MESH_GROUP) : 0;
    const size_t size = integers_size + (columns + 2 * channels) * sizeof(float);
    char *packed = mesh_allocate(size, 1);
    if (packed == NULL) {
        return MESH_ERROR_MEMORY;
    }
    float *vectors = (float *)(packed + integers_size);
    const mesh_quantized_destination to = {is_i8 ? store_i8_run : store_q8_run, packed, vectors,
                                           vectors + columns, vectors + columns + channels};
    mesh_status status = mesh_quantize_matrix(role, tensor, type, pool, to);
    char *loaded = NULL;
    if (status == MESH_OK) {
        void *host_context = mesh_cuda_enter(cuda);
        status = send(cuda, packed, size, &loaded);
        mesh_cuda_leave(cuda, host_context);
    }
    free(packed);
    MESH_TRY(status);
    const float *loaded_vectors = (const float *)(loaded + integers_size);
    matrix->data = loaded;
    matrix->scales = columns > 0 ? loaded_vectors : NULL;
    matrix->centers = channels > 0 ? loaded_vectors + columns : NULL;
    matrix->spreads = channels > 0 ? loaded_vectors + columns + channels : NULL;
    return MESH_OK;
}

static mesh_status load_matrix(mesh_backend *backend, mesh_role role, const mesh_tensor *tensor,
                               mesh_matrix_type type, mesh_pool *pool, mesh_matrix *matrix) {
    *matrix = mesh_matrix_for(role, tensor, type, tensor->dtype);
    if (type != MESH_MATRIX_FLOAT) {
        return load_quantized((mesh_cuda_backend *)backend, role, tensor, type, pool, matrix);
    }
    const bool transposed = role == MESH_ROLE_VOCAB;
    const size_t padded = mesh_strip_index(*matrix, 0, mesh_round_up(matrix->outputs, MESH_STRIP));
    return load((mesh_cuda_backend *)backend, tensor, padded * mesh_dtype_size(matrix->dtype),
                (destination){NULL, matrix, transposed}, &matrix->data);
}

static size_t page_bytes_for(const mesh_config *config) {
    if (config->cache_type == MESH_CACHE_I8) {
        return mesh_i8_head_offset(config, config->layers, 0);
    }
    return (config->attended_pages > 0 ? mesh_mean_key_offset : mesh_keys_offset)(config, config->layers, 0) *
           sizeof(float);
}

mesh_status mesh_cuda_open(const mesh_config *config, int device, bool portable, mesh_backend **backend) {
    mesh_cuda_backend *cuda = mesh_allocate(1, sizeof *cuda);
    if (cuda == NULL) {
        return MESH_ERROR_MEMORY;
    }
    cuda->base = (mesh_backend){
        .table = {.close = close_backend, .load_vector = load_vector, .load_matrix = load_matrix},
        .config = *config,
        .exact = true,
        .runs_ahead = true,
        .default_rows = 8448, /* 132 multiprocessors get equal numbers of tiles */
        .default_sequences = 512,
        .logit_rows = 1152, /* whole tiles of 96 rows, and of 128 */
        .page_bytes = page_bytes_for(config),
    };
    cuda->launch.config = *config;
    mesh_cuda_set_stream_calls(&cuda->base.table);
    mesh_cuda_set_queued_calls(&cuda->base.table);
    const mesh_status status = mesh_cuda_attach(cuda, device, portable);
    if (status != MESH_OK) {
        close_backend(&cuda->base);
        return status;
    }
    *backend = &cuda->base;
    return MESH_OK;
}
