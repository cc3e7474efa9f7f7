/* mesh-bench: fixed workloads, timed beside this machine's ceilings. */
#ifndef MESH_CLI_BENCH_H
#define MESH_CLI_BENCH_H

#include "cli/common/engine.h"

enum {
    BENCH_MAX_SEQUENCES = 32,
    BENCH_MAX_REPEATS = 99,
    BENCH_WORKLOADS = 10
};

typedef struct bench_workload {
    const char *name;
    int sequences;
    int prompt; /* tokens */
    int steps;  /* 0: score the prompt */
    bool samples;
    bool bound_by_memory;
    bool only_if_named;
    bool keeps_prompts; /* they are computed once, untimed, and each run goes back to them */
    /* For a token: bytes read if it is bound by memory, and otherwise floating-point operations. */
    double cost;
    mesh_sequence *kept[BENCH_MAX_SEQUENCES];
} bench_workload;

typedef struct bench_run {
    double tokens_per_second;
    uint64_t digest; /* the sum of the sequences' */
} bench_run;

typedef struct bench_ceilings {
    double bytes_per_second;
    double flop_per_second;
} bench_ceilings;

typedef struct bench_result {
    bench_workload workload;
    uint64_t digest;
    bool checked;
    double speeds[BENCH_MAX_REPEATS];
    double shares[BENCH_MAX_REPEATS]; /* of the ceiling measured next to that run */
} bench_result;

typedef struct bench_report {
    const cli_engine *engine;
    double load_seconds;
    uint64_t peak_memory;
    int repeats;
    bench_result results[BENCH_WORKLOADS];
    int result_count;
    double read_speeds[BENCH_MAX_REPEATS * BENCH_WORKLOADS];
    double fma_speeds[BENCH_MAX_REPEATS * BENCH_WORKLOADS];
    int ceiling_count; /* 0 on a GPU */
} bench_report;

/* workloads.c */

/* The workloads, shortened where the model's context is. */
void bench_list_workloads(const mesh_model_info *info, bench_workload workloads[BENCH_WORKLOADS]);

/* With a `checker`, the first and last sequence are scored there, and must give the same digests. */
mesh_status bench_run_workload(mesh_context *context, const mesh_model_info *info, bench_workload *workload,
                               mesh_context *checker, bench_run *run);

/* ceilings.c */

typedef struct bench_probe bench_probe;

mesh_status bench_probe_open(int threads, const char *isa, bench_probe **probe);
void bench_probe_close(bench_probe *probe);
mesh_status bench_measure_ceilings(bench_probe *probe, bench_ceilings *ceilings);

/* trace.c */

/* Runs each workload once more with tracing on. Writes a Chrome trace to `path`, and a summary to `summary`.
 */
mesh_status bench_trace(const bench_report *report, mesh_context_options options, const char *path,
                        mesh_buffer *summary);

/* report.c */

void bench_write_table(mesh_buffer *out, const bench_report *report);
void bench_write_json(mesh_buffer *out, const bench_report *report);

#endif
