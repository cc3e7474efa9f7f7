/* A linear layer in the persistent kernel.
 *
 * The outputs are cut into strips of 8 columns, and block b has strips b, b + blocks, b + 2 blocks and so on.
 * A strip is cut into units of four runs. The block numbers its units strip after strip, and deals them to
 * its warps in turn. In a unit, a thread has one run of one column: lane / 8 is the run, and lane % 8 the
 * column.
 *
 * A warp has its first unit's weights in registers before the inputs exist. Each thread leaves its run's
 * chain for each row in shared memory. Then one thread for each output adds up the chains in order, and posts
 * the result. */
#pragma once

#include "cuda/persistent/inputs.cuh"
#include "cuda/persistent/ring.cuh"

namespace MESH_SET {

#if __CUDA_ARCH__ >= 900

DEVICE float add_in_order(float sum, const float *chains, int units) {
    constexpr int AT_ONCE = 3;
#pragma unroll 1
    for (int first = 0; first < units; first += AT_ONCE) {
        float4 quads[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            quads[n] = first + n < units ? quad_at(chains + (first + n) * RUNS_PER_WARP) : float4{};
        }
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            sum = sum + quads[n].x + quads[n].y + quads[n].z + quads[n].w;
        }
    }
    return sum;
}

/* Where a thread leaves its chains, one for each row. */
struct chain_writer {
    float *next;
    int row_stride;
    bool has_run; /* a strip's last unit may lack some, whose chains are zero */

    /* Multiplies COUNT rows side by side. */
    template <int COUNT, typename Column>
    __device__ void multiply(const Column &weights, const float *inputs, int run, int row_runs) {
        float chains[COUNT] = {};
        multiply_rows(weights, inputs, run, row_runs, chains);
#pragma unroll
        for (int n = 0; n < COUNT; n++, next += row_stride) {
            *next = has_run ? chains[n] : 0;
        }
    }
};

template <int ROWS, typename Column>
DEVICE void multiply_staged(const Column &weights, const float *inputs, int rows, int run, int runs,
                            chain_writer writer) {
    constexpr int AT_ONCE = ROWS < 4 ? ROWS : 4;
#pragma unroll 1
    for (int row = 0; row < (ROWS > AT_ONCE ? rows : 1); row += AT_ONCE) {
        writer.multiply<AT_ONCE>(weights, inputs, row * runs + run, runs);
    }
}

template <int ROWS, typename Column>
DEVICE void multiply_streamed(const Column &weights, const input_source &source, int rows, int unit_run,
                              float *inputs, chain_writer writer, tracer &trace) {
    constexpr int AT_ONCE = streamed_rows(ROWS);
    input_stream<Column, ROWS> stream;
#pragma unroll 1
    for (int row = 0; row < (ROWS > AT_ONCE ? rows : 1); row += AT_ONCE) {
        stream.receive(source, row, rows, unit_run, inputs);
        trace.inputs_arrived();
        writer.multiply<AT_ONCE>(weights, inputs, stream.first_run() + threadIdx.x % WARP / MESH_STRIP,
                                 RUNS_PER_WARP);
    }
}

/* The thread that adds up one output's chains, and what it reads before the inputs arrive. Adders are in the
 * order of the chains. They are counted from the last thread down, because the last warp is the likeliest to
 * have had no unit. */
template <typename Column, int ROWS>
struct adder {
    mesh_epilogue epilogue;
    output_place place;
    bool has_output;
    float bias;
    float scale;
    float before;

    static __device__ unsigned index() {
        return WORKERS - 1 - threadIdx.x;
    }

    static __device__ int row() {
        return index() / MESH_STRIP % ROWS;
    }

    /* For the block's strips from `first_strip` to `end_strip - 1`. */
    __device__ adder(const operation &op, int rows, int first_strip, int end_strip) {
        const int strip = first_strip + index() / MESH_STRIP / ROWS;
        const int line = (strip * gridDim.x + blockIdx.x) * MESH_STRIP + index() % MESH_STRIP;
        const int column = Column::DTYPE == MESH_I8 ? mesh_i8_column_of(line) : line;
        has_output = strip < end_strip && row() < rows && column < op.outputs;
        epilogue = op.epilogue;
        place = output_place_of(op, row(), column);
        bias = has_output && op.bias != nullptr ? __ldg(op.bias + column) : 0;
        scale = has_output && Column::DTYPE == MESH_I8 ? __ldg(op.scales + column) : 0;
        /* If an earlier operation of this launch wrote this, then this block did, and a barrier lies between.
         */
        before =
            has_output && op.epilogue == MESH_ADD ? __ldcg(op.output + row() * op.output_stride + column) : 0;
    }

