/* Attention in the persistent kernel, for heads of up to 64.
 *
 * A team of four warps takes a page. Before the query exists, two of them have its keys in registers, one
 * position a thread, and two its values, one component a thread. A short context stays in one block for each
 * row and head. A longer one is spread over several, which post their pages' results to the first.
 *
 * Earlier rows of the same sequence, as in a draft, have keys and values that other blocks are still writing.
 * A block that needs them takes them from the mailbox, and writes the same values to the cache itself. */
#pragma once

#include "cuda/persistent/program.cuh"

namespace MESH_SET {

constexpr int TEAM_WARPS = 4;
constexpr int TEAM_THREADS = TEAM_WARPS * WARP;
constexpr int TEAMS = WORKER_WARPS / TEAM_WARPS;
/* So many of a block's pages are pulled into the L2 cache ahead of time. All blocks' pages would not fit. */
constexpr int PREFETCHED_PAGES = TEAMS;

/* The shared memory of this operation. The pages' parts follow it. */
struct attention_memory {
    float newest[3][MESH_RUN]; /* query, key and value */
    float scores[TEAMS][MESH_PAGE];
    float weights[TEAMS][MESH_PAGE];
};

/* The pages that a block takes in every attention operation of a step. */
struct attention_share {
    int row;
    int earlier_rows; /* of its sequence, in this batch */
    int position;
    void *const *page_table;
    int head;
    int first_page;
    int end_page;
    int pages;
};

#if __CUDA_ARCH__ >= 900

/* Blocks are dealt to all rows' heads in turn. A head's first block takes all the pages if it has a team for
 * each. Otherwise each of its blocks takes an equal range, and some may get none. */
DEVICE attention_share share_of_block(const persistent_program &program, int teams) {
    /* From the last block down: the first ones have the most strips of the linear layers. */
    const int block = gridDim.x - 1 - blockIdx.x;
    const int heads = program.row_count * program.heads;
    const int row = block % heads / program.heads;
    const auto table_of = [&](int i) { return program.rows[i].page - program.rows[i].position / MESH_PAGE; };
    int earlier_rows = 0;
    while (earlier_rows < row && table_of(row - earlier_rows - 1) == table_of(row)) {
        earlier_rows++;
    }
    const int position = program.rows[row].position;
    const int pages = position / MESH_PAGE + 1;
    const int per_block = pages <= teams ? pages : mesh_divide_up(pages, gridDim.x / heads);
    const int first_page = block / heads * per_block;
    return {row,
            earlier_rows,
            position,
            program.pages + table_of(row),
            block % program.heads,
            first_page,
            mesh_min(pages, first_page + per_block),
            pages};
}

/* The earlier rows whose keys and values this block may need. */
template <bool SEVERAL>
DEVICE int earlier_rows_for(const attention_share &share) {
    return SEVERAL && share.end_page * MESH_PAGE > share.position - share.earlier_rows ? share.earlier_rows
                                                                                       : 0;
}

DEVICE const float *keys_of(const operation &op, const attention_share &share, int page) {
    return static_cast<const float *>(share.page_table[page]) + op.layer_offset +
           (size_t)share.head * 2 * PAGE_RUN_FLOATS;
}

DEVICE float await_value(const float *slot) {
    uint32_t bits = peek(slot);
    for (unsigned polls = 0; bits == EMPTY; count_poll(polls)) {
        bits = peek(slot);
    }
    return mesh_from_bits(bits);
}

/* `part` is 0 for the query, 1 for the key and 2 for the value. */
DEVICE int column_of(const persistent_program &program, int part, int head, int component) {
    return (part * program.heads + head) * program.head_size + component;
}

DEVICE void cache_earlier_rows(const persistent_program &program, const operation &op,
                               const attention_share &share, const row_place *places,
                               const float *mailboxes) {
    const int component = thread_index() % MESH_RUN;
    const int column = column_of(program, 1 + thread_index() / MESH_RUN % 2, share.head, component);
    for (int row = share.row - share.earlier_rows + thread_index() / TEAM_THREADS;
         row < share.row && component < program.head_size; row += TEAMS) {
        cached_at(program, op, places[row], column) = await_value(inbox_of(op, mailboxes, row) + column);
    }
    synchronize_workers();
}

/* The row's own key and value come with its query: the cache may not have them yet. */
DEVICE void receive_newest(const persistent_program &program, const float *inbox, int head,
                           attention_memory &memory) {
    const int part = thread_index() / MESH_RUN;
    const int component = thread_index() % MESH_RUN;
    if (part < 3) {
        memory.newest[part][component] = component < program.head_size
                                             ? await_value(inbox + column_of(program, part, head, component))
                                             : 0;
    }
    synchronize_workers();
}

/* Fills in the parts of the pages that other blocks took. No one else reads them, so it empties their box. */
DEVICE void receive_parts(float *posted, int first, int end, float *parts) {
    constexpr int AT_ONCE = 3;
#pragma unroll 1
    for (first += thread_index(); first < end; first += AT_ONCE * WORKERS) {
        uint32_t bits[AT_ONCE] = {EMPTY};
        for (unsigned polls = 0; max(max(bits[0], bits[1]), bits[2]) == EMPTY; count_poll(polls)) {
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                bits[n] = first + n * WORKERS < end ? peek(posted + first + n * WORKERS) : 0;
            }
        }
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) {
            if (first + n * WORKERS < end) {
                parts[first + n * WORKERS] = mesh_from_bits(bits[n]);
                posted[first + n * WORKERS] = mesh_from_bits(EMPTY);
            }
        }
    }
}

