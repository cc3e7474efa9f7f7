/* The boundary between the backend, in C, and the kernels, in CUDA C++.
 *
 * The kernels are compiled twice. The native set uses asynchronous copies, and on Hopper and later clusters
 * and overlapping launches. The portable set is compiled for sm_75, and runs on every later GPU as PTX. */
#ifndef MESH_CUDA_KERNELS_H
#define MESH_CUDA_KERNELS_H

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "cuda/i8_layout.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MESH_MAX_DEFERRED_CALLS = 64,
    MESH_MAX_DEFERRED_ROWS = 8,
    MESH_PART_FLOATS = MESH_RUN + 2, /* the result of one page of one head: oP, mP and lP */
    MESH_SPLIT_ROWS = 16             /* up to so many attending rows spread their pages over several blocks */
};

/* A batch's description is part of a recording's key, which is compared byte by byte. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

/* The work of one attention call: single rows, and tiles of consecutive rows in one page. */
typedef struct mesh_attention_work {
    const mesh_attending *rows;
    const mesh_attending *tiles;
    int row_count;
    int tile_count;
} mesh_attention_work;

/* A batch, in device memory. Launches depend on this description, and never on what its arrays hold. */
typedef struct mesh_device_batch {
    mesh_row *rows; /* `embed` replaces negative tokens */
    const mesh_logit_request *logit_requests;
    void *const *pages;
    const int32_t *history; /* adjustments are counted from here too */
    const uint8_t *token_class;
    mesh_answer *answers;             /* in the host's memory */
    mesh_attention_work attention[2]; /* for all rows, and for those that need logits */
    int row_count;
    int logit_request_count;
    int tile_rows;    /* of attention: 64 if there are many rows */
    short defers;     /* whether calls may wait for the persistent kernel */
    bool only_scores; /* whether every logit request scores a given token, and asks for no list or sample */
    bool finds_intervals; /* whether any does */
} mesh_device_batch;

#pragma GCC diagnostic pop

typedef enum mesh_region {
    MESH_REGION_NONE,
    MESH_REGION_WAIT,
    MESH_REGION_LOAD,
    MESH_REGION_COMPUTE,
    MESH_REGION_STORE
} mesh_region;

enum {
    MESH_REGION_BITS = 3,
    MESH_MAX_WARPS = 32,
    MESH_MARKS = 32, /* of one warp in one kernel; later ones are dropped */
#ifdef MESH_TRACE_REGIONS
    MESH_TRACED_BLOCKS = MESH_TRACE_BLOCK_COUNT
#endif
};

/* When one kernel ran, by the device's clock. It starts as zeros. */
typedef struct mesh_stamps {
    unsigned long long inverted_start;
    unsigned long long end;
#ifdef MESH_TRACE_REGIONS
    unsigned long long marks[MESH_TRACED_BLOCKS][MESH_MAX_WARPS][MESH_MARKS]; /* a time, and a region */
#endif
} mesh_stamps;

typedef mesh_stamps *mesh_probe; /* NULL unless the step is traced */

/* The kernels of one step. */
typedef struct mesh_step_trace {
    mesh_trace_event *labels;
    mesh_stamps *on_device;
    mesh_stamps *on_host;
    int count;
    int capacity;
} mesh_step_trace;

/* A call that waits to be run by the persistent kernel. */
typedef struct mesh_deferred_call {
    mesh_linear linear;
    mesh_attention attention;
    const char *operation; /* for a trace, like `layer` */
    int layer;
    bool is_attention;
    /* Where its mailboxes lie in a set, in floats for each row. The call before it posts to its inbox, which
     * is counted from the set's start. Attention's box for parts, which its readers empty, is counted from
     * the end. */
    int inbox;
    int parts_box;
} mesh_deferred_call;

/* Calls that wait to be launched together, as the persistent kernel. */
typedef struct mesh_deferred {
    mesh_deferred_call calls[MESH_MAX_DEFERRED_CALLS];
    int count;
    int inbox_floats; /* what they take of a set for each row, like `parts_floats` */
    int parts_floats;
} mesh_deferred;

/* What each launch of the persistent kernel leaves for the next. It starts as zeros. */
typedef struct mesh_mailbox_turns {
    unsigned long long blocks_started;
    int used_floats[2]; /* of each set of mailboxes */
} mesh_mailbox_turns;

