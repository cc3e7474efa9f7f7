/* How fast this machine reads memory and multiplies, on as many threads as the engine has. */
#include <math.h>
#include <string.h>

#include "base/system.h"
#include "cli/bench/bench.h"
#include "cli/common/program.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

enum {
    READ_BYTES = 512 << 20, /* about what GPT-2 reads for a token, so that caches help both alike */
    READ_PASSES = 4,
    LINE = 64,
    FETCH_LEAD = 4096,
    CHAINS = 12, /* enough independent sums to fill two pipelines */
    FMA_ROUNDS = 10000000
};

typedef struct probe_thread {
    bench_probe *probe;
    pthread_t thread;
    size_t index;
    double seconds;
    double sink; /* keeps the compiler from dropping the work */
} probe_thread;

struct bench_probe {
    char *memory;
    size_t threads;
    int lanes;
    float (*multiply)(void);
    /* What the threads do next: multiply if `streams` is 0. */
    size_t streams;
    bool fetches;
    atomic_size_t ready;
    probe_thread workers[];
};

#define MULTIPLY_IN_CHAINS(vector, splat, fused)                                                             \
    vector sums[CHAINS];                                                                                     \
    for (int i = 0; i < CHAINS; i++) {                                                                       \
        sums[i] = splat((float)i);                                                                           \
    }                                                                                                        \
    for (int round = 0; round < FMA_ROUNDS; round++) {                                                       \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                                          \
            sums[i] = fused(sums[i], splat(-0.99991f), splat(0.37f));                                        \
        }                                                                                                    \
    }                                                                                                        \
    for (int i = 1; i < CHAINS; i++) {                                                                       \
        sums[0] += sums[i];                                                                                  \
    }                                                                                                        \
    return sums[0][0]

#if defined(__x86_64__)
__attribute__((target("avx512f"))) static float multiply_avx512(void) {
    MULTIPLY_IN_CHAINS(__m512, _mm512_set1_ps, _mm512_fmadd_ps);
}

__attribute__((target("avx2,fma"))) static float multiply_avx2(void) {
    MULTIPLY_IN_CHAINS(__m256, _mm256_set1_ps, _mm256_fmadd_ps);
}
#else
static float multiply_neon(void) {
    MULTIPLY_IN_CHAINS(float32x4_t, vdupq_n_f32, vfmaq_f32);
}
#endif

/* Touching one word brings in its whole line. */
static inline uint64_t read_streams(const char *memory, size_t size, size_t streams, bool fetches) {
    const size_t stream_size = size / streams / LINE * LINE - (streams > 1 ? 17 * LINE : 0);
    uint64_t sum = 0;
    for (size_t offset = 0; offset < stream_size; offset += LINE) {
        for (size_t stream = 0; stream < streams; stream++) {
            const char *line = memory + stream * stream_size + offset;
            if (fetches) {
                __builtin_prefetch(line + FETCH_LEAD, 0, 2);
            }
            sum += *(const uint64_t *)line;
        }
    }
    return sum;
}

static void *work(void *argument) {
    probe_thread *self = argument;
    bench_probe *probe = self->probe;
    atomic_fetch_add(&probe->ready, 1);
    while (atomic_load(&probe->ready) < probe->threads) {
        mesh_yield();
    }
    const double start = cli_seconds();
    const size_t share = READ_BYTES / probe->threads / LINE * LINE;
    const char *memory = probe->memory + self->index * share;
    for (int pass = 0; probe->streams > 0 && pass < READ_PASSES; pass++) {
        self->sink += (double)(probe->streams == 1   ? read_streams(memory, share, 1, probe->fetches)
                               : probe->streams == 3 ? read_streams(memory, share, 3, probe->fetches)
                                                     : read_streams(memory, share, 4, probe->fetches));
    }
    self->sink += probe->streams == 0 ? probe->multiply() : 0;
    self->seconds = cli_seconds() - start;
    return NULL;
}

/* Runs the threads together, and sums how many times a second each could do its part. */
static mesh_status run_threads(bench_probe *probe, size_t streams, bool fetches, double *parts_per_second) {
    probe->streams = streams;
    probe->fetches = fetches;
    atomic_store(&probe->ready, 0);
    mesh_status status = MESH_OK;
    size_t started = 0;
    while (started < probe->threads && status == MESH_OK) {
        probe_thread *worker = &probe->workers[started];
        *worker = (probe_thread){.probe = probe, .index = started};
        status = mesh_start_thread(&worker->thread, work, worker);
        started += status == MESH_OK;
    }
    atomic_fetch_add(&probe->ready, probe->threads - started);
    *parts_per_second = 0;
    for (size_t i = 0; i < started; i++) {
        pthread_join(probe->workers[i].thread, NULL);
        *parts_per_second += 1 / probe->workers[i].seconds;
    }
    return status;
}

mesh_status bench_measure_ceilings(bench_probe *probe, bench_ceilings *ceilings) {
    *ceilings = (bench_ceilings){0};
    double rate = 0;
    /* Which way of reading is fastest differs between processors. The multiplying is repeated too, since it
     * is so short that one interruption would lower its ceiling, and flatter the engine. */
    static const size_t streams[] = {1, 3, 4};
    for (size_t way = 0; way < 2 * sizeof streams / sizeof *streams; way++) {
        MESH_TRY(run_threads(probe, streams[way / 2], way % 2 == 1, &rate));
        const double bytes = rate * READ_BYTES * READ_PASSES / (double)probe->threads;
        ceilings->bytes_per_second = fmax(ceilings->bytes_per_second, bytes);
        MESH_TRY(run_threads(probe, 0, false, &rate));
        const double flop = rate * FMA_ROUNDS * CHAINS * 2 * probe->lanes;
        ceilings->flop_per_second = fmax(ceilings->flop_per_second, flop);
    }
    return MESH_OK;
}

mesh_status bench_probe_open(int threads, const char *isa, bench_probe **probe) {
    bench_probe *made = mesh_allocate(1, sizeof *made + (size_t)threads * sizeof *made->workers);
    *probe = made;
    if (made == NULL || (made->memory = mesh_map_memory(READ_BYTES)) == NULL) {
        return MESH_ERROR_MEMORY;
    }
    memset(made->memory, 1, READ_BYTES);
    made->threads = (size_t)threads;
#if defined(__x86_64__)
    made->lanes = strstr(isa, "avx512") != NULL || strcmp(isa, "amx") == 0 ? 16 : 8;
    made->multiply = made->lanes == 16 ? multiply_avx512 : multiply_avx2;
#else
    (void)isa;
    made->lanes = 4;
    made->multiply = multiply_neon;
#endif
    return MESH_OK;
}

void bench_probe_close(bench_probe *probe) {
    if (probe != NULL && probe->memory != NULL) {
        mesh_unmap_memory(probe->memory, READ_BYTES);
    }
    free(probe);
}
