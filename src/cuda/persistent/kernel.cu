/* The persistent kernel: the linear layers and attention of a step of a few rows in one launch, on Hopper
 * and later.
 *
 * Such a step is a long line of small operations, so its time is set by how fast each hands over to the next.
 * Here one block stays on each multiprocessor. An operation posts each output to a mailbox in the L2 cache,
 * and the next operation's blocks poll the values themselves: there is no barrier, flag or fence between
 * them. Meanwhile the weights of later operations are on their way.
 *
 * No operation can overtake another, because each needs all of its predecessor's outputs. host/deferred.c
 * checks that wiring. The launch is cooperative, which ensures that all blocks run at once.
 *
 * A mailbox is used once in a launch, and a value has arrived when it is no longer EMPTY. There are two sets
 * of them. Launches take turns, and each empties what the one before it used of the other set. */
#include <initializer_list>

#include "cuda/persistent/i8_attention.cuh"
#include "cuda/persistent/linear.cuh"

namespace MESH_SET {

#if __CUDA_ARCH__ >= 900

/* The work of the warp that runs ahead. It also pulls what else an operation reads into the L2 cache. */
template <typename Column>
DEVICE void feed(const persistent_program &program, const operation *operations, const attention_share &share,
                 ring_cursor ring) {
    const int lane = threadIdx.x % WARP;

    for (int index = 0; index < program.count; index++) {
        const operation &op = operations[index];
        const bool attention_is_next = index + 1 < program.count && operations[index + 1].weights == nullptr;
        const int page = share.first_page + lane;
        if (attention_is_next && page < share.end_page) {
            const operation &next = operations[index + 1];
            if constexpr (Column::DTYPE == MESH_I8) {
                prefetch_bytes(&i8_head_of(next, share.page_table[page], share.head), sizeof(head_page));
            } else if (lane < PREFETCHED_PAGES) {
                prefetch_bytes(keys_of(next, share, page), 2 * PAGE_RUN_FLOATS * sizeof(float));
            }
        }
        /* All blocks read the same small vectors, so six lanes of one block ask for them. */
        const float *scales = Column::DTYPE == MESH_I8 && op.weights != nullptr ? op.scales : nullptr;
        const float *vector = lane == 0   ? op.bias
                              : lane == 1 ? scales
                              : lane == 2 ? op.norm.gain
                              : lane == 3 ? op.norm.bias
                              : lane == 4 ? op.centers
                                          : op.spreads;
        if (blockIdx.x == 0 && lane < 6 && vector != nullptr) {
            prefetch_bytes(vector, mesh_round_up(lane < 2 ? op.outputs : op.inputs, 4) * sizeof(float));
        }
        if constexpr (Column::DTYPE == MESH_I8) {
            request_i8_weights(op, ring);
        } else if (lane == 0) {
            request_weights<Column>(op, ring);
        }
        __syncwarp();
    }
}

/* A worker holds 64 weights throughout, and what it spills finds no room in the L1 cache. So the last
 * warpgroup hands over most of its 128 registers. Only Hopper's own target has the instruction. */
template <bool IS_WORKER>
DEVICE void share_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if constexpr (IS_WORKER) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
    } else {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    }
#endif
}

DEVICE void empty_mailboxes(float *mailboxes, int floats) {
    for (int i = blockIdx.x * WORKERS + threadIdx.x; i < floats / 4; i += gridDim.x * WORKERS) {
        reinterpret_cast<uint4 *>(mailboxes)[i] = {EMPTY, EMPTY, EMPTY, EMPTY};
    }
}

#endif