/* What a launch needs to know. The scratch space belongs to one stream. */
typedef struct mesh_launch {
    cudaStream_t stream;
    mesh_config config;
    int multiprocessors;
    int shared_bytes; /* the most that a block may have */
    bool hopper;      /* overlapping launches and the persistent kernel may be used */
    bool has_clusters;
    bool has_wgmma;                                        /* which only Hopper itself has */
    __typeof__(cuTensorMapEncodeTiled) *encode_tensor_map; /* the driver's; set with `hopper` */
    int forced_tile; /* for tests and tuning: 1 + the index of the tile for all products; 0: choose */
    mesh_device_batch batch;
    const mesh_trace *announced; /* NULL, like `trace`, unless steps are traced */
    mesh_step_trace *trace;

    mesh_rows normed;
    mesh_q8_rows quantized;
    mesh_i8_scratch i8;
    /* The transient rows that the latest call left only in `i8`, quantized; NULL if there are none. */
    const float *quantized_output;
    uint32_t *chosen_pages; /* under sparse attention: [row][head][page], a bit each */
    int32_t *choices;       /* [logit request], of the latest step */
    uint32_t *seen_tokens;  /* [logit row][vocabulary], a bit each */
    float *page_parts;      /* [MESH_SPLIT_ROWS][head][page][head size + 2] */
    unsigned *parts_done;   /* [MESH_SPLIT_ROWS][head], zero between launches */
    int deferred_rows;      /* the most that the persistent kernel takes; 0 if there is none */
    int mailbox_floats;     /* that a set has for each of those rows */
    float *mailboxes;       /* two sets; at first, every bit is set */
    mesh_mailbox_turns *mailbox_turns;
} mesh_launch;

/* The functions that test_cuda sweeps. */
typedef enum mesh_function {
    MESH_FUNCTION_EXP,
    MESH_FUNCTION_GELU_TANH,
    MESH_FUNCTION_GELU_TANH_IN_QUADS,
    MESH_FUNCTION_GELU_ERF,
    MESH_FUNCTION_LOG
} mesh_function;

/* Each queues what the backend table's call of that name describes. */
typedef struct mesh_cuda_kernels {
    /* Once for each backend. Fails if the set has no code for the current device. */
    cudaError_t (*prepare)(int shared_bytes);
    /* Puts `rows` of a tensor, from `first_row` on, into their places in a zeroed matrix. */
    cudaError_t (*pack)(cudaStream_t stream, const float *values, int first_row, int rows, bool transposed,
                        mesh_matrix matrix);
    cudaError_t (*embed)(const mesh_launch *launch, mesh_matrix tokens, const float *positions,
                         mesh_rows output);
    cudaError_t (*norm)(const mesh_launch *launch, mesh_norm norm, mesh_rows input, mesh_rows output,
                        int rows);
    cudaError_t (*linear)(mesh_launch *launch, const mesh_linear *linear);
    cudaError_t (*append)(const mesh_launch *launch, mesh_rows qkv, int layer);
    cudaError_t (*average_keys)(const mesh_launch *launch, int layer);
    cudaError_t (*attention)(mesh_launch *launch, const mesh_attention *attention);
    cudaError_t (*gather)(const mesh_launch *launch, mesh_rows input, mesh_rows output);
    cudaError_t (*reduce)(const mesh_launch *launch, mesh_rows logits, int first_request, int count);
    /* Only for MESH_I8 weights, with wgmma, in a batch that only scores. */
    cudaError_t (*vocab_and_reduce)(const mesh_launch *launch, const mesh_linear *projection);

    /* The most rows that the persistent kernel takes on this device and this model's shape, or 0. */
    int (*deferred_rows)(const mesh_launch *launch);
    /* Runs calls that mesh_cuda_defer has accepted, as one launch of the persistent kernel. */
    cudaError_t (*run_deferred)(const mesh_launch *launch, const mesh_deferred *deferred);

    /* NULL past the last tile. A tile that needs more than `shared_bytes` cannot be forced. */
    const char *(*describe_tile)(int index, int *shared_bytes);
    /* Applies a function to `count` floats, whose bit patterns rise from `first_bits`. */
    cudaError_t (*sweep)(cudaStream_t stream, mesh_function function, uint32_t first_bits, int count,
                         float *output);
} mesh_cuda_kernels;

extern const mesh_cuda_kernels mesh_native_kernels;
extern const mesh_cuda_kernels mesh_portable_kernels;

/* What a deferred call takes of a set of mailboxes for each row: a float for each output, and for attention
 * the results of each head's pages. */
MESH_SCALAR int mesh_outbox_floats(int outputs) {
    return mesh_round_up(outputs, MESH_RUN);
}

MESH_SCALAR int mesh_parts_box_floats(const mesh_config *config) {
    return mesh_round_up(config->heads * mesh_divide_up(config->context_length, MESH_PAGE) * MESH_PART_FLOATS,
                         MESH_RUN / 2);
}

#ifdef __cplusplus
}
#endif

#endif
