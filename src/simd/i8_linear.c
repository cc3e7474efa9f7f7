/* Linear layers in the `i8` arithmetic. Values are quantized where they are made, while they are in the
 * first-level cache: after a norm, after the activation, and on their way to the KV cache. */
#include "simd/i8.h"
#include "simd/tasks.h"

typedef struct i8_job {
    const mesh_host_stream *stream;
    const mesh_kernels *kernels;
    const mesh_i8_kernel *product_kernel;
    const mesh_linear *linear;
    bool grouped;
    bool appends;          /* each panel is one head, and goes straight to the cache */
    bool quantizes_output; /* a task takes a group's two panels, and leaves them in `i8_outputs` */
    int runs;
    int panels;
    int strips; /* the panels, or pairs of them, that tasks take */
    int block_rows;
    int pieces; /* of each panel */
} i8_job;

/* Some rows by one panel. */
typedef struct block {
    int panel;
    int first_row;
    int rows;
} block;

static void quantize_rows(const void *argument, int task, int worker) {
    const i8_job *job = argument;
    const mesh_linear *linear = job->linear;
    const size_t padded_size = (size_t)job->runs * MESH_RUN * sizeof(float);
    float *values = mesh_host_scratch(job->stream, worker);
    const int end = mesh_min(linear->rows, (task + 1) * MESH_QUANTIZED_ROWS_PER_TASK);
    for (int row = task * MESH_QUANTIZED_ROWS_PER_TASK; row < end; row++) {
        const float *input = mesh_rows_from(linear->input, row).data;
        if (linear->norm.gain != NULL) {
            memset(values + (job->runs - 1) * MESH_RUN, 0, MESH_RUN * sizeof *values);
            job->kernels->norm(input, linear->input.width, linear->norm,
                               job->stream->base.backend->config.epsilon, values);
        } else {
            memcpy(values, input, padded_size);
        }
        job->kernels->quantize_i8_row(values, linear->weights, job->grouped,
                                      mesh_i8_rows_from(job->stream->i8_inputs, row),
                                      &job->stream->row_starts[row]);
    }
}

/* A worker's next task is usually the next panel, which lies next in memory. Many rows leave time to fetch
 * all of it. */
static mesh_i8_product product_of(const i8_job *job, block b, int first_run, int runs, float *sums) {
    const mesh_i8_block *blocks = mesh_run_of(job->linear->weights, b.panel, first_run);
    return (mesh_i8_product){
        .inputs = mesh_i8_runs_from(mesh_i8_rows_from(job->stream->i8_inputs, b.first_row), first_run,
                                    job->grouped),
        .rows = b.rows,
        .blocks = blocks,
        .runs = runs,
        .grouped = job->grouped,
        .sums = sums,
        .ahead = blocks + (b.rows <= MESH_TILE_ROWS ? 1 : runs),
    };
}

/* Turns sums into outputs, in place. */
static void complete_sums(const i8_job *job, block b, float *sums) {
    const mesh_linear *linear = job->linear;
    const int column = b.panel * MESH_PANEL;
    job->kernels->scale_i8_sums(sums, b.rows, linear->weights.scales + column,
                                linear->bias != NULL ? linear->bias + column : NULL,
                                job->stream->row_starts + b.first_row);
    if (linear->epilogue == MESH_ACTIVATE) {
        job->kernels->activate_i8(sums, b.rows * MESH_PANEL, job->stream->base.backend->config.activation);
    }
}

static void write_outputs(const i8_job *job, block b, float *outputs) {
    const mesh_linear *linear = job->linear;
    const mesh_config *config = &job->stream->base.backend->config;
    const int column = b.panel * MESH_PANEL;
    if (job->appends && column >= config->width) {
        for (int row = 0; row < b.rows; row++) {
            mesh_cpu_i8_append_head(job->stream, linear->layer, b.first_row + row, column,
                                    outputs + row * MESH_PANEL, outputs + b.rows * MESH_PANEL);
        }
        return;
    }
    mesh_rows output = mesh_rows_from(linear->output, b.first_row);
    output.data += column;
    job->kernels->finish(outputs, b.rows, mesh_min(MESH_PANEL, linear->weights.outputs - column),
                         linear->epilogue == MESH_ADD ? MESH_ADD : MESH_STORE, config->activation, output);
}

static void multiply_block(const i8_job *job, block b, float *outputs) {
    const mesh_i8_product product = product_of(job, b, 0, job->runs, outputs);
    job->product_kernel->multiply(&product);
    complete_sums(job, b, outputs);
}

/* Makes one group of the next layer's input. */
static void multiply_and_quantize(const i8_job *job, int group, int first_row, int rows, float *outputs) {
    const int first_panel = group * MESH_GROUP_RUNS;
    const int panels = mesh_min(MESH_GROUP_RUNS, job->panels - first_panel);
    for (int i = 0; i < panels; i++) {
        multiply_block(job, (block){first_panel + i, first_row, rows}, outputs + i * rows * MESH_PANEL);
    }
    const int present = job->linear->weights.outputs - (first_panel + panels - 1) * MESH_PANEL;
    for (int row = 0; present < MESH_PANEL && row < rows; row++) {
        memset(outputs + ((panels - 1) * rows + row) * MESH_PANEL + present, 0,
               (size_t)(MESH_PANEL - present) * sizeof *outputs);
    }
    job->kernels->quantize_i8_panels(
        outputs, panels, rows,
        mesh_i8_runs_from(mesh_i8_rows_from(job->stream->i8_outputs, first_row), first_panel, true));
}