template <mesh_cache_type CACHE>
DEVICE float fold_parts(const float *part, int pages, int component) {
    running_softmax<CACHE> running = {part[MESH_RUN], part[MESH_RUN + 1]};
    float mixed = part[component];
#pragma unroll 4
    for (int page = 1; page < pages; page++) {
        part += PART_FLOATS;
        mixed = folded(running.add_page(part[MESH_RUN], part[MESH_RUN + 1]), mixed, part[component]);
    }
    return mixed * (CACHE == MESH_CACHE_I8 ? mesh_i8_output_factor(running.total) : 1 / running.total);
}

/* Leaves part of a page's result in this block's shared memory, or in the mailbox for the head's first block.
 */
DEVICE void put_part(bool stays, float *parts, float *posted_parts, int index, float value) {
    if (stays) {
        parts[index] = value;
    } else {
        post(posted_parts + index, value);
    }
}

DEVICE float *parts_in(float *work) {
    return work + sizeof(attention_memory) / sizeof(float);
}

DEVICE float *parts_box_of(const persistent_program &program, const operation &op,
                           const attention_share &share, float *mailboxes) {
    return mailboxes + op.attention.parts_box +
           (share.row * program.heads + share.head) * program.max_pages * PART_FLOATS;
}

/* The head's first block joins the parts of all its pages, and posts the result. */
template <mesh_cache_type CACHE>
DEVICE void finish_attention(const persistent_program &program, const operation &op,
                             const attention_share &share, float *mailboxes, float *work, tracer &trace) {
    if (share.first_page == 0) {
        const output_place place =
            output_place_of(op, share.row, share.head * program.head_size + thread_index());
        receive_parts(parts_box_of(program, op, share, mailboxes), share.end_page * PART_FLOATS,
                      share.pages * PART_FLOATS, parts_in(work));
        synchronize_workers();
        if (thread_index() < program.head_size) {
            trace.region(MESH_REGION_STORE);
            post_output(op, mailboxes, place, fold_parts<CACHE>(parts_in(work), share.pages, thread_index()));
        }
    }
    synchronize_workers(); /* the next operation stages its inputs over this memory */
}

