/* Asks the requests' callbacks which tokens may come next. That happens between steps, and not while a batch
 * is filled, so each is asked once for each token and in a fixed order, whatever else is running. */
#include "base/system.h"
#include "engine/context.h"

void mesh_sequence_set_allowed_tokens(mesh_sequence *sequence, mesh_allowed_tokens_callback *allowed_tokens,
                                      void *user) {
    sequence->submission->steering.allowed_tokens = allowed_tokens;
    sequence->submission->steering.callback_user = user;
}

static bool ask(const mesh_track *track) {
    mesh_context *context = track->sequence->context;
    const mesh_steering *steering = &track->sequence->submission->steering;
    const mesh_steered_row row = mesh_track_steered_row(track, track->length - 1);
    uint8_t *allowed = mesh_steering_allowed(steering, row.beam);
    memset(allowed, 0, (size_t)steering->vocabulary);
    mesh_float_mode_restore(context->caller_float_mode);
    const bool goes_on = steering->allowed_tokens(steering->callback_user, row.generated, row.step, allowed);
    context->caller_float_mode = mesh_float_mode_enter();
    return goes_on;
}

static void ask_for_next_step(mesh_sequence *sequence) {
    mesh_steering *steering = &sequence->submission->steering;
    const mesh_track *first = &sequence->tracks[0];
    const bool chooses = first->end >= first->given_length && sequence->submission->steps > 0;
    if (!chooses || mesh_track_steered_row(first, first->length - 1).step < steering->steps_asked) {
        return;
    }
    steering->steps_asked++;
    for (int i = 0; i < sequence->track_count; i++) {
        if (!ask(&sequence->tracks[i])) {
            mesh_sequence_finish(sequence, MESH_FINISH_ERROR,
                                 MESH_FAIL(MESH_ERROR_CANCELLED, "allowed_tokens cancelled the request"));
            return;
        }
    }
}

void mesh_ask_allowed_tokens(mesh_context *context) {
    for (mesh_sequence *sequence = TAILQ_FIRST(&context->running), *next = NULL; sequence != NULL;
         sequence = next) {
        next = TAILQ_NEXT(sequence, link);
        if (sequence->submission->steering.allowed_tokens != NULL) {
            ask_for_next_step(sequence);
        }
    }
}
