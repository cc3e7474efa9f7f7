#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/bench/bench.h"
#include "cli/common/output.h"
#include "cli/common/program.h"
#include "hub/hub.h"
#include "model/seeded.h"

static const char USAGE[] =
    "Usage: mesh-bench [FLAGS]\n"
    "Times fixed workloads, and shows each as a share of this machine's read bandwidth or FMA peak.\n"
    "\n"
    "Workloads:\n"
    "  decode                  128 greedy tokens after 3\n"
    "  decode-full             128 greedy tokens after 896\n"
    "  top-p                   as decode, at temperature 0.8 and top-p 0.9\n"
    "  prefill                 512 tokens, up to the first new one\n"
    "  score                   windows of 1024 tokens: one on a CPU, 32 on a GPU\n"
    "  batch                   decode, 32 sequences at once\n"
    "These run only if --only names them:\n"
    "  batch-full              decode-full, 32 sequences at once\n"
    "  batch-2, -4 and -8      decode, so many sequences at once";

static const char EPILOGUE[] =
    "Each speed is a median. Each digest is checked by scoring the same tokens on the CPU.\n"
    "Exit status: 0 success, 2 bad usage or input, 3 a failure of the machine.";

typedef struct bench {
    cli_engine_flags flags;
    mesh_path model_name; /* for libmesh */
    const char *seeded;
    int dtype;
    const char *only;
    const char *trace;
    int64_t repeats;

    char seeded_paths[3][PATH_MAX]; /* the two files, and their folder */
    cli_engine engine;
    mesh_model *checker_model;
    mesh_context *checker;
    bench_probe *probe;
    bench_report report;
} bench;

static mesh_status write_seeded(bench *b) {
    const char *temporary = getenv("TMPDIR");
    char *folder = b->seeded_paths[2];
    snprintf(folder, PATH_MAX, "%s/mesh-bench-XXXXXX", temporary != NULL ? temporary : "/tmp");
    if (mkdtemp(folder) == NULL) {
        return MESH_FAIL(MESH_ERROR_SYSTEM, "cannot make %s: %s", folder, strerror(errno));
    }
    static const char *const names[] = {"config.json", "model.safetensors"};
    for (int i = 0; i < 2; i++) {
        snprintf(b->seeded_paths[i], PATH_MAX, "%.4000s/%s", folder, names[i]);
        cli_remove_on_signal(b->seeded_paths[i]);
    }
    b->flags.model = folder;
    return mesh_write_seeded_model(folder, b->seeded, (mesh_dtype)b->dtype);
}

static mesh_context_options context_options_for(const bench *b) {
    mesh_context_options options = cli_context_options(&b->flags);
    options.prefix_pages = -1; /* every prompt is computed afresh */
    return options;
}

static mesh_status open_engine(bench *b) {
    MESH_TRY(b->seeded != NULL ? write_seeded(b) : MESH_OK);
    MESH_TRY(cli_fetch_model(&b->flags, MESH_HUB_WEIGHTS, &b->model_name));
    const mesh_model_options model_options = cli_model_options(&b->flags);
    const mesh_context_options context_options = context_options_for(b);
    const double start = cli_seconds();
    MESH_TRY(mesh_model_open(b->model_name.text, &model_options, &b->engine.model));
    MESH_TRY(mesh_context_open(b->engine.model, &context_options, &b->engine.context));
    b->report.load_seconds = cli_seconds() - start;
    b->engine.info = mesh_model_describe(b->engine.model);
    b->report.engine = &b->engine;
    return MESH_OK;
}

static mesh_status choose_workloads(bench *b) {
    bench_workload all[BENCH_WORKLOADS];
    bench_list_workloads(b->engine.info, all);
    bool wanted[BENCH_WORKLOADS] = {0};
    for (const char *name = b->only; name != NULL;
         name = strchr(name, ',') != NULL ? strchr(name, ',') + 1 : NULL) {
        const size_t length = strcspn(name, ",");
        int i = 0;
        while (i < BENCH_WORKLOADS &&
               (strlen(all[i].name) != length || memcmp(all[i].name, name, length) != 0)) {
            i++;
        }
        if (i == BENCH_WORKLOADS) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "--only: there is no workload '%.*s'; --help lists them",
                             (int)length, name);
        }
        wanted[i] = true;
    }
    for (int i = 0; i < BENCH_WORKLOADS; i++) {
        if (b->only != NULL ? wanted[i] : !all[i].only_if_named) {
            b->report.results[b->report.result_count++].workload = all[i];
        }
    }
    return MESH_OK;
}

/* The check shares nothing with the timed run but, on the `cpu` backend, the weights. */
static mesh_status open_checker(bench *b) {
    const mesh_model_info *info = b->engine.info;
    if (strcmp(info->backend, "cpu") != 0 || info->offload != NULL) {
        const mesh_model_options on_cpu = cli_model_options(
            &(cli_engine_flags){.precision = info->precision, .sparse_pages = cli_sparse_pages(info)});
        MESH_TRY(mesh_model_open(b->model_name.text, &on_cpu, &b->checker_model));
    }
    mesh_context_options options;
    mesh_context_options_init(&options, sizeof options);
    options.max_rows = 200;
    options.prefix_pages = -1;
    return mesh_context_open(b->checker_model != NULL ? b->checker_model : b->engine.model, &options,
                             &b->checker);
}

