/* The `cpu` backend: `ref`, with its operations cut into tasks for the vector kernels. No result
 * depends on the cut. */
#include "base/error.h"
#include "simd/i8.h"
#include "simd/isa.h"
#include "simd/linear.h"
#include "simd/tasks.h"

enum {
    FEWEST_NORM_ROWS = 2, /* in a task; one row takes less time than handing it to another thread */
    MAX_NORM_ROWS = 16
};

typedef struct norm_job {
    const mesh_host_stream *stream;
    mesh_norm norm;
    mesh_rows input;
    mesh_rows output;
    int rows;
    int task_rows;
} norm_job;

static void norm_rows(const void *argument, int task, int worker) {
    (void)worker;
    const norm_job *job = argument;
    for (int row = task * job->task_rows; row < mesh_min(job->rows, (task + 1) * job->task_rows); row++) {
        mesh_kernels_of(job->stream)
            ->norm(mesh_rows_from(job->input, row).data, job->input.width, job->norm,
                   job->stream->base.backend->config.epsilon, mesh_rows_from(job->output, row).data);
    }
}

static void run_norm(mesh_stream *stream, mesh_norm norm, mesh_rows input, mesh_rows output, int rows) {
    const mesh_host_stream *host = (mesh_host_stream *)stream;
    const int share = mesh_divide_up(rows, mesh_pool_size(host->pool));
    const norm_job job = {host,   norm, input,
                          output, rows, mesh_min(mesh_max(share, FEWEST_NORM_ROWS), MAX_NORM_ROWS)};
    mesh_pool_run(job.stream->pool, mesh_divide_up(rows, job.task_rows), norm_rows, &job);
}

static void run_attention(mesh_stream *stream, const mesh_attention *attention) {
    mesh_host_attention(stream, attention, mesh_kernels_of((mesh_host_stream *)stream)->attend);
}

static void run_i8_attention(mesh_stream *stream, const mesh_attention *attention) {
    mesh_host_attention(stream, attention, mesh_kernels_of((mesh_host_stream *)stream)->attend_i8);
}

typedef struct reduce_job {
    const mesh_host_stream *stream;
    mesh_rows logits;
    int first_request;
} reduce_job;

static void reduce_row(const void *argument, int row, int worker) {
    const reduce_job *job = argument;
    const mesh_batch *batch = job->stream->base.batch;
    const int request = job->first_request + row;
    mesh_kernels_of(job->stream)
        ->answer(batch, &batch->logit_requests[request], mesh_rows_from(job->logits, row).data,
                 job->logits.width, mesh_host_scratch(job->stream, worker), &job->stream->answers[request]);
}

static void run_reduce(mesh_stream *stream, mesh_rows logits, int first_request, int count) {
    const reduce_job job = {(mesh_host_stream *)stream, logits, first_request};
    mesh_pool_run(job.stream->pool, count, reduce_row, &job);
}

static void use_f32_and_q8(mesh_host_backend *host) {
    host->base.table.linear = mesh_cpu_linear;
    host->base.table.vocab = mesh_cpu_linear;
    host->base.table.attention = run_attention;
    mesh_host_need_scratch(host, (size_t)MESH_MAX_BLOCK_ROWS * MESH_PANEL);
    mesh_host_need_scratch(host, mesh_attend_scratch(&host->base.config));
}

static void use_i8(mesh_host_backend *host) {
    host->base.table.linear = mesh_cpu_i8_linear;
    host->base.table.vocab = mesh_cpu_i8_linear;
    host->base.table.append = mesh_cpu_i8_append;
    host->base.table.attention = run_i8_attention;
    mesh_host_need_scratch(host, mesh_cpu_i8_linear_scratch(&host->base.config));
    mesh_host_need_scratch(host, mesh_attend_i8_scratch(&host->base.config));
}

mesh_status mesh_cpu_open(const mesh_config *config, const char *isa_name, mesh_backend **backend) {
    mesh_isa isa;
    MESH_TRY(mesh_choose_isa(isa_name, config->matrix_type, &isa));
    MESH_TRY(mesh_ref_open(config, backend));
    if (isa.floats == NULL) {
        return MESH_OK;
    }
    mesh_host_backend *host = (mesh_host_backend *)*backend;
    host->kernels = isa.floats;
    host->q8_kernel = isa.q8;
    host->i8_kernel = isa.i8;
    host->keeps_narrow_weights = true;
    host->shared_scratch_size = sizeof(mesh_split_scratch);
    host->base.isa = isa.name;
    host->base.table.norm = run_norm;
    host->base.table.reduce = run_reduce;
    mesh_host_need_scratch(host, mesh_answer_scratch(config));
    (config->matrix_type == MESH_MATRIX_I8 ? use_i8 : use_f32_and_q8)(host);
    return MESH_OK;
}
