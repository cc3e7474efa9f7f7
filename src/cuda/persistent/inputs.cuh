/* How a linear layer of the persistent kernel gets its inputs into shared memory.
 *
 * Usually the block stages them: a team of warps receives each row, and runs the norm on it. The staged rows
 * are followed by the norm's gains and biases, the normed rows, and those quantized.
 *
 * Several wide rows would not fit, and would take long to arrive. Those are streamed: each warp receives just
 * what its unit multiplies, a few rows at a time, while it works on the ones before.
 *
 * There is room for all of the kernel's ROWS. Those that the launch lacks hold anything, and go nowhere. */
#pragma once

#include "cuda/persistent/columns.cuh"

namespace MESH_SET {

constexpr int WARP_INPUTS = 4 * WARP; /* a quad for each thread */

/* How many rows a warp streams at once. If more are to come, those need registers too. */
__host__ __device__ constexpr int streamed_rows(int rows) {
    return rows <= 4 ? rows : 2;
}

#if __CUDA_ARCH__ >= 900

/* An operation's input rows. They are polled if they are a mailbox. */
struct input_source {
    const float *data;
    int stride;
    int width;
    bool polled;

    __device__ input_source(const persistent_program &program, const operation &op, const float *mailboxes)
        : width(op.inputs), polled(op.inbox != NO_MAILBOX) {
        data = polled ? mailboxes + op.inbox : program.input.data;
        stride = polled ? mesh_outbox_floats(width) : program.input.stride;
    }
};

/* Quads that a thread waits for together, so that their latencies overlap: in each of some rows, QUADS that
 * lie STEP floats apart. Those past a row's end, or past the last row, are zeros. */
template <int ROWS, int QUADS, int STEP>
struct awaited_quads {
    const float *firsts[ROWS];
    uint4 bits[ROWS][QUADS];

    __device__ void request(const input_source &source, int first_row, int end_row, int first) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            firsts[row] = source.data + ((first_row + row) * source.stride + first);
#pragma unroll
            for (int n = 0; n < QUADS; n++) {
                bits[row][n] = {};
                peek_quad_if(first_row + row < end_row && n * STEP < source.width - first,
                             firsts[row] + n * STEP, bits[row][n]);
            }
        }
    }

    __device__ void await(const input_source &source) {
        for (unsigned polls = 0; source.polled; count_poll(polls)) {
            uint32_t largest[ROWS][QUADS];
            uint32_t of_all = 0;
#pragma unroll
            for (int n = 0; n < ROWS * QUADS; n++) {
                of_all =
                    max(of_all, largest[n / QUADS][n % QUADS] = largest_word(bits[n / QUADS][n % QUADS]));
            }
            if (of_all != EMPTY) {
                return;
            }
#pragma unroll
            for (int n = 0; n < ROWS * QUADS; n++) {
                peek_quad_if(largest[n / QUADS][n % QUADS] == EMPTY, firsts[n / QUADS] + n % QUADS * STEP,
                             bits[n / QUADS][n % QUADS]);
            }
        }
    }

    __device__ float4 quad(int row, int n) const {
        return floats_from_bits(bits[row][n]);
    }
};

/* One warp's streamed inputs. */
template <typename Column, int ROWS>
struct input_stream {
    static constexpr int AT_ONCE = streamed_rows(ROWS);
    static constexpr int QUADS = RUNS_PER_WARP * MESH_RUN / WARP_INPUTS;
    awaited_quads<AT_ONCE, QUADS, WARP_INPUTS> quads;

    /* The runs of the rows that the warp has received are numbered from here on. */
    static __device__ int first_run() {
        return threadIdx.x / WARP * AT_ONCE * RUNS_PER_WARP;
    }

    /* Puts the inputs of the unit that starts at `unit_run`, of the rows from `first_row` on, in shared
     * memory, and asks for those of the next rows. */
    __device__ void receive(const input_source &source, int first_row, int end_row, int unit_run,
                            float *inputs) {
        const int own = thread_index() % WARP * 4;
        if (first_row == 0) {
            quads.request(source, 0, end_row, unit_run * MESH_RUN + own);
        }
        quads.await(source);
        __syncwarp();
#pragma unroll
        for (int n = 0; n < AT_ONCE * QUADS; n++) {
            Column::put_inputs(inputs, first_run() * MESH_RUN + own, n * WARP_INPUTS,
                               quads.quad(n / QUADS, n % QUADS));
        }
        __syncwarp();
        if (first_row + AT_ONCE < ROWS) {
            quads.request(source, first_row + AT_ONCE, end_row, unit_run * MESH_RUN + own);
        }
    }
};

