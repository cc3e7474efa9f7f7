/* Checks a request's choices before it runs, so that the model does not begin one that it cannot finish. */
#include "engine/steering.h"

static int compare_phrases(const void *first, const void *second) {
    const mesh_encoding *a = *(const mesh_encoding *const *)first;
    const mesh_encoding *b = *(const mesh_encoding *const *)second;
    return a->count != b->count ? (a->count > b->count ? 1 : -1)
                                : memcmp(a->tokens, b->tokens, a->count * sizeof *a->tokens);
}

/* The bans are sorted, so the last is the longest. */
static bool holds_ban(const mesh_phrases *bans, const mesh_encoding *choice) {
    const size_t longest = bans->count > 0 ? bans->all[bans->count - 1]->count : 0;
    for (size_t first = 0; first < choice->count; first++) {
        for (size_t count = 1; count <= longest && first + count <= choice->count; count++) {
            const mesh_encoding *part = &(mesh_encoding){.tokens = choice->tokens + first, .count = count};
            if (bsearch(&part, bans->all, (size_t)bans->count, sizeof(mesh_encoding *), compare_phrases)) {
                return true;
            }
        }
    }
    return false;
}

static bool is_always_banned(const mesh_steering *steering, int32_t token) {
    const mesh_adjuster adjuster = {steering->constant, steering->constant_count, -1, &(mesh_sampling){0},
                                    false};
    return mesh_adjust(adjuster, token, 0, false) == -INFINITY;
}

static bool has_end_token(const mesh_steering *steering) {
    for (int i = 0; i < steering->eos_count; i++) {
        if (!is_always_banned(steering, steering->eos_tokens[i])) {
            return true;
        }
    }
    return false;
}

/* A choice that takes all the steps needs no end token. */
static bool is_possible(const mesh_steering *steering, const mesh_encoding *choice, size_t steps) {
    for (size_t i = 0; i < choice->count; i++) {
        if (is_always_banned(steering, choice->tokens[i])) {
            return false;
        }
    }
    return !holds_ban(&steering->bans, choice) &&
           (choice->count == steps ||
            (choice->count >= steering->request->min_steps && has_end_token(steering)));
}

static mesh_status check_choice(const mesh_steering *steering, int index, size_t steps) {
    const mesh_encoding *choice = steering->choices.all[index];
    const char *text = steering->request->choices[index];
    if (choice->count > steps) {
        return MESH_FAIL(
            MESH_ERROR_ARGUMENT, "the choice '%.100s' has %zu tokens, but %s only %zu", text, choice->count,
            steps < steering->request->steps ? "the context has room for" : "the request may generate",
            steps);
    }
    for (size_t i = 0; i < choice->count; i++) {
        if (mesh_steering_ends_at(steering, choice->tokens[i])) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT,
                             "the choice '%.100s' holds the end token %d, which would cut it short", text,
                             choice->tokens[i]);
        }
    }
    return MESH_OK;
}

mesh_status mesh_steering_settle_choices(mesh_steering *steering, size_t steps) {
    mesh_phrases *choices = &steering->choices;
    if (choices->count == 0 || steps == 0) {
        return MESH_OK;
    }
    for (int i = 0; i < choices->count; i++) {
        MESH_TRY(check_choice(steering, i, steps));
    }
    qsort(steering->bans.all, (size_t)steering->bans.count, sizeof(mesh_encoding *), compare_phrases);
    bool any_is_possible = false;
    int kept = 0;
    for (int i = 0; i < choices->count; i++) {
        const bool possible = is_possible(steering, choices->all[i], steps);
        any_is_possible = any_is_possible || possible;
        /* In transformers a doomed choice holds a beam until it fails, which can change the winner. */
        if (possible || steering->request->beams > 1) {
            choices->all[kept++] = choices->all[i];
        } else {
            mesh_encoding_free(choices->all[i]);
        }
    }
    choices->count = kept;
    if (!any_is_possible) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "no choice is left: a ban, a bias of -inf or the minimum length rules out each one");
    }
    return MESH_OK;
}
