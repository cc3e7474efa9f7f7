/* Runs a beam search. The sequence's own track computes the prompt. After that each beam is a track, which
 * computes one row and waits for the others. The next step's beams then take over their parents' pages, and
 * the cache copies a page only where several of them write to it.
 *
 * The search sees adjusted log-probabilities only. If the request wants the model's own, one more pass scores
 * the winner. */
#include "base/memory.h"
#include "engine/beam_search.h"
#include "engine/context.h"

struct mesh_beams {
    mesh_beam_search search;
    int length;         /* of the prompt and all steps */
    int track_count;    /* two sets, for the parents and their children, which swap at each step */
    mesh_track *tracks; /* the next array has their tokens */
    int32_t *tokens;
};

static mesh_status open_beams(mesh_beams *beams, mesh_sequence *sequence, const mesh_submission *submission) {
    const size_t count = 2 * (size_t)submission->request.beams;
    beams->length = sequence->track.length + (int)(submission->result.given_count + submission->steps);
    beams->tracks = mesh_allocate(count, sizeof *beams->tracks);
    beams->tokens = mesh_allocate(count * (size_t)beams->length, sizeof *beams->tokens);
    if (beams->tracks == NULL || beams->tokens == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (; beams->track_count < (int)count; beams->track_count++) {
        MESH_TRY(mesh_track_init(&beams->tracks[beams->track_count], sequence));
    }
    return mesh_beam_search_open(&beams->search, submission);
}

mesh_status mesh_beams_start(mesh_sequence *sequence, const mesh_submission *submission) {
    sequence->beams = mesh_allocate(1, sizeof *sequence->beams);
    return sequence->beams != NULL ? open_beams(sequence->beams, sequence, submission) : MESH_ERROR_MEMORY;
}

void mesh_beams_end(mesh_sequence *sequence) {
    mesh_beams *beams = sequence->beams;
    if (beams != NULL) {
        mesh_free_tracks(beams->tracks, beams->track_count);
        mesh_beam_search_close(&beams->search);
        free(beams->tokens);
        free(beams);
        sequence->beams = NULL;
    }
}

int mesh_beams_offered(const mesh_sequence *sequence) {
    return sequence->beams != NULL && sequence->beams->search.live > 0 ? sequence->beams->search.offered : 0;
}

void mesh_beams_offer(const mesh_track *track, const mesh_answer *answer) {
    mesh_beam_search_offer(&track->sequence->beams->search, mesh_track_number(track), answer);
}

/* Gives the track the prompt and the beam's tokens, and the cache of `from` as far as `shared` positions. */
static void follow(mesh_track *track, const mesh_beam *beam, const mesh_track *from, int shared) {
    const mesh_sequence *sequence = track->sequence;
    const mesh_beams *beams = sequence->beams;
    int32_t *tokens = beams->tokens + (track - beams->tracks) * beams->length;
    memcpy(tokens, sequence->tokens, (size_t)sequence->track.length * sizeof *tokens);
    mesh_beam_spell(&beams->search, beam, tokens + sequence->track.length, NULL);
    track->tokens = tokens;
    track->length = sequence->track.length + beam->length;
    mesh_track_share(from, track, mesh_min(shared, from->computed));
}

static void replace_tracks(mesh_sequence *sequence, mesh_track *tracks, int count) {
    for (int i = 0; i < sequence->track_count; i++) {
        mesh_track_truncate(&sequence->tracks[i], 0);
    }
    sequence->tracks = tracks;
    sequence->track_count = count;
}

/* Returns false if that ends the request. */
static bool give_out(mesh_sequence *sequence, const mesh_beam *winner) {
    mesh_submission *submission = sequence->submission;
    const size_t given = submission->result.given_count;
    mesh_beam_spell(&sequence->beams->search, winner, submission->tokens + given,
                    submission->row_hashes + given);
    const size_t end = given + (size_t)winner->length;
    bool running = true;
    for (size_t i = given; running && i < end; i++) {
        const mesh_answer answer = {.row_hash = submission->row_hashes[i]};
        running = mesh_sequence_record(sequence, i, submission->tokens[i], &answer);
    }
    return running;
}

static bool end_search(mesh_sequence *sequence, mesh_track *spare) {
    const mesh_beam_search *search = &sequence->beams->search;
    const mesh_request *request = &sequence->submission->request;
    if (request->beam_rank >= search->ended_count) {
        const mesh_status status =
            search->ended_count == 0
                ? mesh_fail_for_no_token((size_t)search->step - 1)
                : MESH_FAIL(
                      MESH_ERROR_ARGUMENT,
                      "the search found only %d continuation%s, and cannot give more; ask for at most %d",
                      search->ended_count, search->ended_count == 1 ? "" : "s", search->ended_count);
        mesh_sequence_finish(sequence, MESH_FINISH_ERROR, status);
        return false;
    }
    const mesh_beam *winner = &search->ended[request->beam_rank];
    if (!request->logprobs) {
        return give_out(sequence, winner);
    }
    follow(spare, winner, &sequence->tracks[0], sequence->track.length);
    mesh_track_aim(spare, sequence->track.length, 0, sequence->track.result_shift);
    replace_tracks(sequence, spare, 1);
    return false;
}

bool mesh_beams_advance(mesh_sequence *sequence) {
    mesh_beams *beams = sequence->beams;
    mesh_beam_search *search = &beams->search;
    if (search->live == 0) {
        return true; /* the winner has been scored */
    }
    mesh_beam_search_advance(search);
    mesh_track *children = beams->tracks + search->step % 2 * (beams->track_count / 2);
    if (search->live == 0) {
        return end_search(sequence, children);
    }
    for (int i = 0; i < search->live; i++) {
        const mesh_beam *beam = mesh_beam_at(search, search->step, i);
        follow(&children[i], beam, &sequence->tracks[beam->parent], beams->length);
        mesh_track_aim(&children[i], children[i].length, 1, sequence->track.result_shift);
    }
    replace_tracks(sequence, children, search->live);
    return false;
}