/* The warps that stage one row. A thread has the row's inputs from `own` on, a quad in every STEP, and works
 * on QUADS at once, which are all that it has of GPT-2's smallest width. */
template <int ROWS>
struct row_team {
    static constexpr int WARPS = ROWS == 1 ? WORKER_WARPS : (6 + ROWS - 1) / ROWS;
    static constexpr int STEP = WARPS * WARP_INPUTS;
    static constexpr int QUADS = (768 + STEP - 1) / STEP;
    int row;
    int own;
    int end;   /* of the row, padded to whole runs; 0 for warps that are left over */
    int start; /* of the row, among all rows' inputs */

    __device__ row_team(const persistent_program &program, const operation &op) {
        row = ROWS == 1 ? 0 : thread_index() / (WARPS * WARP);
        own = thread_index() * 4 - row * STEP;
        end = row < rows_of<ROWS>(program) ? op.runs * MESH_RUN : 0;
        start = row * op.runs * MESH_RUN;
    }
};

/* Waits for the operation's inputs, and leaves them in shared memory, padded with zeros. Also waits for the
 * block's copies. */
template <typename Column, int ROWS>
DEVICE void receive_inputs(const input_source &source, row_team<ROWS> team, float *staged) {
    constexpr int QUADS = ROWS == 1 ? 2 : team.QUADS; /* one row may be wide */
#pragma unroll 1
    for (int first = team.own; first < team.end; first += QUADS * team.STEP) {
        awaited_quads<1, QUADS, row_team<ROWS>::STEP> quads;
        quads.request(source, team.row, team.row + 1, first);
        quads.await(source);
#pragma unroll
        for (int n = 0; n < QUADS; n++) {
            if (n * team.STEP < team.end - first) {
                Column::put_inputs(staged, team.start + first, n * team.STEP, quads.quad(0, n));
            }
        }
    }
    wait_for_copies<0>();
    synchronize_workers();
}

/* The chains of the normed rows' dot products with the centers, beside the quantized inputs. */
DEVICE void multiply_centers(const operation &op, int rows, const float *normed, float *inputs) {
    if (threadIdx.x < rows * op.runs) {
        alignas(float4) float centers[MESH_RUN];
#pragma unroll
        for (int k = 0; k < MESH_RUN; k += 4) {
            quad_at(centers + k) = __ldg(&quad_at(op.centers + threadIdx.x % op.runs * MESH_RUN + k));
        }
        reinterpret_cast<q8_column::input_run *>(inputs)[threadIdx.x].by_centers =
            run_chain(normed + threadIdx.x * RUN_STRIDE, centers);
    }
}

DEVICE float add_center_chains(const operation &op, int row, const float *inputs) {
    float sum = 0;
    for (int run = 0; run < op.runs; run++) {
        sum += reinterpret_cast<const q8_column::input_run *>(inputs)[row * op.runs + run].by_centers;
    }
    return sum;
}

/* Calls `use(first, offset, quad)` for each of a thread's quads of the row. It makes a few
 * of them side by side, as `make(first, offset)`. */
template <int ROWS, typename Make, typename Use>
DEVICE void for_own_quads(row_team<ROWS> team, Make make, Use use) {
    constexpr int AT_ONCE = team.QUADS < 3 ? team.QUADS : 3; /* more would not fit in the registers */
#pragma unroll 1
    for (int first = team.own; first < team.end; first += AT_ONCE * team.STEP) {
        if ((AT_ONCE - 1) * team.STEP < team.end - first) {
            float4 quads[AT_ONCE];
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                quads[n] = make(first, n * team.STEP);
            }
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                use(first, n * team.STEP, quads[n]);
            }
        } else {
#pragma unroll 1
            for (int last = first; last < team.end; last += team.STEP) {
                use(last, 0, make(last, 0));
            }
        }
    }
}

/* `i8` gives a normed row one scale, so the team's warps first agree on its largest magnitude. A thread keeps
 * its first quads, and makes any others twice. */
