/* The life of a request: laying it out as tracks, and ending it. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/system.h"
#include "engine/context.h"

/* Tokens `begin` to `end - 1` of a long text, of which those from `first_scored` on are scored here. */
typedef struct window {
    size_t begin;
    size_t first_scored;
    size_t end;
} window;

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* Finds the next window from number `*next` on that has something to score. */
static bool next_window(const mesh_submission *submission, size_t *next, window *found) {
    const mesh_request *request = &submission->request;
    const size_t count = submission->result.given_count;
    for (;;) {
        const size_t begin = *next * request->stride;
        const size_t end_before = *next > 0 ? begin - request->stride + request->window : 0;
        if (end_before >= count) {
            return false;
        }
        ++*next;
        *found = (window){begin, larger(larger(begin + 1, end_before), request->score_from),
                          smaller(begin + request->window, count)};
        if (found->first_scored < found->end) {
            return true;
        }
    }
}

void mesh_track_aim(mesh_track *track, int first_scored, int steps, ptrdiff_t result_shift) {
    const bool needs_logits = first_scored < track->length || steps > 0;
    track->end = needs_logits ? track->length - 1 + steps : track->length;
    track->next_logit_position = needs_logits ? first_scored - 1 : track->end;
    track->given_length = track->length;
    track->result_shift = result_shift;
    track->spans_queued = 0;
    track->choosing_row = -1;
    mesh_track_truncate(track, track->next_logit_position);
    track->has_rows_left = track->computed < track->end;
}

static void aim_at_next_window(mesh_track *track) {
    mesh_sequence *sequence = track->sequence;
    mesh_track_truncate(track, 0);
    window found;
    if (next_window(sequence->submission, &sequence->next_window, &found)) {
        track->tokens = sequence->submission->tokens + found.begin;
        track->length = (int)(found.end - found.begin);
        mesh_track_aim(track, (int)(found.first_scored - found.begin), 0, (ptrdiff_t)found.begin);
    }
}

/* Makes enough tracks for one long text to fill every pending step by itself. */
static mesh_status prepare_windows(mesh_sequence *sequence, mesh_submission *submission) {
    const mesh_context *context = sequence->context;
    size_t windows = 0;
    window found;
    for (size_t next = 0; next_window(submission, &next, &found); windows++) {
        mesh_submission_expect_scores(submission, found.first_scored, found.end);
    }
    const size_t per_step = smaller((size_t)context->info.max_rows / submission->request.window + 2,
                                    (size_t)context->info.max_sequences);
    const int count = (int)smaller(windows, per_step * (context->model->backend->runs_ahead ? 2 : 1));
    mesh_track *tracks = mesh_allocate((size_t)count, sizeof *tracks);
    if (tracks == NULL) {
        return MESH_ERROR_MEMORY;
    }
    for (int i = 0; i < count; i++) {
        if (mesh_track_init(&tracks[i], sequence) != MESH_OK) {
            mesh_free_tracks(tracks, i);
            return MESH_ERROR_MEMORY;
        }
    }
    sequence->tracks = tracks;
    sequence->track_count = count;
    sequence->next_window = 0;
    return MESH_OK;
}

/* How many steps the sequence's own track can take now. It has one to take before the beams take over. */
static int steps_at_once(const mesh_sequence *sequence, const mesh_submission *submission) {
    const int room = sequence->context->model->info.context_length + 1 - sequence->track.length;
    return (int)smaller(submission->steps - submission->result.generated_count,
                        sequence->beams != NULL ? 1 : (size_t)room);
}

/* Positions are learned, so the half that stays is computed again from position 0. */
static void slide(mesh_sequence *sequence) {
    mesh_track *track = &sequence->track;
    const int kept = mesh_divide_up(sequence->context->model->info.context_length, 2);
    const int dropped = track->length - kept;
    mesh_track_truncate(track, 0);
    memmove(sequence->tokens, sequence->tokens + dropped, (size_t)kept * sizeof *sequence->tokens);
    track->length = kept;
    sequence->submission->dropped += dropped;
    mesh_track_aim(track, kept, steps_at_once(sequence, sequence->submission), track->result_shift + dropped);
}

static mesh_status extend_sequence(mesh_sequence *sequence, mesh_submission *submission) {
    mesh_track *track = &sequence->track;
    const size_t before = (size_t)track->length;
    const size_t given = submission->result.given_count;
    const bool searches = submission->request.beams > 1 && submission->steps > 0;
    MESH_TRY(searches ? mesh_beams_start(sequence, submission) : MESH_OK);
    if (!mesh_reserve(&sequence->tokens, &sequence->capacity, before + given + submission->steps + 1,
                      sizeof(int32_t))) {
        return MESH_ERROR_MEMORY;
    }
    memcpy(sequence->tokens + before, submission->tokens, given * sizeof(int32_t));
    track->tokens = sequence->tokens;
    track->length += (int)given;
    const size_t first_scored = smaller(larger(submission->request.score_from, before == 0), given);
    mesh_submission_expect_scores(submission, first_scored, given);
    mesh_track_truncate(track, mesh_positions_edited_alike(sequence->edits, submission->edits));
    if (submission->request.watch_count > 0) {
        mesh_track_truncate(track, mesh_unwatched_positions(&submission->watching));
    }
    mesh_track_aim(track, (int)(before + first_scored), steps_at_once(sequence, submission),
                   -(ptrdiff_t)before);
    sequence->tracks = track;
    sequence->track_count = 1;
    return MESH_OK;
}

