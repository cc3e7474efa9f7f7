#include "simd/linear.h"

#include "simd/tasks.h"

typedef struct linear_job {
    const mesh_host_stream *stream;
    const mesh_linear *linear;
    mesh_rows input;
    int panels;
    int block_rows;
    int pieces; /* of each panel */
    int leading_pieces;
} linear_job;

static void finish_block(const linear_job *job, const float *sums, int first_row, int rows,
                         int first_column) {
    const mesh_linear *linear = job->linear;
    const mesh_stream *stream = &job->stream->base;
    const mesh_config *config = &stream->backend->config;
    int columns = mesh_min(MESH_PANEL, linear->weights.outputs - first_column);
    mesh_epilogue epilogue = linear->epilogue;
    if (epilogue == MESH_APPEND) {
        for (int row = 0; row < rows && first_column + columns > config->width; row++) {
            mesh_host_append_columns(stream, linear->layer, first_row + row, first_column, columns,
                                     sums + row * MESH_PANEL);
        }
        columns = first_column < config->width ? columns : 0;
        epilogue = MESH_STORE;
    }
    mesh_rows output = mesh_rows_from(linear->output, first_row);
    output.data += first_column;
    mesh_kernels_of(job->stream)->finish(sums, rows, columns, epilogue, config->activation, output);
}

static void quantize_rows(const void *argument, int task, int worker) {
    (void)worker;
    const linear_job *job = argument;
    const int rows = job->linear->rows;
    for (int row = task * MESH_QUANTIZED_ROWS_PER_TASK;
         row < mesh_min(rows, (task + 1) * MESH_QUANTIZED_ROWS_PER_TASK); row++) {
        job->stream->row_starts[row] =
            mesh_kernels_of(job->stream)
                ->quantize(mesh_rows_from(job->input, row).data, job->linear->weights,
                           job->stream->quantized + row, (size_t)rows);
    }
}

/* Some rows by one panel. */
typedef struct block {
    int panel;
    int first_row;
    int rows;
} block;

static void add_runs(const linear_job *job, block b, int first_run, int runs, float *sums) {
    const mesh_matrix weights = job->linear->weights;
    const void *part = mesh_run_of(weights, b.panel, first_run);
    if (weights.dtype == MESH_Q8) {
        const size_t run_stride = (size_t)job->linear->rows;
        const mesh_q8_kernel *kernel = mesh_host_backend_of(job->stream)->q8_kernel;
        kernel->multiply(
            &(mesh_q8_product){job->stream->quantized + (size_t)first_run * run_stride + (size_t)b.first_row,
                               run_stride, b.rows, part, runs, sums});
        return;
    }
    mesh_kernels_of(job->stream)
        ->multiply(&(mesh_product){
            .input = mesh_rows_from(job->input, b.first_row).data + first_run * MESH_RUN,
            .input_stride = (size_t)job->input.stride,
            .rows = b.rows,
            .panel = part,
            .dtype = weights.dtype,
            .depth = mesh_min(runs * MESH_RUN, weights.inputs - first_run * MESH_RUN),
            .sums = sums,
        });
}

static void start_sums(const linear_job *job, block b, float *sums) {
    const mesh_linear *linear = job->linear;
    for (int row = 0; row < b.rows; row++, sums += MESH_PANEL) {
        if (linear->bias != NULL) {
            memcpy(sums, linear->bias + b.panel * MESH_PANEL, MESH_PANEL * sizeof *sums);
            continue;
        }
        const float start = linear->weights.centers != NULL ? job->stream->row_starts[b.first_row + row] : 0;
        for (int i = 0; i < MESH_PANEL; i++) {
            sums[i] = start;
        }
    }
}

/* One panel of the weights by one block of rows. A worker's next task is usually the next panel, which lies
 * next in memory, by the same rows. */