template <int ROWS, typename Make>
DEVICE void quantize_whole_row(row_team<ROWS> team, float *inputs, Make make) {
    __shared__ int of_warps[WORKER_WARPS];
    const int lane = threadIdx.x % WARP;
    const auto rotated = [&](int first, int offset) {
        run_share<RUN_QUADS> run = {{make(first, offset)}};
        rotate(run);
        return run.quads[0];
    };
    const bool keeps = (team.QUADS - 1) * team.STEP < team.end - team.own;
    const int past_kept = team.own + (keeps ? team.QUADS * team.STEP : 0);
    run_share<RUN_QUADS> kept[team.QUADS] = {};
    int largest = 0;
    if (keeps) {
#pragma unroll
        for (int n = 0; n < team.QUADS; n++) {
            kept[n] = {{rotated(team.own, n * team.STEP)}};
            largest = max(largest, largest_magnitude(kept[n]));
        }
    }
#pragma unroll 1
    for (int first = past_kept; first < team.end; first += team.STEP) {
        largest = max(largest, largest_magnitude(run_share<RUN_QUADS>{{rotated(first, 0)}}));
    }
    largest = largest_among<WARP>(largest);
    if constexpr (row_team<ROWS>::WARPS > 1) {
        if (lane == 0) {
            of_warps[threadIdx.x / WARP] = largest;
        }
        synchronize_workers();
        largest = largest_among<WARP>(
            lane < team.WARPS && team.end > 0 ? of_warps[team.row * team.WARPS + lane] : 0);
    }
    const float scale = mesh_q8_scale(largest);
    if (keeps) {
#pragma unroll
        for (int n = 0; n < team.QUADS; n++) {
            i8_column::put_rotated(inputs, team.start + team.own, n * team.STEP, kept[n], scale);
        }
    }
#pragma unroll 1
    for (int first = past_kept; first < team.end; first += team.STEP) {
        i8_column::put_rotated(inputs, team.start + first, 0, {{rotated(first, 0)}}, scale);
    }
}

/* Returns the operation's inputs in shared memory, after its norm if it has one. An operation with centers
 * has one. */
template <typename Column, int ROWS>
DEVICE float *stage_inputs(const persistent_program &program, const operation &op, const input_source &source,
                           float *staged, tracer &trace) {
    constexpr bool QUANTIZED = Column::DTYPE != MESH_F32;
    const row_team<ROWS> team(program, op);
    const bool has_norm = op.norm.gain != nullptr;
    const bool centered = QUANTIZED && op.centers != nullptr;
    const int form_floats = ROWS * op.runs * RUN_STRIDE;
    float *gains = staged + form_floats;
    float *biases = gains + op.runs * MESH_RUN;
    float *as_floats = biases + op.runs * MESH_RUN;
    const float *row = staged + team.row * op.runs * RUN_STRIDE;
    if (has_norm) {
        for (int i = threadIdx.x * 4; i < op.runs * MESH_RUN; i += WORKERS * 4) {
            copy_quad(gains + i, op.norm.gain + i);
            copy_quad(biases + i, op.norm.bias + i);
        }
        end_copy_group();
    }
    if (QUANTIZED && !has_norm) {
        receive_inputs<Column>(source, team, staged);
    } else {
        receive_inputs<float_column>(source, team, staged);
    }
    trace.inputs_arrived();
    trace.region(MESH_REGION_COMPUTE);
    if (!has_norm) {
        return staged;
    }
    float *inputs = QUANTIZED ? as_floats + form_floats : as_floats;
    const bool warp_has_inputs = team.own - threadIdx.x % WARP * 4 < team.end;
    const moments m =
        warp_has_inputs ? moments_of(row, source.width, RUN_STRIDE, program.epsilon) : moments{};
    const auto normed_quad = [&](int first, int offset) {
        const int i = first + offset;
        float4 normed = m.normalize(quad_at(row + spread(first) + spread(offset)), quad_at(gains + i),
                                    quad_at(biases + i), source.width - i);
        if (centered) {
            float_column::put_inputs(as_floats, team.start + first, offset, normed);
            normed = normed * __ldg(&quad_at(op.spreads + i));
        }
        return normed;
    };
    if constexpr (Column::DTYPE == MESH_I8) {
        quantize_whole_row(team, inputs, normed_quad);
    } else {
        for_own_quads(team, normed_quad, [&](int first, int offset, float4 quad) {
            Column::put_inputs(inputs, team.start + first, offset, quad);
        });
    }
    synchronize_workers();
    if (centered) {
        multiply_centers(op, rows_of<ROWS>(program), as_floats, inputs);
    }
    return inputs;
}

#endif

} // namespace MESH_SET
