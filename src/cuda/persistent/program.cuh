/* What the parts of the persistent kernel share; kernel.cu says what it is. */
#pragma once

#include "cuda/attention/attention.cuh"
#include "cuda/bulk_copy.cuh"
#include "cuda/linear/product.cuh"

namespace MESH_SET {

constexpr int WORKER_WARPS = 12;
constexpr int WORKERS = WORKER_WARPS * WARP;
/* One more warp fills the ring. It brings a whole warpgroup, so that it can give its registers away. */
constexpr int THREADS = WORKERS + 4 * WARP;
constexpr int RUNS_PER_WARP = WARP / MESH_STRIP;
constexpr int PART_FLOATS = MESH_PART_FLOATS;
constexpr uint32_t EMPTY = UINT32_MAX; /* a NaN that is never posted */
constexpr int NO_MAILBOX = -1;

/* One operation. It is attention if it has no weights. */
struct operation {
    const char *weights;
    const float *bias;
    mesh_norm norm;
    const float *centers;
    const float *spreads;
    float *output;
    size_t layer_offset; /* in a cache page: floats, or bytes for `i8` */
    mesh_probe probe;
    /* A linear layer's or attention's, which keeps an operation at 128 bytes. */
    union {
        const float *scales;
        struct {
            int parts_box; /* for when it is spread over blocks */
            float scale;
        } attention;
    };
    int inbox; /* offsets into the mailboxes, of row 0 */
    int outbox;
    int output_stride;
    int inputs;
    int outputs;
    int strips;
    unsigned strip_reciprocal; /* 2^31 / units_per_strip, to divide by it */
    short runs;
    short units_per_strip;
    short strips_per_block; /* rounded down */
    short blocks_with_more; /* the first so many blocks have one strip more */
    short strips_at_once;   /* whose chains fit in the work space */
    short streams_inputs;   /* each warp receives those of its own unit, and the block stages none */
    mesh_dtype dtype;
    mesh_epilogue epilogue;
};

static_assert(sizeof(operation) == 128);

/* Shared memory starts with room for chains: the results of runs, which wait there to be added up. An
 * operation's own memory follows, and after those two, which are the work space, the ring. */
struct block_layout {
    int chain_floats;
    int work_floats;
    int ring_slots;
};

struct persistent_program {
    operation operations[MESH_MAX_DEFERRED_CALLS];
    int count;
    int row_count;
    mesh_rows input; /* of the first operation, which has no inbox */
    const mesh_row *rows;
    void *const *pages;
    float *mailboxes;   /* two sets: one in use, and one being emptied for the next launch */
    int mailbox_floats; /* in a set */
    int used_floats;    /* by the outboxes of this launch */
    mesh_mailbox_turns *turns;
    block_layout layout;

    int heads;
    int head_size;
    int max_pages;
    mesh_activation activation;
    float epsilon;
};

/* Where a row of the batch puts its key and value. */
struct row_place {
    void *page;
    int position;
};

#if __CUDA_ARCH__ >= 900

/* Every instruction counts, so the kernel is compiled for each power of two of ROWS. A launch takes the
 * smallest that holds its rows. */
template <int ROWS>
DEVICE int rows_of(const persistent_program &program) {
    return ROWS > 2 ? program.row_count : ROWS;
}

DEVICE const float *inbox_of(const operation &op, const float *mailboxes, int row) {
    return mailboxes + op.inbox + row * mesh_outbox_floats(op.inputs);
}

/* In an F32 cache. `column` counts through query, key and value. */
DEVICE float &cached_at(const persistent_program &program, const operation &op, row_place place, int column) {
    return static_cast<float *>(
        place.page)[op.layer_offset + cache_offset(program.heads * program.head_size, program.head_size,
                                                   place.position % MESH_PAGE, column)];
}

DEVICE int own_strips_of(const operation &op) {
    return op.strips_per_block + (blockIdx.x < op.blocks_with_more);
}

/* unit / units_per_strip without a division: (unit + 1/2) * (2^31 / units_per_strip) / 2^31. The half makes
 * up for the reciprocal's rounding. */
DEVICE int strip_of_unit(const operation &op, int unit) {
    return __umulhi(2 * unit + 1, op.strip_reciprocal);
}

/* A value that happens to have the bits of EMPTY is posted as another NaN. */
DEVICE void post(float *slot, float value) {
    const uint32_t bits = mesh_bits(value);
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;"
                 :
                 : "l"(slot), "r"(bits == EMPTY ? EMPTY >> 1 : bits)
                 : "memory");
}

/* Keeps the compiler from moving a computation, as it would to after the inputs' arrival, when every cycle
 * counts. */
DEVICE int computed_now(int value) {
    asm volatile("" : "+r"(value));
    return value;
}

/* What follows from threadIdx.x itself is computed once, and then holds registers through all operations. */
DEVICE unsigned thread_index() {
    return computed_now(threadIdx.x);
}

struct output_place {
    int row;
    int column;
    int slot; /* in the mailboxes, or NO_MAILBOX */
};

DEVICE output_place output_place_of(const operation &op, int row, int column) {
    const int slot = op.outbox + row * mesh_outbox_floats(op.outputs) + column;
    return {row, column, computed_now(op.outbox != NO_MAILBOX ? slot : NO_MAILBOX)};
}

DEVICE void post_output(const operation &op, float *mailboxes, output_place place, float value) {
    if (place.slot != NO_MAILBOX) {
        post(mailboxes + place.slot, value);
        /* The next operation reads whole quads. */
#pragma unroll 1
        for (int i = 1; place.column + 1 == op.outputs && (place.column + i) % 4 != 0; i++) {
            post(mailboxes + place.slot + i, 0);
        }
    }
    op.output[place.row * op.output_stride + place.column] = value;
}

DEVICE void synchronize_workers() {
    asm volatile("bar.sync 1, %0;" : : "n"(WORKERS) : "memory");
}

/* EMPTY is the largest word, so this is EMPTY if any of the four is. */
DEVICE uint32_t largest_word(uint4 words) {
    return max(max(words.x, words.y), max(words.z, words.w));
}

DEVICE uint32_t peek(const float *slot) {
    uint32_t bits;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(bits) : "l"(slot) : "memory");
    return bits;
}

DEVICE float4 floats_from_bits(uint4 bits) {
    return {mesh_from_bits(bits.x), mesh_from_bits(bits.y), mesh_from_bits(bits.z), mesh_from_bits(bits.w)};
}

/* Leaves `bits` as they are unless the quad is wanted, with no branch. */
DEVICE void peek_quad_if(bool wanted, const float *slots, uint4 &bits) {
    asm volatile("{.reg .pred wanted; setp.ne.b32 wanted, %5, 0; "
                 "@wanted ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
                 : "l"(slots), "r"((int)wanted)
                 : "memory");
}

/* `size` is a multiple of 16. */
DEVICE void prefetch_bytes(const void *address, int size) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(address), "r"(size));
}

#endif

} // namespace MESH_SET
