/* Lets edited requests share the positions before their first edit, down to the single token.
 *
 * A sweep runs one short prompt many times, with an edit at another place each time. Prefix caching cannot
 * help it, since that works on whole pages. So the context keeps a fork of the latest edited request, cut
 * where its edits begin, and later ones start as forks of that. The fork is an ordinary resting sequence,
 * which may be evicted. */
#include "base/memory.h"
#include "engine/context.h"

mesh_status mesh_prepare_unedited_start(mesh_context *context) {
    if (context->unedited_start == NULL) {
        MESH_TRY(mesh_sequence_create(context, &context->unedited_start));
    }
    mesh_sequence *kept = context->unedited_start;
    if (!mesh_reserve(&kept->tokens, &kept->capacity, (size_t)context->model->info.context_length,
                      sizeof *kept->tokens)) {
        return MESH_ERROR_MEMORY;
    }
    kept->track.tokens = kept->tokens;
    return MESH_OK;
}

static bool takes_part(const mesh_track *track) {
    return track->sequence->edits != NULL && track->sequence->context->cache.idle_allowance >= 0;
}

/* How many of the track's first `limit` positions the kept sequence has in its cache. */
static int common_start(const mesh_track *kept, const mesh_track *track, int limit) {
    int count = 0;
    while (count < mesh_min(limit, kept->computed) && kept->tokens[count] == track->tokens[count]) {
        count++;
    }
    return count;
}

void mesh_adopt_unedited_start(mesh_track *track, int limit) {
    if (takes_part(track) && track->computed < limit) {
        const mesh_track *kept = &track->sequence->context->unedited_start->track;
        const int common = common_start(kept, track, limit);
        if (common > track->computed) {
            mesh_track_share(kept, track, common);
        }
    }
}

void mesh_keep_unedited_start(mesh_context *context, const mesh_pending_step *step) {
    for (int index = 0; context->unedited_start != NULL && index < step->batch.span_count; index++) {
        const mesh_track *track = step->span_tracks[index];
        const mesh_span span = step->batch.spans[index];
        const int length = mesh_min(mesh_unedited_positions(track->sequence->edits), track->given_length);
        const bool ends_here = length > span.first_position && length <= span.first_position + span.rows;
        mesh_sequence *kept = context->unedited_start;
        if (takes_part(track) && ends_here && common_start(&kept->track, track, length) < length) {
            memcpy(kept->tokens, track->tokens, (size_t)length * sizeof *kept->tokens);
            kept->track.length = length;
            mesh_track_share(track, &kept->track, length);
        }
    }
}