template <typename Column, int ROWS>
static __global__ void __launch_bounds__(THREADS, 1)
    run_program([[maybe_unused]] const __grid_constant__ persistent_program program) {
#if __CUDA_ARCH__ >= 900
    extern __shared__ __align__(128) float shared[];
    __shared__ slot_barriers barriers[MAX_SLOTS];
    __shared__ operation operations[MESH_MAX_DEFERRED_CALLS];
    __shared__ attention_share share;
    __shared__ row_place places[MESH_MAX_DEFERRED_ROWS];
    __shared__ int set;          /* of mailboxes */
    __shared__ int stale_floats; /* of the other set */
    ring_cursor ring = {{program.layout.ring_slots}, shared + program.layout.work_floats, barriers};
    /* A graph replays the same arguments, so the kernel counts its own launches: each takes a ticket a block.
     */
    mesh_mailbox_turns turns = {};
    if (threadIdx.x == 0) {
        turns = {atomicAdd(&program.turns->blocks_started, 1),
                 {__ldcg(&program.turns->used_floats[0]), __ldcg(&program.turns->used_floats[1])}};
    }
    if (threadIdx.x == WARP) {
        share = share_of_block(program, Column::DTYPE == MESH_I8 ? WORKER_WARPS : TEAMS);
    }
    if (const unsigned row = threadIdx.x - 2 * WARP; row < rows_of<ROWS>(program)) {
        places[row] = {program.pages[program.rows[row].page], program.rows[row].position};
    }
    if (threadIdx.x < ring.size) {
        initialize(barriers[threadIdx.x], WARP);
    }
    for (int i = threadIdx.x; i < program.count * (int)(sizeof(operation) / sizeof(uint64_t));
         i += blockDim.x) {
        reinterpret_cast<uint64_t *>(operations)[i] =
            reinterpret_cast<const uint64_t *>(program.operations)[i];
    }
    if (threadIdx.x == 0) {
        set = turns.blocks_started / gridDim.x % 2;
        stale_floats = set == 0 ? turns.used_floats[1] : turns.used_floats[0];
        if (blockIdx.x == 0) {
            program.turns->used_floats[set] = program.used_floats;
        }
    }
    __syncthreads();
    if (threadIdx.x >= WORKERS) {
        share_registers<false>();
        /* The first warps have the most units, so the last one takes least from their schedulers. */
        if (threadIdx.x >= THREADS - WARP) {
            feed<Column>(program, operations, share, ring);
        }
        return;
    }
    share_registers<true>();
    ring.advance(threadIdx.x / WARP);

    float *mailboxes = program.mailboxes + (size_t)set * program.mailbox_floats;
    float *past_chains = shared + program.layout.chain_floats;
    empty_mailboxes(program.mailboxes + (size_t)(1 - set) * program.mailbox_floats, stale_floats);
    for (const operation *op = operations; op < operations + program.count; op++) {
        tracer trace(op->probe, Column::DTYPE == MESH_I8 && op->weights == nullptr ? 0 : WORKERS - 1);
        if (op->weights != nullptr) {
            run_linear<Column, ROWS>(program, *op, mailboxes, places, ring, shared, trace);
        } else if constexpr (Column::DTYPE == MESH_I8) {
            run_i8_attention<(ROWS > 1)>(program, *op, share, places, mailboxes, past_chains, trace);
        } else {
            run_attention<(ROWS > 1)>(program, *op, share, places, mailboxes, past_chains, trace);
        }
    }
#endif
}

using program_kernel = void (*)(persistent_program);

/* The ROWS of the kernel that runs so many rows. */
static int padded(int rows) {
    return rows <= 2 ? rows : rows <= 4 ? 4 : 8;
}

template <typename Column>
static program_kernel kernel_for(int rows) {
    static_assert(MESH_MAX_DEFERRED_ROWS == 8);
    return rows == 1   ? run_program<Column, 1>
           : rows == 2 ? run_program<Column, 2>
           : rows <= 4 ? run_program<Column, 4>
                       : run_program<Column, 8>;
}

static program_kernel kernel_for(mesh_dtype dtype, int rows) {
    return dtype == MESH_I8   ? kernel_for<i8_column>(rows)
           : dtype == MESH_Q8 ? kernel_for<q8_column>(rows)
                              : kernel_for<float_column>(rows);
}

constexpr int STATIC_BYTES = MESH_MAX_DEFERRED_CALLS * sizeof(operation) + 768;

