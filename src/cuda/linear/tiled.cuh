/* A linear layer for many rows: a block computes a tile of the output from slices of the inputs and weights
 * that stream through shared memory.
 *
 * Runs are independent, so when there are too few tiles to fill the GPU, a block has several teams. Each
 * takes a different run of the same tile, and the block then adds their results in order. */
#pragma once

#include <type_traits>

#include "cuda/linear/finish_quad.cuh"

namespace MESH_SET {

/* Keeps the compiler from deriving an address anew in each round of a loop, as it does to save a register. */
DEVICE unsigned pinned_address(const float *shared) {
    return __shfl_sync(ALL_LANES, shared_address(shared), threadIdx.x % WARP);
}

DEVICE float *shared_floats(unsigned address) {
    return static_cast<float *>(__cvta_shared_to_generic(address));
}

template <int ROWS_, int COLUMNS_, int THREAD_ROWS_, int THREAD_COLUMNS_, int TEAMS_, int DEPTH_, int STAGES_,
          int RESIDENT_>
struct tile_shape {
    static constexpr int ROWS = ROWS_;
    static constexpr int COLUMNS = COLUMNS_;
    static constexpr int THREAD_ROWS = THREAD_ROWS_;
    static constexpr int THREAD_QUADS = THREAD_COLUMNS_ / 4;
    static constexpr int TEAMS = TEAMS_;
    static constexpr int DEPTH = DEPTH_; /* terms in a slice */
    static constexpr int STAGES = STAGES_;
    static constexpr int RESIDENT = RESIDENT_; /* blocks that should fit on a multiprocessor */

    static constexpr int ACROSS = COLUMNS / THREAD_COLUMNS_;
    static constexpr int DOWN = ROWS / THREAD_ROWS;
    static constexpr int TEAM_THREADS = ACROSS * DOWN;
    static constexpr int THREADS = TEAMS * TEAM_THREADS;
    static constexpr int STRIPS = COLUMNS / MESH_STRIP;
    static constexpr int SLICES_PER_RUN = MESH_RUN / DEPTH;

    /* The paddings keep a warp's reads in different banks. */
    static constexpr int INPUT_STRIDE = DEPTH + 4;
    static constexpr int STRIP_STRIDE = (DEPTH + 1) * MESH_STRIP;
    static constexpr int SLICE_FLOATS = ROWS * INPUT_STRIDE + STRIPS * STRIP_STRIDE;
    static constexpr int STAGE_FLOATS = TEAMS * SLICE_FLOATS;
    static constexpr int QUADS = ROWS * COLUMNS / 4;
    static constexpr int SHARED_BYTES =
        (STAGES * STAGE_FLOATS + (TEAMS > 1 ? TEAMS * QUADS * 4 : 0)) * sizeof(float);
    /* The sums that a thread owns: with one team those that it multiplies for, otherwise an even share. */
    static constexpr int OWN_QUADS = (QUADS + THREADS - 1) / THREADS;
};

/* A thread's place in its block's tile. Its rows and its quads of columns are interleaved with the others'.
 */
template <typename T>
struct tile_thread {
    int first_row; /* of the tile */
    int first_column;
    int team;
    int member;

    __device__ int row(int i) const {
        return place_down<T::ACROSS>(member) + i * T::DOWN;
    }

    __device__ int column(int quad) const {
        return (place_across<T::ACROSS>(member) + quad * T::ACROSS) * 4;
    }

    __device__ int own_row(int own) const {
        return T::TEAMS == 1 ? row(own / T::THREAD_QUADS)
                             : (threadIdx.x + own * T::THREADS) / (T::COLUMNS / 4);
    }

    __device__ int own_column(int own) const {
        return T::TEAMS == 1 ? column(own % T::THREAD_QUADS)
                             : (threadIdx.x + own * T::THREADS) % (T::COLUMNS / 4) * 4;
    }
};

/* Copies a team's slices, one after another. A thread keeps to one strip and to every few rows, so that a
 * copy costs little more than its own instruction. Rows past the edge are not copied, and strips past it
 * repeat the last.
 *
 * A copy brings half a term of a strip in F32, or a whole one if the weights are narrow. The thread that
 * copied such a term widens it where it lies. */
template <typename T, bool NARROW>
struct slice_loader {
    using weight = std::conditional_t<NARROW, uint16_t, float>;
    static constexpr int ROW_QUADS = T::DEPTH / 4;
    static constexpr int ROWS_AT_ONCE = T::TEAM_THREADS / ROW_QUADS;
    static constexpr int STRIP_THREADS = T::TEAM_THREADS / T::STRIPS;
    static constexpr int COPIED = sizeof(float4) / sizeof(weight);
    static constexpr int STRIP_COPIES = T::DEPTH * MESH_STRIP / COPIED;
    static_assert(T::TEAM_THREADS % ROW_QUADS == 0 && T::TEAM_THREADS % T::STRIPS == 0);
    static_assert(STRIP_THREADS % 8 == 0, "all of a thread's terms must be shuffled alike");