static void linear_block(const void *argument, int task, int worker) {
    const linear_job *job = argument;
    const int first_row = task / job->panels * job->block_rows;
    const block b = {task % job->panels, first_row, mesh_min(job->block_rows, job->linear->rows - first_row)};
    float *sums = mesh_host_scratch(job->stream, worker);
    start_sums(job, b, sums);
    add_runs(job, b, 0, mesh_divide_up(job->linear->weights.inputs, MESH_RUN), sums);
    finish_block(job, sums, first_row, b.rows, b.panel * MESH_PANEL);
}

/* Some of the runs of one panel. Runs are added in order, so a piece that does not find the earlier ones
 * summed sets its runs aside, and whoever finishes the panel's last piece adds those. */
static void linear_piece(const void *argument, int task, int worker) {
    (void)worker;
    const linear_job *job = argument;
    mesh_split_scratch *split = job->stream->shared_scratch;
    const int runs = mesh_divide_up(job->linear->weights.inputs, MESH_RUN);
    const mesh_piece piece = mesh_piece_of(task, job->panels, job->pieces, job->leading_pieces);
    const block b = {piece.panel, 0, job->linear->rows};
    const int first = runs * piece.index / job->pieces;
    const int end = runs * (piece.index + 1) / job->pieces;
    const int run_floats = b.rows * MESH_PANEL;
    float *sums = (float *)split->chains + b.panel * runs * run_floats; /* in the place of run 0 */
    atomic_int *summed = &split->panels[b.panel].parts_summed;
    if (first == 0) {
        start_sums(job, b, sums);
    }
    if (atomic_load(summed) == first) {
        add_runs(job, b, first, end - first, sums);
        atomic_store_explicit(summed, end, memory_order_release);
    } else {
        for (int run = first; run < end; run++) {
            memset(sums + run * run_floats, 0, (size_t)run_floats * sizeof *sums);
            add_runs(job, b, run, 1, sums + run * run_floats);
        }
    }
    if (!mesh_finish_piece(split, b.panel, job->pieces)) {
        return;
    }
    for (int run = atomic_exchange(summed, 0); run < runs; run++) {
        mesh_kernels_of(job->stream)
            ->finish(sums + run * run_floats, b.rows, MESH_PANEL, MESH_ADD, MESH_RELU,
                     (mesh_rows){sums, MESH_PANEL, MESH_PANEL});
    }
    finish_block(job, sums, 0, b.rows, b.panel * MESH_PANEL);
}

static void multiply(mesh_host_stream *host, const mesh_linear *linear) {
    const int panels = mesh_divide_up(linear->weights.outputs, MESH_PANEL);
    const int threads = mesh_pool_size(host->pool);
    const int pieces =
        mesh_choose_pieces(linear->rows, panels, mesh_divide_up(linear->weights.inputs, MESH_RUN), threads);
    const linear_job job = {host,
                            linear,
                            mesh_host_normed_input(host, linear),
                            panels,
                            mesh_choose_block_rows(linear->rows, MESH_TILE_ROWS, panels, threads),
                            pieces,
                            mesh_choose_leading_pieces(linear->rows, panels, pieces, threads)};
    if (linear->weights.dtype == MESH_Q8) {
        mesh_pool_run(host->pool, mesh_divide_up(linear->rows, MESH_QUANTIZED_ROWS_PER_TASK), quantize_rows,
                      &job);
    }
    mesh_expect_upcoming(host, linear);
    if (job.pieces > 1) {
        mesh_pool_run(host->pool, panels * job.pieces, linear_piece, &job);
    } else {
        mesh_pool_run(host->pool, panels * mesh_divide_up(linear->rows, job.block_rows), linear_block, &job);
    }
}

/* A key's components lie a cache line apart, so storing one costs as much as reading its page. Where it can,
 * attention therefore appends, once it has fetched that page anyway. */
void mesh_cpu_linear(mesh_stream *stream, const mesh_linear *linear) {
    mesh_host_stream *host = (mesh_host_stream *)stream;
    host->attention_appends = linear->epilogue == MESH_APPEND && linear->transient &&
                              host->spans_stand_alone && stream->backend->config.attended_pages == 0;
    mesh_linear product = *linear;
    product.epilogue = host->attention_appends ? MESH_STORE : linear->epilogue;
    multiply(host, &product);
}