    /* A row's key and value go to its place, unless attention has yet to quantize them. */
    __device__ void finish(const persistent_program &program, const operation &op, const float *chains,
                           int units, const float *inputs, const row_place *places, float *mailboxes) const {
        const float start =
            Column::DTYPE != MESH_F32 && op.centers != nullptr ? add_center_chains(op, row(), inputs) : bias;
        if constexpr (Column::DTYPE == MESH_I8) {
            const float sum = fmaf(Column::add_up(chains, units, op.norm.gain != nullptr), scale, start);
            post_output(op, mailboxes, place, i8_finished(epilogue, program.activation, sum, before));
        } else {
            const float sum = add_in_order(start, chains, units);
            const float value = finished(epilogue, program.activation, sum, before);
            post_output(op, mailboxes, place, value);
            if (epilogue == MESH_APPEND && place.column >= program.heads * program.head_size) {
                cached_at(program, op, places[row()], place.column) = value;
            }
        }
    }
};

struct unit_place {
    int first_run;
    int chains; /* of this thread, in the work space */
};

/* `ring` is at this warp's first unit of the operation, and is left at its first of the next. */
template <typename Column, int ROWS>
DEVICE void run_linear(const persistent_program &program, const operation &op, float *mailboxes,
                       const row_place *places, ring_cursor &ring, float *work, tracer &trace) {
    const int rows = rows_of<ROWS>(program);
    const bool streams = ROWS > 1 && op.streams_inputs;
    const int runs = op.runs;
    const int own_strips = own_strips_of(op);
    const int per_strip = op.units_per_strip;
    const int units = own_strips * per_strip;
    const int lane = thread_index() % WARP;
    /* The chains lie as [strip][row][column][run]. With an odd number of quads in a column, neighbouring
     * columns start in different banks. */
    const int column_stride = (per_strip | 1) * RUNS_PER_WARP;
    if (own_strips == 0) {
        return;
    }
    int unit = threadIdx.x / WARP;

    /* Left undefined on some path, these would hold their registers through all operations. */
    Column weights = {};
    if (unit < units) {
        trace.region(MESH_REGION_LOAD);
        ring.take(op, weights);
        trace.region(MESH_REGION_WAIT);
    }
    int first_strip = 0, end_strip = mesh_min(own_strips, op.strips_at_once);
    const auto place_of = [&](int unit) {
        const int strip = strip_of_unit(op, unit);
        const int first_run = (unit - strip * per_strip) * RUNS_PER_WARP;
        const int first_column = (strip - first_strip) * ROWS * MESH_STRIP + lane % MESH_STRIP;
        return unit_place{first_run,
                          computed_now(first_column * column_stride + first_run + lane / MESH_STRIP)};
    };
    unit_place place = place_of(unit);
    adder<Column, ROWS> own(op, rows, first_strip, end_strip);
    float *inputs = work + program.layout.chain_floats;
    if (streams) {
        synchronize_workers(); /* the last operation's adders have read their chains */
    } else {
        inputs = stage_inputs<Column, ROWS>(program, op, {program, op, mailboxes}, inputs, trace);
    }

    for (;;) {
        while (unit < end_strip * per_strip) {
            const int run = place.first_run + lane / MESH_STRIP;
            const chain_writer writer = {work + place.chains, MESH_STRIP * column_stride, run < runs};
            if (streams) {
                multiply_streamed<ROWS>(weights, {program, op, mailboxes}, rows, place.first_run, inputs,
                                        writer, trace);
            } else {
                multiply_staged<ROWS>(weights, inputs, rows, mesh_min(run, runs - 1), runs, writer);
            }
            unit += WORKER_WARPS;
            if (unit < units) {
                ring.advance(WORKER_WARPS);
                ring.take(op, weights);
                place = place_of(unit);
            }
        }
        synchronize_workers();
        if (streams) {
            trace.inputs_arrived(); /* in case the thread that stamps had no unit */
        }
        if (own.has_output) {
            trace.region(MESH_REGION_STORE);
            own.finish(program, op, work + own.index() * column_stride, per_strip, inputs, places, mailboxes);
        }
        if (end_strip == own_strips) {
            const int warp = threadIdx.x / WARP;
            ring.advance(units + warp - mesh_max(warp, unit - WORKER_WARPS));
            return;
        }
        first_strip = end_strip;
        end_strip = mesh_min(own_strips, first_strip + op.strips_at_once);
        own = {op, rows, first_strip, end_strip};
        place = place_of(unit);
        synchronize_workers();
    }
}

#endif

} // namespace MESH_SET