    const float *inputs;
    const weight *weights;
    int input_step;
    unsigned input_place; /* these two are addresses in the team's first stage */
    unsigned weight_place;
    int rows_left;
    int first_copy;
    int term; /* of the next slice */

    __device__ slice_loader(const product &p, tile_thread<T> self, const float *stage) {
        const int row = self.member / ROW_QUADS, k = self.member % ROW_QUADS * 4;
        const int strip = self.member / STRIP_THREADS;
        first_copy = self.member % STRIP_THREADS;
        term = self.team * MESH_RUN;
        inputs = row_of(p.linear.input, self.first_row + row) + k;
        weights = static_cast<const weight *>(p.linear.weights.data) +
                  p.run_of_strip(mesh_min(self.first_column / MESH_STRIP + strip, p.strips - 1), 0);
        input_step = ROWS_AT_ONCE * p.linear.input.stride;
        input_place = pinned_address(stage + row * T::INPUT_STRIDE + k);
        weight_place =
            pinned_address(stage + T::ROWS * T::INPUT_STRIDE + strip * T::STRIP_STRIDE + first_copy * COPIED);
        rows_left = mesh_min(T::ROWS, p.linear.rows - self.first_row) - row;
    }

    __device__ bool has_copy(int copy) const {
        return STRIP_COPIES % STRIP_THREADS == 0 || first_copy + copy < STRIP_COPIES;
    }

    /* `stage` is in bytes, from the first. */
    __device__ void load_next(int runs, unsigned stage) {
        if (term < runs * MESH_RUN) {
            const unsigned run = (unsigned)term / MESH_RUN;
            const int own = first_copy * COPIED;
            const weight *stored =
                weights +
                ((term + mesh_shuffled_term(run, own / MESH_STRIP)) * MESH_STRIP + own % MESH_STRIP);
#pragma unroll
            for (int row = 0; row < T::ROWS; row += ROWS_AT_ONCE) {
                copy_quad(shared_floats(input_place + stage) + row * T::INPUT_STRIDE,
                          inputs + (term + row / ROWS_AT_ONCE * input_step), row < rows_left);
            }
#pragma unroll
            for (int copy = 0; copy < STRIP_COPIES; copy += STRIP_THREADS) {
                copy_quad(shared_floats(weight_place + stage) + copy * COPIED, stored + copy * COPIED,
                          has_copy(copy));
            }
        }
        end_copy_group();
        term += T::DEPTH;
        term += T::TEAMS > 1 && term % MESH_RUN == 0 ? (T::TEAMS - 1) * MESH_RUN : 0;
    }

    /* Waits for the oldest slice, which is in `stage`. */
    __device__ void await(mesh_dtype dtype, unsigned stage) const {
        wait_for_copies<T::STAGES - 2>();
#pragma unroll
        for (int copy = 0; NARROW && copy < STRIP_COPIES; copy += STRIP_THREADS) {
            if (has_copy(copy)) {
                widen_in_place(dtype, shared_floats(weight_place + stage) + copy * COPIED);
            }
        }
        __syncthreads();
    }
};

/* `inputs` and `weights` are the thread's first ones in shared memory. */
template <typename T>
DEVICE void multiply_slice(const float *inputs, const float *weights,
                           float4 (&chains)[T::THREAD_ROWS][T::THREAD_QUADS]) {
#pragma unroll
    for (int first = 0; first < T::DEPTH; first += 4) {
        float4 factors[T::THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < T::THREAD_ROWS; i++) {
            factors[i] = quad_at(inputs + i * T::DOWN * T::INPUT_STRIDE + first);
        }
#pragma unroll
        for (int k = 0; k < 4; k++) {
            float4 row[T::THREAD_QUADS];
#pragma unroll
            for (int quad = 0; quad < T::THREAD_QUADS; quad++) {
                row[quad] =
                    quad_at(weights + quad * T::ACROSS / 2 * T::STRIP_STRIDE + (first + k) * MESH_STRIP);
            }
#pragma unroll
            for (int i = 0; i < T::THREAD_ROWS; i++) {
#pragma unroll
                for (int n = 0; n < T::THREAD_QUADS; n++) {
                    const int quad = i % 2 == 0 ? n : T::THREAD_QUADS - 1 - n;
                    add_product(chains[i][quad], element(factors[i], k), row[quad], i % 2 != 0);
                }
            }
        }
    }
}

/* Adds the finished chains of `runs` teams to the sums, in the order of their runs. */
template <typename T>
DEVICE void add_chains(tile_thread<T> self, const float4 (&chains)[T::THREAD_ROWS][T::THREAD_QUADS], int runs,
                       float *exchange, float4 (&sums)[T::OWN_QUADS]) {
#pragma unroll
    for (int i = 0; i < T::THREAD_ROWS; i++) {
#pragma unroll
        for (int quad = 0; quad < T::THREAD_QUADS; quad++) {
            if constexpr (T::TEAMS == 1) {
                sums[i * T::THREAD_QUADS + quad] = sums[i * T::THREAD_QUADS + quad] + chains[i][quad];
            } else {
                quad_at(exchange + (self.team * T::ROWS + self.row(i)) * T::COLUMNS + self.column(quad)) =
                    chains[i][quad];
            }
        }
    }
    if constexpr (T::TEAMS > 1) {
        __syncthreads();
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            const int quad = mesh_min(threadIdx.x + own * T::THREADS, T::QUADS - 1);
#pragma unroll
            for (int team = 0; team < T::TEAMS; team++) {
                if (team < runs) {
                    sums[own] = sums[own] + quad_at(exchange + (team * T::QUADS + quad) * 4);
                }
            }
        }
    }
}

