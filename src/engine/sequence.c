/* Sequences at rest: making, forking, rewinding and freeing them. */
#include "base/memory.h"
#include "base/options.h"
#include "engine/context.h"

mesh_status mesh_track_init(mesh_track *track, mesh_sequence *sequence) {
    const int pages = mesh_divide_up(sequence->context->model->info.context_length, MESH_PAGE);
    *track =
        (mesh_track){.sequence = sequence, .table.pages = mesh_allocate((size_t)pages, sizeof(mesh_page *))};
    return track->table.pages != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

void mesh_free_tracks(mesh_track *tracks, int count) {
    for (int i = 0; i < count; i++) {
        mesh_track_truncate(&tracks[i], 0);
        free(tracks[i].table.pages);
    }
    free(tracks);
}

void mesh_track_truncate(mesh_track *track, int positions) {
    mesh_context *context = track->sequence->context;
    track->computed = mesh_min(track->computed, positions);
    mesh_cache_truncate(&context->cache, &track->table, track->computed);
    mesh_context_refresh_info(context);
}

void mesh_track_share(const mesh_track *from, mesh_track *to, int positions) {
    mesh_track_truncate(to, 0);
    mesh_cache_share(&to->sequence->context->cache, &from->table, &to->table);
    to->computed = positions;
    mesh_track_truncate(to, positions);
}

void mesh_track_publish(mesh_track *track, bool may_swap) {
    const int known = mesh_min(track->computed, track->length);
    mesh_cache_publish(&track->sequence->context->cache, &track->table, track->tokens,
                       mesh_min(known, mesh_unedited_positions(track->sequence->edits)), may_swap);
}

void mesh_sequence_note_update(mesh_sequence *sequence) {
    if (sequence->polled && !sequence->has_update) {
        sequence->has_update = true;
        TAILQ_INSERT_TAIL(&sequence->context->updated, sequence, update_link);
    }
}

static void forget_update(mesh_sequence *sequence) {
    if (sequence->has_update) {
        sequence->has_update = false;
        TAILQ_REMOVE(&sequence->context->updated, sequence, update_link);
    }
}

mesh_sequence *mesh_poll(mesh_context *context) {
    mesh_sequence *sequence = context != NULL ? TAILQ_FIRST(&context->updated) : NULL;
    if (sequence != NULL) {
        forget_update(sequence);
    }
    return sequence;
}

mesh_status mesh_sequence_create(mesh_context *context, mesh_sequence **sequence) {
    MESH_TRY(mesh_require(sequence, "sequence"));
    *sequence = NULL;
    MESH_TRY(mesh_require(context, "context"));
    mesh_sequence *created = mesh_allocate(1, sizeof *created);
    if (created == NULL) {
        return MESH_ERROR_MEMORY;
    }
    created->context = context;
    created->polled = true;
    if (mesh_track_init(&created->track, created) != MESH_OK) {
        free(created);
        return MESH_ERROR_MEMORY;
    }
    TAILQ_INSERT_TAIL(&context->resting, created, link);
    *sequence = created;
    return MESH_OK;
}

mesh_status mesh_sequence_fork(const mesh_sequence *sequence, mesh_sequence **copy) {
    MESH_TRY(mesh_require(copy, "copy"));
    *copy = NULL;
    MESH_TRY(mesh_require(sequence, "sequence"));
    MESH_TRY(mesh_sequence_create(sequence->context, copy));
    const mesh_track *track = &sequence->track;
    mesh_sequence *fork = *copy;
    if (!mesh_reserve(&fork->tokens, &fork->capacity, (size_t)track->length, sizeof *fork->tokens)) {
        mesh_sequence_free(fork);
        *copy = NULL;
        return MESH_ERROR_MEMORY;
    }
    if (track->length > 0) {
        memcpy(fork->tokens, track->tokens, (size_t)track->length * sizeof *fork->tokens);
    }
    fork->edits = mesh_edits_hold(sequence->edits);
    fork->track.tokens = fork->tokens;
    fork->track.length = track->length;
    fork->track.computed = track->computed;
    mesh_cache_share(&sequence->context->cache, &track->table, &fork->track.table);
    mesh_track_truncate(&fork->track, track->length); /* without a row that was run ahead */
    return MESH_OK;
}

mesh_status mesh_sequence_rewind(mesh_sequence *sequence, size_t length) {
    MESH_TRY(mesh_require(sequence, "sequence"));
    if (sequence->running) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "cannot rewind a sequence while its request runs");
    }
    if (length > (size_t)sequence->track.length) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "cannot rewind to %zu tokens: the sequence has %d", length,
                         sequence->track.length);
    }
    sequence->track.length = (int)length;
    mesh_track_truncate(&sequence->track, (int)length);
    return MESH_OK;
}

void mesh_sequence_cancel(mesh_sequence *sequence) {
    if (sequence != NULL && sequence->running) {
        mesh_sequence_finish(sequence, MESH_FINISH_ERROR,
                             MESH_FAIL(MESH_ERROR_CANCELLED, "the request was cancelled"));
    }
}

void mesh_sequence_free(mesh_sequence *sequence) {
    if (sequence == NULL) {
        return;
    }
    if (sequence->running) {
        mesh_sequence_finish(sequence, MESH_FINISH_ERROR, MESH_OK);
    }
    forget_update(sequence);
    mesh_track_truncate(&sequence->track, 0);
    TAILQ_REMOVE(&sequence->context->resting, sequence, link);
    mesh_submission_free(sequence->submission);
    mesh_edits_let_go(sequence->edits);
    free(sequence->track.table.pages);
    free(sequence->tokens);
    free(sequence);
}

const int32_t *mesh_sequence_tokens(const mesh_sequence *sequence, size_t *length) {
    if (length != NULL) {
        *length = sequence != NULL ? (size_t)sequence->track.length : 0;
    }
    return sequence != NULL ? sequence->tokens : NULL;
}

const mesh_result *mesh_sequence_result(const mesh_sequence *sequence) {
    return sequence != NULL && sequence->submission != NULL ? &sequence->submission->result : NULL;
}

void mesh_sequence_set_observer_user(mesh_sequence *sequence, void *user) {
    sequence->submission->watching.user = user;
}

void mesh_sequence_hide(mesh_sequence *sequence) {
    sequence->polled = false;
}

void mesh_sequence_find_intervals(mesh_sequence *sequence, uint32_t point, mesh_interval *intervals) {
    sequence->submission->point = point;
    sequence->submission->intervals = intervals;
}
