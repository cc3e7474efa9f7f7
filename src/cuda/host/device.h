/* The inside of the `cuda` backend. */
#ifndef MESH_CUDA_HOST_DEVICE_H
#define MESH_CUDA_HOST_DEVICE_H

#include "cuda/kernels.h"

/* Device allocations that are freed together. Start from {0}. */
typedef struct mesh_device_memory {
    void **blocks;
    size_t count;
    size_t capacity;
} mesh_device_memory;

typedef struct mesh_cuda_backend {
    mesh_backend base;
    const mesh_cuda_kernels *kernels;
    mesh_launch launch; /* what all streams' launches start from; its own stream is for loading */
    mesh_device_memory memory;
    float *piece; /* of a matrix that is being loaded */
    void *context;
    int (*get_context)(void **context);
    int (*set_context)(void *context);
} mesh_cuda_backend;

enum {
    MESH_MAX_RECORDED_ROWS = 128, /* a decoding step of up to so many rows is recorded as a graph */
    MESH_MAX_RECORDINGS = 2 * MESH_MAX_RECORDED_ROWS
};

/* All that a step's launches depend on, besides the stream itself. */
typedef struct mesh_recording_key {
    const void *weights;
    mesh_device_batch batch;
} mesh_recording_key;

typedef struct mesh_recording {
    mesh_recording_key key;
    cudaGraphExec_t graph; /* NULL until the key has come up twice */
} mesh_recording;

typedef struct mesh_recordings {
    mesh_recording all[MESH_MAX_RECORDINGS];
    int count;
} mesh_recordings;

/* What one of the two pending steps owns. */
typedef struct mesh_cuda_slot {
    char *staged; /* the batch, in pinned memory */
    char *uploaded;
    mesh_answer *answers; /* pinned; the device writes them in place */
    cudaEvent_t arrived;
    cudaEvent_t finished;
    mesh_step_trace trace;
    mesh_recordings recordings;
} mesh_cuda_slot;

typedef struct mesh_cuda_stream {
    mesh_stream base;
    mesh_launch launch;
    cudaStream_t upload_stream; /* so that a batch arrives while the step before it runs */
    mesh_device_memory memory;
    mesh_cuda_slot slots[2];
    mesh_recording *recording; /* while one is being made */
    mesh_deferred deferred;
    uint64_t clock_offset; /* from the device's clock to the host's */
    char *spare_pages;
    size_t spare_page_count;
    size_t page_count;
    cudaError_t failure; /* the first since the last `wait` */
    const char *failed_action;
} mesh_cuda_stream;

static inline const mesh_cuda_backend *mesh_cuda_backend_of(const mesh_stream *stream) {
    return (const mesh_cuda_backend *)stream->backend;
}

/* device.c */

/* Turns a CUDA result into a status. `action` completes "the GPU failed to ...". */
mesh_status mesh_cuda_status(cudaError_t error, const char *action);

/* Picks the device and the kernels, and fills in what the backend knows of them. */
mesh_status mesh_cuda_attach(mesh_cuda_backend *backend, int device, bool portable);

/* CUDA's current device is a setting of the thread, which the host may be using too. Every call into CUDA
 * lies between these two. */
void *mesh_cuda_enter(const mesh_cuda_backend *backend);
void mesh_cuda_leave(const mesh_cuda_backend *backend, void *host_context);

/* Zeroed, in the order of `stream`. */
mesh_status mesh_cuda_allocate(mesh_device_memory *memory, cudaStream_t stream, size_t size, void *pointer);
void mesh_cuda_release(mesh_device_memory *memory);

/* batch.c */

size_t mesh_cuda_batch_capacity(const mesh_config *config, mesh_batch_limits limits);

/* Lays the batch out in the slot's staging memory, describes its copy on the device, and returns its size.
 * In a decoding step, where every array starts depends only on the number of rows. */
size_t mesh_cuda_stage_batch(const mesh_launch *launch, const mesh_batch *batch, const mesh_cuda_slot *slot,
                             mesh_device_batch *staged);

/* trace.c */

mesh_status mesh_cuda_open_trace(mesh_cuda_stream *stream, mesh_batch_limits limits, mesh_step_trace *trace);
void mesh_cuda_close_trace(mesh_step_trace *trace);
/* Queues the copy of a step's stamps to the host. */
cudaError_t mesh_cuda_fetch_trace(const mesh_step_trace *trace, cudaStream_t stream);
void mesh_cuda_collect_trace(mesh_cuda_stream *stream, const mesh_step_trace *step);

/* Whether each row is the next token of another sequence. */
static inline bool mesh_cuda_decodes(const mesh_batch *batch) {
    return batch->span_count == batch->row_count && batch->logit_request_count == batch->row_count;
}

/* deferred.c */

/* Whether the batch's calls may wait for the persistent kernel. */
bool mesh_cuda_may_defer(const mesh_launch *launch, const mesh_batch *batch);
/* What a row of the longest launch of a forward pass takes of a set of mailboxes. */
int mesh_cuda_mailbox_floats(const mesh_config *config);
/* Adds `call` if the persistent kernel can run it after the calls that wait, and says whether it did. */
bool mesh_cuda_defer(mesh_deferred *deferred, const mesh_launch *launch, const mesh_deferred_call *call);

/* recording.c */

/* The recording that a step is to replay, or to make if it has no graph yet. NULL if the step is to run as it
 * is. */
mesh_recording *mesh_cuda_recording_for(mesh_recordings *recordings, const mesh_batch *batch,
                                        mesh_recording_key key);
/* Ends the capture on `stream`. If it is `whole`, makes the recording's graph of it. Returns whether there is
 * one. */
bool mesh_cuda_finish_recording(mesh_recording *recording, cudaStream_t stream, bool whole);
void mesh_cuda_close_recordings(mesh_recordings *recordings);

/* Each fills in its own part of the table. */

void mesh_cuda_set_stream_calls(mesh_backend_table *table); /* stream.c */
void mesh_cuda_set_queued_calls(mesh_backend_table *table); /* calls.c */

#endif
