/* The table's calls that queue work on the GPU. All go through QUEUE, which keeps them in order. */
#include "cuda/host/device.h"

static mesh_cuda_stream *cuda_of(mesh_stream *stream) {
    return (mesh_cuda_stream *)stream;
}

static mesh_launch *launch_of(mesh_stream *stream) {
    return &cuda_of(stream)->launch;
}

static const mesh_cuda_kernels *kernels_of(const mesh_stream *stream) {
    return mesh_cuda_backend_of(stream)->kernels;
}

static void note(mesh_cuda_stream *cuda, cudaError_t error, const char *action) {
    if (cuda->failure == cudaSuccess && error != cudaSuccess) {
        cuda->failure = error;
        cuda->failed_action = action;
    }
}

static int traced_kernels(const mesh_launch *launch) {
    return launch->trace != NULL ? launch->trace->count : 0;
}

/* A GPU that is shared or partitioned may refuse a launch whose blocks must run together. If that is what
 * `error` says, this forgets the launch, and the trace's kernels from `traced` on. */
static bool forget_if_refused(mesh_launch *launch, cudaError_t error, int traced) {
    if (error != cudaErrorCooperativeLaunchTooLarge && error != cudaErrorInvalidClusterSize &&
        error != cudaErrorLaunchOutOfResources && error != cudaErrorNotSupported) {
        return false;
    }
    cudaGetLastError();
    if (launch->trace != NULL) {
        launch->trace->count = traced;
    }
    return true;
}

static cudaError_t launch_deferred(mesh_stream *stream) {
    const mesh_cuda_kernels *kernels = kernels_of(stream);
    const mesh_deferred *deferred = &cuda_of(stream)->deferred;
    mesh_launch *launch = launch_of(stream);
    const int traced = traced_kernels(launch);
    cudaError_t error = kernels->run_deferred(launch, deferred);
    if (!forget_if_refused(launch, error, traced)) {
        return error;
    }
    launch->deferred_rows = 0;
    launch->batch.defers = false;
    error = cudaSuccess;
    for (int i = 0; i < deferred->count && error == cudaSuccess; i++) {
        const mesh_deferred_call *call = &deferred->calls[i];
        error = call->is_attention ? kernels->attention(launch, &call->attention)
                                   : kernels->linear(launch, &call->linear);
    }
    return error;
}

/* Makes the stream's device current, and launches the calls that were deferred. */
static void *enter_and_flush(mesh_stream *stream) {
    mesh_cuda_stream *cuda = cuda_of(stream);
    void *host_context = mesh_cuda_enter(mesh_cuda_backend_of(stream));
    if (cuda->deferred.count > 0) {
        note(cuda, launch_deferred(stream), "run the persistent kernel");
        cuda->deferred.count = 0;
    }
    return host_context;
}

/* Makes a CUDA call after all of the stream's earlier ones, and keeps its failure. */
#define QUEUE(stream, action, call)                                                                          \
    do {                                                                                                     \
        void *host_context = enter_and_flush(stream);                                                        \
        note(cuda_of(stream), (call), (action));                                                             \
        mesh_cuda_leave(mesh_cuda_backend_of(stream), host_context);                                         \
    } while (0)

/* Returns false if the call must be launched by itself. One that cannot follow the calls that wait may still
 * be the first of another launch. */
static bool defer(mesh_stream *stream, mesh_deferred_call call) {
    mesh_cuda_stream *cuda = cuda_of(stream);
    if (stream->trace != NULL) {
        call.operation = stream->trace->operation;
        call.layer = stream->trace->layer;
    }
    if (mesh_cuda_defer(&cuda->deferred, &cuda->launch, &call)) {
        return true;
    }
    if (cuda->deferred.count == 0) {
        return false;
    }
    mesh_cuda_leave(mesh_cuda_backend_of(stream), enter_and_flush(stream));
    return mesh_cuda_defer(&cuda->deferred, &cuda->launch, &call);
}

static void copy_page(mesh_stream *stream, const void *from, void *to) {
    QUEUE(stream, "copy a cache page",
          cudaMemcpyAsync(to, from, stream->backend->page_bytes, cudaMemcpyDeviceToDevice,
                          launch_of(stream)->stream));
}

