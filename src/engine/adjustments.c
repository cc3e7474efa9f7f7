/* The adjustments of one row. A GPU may still be choosing the row's own token, so a ban that depends on that
 * token is listed with its condition, and the backend counts that token itself. */
#include "engine/steering.h"

typedef struct listing {
    const mesh_steering *steering;
    mesh_steered_row row;
    int32_t row_token; /* negative if it is not known yet */
    mesh_adjustment *list;
    int count;
} listing;

static int compare(const void *first, const void *second) {
    const mesh_adjustment *a = first;
    const mesh_adjustment *b = second;
    return a->token != b->token ? a->token - b->token
           : a->kind != b->kind ? a->kind - b->kind
                                : a->after - b->after;
}

int mesh_sort_adjustments(mesh_adjustment *list, int count) {
    qsort(list, (size_t)count, sizeof *list, compare);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (kept > 0 && compare(&list[kept - 1], &list[i]) == 0) {
            list[kept - 1].amount += list[i].amount;
        } else {
            list[kept++] = list[i];
        }
    }
    return kept;
}

static void add(listing *l, int32_t token, mesh_adjustment_kind kind, int32_t after) {
    if (after < 0 || l->row_token < 0 || after == l->row_token) {
        l->list[l->count++] = (mesh_adjustment){token, kind, 1, after};
    }
}

static bool are_equal(const int32_t *a, const int32_t *b, size_t count) {
    size_t same = 0;
    while (same < count && a[same] == b[same]) {
        same++;
    }
    return same == count;
}

/* Whether these are the tokens just before the row's own. */
static bool precede_row(const listing *l, const int32_t *tokens, size_t count) {
    return count <= (size_t)l->row.position &&
           are_equal(tokens, l->row.tokens + l->row.position - count, count);
}

static void ban_long_texts(listing *l) {
    for (int i = 0; i < l->steering->bans.count; i++) {
        const mesh_encoding *ban = l->steering->bans.all[i];
        if (ban->count > 2 && precede_row(l, ban->tokens, ban->count - 2)) {
            add(l, ban->tokens[ban->count - 1], MESH_ADJUST_BAN, ban->tokens[ban->count - 2]);
        }
    }
}

static void ban_repeats(listing *l, int size) {
    const int32_t *tokens = l->row.tokens;
    for (int last = size - 1; last <= l->row.position; last++) {
        if (size == 1) {
            add(l, tokens[last], MESH_ADJUST_BAN, -1);
        } else if (precede_row(l, tokens + last - (size - 1), (size_t)size - 2)) {
            /* An n-gram that ends with the row's own token can only recur if that equals the one before. */
            add(l, tokens[mesh_min(last, l->row.position - 1)], MESH_ADJUST_BAN, tokens[last - 1]);
        }
    }
}

static void count_generated(listing *l) {
    for (int i = mesh_max(0, l->row.position + 1 - (int)l->row.step); i < l->row.position; i++) {
        add(l, l->row.tokens[i], MESH_ADJUST_COUNT, -1);
    }
}

static void allow(listing *l, int32_t token) {
    if (l->steering->allowed == NULL || mesh_steering_allowed(l->steering, l->row.beam)[token] != 0) {
        add(l, token, MESH_ADJUST_ALLOW, -1);
    }
}

static void allow_choices(listing *l) {
    const mesh_steering *steering = l->steering;
    bool may_end = false;
    for (int i = 0; i < steering->choices.count; i++) {
        const mesh_encoding *choice = steering->choices.all[i];
        if (choice->count < l->row.step || !are_equal(choice->tokens, l->row.generated, l->row.step)) {
            continue;
        }
        if (choice->count > l->row.step) {
            allow(l, choice->tokens[l->row.step]);
        } else {
            may_end = true;
        }
    }
    for (int i = 0; may_end && i < steering->eos_count; i++) {
        allow(l, steering->eos_tokens[i]);
    }
}

static void list_varying(listing *l, const mesh_sampling *sampling) {
    const mesh_steering *steering = l->steering;
    ban_long_texts(l);
    if (steering->request->no_repeat_ngram > 0) {
        ban_repeats(l, steering->request->no_repeat_ngram);
    }
    if (sampling->presence_penalty != 0 || sampling->frequency_penalty != 0) {
        count_generated(l);
    }
    for (int i = 0; l->row.step < steering->request->min_steps && i < steering->eos_count; i++) {
        add(l, steering->eos_tokens[i], MESH_ADJUST_BAN, -1);
    }
    allow_choices(l);
    l->count = mesh_sort_adjustments(l->list, l->count);
}

/* The list has room before it for the constant adjustments, and grows into that. */
static void merge_constant(listing *l) {
    const mesh_adjustment *rest = l->list;
    const mesh_adjustment *end = rest + l->count;
    l->list -= l->steering->constant_count;
    l->count += l->steering->constant_count;
    mesh_adjustment *next = l->list;
    for (int i = 0; i < l->steering->constant_count; i++) {
        while (rest < end && rest->token < l->steering->constant[i].token) {
            *next++ = *rest++;
        }
        *next++ = l->steering->constant[i];
    }
}

/* Likewise for the `count` tokens that the callback allows, or the `count` that it does not. */
static void merge_allowed(listing *l, mesh_adjustment_kind kind, int count) {
    const uint8_t *allowed = mesh_steering_allowed(l->steering, l->row.beam);
    const mesh_adjustment *rest = l->list;
    const mesh_adjustment *end = rest + l->count;
    l->list -= count;
    l->count += count;
    mesh_adjustment *next = l->list;
    for (int token = 0; next < rest; token++) {
        if ((allowed[token] != 0) == (kind == MESH_ADJUST_ALLOW)) {
            while (rest < end && rest->token < token) {
                *next++ = *rest++;
            }
            *next++ = (mesh_adjustment){token, kind, 0, -1};
        }
    }
}

static int count_allowed(const mesh_steering *steering, int beam) {
    const uint8_t *allowed = mesh_steering_allowed(steering, beam);
    int count = 0;
    for (int token = 0; token < steering->vocabulary; token++) {
        count += allowed[token] != 0;
    }
    return count;
}

void mesh_steer(const mesh_steering *steering, mesh_steered_row row, mesh_batch *batch,
                mesh_logit_request *request) {
    if (row.step > 0) {
        request->sampling.presence_penalty = steering->request->presence_penalty;
        request->sampling.frequency_penalty = steering->request->frequency_penalty;
    }
    /* The callback's answer is listed as whichever is shorter. Choices are few, and take it in themselves. */
    const bool lists_answer = steering->allowed != NULL && steering->choices.count == 0;
    const int allowed = lists_answer ? count_allowed(steering, row.beam) : steering->vocabulary;
    const int listed = mesh_min(allowed, steering->vocabulary - allowed);
    request->restricts = steering->choices.count > 0 || listed == allowed;

    listing l = {steering, row, batch->rows[request->row].token,
                 batch->adjustments + batch->adjustment_count + listed + steering->constant_count, 0};
    list_varying(&l, &request->sampling);
    merge_constant(&l);
    if (lists_answer) {
        merge_allowed(&l, request->restricts ? MESH_ADJUST_ALLOW : MESH_ADJUST_BAN, listed);
    }
    request->first_adjustment = batch->adjustment_count;
    request->adjustment_count = l.count;
    batch->adjustment_count += l.count;
}