static int runs_for(const mesh_config &config, int inputs) {
    return mesh_round_up(inputs, config.matrix_type == MESH_MATRIX_I8 ? GROUP_RUNS * MESH_RUN : MESH_RUN) /
           MESH_RUN;
}

/* The room that one row of a strip takes among the chains; run_linear says why the count is odd. */
static int strip_chain_floats(int runs) {
    return (mesh_divide_up(runs, RUNS_PER_WARP) | 1) * WARP;
}

/* Sets out a block's shared memory for so many rows: the chains, an operation's own memory, and the ring,
 * which gets the rest. inputs.cuh says what a linear layer keeps in its own memory. */
static block_layout layout_for(const mesh_launch *launch, int rows, bool quantized) {
    constexpr int FEWEST_CHAIN_FLOATS = 1280;
    const mesh_config &config = launch->config;
    const int runs = runs_for(config, config.width);
    const int widest_runs = mesh_max(runs, runs_for(config, config.inner_width));
    const int quantized_run_floats = quantized ? sizeof(q8_column::input_run) / sizeof(float) : 0;
    const int with_norm = rows * runs * (2 * RUN_STRIDE + quantized_run_floats) + 2 * runs * MESH_RUN;
    const int wide =
        (rows > 1 ? WORKER_WARPS * streamed_rows(rows) * RUNS_PER_WARP : widest_runs) * RUN_STRIDE;
    const int attention = sizeof(attention_memory) / sizeof(float) +
                          mesh_divide_up(config.context_length, MESH_PAGE) * PART_FLOATS;
    const int chain_floats = mesh_max(FEWEST_CHAIN_FLOATS, rows * strip_chain_floats(widest_runs));
    const int work_floats =
        mesh_round_up(chain_floats + mesh_max(mesh_max(with_norm, wide), attention), LINE_FLOATS);
    const int room = (launch->shared_bytes - STATIC_BYTES) / (int)sizeof(float) - work_floats;
    return {chain_floats, work_floats, mesh_min(MAX_SLOTS, room / SLOT_FLOATS)};
}

int deferred_rows(const mesh_launch *launch) {
    const mesh_config &config = launch->config;
    const int head_size = config.width / config.heads;
    const bool suits_heads =
        head_size <= MESH_RUN && (config.cache_type != MESH_CACHE_I8 || head_size % 4 == 0);
    if (!launch->hopper || config.attended_pages > 0 || !suits_heads) {
        return 0;
    }
    int rows = mesh_min(MESH_MAX_DEFERRED_ROWS, launch->multiprocessors / config.heads);
    while (rows > 0 && (layout_for(launch, padded(rows), true).ring_slots < WORKER_WARPS ||
                        rows * runs_for(config, config.width) > WORKERS)) {
        rows--;
    }
    return rows;
}

cudaError_t prepare_persistent(int shared_bytes) {
    for (const mesh_dtype dtype : {MESH_F32, MESH_Q8, MESH_I8}) {
        for (int rows = 1; rows <= MESH_MAX_DEFERRED_ROWS; rows *= 2) {
            MESH_CUDA_TRY(allow_shared_bytes(kernel_for(dtype, rows), shared_bytes - STATIC_BYTES));
        }
    }
    return cudaSuccess;
}

/* As many as have room for their chains and a thread for each output. If that is not all of a block's, then
 * as many as give each warp the same number of units. */
static int strips_at_once(const persistent_program &program, const operation &op) {
    const int most =
        mesh_min(program.layout.chain_floats / (padded(program.row_count) * strip_chain_floats(op.runs)),
                 WORKERS / (padded(program.row_count) * MESH_STRIP));
    int even = most;
    while (even > 0 && even * op.units_per_strip % WORKER_WARPS != 0) {
        even--;
    }
    return most > op.strips_per_block || even == 0 ? most : even;
}