static void linear_strip(const void *argument, int task, int worker) {
    const i8_job *job = argument;
    const int strip = task % job->strips;
    const int first_row = task / job->strips * job->block_rows;
    const int rows = mesh_min(job->block_rows, job->linear->rows - first_row);
    float *outputs = mesh_host_scratch(job->stream, worker);
    if (job->quantizes_output) {
        multiply_and_quantize(job, strip, first_row, rows, outputs);
    } else {
        multiply_block(job, (block){strip, first_row, rows}, outputs);
        write_outputs(job, (block){strip, first_row, rows}, outputs);
    }
}

/* Some of the groups of one panel. Whoever finishes a panel's last piece scales them all, in order. */
static void linear_piece(const void *argument, int task, int worker) {
    const i8_job *job = argument;
    mesh_split_scratch *split = job->stream->shared_scratch;
    const block b = {task / job->pieces, 0, job->linear->rows};
    const int piece = task % job->pieces;
    const int groups = mesh_divide_up(job->runs, MESH_GROUP_RUNS);
    float(*dots)[MESH_PANEL] = split->chains + b.panel * groups * b.rows;
    for (int group = groups * piece / job->pieces; group < groups * (piece + 1) / job->pieces; group++) {
        const int run = group * MESH_GROUP_RUNS;
        mesh_i8_product product =
            product_of(job, b, run, mesh_min(MESH_GROUP_RUNS, job->runs - run), dots[group * b.rows]);
        product.inputs.scales = NULL;
        job->product_kernel->multiply(&product);
    }
    if (!mesh_finish_piece(split, b.panel, job->pieces)) {
        return;
    }
    float *sums = mesh_host_scratch(job->stream, worker);
    memset(sums, 0, (size_t)b.rows * MESH_PANEL * sizeof *sums);
    for (int group = 0; group < groups; group++) {
        const mesh_i8_rows inputs = mesh_i8_runs_from(job->stream->i8_inputs, group * MESH_GROUP_RUNS, true);
        job->kernels->fold_i8_group(dots[group * b.rows], inputs.scales, b.rows, sums);
    }
    complete_sums(job, b, sums);
    write_outputs(job, b, sums);
}

static i8_job plan(const mesh_host_stream *stream, const mesh_linear *linear) {
    const int threads = mesh_pool_size(stream->pool);
    i8_job job = {
        .stream = stream,
        .kernels = mesh_kernels_of(stream),
        .product_kernel = mesh_host_backend_of(stream)->i8_kernel,
        .linear = linear,
        .grouped = !linear->normalized,
        .appends =
            linear->epilogue == MESH_APPEND && mesh_head_size(&stream->base.backend->config) == MESH_PANEL,
        /* A few rows are quickly quantized afterwards, and need all the tasks that they can get. */
        .quantizes_output =
            linear->epilogue == MESH_ACTIVATE && linear->transient && linear->rows > MESH_TILE_ROWS,
        .runs = mesh_divide_up(linear->weights.inputs, MESH_RUN),
        .panels = mesh_divide_up(linear->weights.outputs, MESH_PANEL),
    };
    job.strips = job.quantizes_output ? mesh_divide_up(job.panels, MESH_GROUP_RUNS) : job.panels;
    job.block_rows = mesh_choose_block_rows(linear->rows, job.product_kernel->tile_rows, job.strips, threads);
    /* With more rows, splitting gains nothing: the products are too quick. */
    const bool may_split = job.grouped && linear->rows <= MESH_TILE_ROWS;
    job.pieces = mesh_choose_pieces(linear->rows, job.panels,
                                    may_split ? mesh_divide_up(job.runs, MESH_GROUP_RUNS) : 1, threads);
    return job;
}

void mesh_cpu_i8_linear(mesh_stream *stream, const mesh_linear *linear) {
    mesh_host_stream *host = (mesh_host_stream *)stream;
    const i8_job job = plan(host, linear);
    if (!host->has_i8_inputs) {
        mesh_pool_run(host->pool, mesh_divide_up(linear->rows, MESH_QUANTIZED_ROWS_PER_TASK), quantize_rows,
                      &job);
    }
    mesh_expect_upcoming(host, linear);
    if (job.pieces > 1) {
        mesh_pool_run(host->pool, job.panels * job.pieces, linear_piece, &job);
    } else {
        mesh_pool_run(host->pool, job.strips * mesh_divide_up(linear->rows, job.block_rows), linear_strip,
                      &job);
    }
    if (linear->epilogue == MESH_APPEND && !job.appends) {
        mesh_cpu_i8_append(stream, linear->output, linear->layer);
    }
    host->has_i8_inputs = job.quantizes_output;
    if (job.quantizes_output) {
        const mesh_i8_rows spent = host->i8_inputs;
        host->i8_inputs = host->i8_outputs;
        host->i8_outputs = spent;
    }
}

size_t mesh_cpu_i8_linear_scratch(const mesh_config *config) {
    const int row = mesh_round_up(mesh_max(config->width, config->inner_width), MESH_RUN);
    return (size_t)mesh_max(row, MESH_MAX_BLOCK_ROWS * MESH_GROUP);
}