static mesh_status run_once(bench *b, bench_result *result, mesh_context *checker, double *speed) {
    bench_run run;
    cli_progress("%s", result->workload.name);
    MESH_TRY(bench_run_workload(b->engine.context, b->engine.info, &result->workload, checker, &run));
    if (result->digest != 0 && result->digest != run.digest && b->engine.info->exact) {
        return MESH_FAIL(MESH_ERROR_DEVICE, "%s gave two different digests", result->workload.name);
    }
    result->digest = run.digest;
    *speed = run.tokens_per_second;
    return MESH_OK;
}

/* The ceilings do not bound every mode: integer products can pass the FMA peak, and drafting makes several
 * tokens from one reading of the weights. */
static bool may_pass_ceiling(const mesh_model_info *info, const bench_workload *workload) {
    return workload->bound_by_memory ? strcmp(info->draft, "none") != 0 : strcmp(info->precision, "f32") != 0;
}

/* Ceilings drift on a shared machine, so each run is set against ones measured just before it. */
static mesh_status time_once(bench *b, bench_result *result, int repeat) {
    bench_report *report = &b->report;
    bench_ceilings ceilings = {0};
    if (b->probe != NULL) {
        MESH_TRY(bench_measure_ceilings(b->probe, &ceilings));
    }
    MESH_TRY(run_once(b, result, NULL, &result->speeds[repeat]));
    if (b->probe != NULL) {
        const double reached = result->speeds[repeat] * result->workload.cost;
        double *ceiling =
            result->workload.bound_by_memory ? &ceilings.bytes_per_second : &ceilings.flop_per_second;
        *ceiling =
            reached > *ceiling && !may_pass_ceiling(b->engine.info, &result->workload) ? reached : *ceiling;
        result->shares[repeat] = reached / *ceiling;
        report->read_speeds[report->ceiling_count] = ceilings.bytes_per_second;
        report->fma_speeds[report->ceiling_count++] = ceilings.flop_per_second;
    }
    return MESH_OK;
}

static mesh_status measure(bench *b) {
    bench_report *report = &b->report;
    const mesh_model_info *info = b->engine.info;
    double untimed = 0;
    for (int i = 0; i < report->result_count; i++) {
        MESH_TRY(run_once(b, &report->results[i], NULL, &untimed));
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    report->peak_memory = (uint64_t)usage.ru_maxrss * 1024;

    if (info->isa != NULL && strcmp(info->isa, "scalar") != 0 && info->offload == NULL) {
        MESH_TRY(bench_probe_open(mesh_context_describe(b->engine.context)->threads, info->isa, &b->probe));
    }
    report->repeats = (int)b->repeats;
    for (int repeat = 0; repeat < report->repeats; repeat++) {
        for (int i = 0; i < report->result_count; i++) {
            MESH_TRY(time_once(b, &report->results[i], repeat));
        }
    }

    MESH_TRY(info->exact ? open_checker(b) : MESH_OK);
    for (int i = 0; i < report->result_count && info->exact; i++) {
        MESH_TRY(run_once(b, &report->results[i], b->checker, &untimed));
        report->results[i].checked = true;
    }
    return MESH_OK;
}

static mesh_status run(bench *b, int argc, char **argv) {
    cli_command command = {.usage = USAGE, .epilogue = EPILOGUE};
    const cli_flag flags[] = {
        {"--seeded", "SHAPE", "use seeded weights: small (124M), medium, large or xl", .text = &b->seeded},
        {"--weights", "f32|f16|bf16", "the type of the seeded weights", .choice = &b->dtype},
        {"--only", "LIST", "run these workloads, such as decode,prefill", .text = &b->only},
        {"--trace", "FILE.json", "then trace each once, for Perfetto, and sum up by operation",
         .text = &b->trace},
        {"--repeats", "N", "timed runs of each (default 5)", .integer = &b->repeats, .lowest = 1,
         .highest = BENCH_MAX_REPEATS},
    };
    cli_add_flags(&command, "Benchmark", flags, MESH_COUNT(flags));
    cli_add_model_flags(&command, &b->flags);
    cli_add_engine_flags(&command, &b->flags);
    const char *const default_model = b->flags.model;
    MESH_TRY(cli_parse(&command, argc, argv));
    if (command.answered) {
        return MESH_OK;
    }
    if (b->seeded != NULL ? b->flags.model != default_model : b->dtype != MESH_F32) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "--seeded, with --weights, takes the place of --model");
    }
    MESH_TRY(open_engine(b));
    MESH_TRY(choose_workloads(b));
    MESH_TRY(measure(b));
    mesh_buffer out = {0};
    (b->flags.json ? bench_write_json : bench_write_table)(&out, &b->report);
    mesh_status status = cli_flush(&out);
    if (status == MESH_OK && b->trace != NULL) {
        status = bench_trace(&b->report, context_options_for(b), b->trace, &out);
        fputs(mesh_buffer_text(&out), stderr);
    }
    mesh_buffer_free(&out);
    return status;
}

int main(int argc, char **argv) {
    static bench b = {.repeats = 5};
    cli_start("mesh-bench");
    const int exit_code = cli_finish(run(&b, argc, argv));
    bench_probe_close(b.probe);
    mesh_context_close(b.checker);
    mesh_model_close(b.checker_model);
    cli_engine_close(&b.engine);
    for (int i = 0; i < 3 && b.seeded_paths[0][0] != '\0'; i++) {
        remove(b.seeded_paths[i]);
    }
    return exit_code;
}