template <typename T>
DEVICE void finish_tile(const product &p, tile_thread<T> self, float4 (&sums)[T::OWN_QUADS]) {
    const mesh_linear &linear = p.linear;
    const int rows = mesh_min(T::ROWS, linear.rows - self.first_row);
    if (linear.epilogue == MESH_ADD) {
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            const int column = self.first_column + self.own_column(own);
            if (self.own_row(own) < rows && column < linear.weights.outputs) {
                sums[own] =
                    __ldcg(&quad_at(row_of(linear.output, self.first_row + self.own_row(own)) + column)) +
                    sums[own];
            }
        }
    }
#pragma unroll
    for (int own = 0; own < T::OWN_QUADS; own++) {
        if (self.own_row(own) < rows) {
            finish_quad(p, self.first_row + self.own_row(own), self.first_column + self.own_column(own),
                        sums[own]);
        }
    }
}

/* Blocks that run at the same time share weights. */
template <typename T, bool NARROW>
static __global__ void __launch_bounds__(T::THREADS, T::RESIDENT)
    multiply_tiles(mesh_probe probe, const __grid_constant__ product p) {
    tracer trace(probe);
    extern __shared__ __align__(16) float shared[];
    const int row_tiles = mesh_divide_up(p.linear.rows, T::ROWS);
    const tile_thread<T> self = {
        (int)(blockIdx.x % row_tiles) * T::ROWS, (int)(blockIdx.x / row_tiles) * T::COLUMNS,
        T::TEAMS == 1 ? 0 : (int)(threadIdx.x / T::TEAM_THREADS), (int)(threadIdx.x % T::TEAM_THREADS)};
    constexpr unsigned STAGE_BYTES = T::STAGE_FLOATS * sizeof(float);
    float *stages = shared + self.team * T::SLICE_FLOATS;
    slice_loader<T, NARROW> loader(p, self, stages);
    const unsigned column = self.column(0);
    const unsigned own_inputs = pinned_address(stages + self.row(0) * T::INPUT_STRIDE);
    const unsigned own_weights = pinned_address(stages + T::ROWS * T::INPUT_STRIDE +
                                                column / MESH_STRIP * T::STRIP_STRIDE + column % MESH_STRIP);

    float4 sums[T::OWN_QUADS];
#pragma unroll
    for (int own = 0; own < T::OWN_QUADS; own++) {
        const int column = self.first_column + self.own_column(own);
        sums[own] = p.linear.bias != nullptr && column < p.linear.weights.outputs
                        ? quad_at(p.linear.bias + column)
                        : float4{};
    }
    wait_for_inputs(trace);

#pragma unroll
    for (int stage = 0; stage < T::STAGES - 1; stage++) {
        loader.load_next(p.runs, stage * STAGE_BYTES);
    }
    prefetch_upcoming(p.linear);
    unsigned stage = 0, free_stage = (T::STAGES - 1) * STAGE_BYTES; /* in bytes */
    for (int first_run = 0; first_run < p.runs; first_run += T::TEAMS) {
        float4 chains[T::THREAD_ROWS][T::THREAD_QUADS] = {};
#pragma unroll 1
        for (int part = 0; part < T::SLICES_PER_RUN; part++) {
            trace.region(MESH_REGION_LOAD);
            loader.await(p.linear.weights.dtype, stage);
            loader.load_next(p.runs, free_stage);
            trace.region(MESH_REGION_COMPUTE);
            multiply_slice<T>(shared_floats(own_inputs + stage), shared_floats(own_weights + stage), chains);
            free_stage = stage;
            stage = stage < (T::STAGES - 1) * STAGE_BYTES ? stage + STAGE_BYTES : 0;
        }
        add_chains(self, chains, p.runs - first_run, shared + T::STAGES * T::STAGE_FLOATS, sums);
    }
    /* Any earlier, and the next kernel's blocks would crowd onto whichever multiprocessors have room. */
    let_next_kernel_start();
    trace.region(MESH_REGION_STORE);
    finish_tile(p, self, sums);
}

} // namespace MESH_SET