static mesh_status check_budget(const mesh_sequence *sequence, const mesh_submission *submission) {
    const mesh_request *request = &submission->request;
    const size_t given = submission->result.given_count;
    const size_t total = (size_t)sequence->track.length + given + submission->steps;
    const size_t tokens = request->stride > 0
                              ? smaller(given, request->window)
                              : smaller(total, (size_t)submission->model->info.context_length + 1);
    const bool needs_logits = submission->steps > 0 || request->score_from < given;
    const uint64_t pages = (uint64_t)mesh_divide_up((int)tokens - needs_logits, MESH_PAGE);
    const mesh_context *context = sequence->context;
    if (pages > context->info.page_budget) {
        return MESH_FAIL(MESH_ERROR_LIMIT,
                         "%zu tokens need %" PRIu64 " cache pages of %" PRIu64
                         " bytes, but the whole cache budget is %" PRIu64,
                         tokens, pages, context->model->info.page_bytes, context->info.page_budget);
    }
    return MESH_OK;
}

/* Once no track has work left, the request goes on with other tracks or tokens, or ends. */
static void go_on_if_idle(mesh_sequence *sequence) {
    for (int i = 0; i < sequence->track_count; i++) {
        if (sequence->tracks[i].has_rows_left || sequence->tracks[i].spans_queued > 0) {
            return;
        }
    }
    const mesh_submission *submission = sequence->submission;
    if (sequence->beams != NULL && !mesh_beams_advance(sequence)) {
        return;
    }
    if (submission->result.generated_count < submission->steps) {
        slide(sequence);
        return;
    }
    mesh_sequence_finish(sequence,
                         submission->steps < submission->request.steps ? MESH_FINISH_CONTEXT_FULL
                                                                       : MESH_FINISH_LENGTH,
                         MESH_OK);
}

static mesh_status start(mesh_sequence *sequence, mesh_submission *submission) {
    mesh_context *context = sequence->context;
    const bool windowed = submission->request.stride > 0;
    MESH_TRY(check_budget(sequence, submission));
    const bool edits = submission->edits != NULL;
    MESH_TRY(edits || submission->request.observer != NULL ? mesh_prepare_taps(context) : MESH_OK);
    MESH_TRY(edits ? mesh_prepare_unedited_start(context) : MESH_OK);
    MESH_TRY(mesh_group_join(sequence, submission->request.group));
    const mesh_status status =
        windowed ? prepare_windows(sequence, submission) : extend_sequence(sequence, submission);
    if (status != MESH_OK) {
        mesh_beams_end(sequence);
        mesh_group_leave(sequence);
        return status;
    }

    mesh_submission_free(sequence->submission);
    sequence->submission = submission;
    mesh_edits_let_go(sequence->edits);
    sequence->edits = mesh_edits_hold(submission->edits);
    for (int i = 0; windowed && i < sequence->track_count; i++) {
        aim_at_next_window(&sequence->tracks[i]);
    }
    mesh_submission_advance(submission);
    sequence->running = true;
    context->info.running++;
    TAILQ_REMOVE(&context->resting, sequence, link);
    TAILQ_INSERT_TAIL(&context->running, sequence, link);
    go_on_if_idle(sequence);
    return MESH_OK;
}

mesh_status mesh_submit(mesh_sequence *sequence, const mesh_request *request) {
    MESH_TRY(mesh_require(sequence, "sequence"));
    if (sequence->running) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "the sequence already has a running request");
    }
    const uint64_t mode = mesh_float_mode_enter();
    mesh_submission *submission = NULL;
    mesh_status status = mesh_submission_create(sequence->context->model, request,
                                                (size_t)sequence->track.length, &submission);
    status = status == MESH_OK ? start(sequence, submission) : status;
    if (status != MESH_OK) {
        mesh_submission_free(submission);
    }
    mesh_float_mode_restore(mode);
    return status;
}

void mesh_track_finish(mesh_track *track) {
    mesh_sequence *sequence = track->sequence;
    if (sequence->submission->request.stride > 0) {
        aim_at_next_window(track);
        if (track == mesh_sequence_track(sequence, 0)) {
            sequence->oldest_track = (sequence->oldest_track + 1) % sequence->track_count;
        }
    }
    go_on_if_idle(sequence);
}

/* The sequence's rows in pending steps will still be computed, but their answers are dropped. */
static void disown_queued_spans(mesh_sequence *sequence) {
    mesh_context *context = sequence->context;
    int queued = 0;
    for (int i = 0; i < sequence->track_count; i++) {
        queued += sequence->tracks[i].spans_queued;
    }
    for (int slot = 0; slot < 2 && queued > 0; slot++) {
        mesh_pending_step *step = &context->slots[slot];
        for (int span = 0; span < step->batch.span_count; span++) {
            if (step->span_tracks[span] != NULL && step->span_tracks[span]->sequence == sequence) {
                step->span_tracks[span] = NULL;
            }
        }
    }
}

void mesh_sequence_finish(mesh_sequence *sequence, mesh_finish finish, mesh_status status) {
    mesh_context *context = sequence->context;
    mesh_track *track = &sequence->track;
    mesh_submission_finish(sequence->submission, finish, status);
    disown_queued_spans(sequence);
    if (sequence->submission->request.stride > 0) {
        mesh_free_tracks(sequence->tracks, sequence->track_count);
    }
    mesh_beams_end(sequence);
    sequence->tracks = NULL;
    sequence->track_count = sequence->oldest_track = 0;
    mesh_track_truncate(track, track->length);
    mesh_track_publish(track, true);
    sequence->running = false;
    if (--context->info.running == 0 && context->unedited_start != NULL) {
        mesh_track_truncate(&context->unedited_start->track, 0);
    }
    mesh_context_refresh_info(context);

    mesh_group_leave(sequence);
    TAILQ_REMOVE(&context->running, sequence, link);
    TAILQ_INSERT_TAIL(&context->resting, sequence, link);
    mesh_sequence_note_update(sequence);
}