static void copy_rows(mesh_stream *stream, mesh_rows from, mesh_rows to, int count) {
    if (count > 0) {
        QUEUE(stream, "copy rows",
              cudaMemcpy2DAsync(to.data, (size_t)to.stride * sizeof(float), from.data,
                                (size_t)from.stride * sizeof(float), (size_t)from.width * sizeof(float),
                                (size_t)count, cudaMemcpyDefault, launch_of(stream)->stream));
        QUEUE(stream, "run an operation", cudaStreamSynchronize(launch_of(stream)->stream));
    }
}

static mesh_status download(mesh_stream *stream, mesh_rows rows, mesh_rows host, int count) {
    copy_rows(stream, rows, host, count);
    return mesh_cuda_status(cuda_of(stream)->failure, cuda_of(stream)->failed_action);
}

static bool begin(mesh_stream *stream, const mesh_batch *batch, const void *weights) {
    mesh_cuda_stream *cuda = cuda_of(stream);
    mesh_cuda_slot *slot = &cuda->slots[batch->slot];
    cudaStream_t queue = cuda->launch.stream;
    void *host_context = enter_and_flush(stream);
    stream->batch = batch;
    const size_t size = mesh_cuda_stage_batch(&cuda->launch, batch, slot, &cuda->launch.batch);
    cuda->launch.trace = stream->trace != NULL ? &slot->trace : NULL;
    cuda->launch.quantized_output = NULL;
    slot->trace.count = 0;
    const mesh_recording_key key = {weights, cuda->launch.batch};
    mesh_recording *recording =
        stream->trace == NULL ? mesh_cuda_recording_for(&slot->recordings, batch, key) : NULL;
    const bool replays = recording != NULL && recording->graph != NULL;

    note(cuda,
         cudaMemcpyAsync(slot->uploaded, slot->staged, size, cudaMemcpyHostToDevice, cuda->upload_stream),
         "receive a batch");
    note(cuda, cudaEventRecord(slot->arrived, cuda->upload_stream), "receive a batch");
    note(cuda, cudaStreamWaitEvent(queue, slot->arrived, 0), "receive a batch");
    if (replays) {
        note(cuda, cudaGraphLaunch(recording->graph, queue), "replay a step");
    } else if (recording != NULL && cuda->failure == cudaSuccess) {
        note(cuda, cudaStreamBeginCapture(queue, cudaStreamCaptureModeRelaxed), "record a step");
        cuda->recording = recording;
    }
    mesh_cuda_leave(mesh_cuda_backend_of(stream), host_context);
    return replays;
}

/* Launches the graph of the calls since `begin`, or returns false. A recording is lost when another thread
 * synchronizes the device meanwhile. Its failures are dropped with it: a real one will come again. */
static bool launch_recording(mesh_stream *stream) {
    mesh_cuda_stream *cuda = cuda_of(stream);
    void *host_context = enter_and_flush(stream);
    const bool recorded =
        mesh_cuda_finish_recording(cuda->recording, cuda->launch.stream, cuda->failure == cudaSuccess);
    cuda->failure = cudaSuccess;
    if (recorded) {
        note(cuda, cudaGraphLaunch(cuda->recording->graph, cuda->launch.stream), "replay a step");
    }
    cuda->recording = NULL;
    cuda->launch.quantized_output = NULL;
    mesh_cuda_leave(mesh_cuda_backend_of(stream), host_context);
    return recorded;
}

static bool end(mesh_stream *stream) {
    mesh_cuda_stream *cuda = cuda_of(stream);
    cudaStream_t queue = cuda->launch.stream;
    if (cuda->recording != NULL && !launch_recording(stream)) {
        return false;
    }
    if (stream->trace != NULL) {
        QUEUE(stream, "return a trace", mesh_cuda_fetch_trace(cuda->launch.trace, queue));
    }
    QUEUE(stream, "queue a step", cudaEventRecord(cuda->slots[stream->batch->slot].finished, queue));
    return true;
}

