/* The arithmetics of the persistent kernel's linear layers. Each says how an operation's inputs lie in
 * shared memory, where the runs of all rows are numbered through, and holds one thread's weights: one run of
 * one column.
 *
 * `put_inputs` stores the quad that starts at input `first + offset`. The offset is a whole number of runs,
 * and is given apart so that it costs no instruction where it is a constant. */
#pragma once

#include "cuda/i8.cuh"
#include "cuda/linear/q8.cuh"
#include "cuda/persistent/program.cuh"

namespace MESH_SET {

/* Its weights may be stored as F32, F16 or BF16. */
struct float_column {
    static constexpr mesh_dtype DTYPE = MESH_F32;
    float weights[MESH_RUN];

    /* The size of one run of a strip. */
    static __device__ int run_bytes(const operation &op) {
        return MESH_RUN * MESH_STRIP * mesh_dtype_size(op.dtype);
    }

    /* `unit` starts at a multiple of four runs. */
    __device__ void read(const operation &op, const float *unit, int run, int column) {
        read_run(op.dtype, unit, run * MESH_RUN * MESH_STRIP + column, run, weights,
                 [](const auto *weight) { return *weight; });
    }

    static __device__ void put_inputs(float *inputs, unsigned first, int offset, float4 quad) {
        quad_at(inputs + spread(first) + spread(offset)) = quad;
    }
};

struct q8_column {
    static constexpr mesh_dtype DTYPE = MESH_Q8;
    static constexpr int PIECES = MESH_RUN / sizeof(int4);
    int4 weights[PIECES];
    float scale;

    struct input_run {
        int4 values[PIECES];
        float scale;
        float by_centers; /* this run's chain of the dot product with the weights' centers */
    };

    static __device__ int run_bytes(const operation &) {
        return sizeof(mesh_q8_strip_run);
    }

    /* Columns take their pieces in different orders, which keeps them in different banks. */
    static __device__ int piece_of(int n) {
        return n ^ (threadIdx.x % MESH_STRIP / 2);
    }

    __device__ void read(const operation &, const float *unit, int run, int column) {
        const mesh_q8_strip_run &own = reinterpret_cast<const mesh_q8_strip_run *>(unit)[run];
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            weights[piece] = reinterpret_cast<const int4 *>(own.values[column])[piece_of(piece)];
        }
        scale = scale_of(own, column);
    }

    /* By half a warp, for a whole run. */
    static __device__ void put_inputs(float *inputs, unsigned first, int offset, float4 quad) {
        input_run &run = (reinterpret_cast<input_run *>(inputs) + first / MESH_RUN)[offset / MESH_RUN];
        const q8_quad made = quantize_quad(quad);
        reinterpret_cast<uint32_t *>(run.values)[first % MESH_RUN / 4] = made.values;
        if (first % MESH_RUN == 0) {
            run.scale = made.scale;
        }
    }

    __device__ float multiply(const float *inputs, int run) const {
        const input_run &input = reinterpret_cast<const input_run *>(inputs)[run];
        int4 dots = {};
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            const int4 x = input.values[piece_of(piece)], w = weights[piece];
            dots = {__dp4a(x.x, w.x, dots.x), __dp4a(x.y, w.y, dots.y), __dp4a(x.z, w.z, dots.z),
                    __dp4a(x.w, w.w, dots.w)};
        }
        return mesh_q8_term((float)(dots.x + dots.y + dots.z + dots.w), input.scale, scale);
    }
};

/* Its `runs` are whole groups. The two threads of a group leave its integer sum and its scale in place of
 * their chains. */
struct i8_column {
    static constexpr mesh_dtype DTYPE = MESH_I8;
    static constexpr int PIECES = q8_column::PIECES;
    using input_run = q8_column::input_run;
    int4 weights[PIECES];

    __device__ void read(const operation &, const float *unit, int run, int line) {
        const char *group = reinterpret_cast<const char *>(unit) + run / GROUP_RUNS * MESH_STRIP * MESH_GROUP;
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            weights[piece] = *reinterpret_cast<const int4 *>(
                group + mesh_i8_piece_offset(line, run % GROUP_RUNS * PIECES + piece));
        }
    }

    static __device__ void put_rotated(float *inputs, unsigned first, int offset,
                                       const run_share<RUN_QUADS> &rotated, float scale) {
        input_run &run = (reinterpret_cast<input_run *>(inputs) + first / MESH_RUN)[offset / MESH_RUN];
        reinterpret_cast<int *>(run.values)[own_offset(rotated) / 4] = quantized(rotated, inverse_of(scale));
        if (rotated.lane() == 0) {
            run.scale = scale;
        }
    }

    /* By a warp, for a whole group. */
    static __device__ void put_inputs(float *inputs, unsigned first, int offset, float4 quad) {
        run_share<RUN_QUADS> run = {{quad}};
        rotate(run);
        put_rotated(inputs, first, offset, run, mesh_q8_scale(largest_among<WARP>(largest_magnitude(run))));
    }

    __device__ float multiply(const float *inputs, int run) const {
        const input_run &input = reinterpret_cast<const input_run *>(inputs)[run];
        int dots[PIECES];
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            dots[piece] = dot_of_pieces(input.values[piece], weights[piece], 0);
        }
        const int dot = dots[0] + dots[1] + dots[2] + dots[3];
        const int of_group = dot + __shfl_xor_sync(ALL_LANES, dot, MESH_STRIP);
        return run % GROUP_RUNS == 0 ? __int_as_float(of_group) : input.scale;
    }

    /* A column's sum before its scale, from what its threads left. */
    static __device__ float add_up(const float *results, int units, bool one_scale) {
        int dot = 0;
        float sum = 0;
#pragma unroll 3
        for (int unit = 0; unit < units; unit++) {
            const float4 two = quad_at(results + unit * RUNS_PER_WARP);
            const int first = __float_as_int(two.x), second = __float_as_int(two.z);
            dot += first + second;
            sum = fmaf((float)second, two.w, fmaf((float)first, two.y, sum));
        }
        return one_scale ? (float)dot * results[1] : sum;
    }
};

/* One run of COUNT rows, whose inputs lie `row_runs` runs apart. `chains` start as zeros. */
template <typename Column, int COUNT>
DEVICE void multiply_rows(const Column &column, const float *inputs, int run, int row_runs,
                          float (&chains)[COUNT]) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) {
        chains[n] = column.multiply(inputs, run + n * row_runs);
    }
}

/* Each multiply-add of a chain waits for the one before, so the rows take turns. */
template <int COUNT>
DEVICE void multiply_rows(const float_column &column, const float *inputs, int run, int row_runs,
                          float (&chains)[COUNT]) {
#pragma unroll
    for (int k = 0; k < MESH_RUN; k += 4) {
#pragma unroll
        for (int n = 0; n < COUNT; n++) {
            const float4 x = quad_at(inputs + (run + n * row_runs) * RUN_STRIDE + k);
            const float *w = column.weights + k;
            chains[n] = fmaf(x.w, w[3], fmaf(x.z, w[2], fmaf(x.y, w[1], fmaf(x.x, w[0], chains[n]))));
        }
    }
}

} // namespace MESH_SET
