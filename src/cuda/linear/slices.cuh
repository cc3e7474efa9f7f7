/* How a tile of a float product is shared among threads, and the two ways in which slices of its inputs and
 * weights reach shared memory. */
#pragma once

#include <type_traits>

#include "cuda/bulk_copy.cuh"
#include "cuda/linear/product.cuh"

namespace MESH_SET {

/* Keeps the compiler from deriving an address anew in each round of a loop, as it does to save a register. */
DEVICE unsigned pinned_address(const float *shared) {
    return __shfl_sync(ALL_LANES, shared_address(shared), threadIdx.x % WARP);
}

DEVICE float *shared_floats(unsigned address) {
    return static_cast<float *>(__cvta_shared_to_generic(address));
}

/* In a slice of so many terms. The paddings keep a warp's reads in different banks. */
constexpr int input_stride_for(int depth) {
    return depth + 4;
}

constexpr int strip_stride_for(int depth) {
    return (depth + 1) * MESH_STRIP;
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

    static constexpr int INPUT_STRIDE = input_stride_for(DEPTH);
    static constexpr int STRIP_STRIDE = strip_stride_for(DEPTH);
    static constexpr int SLICE_FLOATS = ROWS * INPUT_STRIDE + STRIPS * STRIP_STRIDE;
    static constexpr int STAGE_FLOATS = TEAMS * SLICE_FLOATS;
    static constexpr unsigned STAGE_BYTES = STAGE_FLOATS * sizeof(float);
    static constexpr bool IN_BOXES = TEAMS == 1 && DEPTH >= 32; /* for box_loader; smaller boxes are slow */
    static constexpr int QUADS = ROWS * COLUMNS / 4;
    static constexpr int SHARED_BYTES =
        STAGES * STAGE_BYTES + (TEAMS > 1 ? TEAMS * QUADS * sizeof(float4) : STAGES * sizeof(slot_barriers));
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

/* A box of each is a slice, with some of the next for its padding. */
struct slice_maps {
    CUtensorMap inputs;  /* of floats */
    CUtensorMap weights; /* of pairs of floats, since a box is at most 256 elements wide */
};

/* Copies a team's slices, one after another. A thread keeps to one strip and to every few rows, so that a
 * copy costs little more than its own instruction. Rows past the edge are not copied, and strips past it
 * repeat the last.
 *
 * A copy brings half a term of a strip in F32, or a whole one if the weights are narrow. The thread that
 * copied such a term widens it where it lies. */
template <typename T, bool NARROW>
struct quad_loader {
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

    __device__ quad_loader(const product &p, const slice_maps &, tile_thread<T> self, const float *stage) {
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

    /* Where the weights of term k lie, among those of four terms. */
    static __device__ int place_of_term(int, int k) {
        return k;
    }

    __device__ void load_next(int runs, int stage) {
        if (term < runs * MESH_RUN) {
            const unsigned run = (unsigned)term / MESH_RUN;
            const int own = first_copy * COPIED;
            const weight *stored =
                weights +
                ((term + mesh_shuffled_term(run, own / MESH_STRIP)) * MESH_STRIP + own % MESH_STRIP);
#pragma unroll
            for (int row = 0; row < T::ROWS; row += ROWS_AT_ONCE) {
                copy_quad(shared_floats(input_place + stage * T::STAGE_BYTES) + row * T::INPUT_STRIDE,
                          inputs + (term + row / ROWS_AT_ONCE * input_step), row < rows_left);
            }
#pragma unroll
            for (int copy = 0; copy < STRIP_COPIES; copy += STRIP_THREADS) {
                copy_quad(shared_floats(weight_place + stage * T::STAGE_BYTES) + copy * COPIED,
                          stored + copy * COPIED, has_copy(copy));
            }
        }
        end_copy_group();
        term += T::DEPTH;
        term += T::TEAMS > 1 && term % MESH_RUN == 0 ? (T::TEAMS - 1) * MESH_RUN : 0;
    }

    /* Waits for the oldest slice, which is in `stage`. */
    __device__ void await(mesh_dtype dtype, int stage) const {
        wait_for_copies<T::STAGES - 2>();
#pragma unroll
        for (int copy = 0; NARROW && copy < STRIP_COPIES; copy += STRIP_THREADS) {
            if (has_copy(copy)) {
                widen_in_place(dtype, shared_floats(weight_place + stage * T::STAGE_BYTES) + copy * COPIED);
            }
        }
        __syncthreads();
    }
};

#if __CUDA_ARCH__ >= 900

/* Has Hopper's tensor memory accelerator copy the slices of one team with F32 weights. That leaves the
 * threads more time to multiply. */
template <typename T>
struct box_loader {
    static constexpr int INPUT_FLOATS = T::ROWS * T::INPUT_STRIDE;
    static constexpr int WARPS = T::THREADS / WARP;
    static_assert(T::TEAMS == 1 && INPUT_FLOATS % LINE_FLOATS == 0 && T::SLICE_FLOATS % LINE_FLOATS == 0);

    const slice_maps &maps;
    const tile_thread<T> self;
    float *stages;
    slot_barriers *barriers;
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    int slice = 0; /* the next to load */
    unsigned lap = 0;

    __device__ box_loader(const product &, const slice_maps &maps, tile_thread<T> self, float *stages)
        : maps(maps), self(self), stages(stages),
          barriers(reinterpret_cast<slot_barriers *>(stages + T::STAGES * T::STAGE_FLOATS)) {
        if (threadIdx.x < T::STAGES) {
            initialize(barriers[threadIdx.x], 1);
        }
        __syncthreads();
    }

    /* The copy keeps the order in which the weights are stored. */
    static __device__ int place_of_term(int run, int k) {
        return mesh_shuffled_term(run, k);
    }

    /* The warps take turns. */
    __device__ void load_next(int runs, int stage) {
        if (slice < runs * T::SLICES_PER_RUN && warp == slice % WARPS && is_elected()) {
            float *to = stages + stage * T::STAGE_FLOATS;
            expect_bytes(barriers[stage], T::SLICE_FLOATS * sizeof(float));
            copy_box(barriers[stage], to, &maps.inputs, slice * T::DEPTH, self.first_row);
            copy_box(barriers[stage], to + INPUT_FLOATS, &maps.weights, slice * T::DEPTH * MESH_STRIP / 2,
                     self.first_column / MESH_STRIP);
        }
        slice++;
    }

    __device__ void await(mesh_dtype, int stage) {
        wait_for_phase(barriers[stage].filled, lap);
        lap ^= stage == T::STAGES - 1;
        __syncthreads();
    }
};

template <typename T, bool NARROW>
using loader_for = std::conditional_t<T::IN_BOXES && !NARROW, box_loader<T>, quad_loader<T, NARROW>>;

#else

template <typename T, bool NARROW>
using loader_for = quad_loader<T, NARROW>;

#endif

} // namespace MESH_SET