static operation operation_for(const mesh_launch *launch, const persistent_program &program,
                               const mesh_deferred_call &call) {
    const mesh_config &config = launch->config;
    const bool is_i8 = config.matrix_type == MESH_MATRIX_I8;
    operation op = {};
    if (call.is_attention) {
        op.output = call.attention.output.data;
        op.output_stride = call.attention.output.stride;
        op.inputs = 3 * config.width;
        op.outputs = config.width;
        op.attention.scale = call.attention.scale;
        op.layer_offset = (is_i8 ? mesh_i8_head_offset : mesh_keys_offset)(&config, call.attention.layer, 0);
    } else {
        const product p = product_for(launch, &call.linear);
        op.weights = static_cast<const char *>(p.linear.weights.data);
        op.dtype = p.linear.weights.dtype;
        op.bias = p.linear.bias;
        op.norm = p.linear.norm;
        op.scales = p.linear.weights.scales;
        op.centers = p.linear.weights.centers;
        op.spreads = p.linear.weights.spreads;
        op.output = p.linear.output.data;
        op.output_stride = p.linear.output.stride;
        op.inputs = p.linear.weights.inputs;
        op.outputs = p.linear.weights.outputs;
        op.runs = runs_for(config, op.inputs);
        /* The columns of `i8` are reordered within pairs of strips. */
        op.strips = is_i8 ? mesh_round_up(p.strips, 2) : p.strips;
        op.units_per_strip = mesh_divide_up(op.runs, RUNS_PER_WARP);
        op.strip_reciprocal = (1u << 31) / op.units_per_strip;
        op.strips_per_block = op.strips / launch->multiprocessors;
        op.blocks_with_more = op.strips % launch->multiprocessors;
        op.strips_at_once = strips_at_once(program, op);
        op.streams_inputs = program.row_count > 1 && op.norm.gain == nullptr && op.inputs > config.width;
        op.epilogue = p.linear.epilogue;
        op.layer_offset = p.cache.layer_offset;
    }
    op.probe = next_probe(launch, call.operation, call.layer, "persistent");
    return op;
}

cudaError_t run_deferred(const mesh_launch *launch, const mesh_deferred *deferred) {
    const mesh_config &config = launch->config;
    const mesh_deferred_call *calls = deferred->calls;
    const int count = deferred->count;
    /* The first call is a linear layer, and all have its rows and its arithmetic. */
    const mesh_linear &first = calls[0].linear;
    const mesh_dtype dtype = first.weights.dtype;
    persistent_program program = {{},
                                  count,
                                  first.rows,
                                  first.input,
                                  launch->batch.rows,
                                  launch->batch.pages,
                                  launch->mailboxes,
                                  launch->deferred_rows * launch->mailbox_floats,
                                  first.rows * deferred->inbox_floats,
                                  launch->mailbox_turns,
                                  layout_for(launch, padded(first.rows), !mesh_is_float(dtype)),
                                  config.heads,
                                  config.width / config.heads,
                                  mesh_divide_up(config.context_length, MESH_PAGE),
                                  config.activation,
                                  config.epsilon};
    for (int i = 0; i < count; i++) {
        operation &op = program.operations[i] = operation_for(launch, program, calls[i]);
        op.inbox = i > 0 ? first.rows * calls[i].inbox : NO_MAILBOX;
        op.outbox = i + 1 < count ? first.rows * calls[i + 1].inbox : NO_MAILBOX;
        if (calls[i].is_attention) {
            op.attention.parts_box = program.mailbox_floats - first.rows * calls[i].parts_box;
        }
    }
    void *arguments[] = {&program};
    const program_kernel kernel = kernel_for(dtype, first.rows);
    const int shared_floats = program.layout.work_floats + program.layout.ring_slots * SLOT_FLOATS;
    MESH_CUDA_TRY(cudaLaunchCooperativeKernel((const void *)kernel, dim3(launch->multiprocessors),
                                              dim3(THREADS), arguments, shared_floats * sizeof(float),
                                              launch->stream));
    /* Under `i8` it is attention that writes the cache. */
    const mesh_deferred_call &last = calls[count - 1];
    const bool is_unwritten = dtype == MESH_I8 && !last.is_attention && last.linear.epilogue == MESH_APPEND;
    return is_unwritten ? i8_append(launch, last.linear.output, last.linear.layer) : cudaSuccess;
}

} // namespace MESH_SET
