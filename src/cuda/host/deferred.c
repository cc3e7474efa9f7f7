/* Which calls the persistent kernel can run together. It has no barrier between its operations, so it relies
 * on how they are wired. Everything that it assumes of them is checked here. */
#include "cuda/host/device.h"

/* The persistent kernel has no barrier between writing the cache and reading it, and passes new keys only
 * within a sequence. */
static bool waits_for(const mesh_batch *batch, mesh_span reader, mesh_span writer) {
    return reader.page_table != writer.page_table && mesh_reads_page_of(batch, reader, writer);
}

bool mesh_cuda_may_defer(const mesh_launch *launch, const mesh_batch *batch) {
    /* Measured on Hopper: as a graph, `i8`'s tensor cores decode three sequences or more in less time. */
    const bool graph_is_faster =
        launch->config.matrix_type == MESH_MATRIX_I8 && batch->row_count > 2 && mesh_cuda_decodes(batch);
    if (batch->row_count > launch->deferred_rows || batch->stepwise || graph_is_faster) {
        return false;
    }
    for (int reader = 0; reader < batch->span_count; reader++) {
        for (int writer = 0; writer < batch->span_count; writer++) {
            if (waits_for(batch, batch->spans[reader], batch->spans[writer])) {
                return false;
            }
        }
    }
    return batch->row_count > 0;
}

static mesh_rows input_of(const mesh_deferred_call *call) {
    return call->is_attention ? call->attention.qkv : call->linear.input;
}

static mesh_rows output_of(const mesh_deferred_call *call) {
    return call->is_attention ? call->attention.output : call->linear.output;
}

static int rows_of(const mesh_device_batch *batch, const mesh_deferred_call *call) {
    return !call->is_attention               ? call->linear.rows
           : call->attention.logit_rows_only ? batch->logit_request_count
                                             : batch->row_count;
}

/* Its shared memory is sized for the model's own matrices, and it multiplies by centers only after a norm.
 * Under `i8` it gives a row one scale exactly when it runs the norm itself. */
static bool has_shape_for(const mesh_launch *launch, const mesh_linear *linear) {
    const mesh_config *config = &launch->config;
    const mesh_matrix *weights = &linear->weights;
    const bool fits =
        linear->norm.gain != NULL
            ? weights->inputs == config->width
            : weights->inputs <= mesh_max(config->width, config->inner_width) && weights->centers == NULL;
    const bool scales_as_assumed =
        weights->dtype != MESH_I8 || linear->normalized == (linear->norm.gain != NULL);
    return linear->rows > 0 && linear->rows <= launch->batch.row_count && fits && scales_as_assumed;
}

/* An operation reads its input from the mailbox of the one before it. Attention takes the newest key and
 * value from there too, since the cache may not have them yet. Nothing follows the vocabulary, which
 * reads its shared memory to the last. */
static bool follows(const mesh_deferred_call *call, const mesh_deferred_call *before) {
    const bool appended = !before->is_attention && before->linear.epilogue == MESH_APPEND;
    const bool had_centers = !before->is_attention && before->linear.weights.centers != NULL;
    return !had_centers && input_of(call).data == output_of(before).data &&
           input_of(call).width == output_of(before).width && call->is_attention == appended &&
           (!appended || call->attention.layer == before->linear.layer);
}

/* Blocks are not ordered among themselves, so only one of them may write, or add to, any one output. All
 * linear operations give a column to the same block, but attention has its own way. One launch also has one
 * arithmetic. */
static bool agrees(const mesh_deferred_call *call, const mesh_deferred_call *earlier) {
    if (call->is_attention != earlier->is_attention) {
        return output_of(call).data != output_of(earlier).data;
    }
    if (call->is_attention) {
        return call->attention.layer != earlier->attention.layer;
    }
    const mesh_dtype dtype = call->linear.weights.dtype, earlier_dtype = earlier->linear.weights.dtype;
    return dtype == earlier_dtype || (mesh_is_float(dtype) && mesh_is_float(earlier_dtype));
}

/* Room for as many of the forward pass's calls as one launch holds. With less, it would take more launches.
 */
int mesh_cuda_mailbox_floats(const mesh_config *config) {
    enum {
        CALLS_PER_LAYER = 5
    };
    const int layer_floats = mesh_outbox_floats(3 * config->width) + 3 * mesh_outbox_floats(config->width) +
                             mesh_outbox_floats(config->inner_width) + mesh_parts_box_floats(config);
    return mesh_min(config->layers, mesh_divide_up(MESH_MAX_DEFERRED_CALLS, CALLS_PER_LAYER)) * layer_floats;
}

bool mesh_cuda_defer(mesh_deferred *deferred, const mesh_launch *launch, const mesh_deferred_call *call) {
    const int count = deferred->count;
    const int inbox = count > 0 ? deferred->inbox_floats : 0;
    const int inbox_floats = count > 0 ? inbox + mesh_outbox_floats(input_of(call).width) : 0;
    const int parts_floats = (count > 0 ? deferred->parts_floats : 0) +
                             (call->is_attention ? mesh_parts_box_floats(&launch->config) : 0);
    const mesh_device_batch *batch = &launch->batch;
    const int rows = rows_of(batch, call);
    bool accepted =
        batch->defers && count < MESH_MAX_DEFERRED_CALLS &&
        inbox_floats + parts_floats <= launch->mailbox_floats &&
        (call->is_attention ? rows == batch->row_count : has_shape_for(launch, &call->linear)) &&
        (count > 0 ? rows == deferred->calls[0].linear.rows && follows(call, &deferred->calls[count - 1])
                   : !call->is_attention);
    for (int i = 0; accepted && i < count; i++) {
        accepted = agrees(call, &deferred->calls[i]);
    }
    if (accepted) {
        deferred->calls[count] = *call;
        deferred->calls[count].inbox = inbox;
        deferred->calls[count].parts_box = parts_floats;
        deferred->inbox_floats = inbox_floats;
        deferred->parts_floats = parts_floats;
        deferred->count++;
    }
    return accepted;
}
