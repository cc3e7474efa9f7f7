/* A linear layer for many rows: a block computes a tile of the output from slices of the inputs and weights
 * that stream through shared memory.
 *
 * Runs are independent, so when there are too few tiles to fill the GPU, a block has several teams. Each
 * takes a different run of the same tile, and the block then adds their results in order. */
#pragma once

#include "cuda/linear/finish_quad.cuh"
#include "cuda/linear/slices.cuh"
#include "cuda/thread_tile.cuh"

namespace MESH_SET {

/* `inputs` and `weights` are the addresses of the thread's first ones in shared memory. */
template <typename T, typename Loader>
DEVICE void multiply_slice(unsigned inputs, unsigned weights, int run,
                           float4 (&chains)[T::THREAD_ROWS][T::THREAD_QUADS]) {
    add_terms<T::DEPTH>(
        chains,
        [=](int i, int k) { return quad_at(shared_floats(inputs) + i * T::DOWN * T::INPUT_STRIDE + k); },
        [=](int k, int quad) {
            const float *first =
                shared_floats(weights + Loader::place_of_term(run, k % 4) * MESH_STRIP * sizeof(float));
            return quad_at(first + quad * T::ACROSS / 2 * T::STRIP_STRIDE + k / 4 * 4 * MESH_STRIP);
        });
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
    if (linear.epilogue == MESH_ACTIVATE) {
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            sums[own] = activated_quad(p.activation, sums[own]);
        }
    }

    /* The general case is slow, since each of its quads waits for its address. */
    const int end_column = self.first_column + T::COLUMNS;
    const bool appends = linear.epilogue == MESH_APPEND;
    if (end_column <= (appends ? p.cache.width : linear.weights.outputs)) {
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            if (self.own_row(own) < rows) {
                quad_at(row_of(linear.output, self.first_row + self.own_row(own)) + self.first_column +
                        self.own_column(own)) = sums[own];
            }
        }
    } else if (appends && self.first_column >= p.cache.width && end_column <= linear.weights.outputs &&
               p.cache.head_size % 4 == 0) {
        float *places[T::OWN_QUADS];
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            places[own] = p.cache.place(self.first_row + mesh_min(self.own_row(own), rows - 1),
                                        self.first_column + self.own_column(own));
        }
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            if (self.own_row(own) < rows) {
                append_quad(p.cache, places[own], self.first_column + self.own_column(own), sums[own]);
            }
        }
    } else {
#pragma unroll
        for (int own = 0; own < T::OWN_QUADS; own++) {
            const int column = self.first_column + self.own_column(own);
            if (self.own_row(own) < rows && column < linear.weights.outputs) {
                store_any_quad(p, self.first_row + self.own_row(own), column, sums[own]);
            }
        }
    }
}

/* Blocks that run at the same time share weights. */
template <typename T, bool NARROW>
static __global__ void __launch_bounds__(T::THREADS, T::RESIDENT)
    multiply_tiles(mesh_probe probe, const __grid_constant__ product p,
                   const __grid_constant__ slice_maps maps) {
    tracer trace(probe);
    extern __shared__ __align__(128) float shared[];
    const int row_tiles = mesh_divide_up(p.linear.rows, T::ROWS);
    const tile_thread<T> self = {
        (int)(blockIdx.x % row_tiles) * T::ROWS, (int)(blockIdx.x / row_tiles) * T::COLUMNS,
        T::TEAMS == 1 ? 0 : (int)(threadIdx.x / T::TEAM_THREADS), (int)(threadIdx.x % T::TEAM_THREADS)};
    float *stages = shared + self.team * T::SLICE_FLOATS;
    loader_for<T, NARROW> loader(p, maps, self, stages);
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
        loader.load_next(p.runs, stage);
    }
    prefetch_upcoming(p.linear);
    int stage = 0, free_stage = T::STAGES - 1;
    for (int first_run = 0; first_run < p.runs; first_run += T::TEAMS) {
        float4 chains[T::THREAD_ROWS][T::THREAD_QUADS] = {};
#pragma unroll 1
        for (int part = 0; part < T::SLICES_PER_RUN; part++) {
            trace.region(MESH_REGION_LOAD);
            loader.await(p.linear.weights.dtype, stage);
            loader.load_next(p.runs, free_stage);
            trace.region(MESH_REGION_COMPUTE);
            multiply_slice<T, decltype(loader)>(own_inputs + stage * T::STAGE_BYTES,
                                                own_weights + stage * T::STAGE_BYTES, first_run, chains);
            free_stage = stage;
            stage = stage < T::STAGES - 1 ? stage + 1 : 0;
        }
        add_chains(self, chains, p.runs - first_run, shared + T::STAGES * T::STAGE_FLOATS, sums);
    }
    /* Any earlier, and the next kernel's blocks would crowd onto whichever multiprocessors have room. */
    let_next_kernel_start();
    trace.region(MESH_REGION_STORE);
    finish_tile(p, self, sums);
}

} // namespace MESH_SET