template <bool SEVERAL>
DEVICE void run_attention(const persistent_program &program, const operation &op,
                          const attention_share &share, const row_place *places, float *mailboxes,
                          float *work, tracer &trace) {
    if (share.first_page >= share.pages) {
        return;
    }
    auto &memory = *reinterpret_cast<attention_memory *>(work);
    float *parts = parts_in(work);
    float *posted_parts = parts_box_of(program, op, share, mailboxes);
    const int team = thread_index() / TEAM_THREADS;
    const int lane = thread_index() % MESH_PAGE;
    const bool has_keys = thread_index() % TEAM_THREADS < MESH_PAGE;
    const bool folds = share.first_page == 0;
    if (earlier_rows_for<SEVERAL>(share) > 0) {
        cache_earlier_rows(program, op, share, places, mailboxes);
    }

    for (int first_page = share.first_page; first_page < share.end_page; first_page += TEAMS) {
        const int page = first_page + team;
        const bool has_page = page < share.end_page;
        const int newest = share.position - page * MESH_PAGE; /* past the page, for all but the last */
        /* One position's key, or one component's values. */
        float held[MESH_RUN] = {};
        if (has_page) {
            trace.region(MESH_REGION_LOAD);
            if (page + PREFETCHED_PAGES < share.end_page && thread_index() % TEAM_THREADS == 0) {
                prefetch_bytes(keys_of(op, share, page + PREFETCHED_PAGES),
                               2 * PAGE_RUN_FLOATS * sizeof(float));
            }
            const float *own = keys_of(op, share, page) + (has_keys ? 0 : PAGE_RUN_FLOATS) + lane;
#pragma unroll
            for (int i = 0; i < MESH_RUN; i++) {
                held[i] = __ldcg(own + i * MESH_RUN);
            }
            trace.region(MESH_REGION_WAIT);
        }
        if (first_page == share.first_page) {
            receive_newest(program, inbox_of(op, mailboxes, share.row), share.head, memory);
            trace.inputs_arrived();
        } else {
            synchronize_workers();
        }

        trace.region(MESH_REGION_COMPUTE);
        float *weights = memory.weights[team];
        const bool scores = has_page && has_keys;
        float score = 0;
        float top = 0;
        if (scores) {
            if (lane == newest) {
#pragma unroll
                for (int k = 0; k < MESH_RUN; k++) {
                    held[k] = memory.newest[1][k];
                }
            }
            const float dot = run_chain(memory.newest[0], held);
            score = lane <= newest ? dot * op.attention.scale : -INFINITY;
            memory.scores[team][lane] = score;
        } else if (has_page && newest < MESH_PAGE) {
            /* Memory from the newest position on may hold anything. A key there gets no weight anyway. */
#pragma unroll
            for (int i = 0; i < MESH_RUN; i++) {
                held[i] = i < newest ? held[i] : 0;
            }
        }
        synchronize_workers();
        if (scores) {
            /* Integers have a reduction of their own. The order of NaNs does not matter. */
            const uint32_t key = mesh_order_key(fmaxf(score, memory.scores[team][lane ^ WARP]));
            top = mesh_from_order_key(__reduce_max_sync(ALL_LANES, key));
            weights[lane] = mesh_exp(score - top);
        }
        synchronize_workers();
        if (scores) {
            const float total = tree_of_lanes<WARP>(weights[lane] + weights[lane ^ WARP]);
            if (lane < 2) {
                put_part(folds, parts, posted_parts, page * PART_FLOATS + MESH_RUN + lane,
                         lane == 0 ? top : total);
            }
        } else if (has_page) {
            /* The newest position is the last with a weight, so its term may come after the zeros. */
            const float cached = run_chain(weights, held);
            const float mixed =
                newest < MESH_PAGE ? fmaf(weights[newest], memory.newest[2][lane], cached) : cached;
            put_part(folds, parts, posted_parts, page * PART_FLOATS + lane, mixed);
        }
    }

    finish_attention<MESH_CACHE_F32>(program, op, share, mailboxes, work, trace);
}

#endif

} // namespace MESH_SET