static mesh_status wait_for_step(mesh_stream *stream, int slot, const mesh_answer **answers) {
    mesh_cuda_stream *cuda = cuda_of(stream);
    QUEUE(stream, "run a step", cudaEventSynchronize(cuda->slots[slot].finished));
    *answers = cuda->slots[slot].answers;
    if (cuda->failure != cudaSuccess) {
        /* The caller gives up both steps, and may reuse their slots. */
        QUEUE(stream, "run a step", cudaStreamSynchronize(cuda->launch.stream));
    } else if (stream->trace != NULL) {
        mesh_cuda_collect_trace(cuda, &cuda->slots[slot].trace);
    }
    const mesh_status status = mesh_cuda_status(cuda->failure, cuda->failed_action);
    cuda->failure = cudaSuccess;
    return status;
}

static void embed(mesh_stream *stream, mesh_matrix tokens, const float *positions, mesh_rows output) {
    QUEUE(stream, "embed tokens", kernels_of(stream)->embed(launch_of(stream), tokens, positions, output));
}

static void run_norm(mesh_stream *stream, mesh_norm norm, mesh_rows input, mesh_rows output, int rows) {
    QUEUE(stream, "run a norm", kernels_of(stream)->norm(launch_of(stream), norm, input, output, rows));
}

static void run_linear(mesh_stream *stream, const mesh_linear *linear) {
    if (!defer(stream, (mesh_deferred_call){.linear = *linear})) {
        QUEUE(stream, "run a linear layer", kernels_of(stream)->linear(launch_of(stream), linear));
    }
}

static void append(mesh_stream *stream, mesh_rows qkv, int layer) {
    QUEUE(stream, "write to the cache", kernels_of(stream)->append(launch_of(stream), qkv, layer));
}

static void average_keys(mesh_stream *stream, int layer) {
    QUEUE(stream, "average keys", kernels_of(stream)->average_keys(launch_of(stream), layer));
}

static void run_attention(mesh_stream *stream, const mesh_attention *attention) {
    if (!defer(stream, (mesh_deferred_call){.is_attention = true, .attention = *attention})) {
        QUEUE(stream, "run attention", kernels_of(stream)->attention(launch_of(stream), attention));
    }
}

static void gather(mesh_stream *stream, mesh_rows input, mesh_rows output) {
    QUEUE(stream, "gather rows", kernels_of(stream)->gather(launch_of(stream), input, output));
}

static cudaError_t launch_reduce(mesh_stream *stream, mesh_rows logits, int first_request, int count) {
    mesh_launch *launch = launch_of(stream);
    const int traced = traced_kernels(launch);
    const cudaError_t error = kernels_of(stream)->reduce(launch, logits, first_request, count);
    if (!forget_if_refused(launch, error, traced)) {
        return error;
    }
    launch->has_clusters = false;
    return kernels_of(stream)->reduce(launch, logits, first_request, count);
}

static void reduce(mesh_stream *stream, mesh_rows logits, int first_request, int count) {
    QUEUE(stream, "reduce logits", launch_reduce(stream, logits, first_request, count));
}

static bool vocab_and_reduce(mesh_stream *stream, const mesh_linear *projection) {
    enum {
        FEWEST_ROWS = 64 /* with fewer, reading the weights twice costs more than storing the logits */
    };
    const mesh_launch *launch = launch_of(stream);
    const bool sums_two_subsets = launch->batch.finds_intervals && launch->batch.token_class != NULL;
    if (projection->weights.dtype != MESH_I8 || !launch->has_wgmma || !launch->batch.only_scores ||
        sums_two_subsets || projection->rows < FEWEST_ROWS) {
        return false;
    }
    QUEUE(stream, "score tokens", kernels_of(stream)->vocab_and_reduce(launch, projection));
    return true;
}

void mesh_cuda_set_queued_calls(mesh_backend_table *table) {
    table->copy_page = copy_page;
    table->upload = copy_rows;
    table->download = download;
    table->begin = begin;
    table->embed = embed;
    table->norm = run_norm;
    table->linear = run_linear;
    table->append = append;
    table->average_keys = average_keys;
    table->attention = run_attention;
    table->gather = gather;
    table->vocab = run_linear;
    table->reduce = reduce;
    table->vocab_and_reduce = vocab_and_reduce;
    table->end = end;
    table->wait = wait_for_step;
}
