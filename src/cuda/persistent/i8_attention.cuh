/* `i8` attention in the persistent kernel, for heads of up to 64 that are whole quads.
 *
 * A warp takes a page, and has it in registers before the query exists. Each warp quantizes the query, key
 * and value for itself, so the block meets only to join the pages. The warp with the last page also writes
 * the row's key and value to the cache. Pages are shared among blocks as in attention.cuh. */
#pragma once

#include "cuda/attention/i8_page.cuh"
#include "cuda/persistent/attention.cuh"

namespace MESH_SET {

#if __CUDA_ARCH__ >= 900

/* One warp's. */
struct i8_attention_memory {
    int4 query[held_page::PIECES];
    uint8_t weights[MESH_PAGE];
};

static_assert(WORKER_WARPS * sizeof(i8_attention_memory) <= sizeof(attention_memory));

DEVICE head_page &i8_head_of(const operation &op, void *page, int head) {
    return reinterpret_cast<head_page *>(static_cast<char *>(page) + op.layer_offset)[head];
}

/* One head of a row of the batch. The warp's first half has the query and its second the key. Both have the
 * value. */
struct newest_head {
    run_share<RUN_QUADS> rotated;
    run_share<RUN_QUADS> value;
    float scale; /* of `rotated` */
    float value_scale;

    static __device__ bool has_key() {
        return threadIdx.x % WARP >= RUN_QUADS;
    }

    __device__ void receive(const persistent_program &program, const float *inbox, int head) {
        const int width = program.heads * program.head_size;
        const float *query = inbox + head * program.head_size + rotated.first_of(0);
        uint4 first = {}, second = {};
        for (unsigned polls = 0; rotated.first_of(0) < program.head_size; count_poll(polls)) {
            peek_quad_if(true, query + (has_key() ? width : 0), first);
            peek_quad_if(true, query + 2 * width, second);
            if (max(largest_word(first), largest_word(second)) != EMPTY) {
                break;
            }
        }
        rotated.quads[0] = floats_from_bits(first);
        value.quads[0] = floats_from_bits(second);
        value_scale = mesh_q8_scale(largest_among<WARP>(largest_magnitude(value)));
        rotate(rotated);
        const int magnitude = largest_magnitude(rotated);
        const int of_query = largest_among<WARP>(has_key() ? 0 : magnitude),
                  of_key = largest_among<WARP>(has_key() ? magnitude : 0);
        scale = mesh_q8_scale(has_key() ? of_key : of_query);
    }

    /* This thread's four terms of the query or the key. */
    __device__ int terms() const {
        return rounded_bytes(rotated.quads[0], inverse_of(scale));
    }

    __device__ int value_bytes() const {
        return rounded_bytes(value.quads[0], inverse_of(value_scale));
    }

    __device__ void store(head_page &page, int place) const {
        const int line = mesh_i8_page_line(place), slot = mesh_i8_page_slot(place);
        int8_t *word = has_key() ? page.runs[0].keys[line] + mesh_i8_run_offset(value.first_of(0))
                                 : page.runs[0].values[0] + mesh_i8_value_offset(line, value.first_of(0));
        *reinterpret_cast<int *>(word) = has_key() ? terms() : value_bytes();
        if (threadIdx.x % WARP == RUN_QUADS) {
            page.scales.key_scales[slot] = scale;
            page.scales.value_logs[slot] = mesh_i8_value_log(value_scale);
            page.scales.value_inverses[slot] = inverse_of(value_scale);
        }
    }
};

template <bool SEVERAL>
DEVICE void run_i8_attention(const persistent_program &program, const operation &op,
                             const attention_share &share, const row_place *places, float *mailboxes,
                             float *work, tracer &trace) {
    if (share.first_page >= share.pages) {
        return;
    }
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    auto &memory = reinterpret_cast<i8_attention_memory *>(work)[warp];
    float *posted_parts = parts_box_of(program, op, share, mailboxes);
    if (earlier_rows_for<SEVERAL>(share) > 0) {
        if (warp < share.earlier_rows) {
            const int row = share.row - 1 - warp;
            newest_head earlier;
            earlier.receive(program, inbox_of(op, mailboxes, row), share.head);
            earlier.store(i8_head_of(op, places[row].page, share.head), places[row].position % MESH_PAGE);
        }
        synchronize_workers();
    }
    for (int index = share.first_page + warp; index < share.end_page; index += WORKER_WARPS) {
        trace.region(MESH_REGION_LOAD);
        head_page &page = i8_head_of(op, share.page_table[index], share.head);
        const int place = share.position - index * MESH_PAGE; /* past the page, for all but the last */
        const bool is_last = place < MESH_PAGE;
        const int line = is_last ? mesh_i8_page_line(place) : -1;
        held_page held;
        held.load(page, 0, place);
        if (is_last) {
#pragma unroll
            for (int i = 0; i < WARP; i++) {
                held.values[i] = held.first_line() + i == line ? 0 : held.values[i];
            }
        }

        trace.region(MESH_REGION_WAIT);
        newest_head newest;
        newest.receive(program, inbox_of(op, mailboxes, share.row), share.head);
        trace.inputs_arrived();
        trace.region(MESH_REGION_COMPUTE);
        const int terms = newest.terms();
        if (!newest.has_key()) {
            reinterpret_cast<int *>(memory.query)[mesh_i8_run_offset(4 * lane) / 4] = terms;
        }
        __syncwarp();
        int dots[2] = {};
        held.add_dots(memory.query, dots);
        /* Both halves have every product, so the sum counts each twice. */
        const int newest_dot =
            __reduce_add_sync(ALL_LANES, __dp4a(terms, __shfl_xor_sync(ALL_LANES, terms, RUN_QUADS), 0)) / 2;
        const float key_scale = __shfl_sync(ALL_LANES, newest.scale, RUN_QUADS);
        const float value_log = mesh_i8_value_log(newest.value_scale),
                    value_inverse = inverse_of(newest.value_scale);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            if (held.place(half) == place) {
                dots[half] = newest_dot;
                held.key_scales[half] = key_scale;
                held.value_logs[half] = value_log;
                held.value_inverses[half] = value_inverse;
            }
        }
        const float factor =
            mesh_i8_query_factor(__shfl_sync(ALL_LANES, newest.scale, 0), op.attention.scale);
        const float2 softmax = held.weigh(dots, factor, place + 1, memory.weights);
        const int4 cached = held.mix(memory.weights);
        const int weight = is_last ? memory.weights[line] : 0;
        const int value = newest.value_bytes();
        const float4 mixed =
            floats_of({cached.x + weight * (int8_t)value, cached.y + weight * (int8_t)(value >> 8),
                       cached.z + weight * (int8_t)(value >> 16), cached.w + weight * (int8_t)(value >> 24)});

        const auto put = [&](int i, float number) {
            put_part(share.first_page == 0, parts_in(work), posted_parts, index * PART_FLOATS + i, number);
        };
        const int first = newest.value.first_of(0) + (newest.has_key() ? 2 : 0);
        put(first, newest.has_key() ? mixed.z : mixed.x);
        put(first + 1, newest.has_key() ? mixed.w : mixed.y);
        if (lane < 2) {
            put(MESH_RUN + lane, lane == 0 ? softmax.x : softmax.y);
        }
        if (is_last) {
            newest.store(page, place);
        }
    }
    finish_attention<MESH_CACHE_I8>(program, op, share, mailboxes, work, trace);
}

#endif

} // namespace MESH_SET
