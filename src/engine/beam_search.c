#include "engine/beam_search.h"

#include "base/memory.h"
#include "text/tokenizer.h"

static int width_of(const mesh_beam_search *search) {
    return search->submission->request.beams;
}

static size_t text_capacity(const mesh_submission *submission) {
    return submission->request.stop_count > 0
               ? submission->steps * mesh_tokenizer_longest_token(submission->model->tokenizer)
               : 0;
}

mesh_status mesh_beam_search_open(mesh_beam_search *search, const mesh_submission *submission) {
    search->submission = submission;
    const size_t width = (size_t)width_of(search);
    /* Enough that the beams stay full even if each offers every end token. */
    search->considered = mesh_max(2, 1 + submission->steering.eos_count) * (int)width;
    search->offered =
        mesh_min(mesh_min(search->considered, MESH_MAX_TOP), submission->model->info.vocabulary);
    search->live = 1;
    search->history = mesh_allocate(submission->steps * width, sizeof *search->history);
    search->candidates = mesh_allocate(width * (size_t)search->offered, sizeof *search->candidates);
    search->tokens = mesh_allocate(submission->steps, sizeof *search->tokens);
    search->text = mesh_allocate(text_capacity(submission), 1);
    return search->history && search->candidates && search->tokens && search->text ? MESH_OK
                                                                                   : MESH_ERROR_MEMORY;
}

void mesh_beam_search_close(mesh_beam_search *search) {
    free(search->history);
    free(search->candidates);
    free(search->tokens);
    free(search->text);
}

const mesh_beam *mesh_beam_at(const mesh_beam_search *search, int length, int index) {
    return &search->history[(length - 1) * width_of(search) + index];
}

void mesh_beam_spell(const mesh_beam_search *search, const mesh_beam *beam, int32_t *tokens,
                     uint64_t *row_hashes) {
    for (int i = beam->length - 1; i >= 0; i--) {
        tokens[i] = beam->token;
        if (row_hashes != NULL) {
            row_hashes[i] = beam->row_hash;
        }
        beam = i > 0 ? mesh_beam_at(search, i, beam->parent) : beam;
    }
}

void mesh_beam_search_offer(mesh_beam_search *search, int beam, const mesh_answer *answer) {
    const float score = search->step > 0 ? mesh_beam_at(search, search->step, beam)->score : 0;
    for (int i = 0; i < search->offered && answer->top_logprobs[i] > -INFINITY; i++) {
        search->candidates[search->candidate_count++] =
            (mesh_beam){answer->row_hash, answer->top_tokens[i], beam, search->step + 1,
                        mesh_hold_finite(score + answer->top_logprobs[i])};
    }
}

static int best_first(const void *first, const void *second) {
    const mesh_beam *a = first;
    const mesh_beam *b = second;
    return a->score != b->score     ? (a->score > b->score ? -1 : 1)
           : a->parent != b->parent ? a->parent - b->parent
                                    : a->token - b->token;
}

static bool has_ended(const mesh_beam_search *search, const mesh_beam *beam) {
    const mesh_submission *submission = search->submission;
    if ((size_t)beam->length == submission->steps ||
        mesh_steering_ends_at(&submission->steering, beam->token)) {
        return true;
    }
    if (submission->request.stop_count == 0) {
        return false;
    }
    mesh_beam_spell(search, beam, search->tokens, NULL);
    const size_t length = mesh_detokenize(submission->model->tokenizer, search->tokens, (size_t)beam->length,
                                          search->text, text_capacity(submission));
    return mesh_continuation_finds_stop(&submission->text, search->text, length);
}

static float final_score(const mesh_beam_search *search, const mesh_beam *beam) {
    return beam->score / mesh_exp(search->submission->request.length_penalty * mesh_log((float)beam->length));
}

/* Whether it would be among the best, if it ended now. */
static bool would_be_kept(const mesh_beam_search *search, const mesh_beam *beam) {
    return search->ended_count < width_of(search) ||
           final_score(search, beam) > search->ended[search->ended_count - 1].score;
}

static void keep_ended(mesh_beam_search *search, mesh_beam beam) {
    beam.score = final_score(search, &beam);
    int place = search->ended_count < width_of(search) ? search->ended_count++ : search->ended_count - 1;
    for (; place > 0 && search->ended[place - 1].score < beam.score; place--) {
        search->ended[place] = search->ended[place - 1];
    }
    search->ended[place] = beam;
}

void mesh_beam_search_advance(mesh_beam_search *search) {
    const int width = width_of(search);
    mesh_beam *next = search->history + search->step * width;
    qsort(search->candidates, (size_t)search->candidate_count, sizeof *search->candidates, best_first);
    search->live = 0;
    for (int i = 0; i < mesh_min(search->candidate_count, search->considered) && search->live < width; i++) {
        const mesh_beam *candidate = &search->candidates[i];
        if (!has_ended(search, candidate)) {
            next[search->live++] = *candidate;
        } else if (i < width && would_be_kept(search, candidate)) {
            keep_ended(search, *candidate);
        }
    }
    search->candidate_count = 0;
    search->step++;
    if (search->live > 0 && !would_be_kept(search, &next[0])) {
        search->live = 0;
    }
}
