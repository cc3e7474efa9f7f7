/* One turn of a context: queue steps, wait for the oldest to complete, and hand its answers to their
 * requests. On a backend that runs ahead, the next step is queued before the wait, so the device never idles
 * for the host. */
#include <stdio.h>

#include "base/options.h"
#include "base/system.h"
#include "engine/context.h"

static bool launch(mesh_context *context) {
    mesh_pending_step *step = &context->slots[context->next_slot];
    mesh_ask_allowed_tokens(context);
    mesh_schedule(context, step);
    if (step->batch.row_count == 0) {
        return false;
    }
    mesh_forward_run(&context->forward, &step->batch);
    mesh_keep_unedited_start(context, step);
    context->next_slot ^= 1;
    context->pending_count++;
    context->info.steps++;
    context->info.rows_computed += (uint64_t)step->batch.row_count;
    return true;
}

/* The rows from `position` on were computed from a wrong guess. */
static void drop_guesses(mesh_track *track, int position) {
    track->guesses = 0;
    track->next_logit_position = position;
    track->choosing_row = -1;
    track->has_rows_left = position < track->end;
    mesh_track_truncate(track, position);
}

bool mesh_sequence_record(mesh_sequence *sequence, size_t index, int32_t token, const mesh_answer *answer) {
    if (index >= sequence->submission->result.given_count) {
        sequence->tokens[sequence->track.length++] = token;
    }
    const mesh_finish finish = mesh_submission_record(sequence->submission, index, token, answer);
    mesh_sequence_note_update(sequence);
    if (finish != MESH_FINISH_NONE) {
        mesh_sequence_finish(sequence, finish, MESH_OK);
    }
    return finish == MESH_FINISH_NONE;
}

mesh_status mesh_fail_for_no_token(size_t step) {
    return MESH_FAIL(MESH_ERROR_ARGUMENT,
                     "no token is left at step %zu: the bans, choices and other settings rule out every one",
                     step + 1);
}

/* Returns false if the answer ends the request. */
static bool deliver(mesh_track *track, int position, const mesh_answer *answer) {
    mesh_sequence *sequence = track->sequence;
    if (!answer->finite) {
        const ptrdiff_t in_text =
            position +
            (sequence->submission->request.stride > 0 ? track->result_shift : sequence->submission->dropped);
        mesh_sequence_finish(
            sequence, MESH_FINISH_ERROR,
            MESH_FAIL(MESH_ERROR_NUMERIC, "the model gave a NaN or infinite logit at position %td", in_text));
        return false;
    }
    const bool chooses = position + 1 >= track->given_length;
    if (chooses && mesh_beams_offered(sequence) > 0) {
        mesh_beams_offer(track, answer);
        return true;
    }
    if (answer->choice < 0) {
        mesh_sequence_finish(sequence, MESH_FINISH_ERROR,
                             mesh_fail_for_no_token(sequence->submission->result.generated_count));
        return false;
    }
    if (track->guesses > 0 && sequence->tokens[track->length] != answer->choice) {
        drop_guesses(track, position + 1);
    } else if (track->guesses > 0) {
        track->guesses--;
    }
    return mesh_sequence_record(sequence, (size_t)(position + 1 + track->result_shift),
                                chooses ? answer->choice : track->tokens[position + 1], answer);
}

static void hand_out_answers(mesh_pending_step *step, const mesh_answer *answers) {
    for (int index = 0; index < step->batch.span_count; index++) {
        mesh_track *track = step->span_tracks[index];
        if (track == NULL) {
            continue;
        }
        step->span_tracks[index] = NULL;
        track->spans_queued--;
        const mesh_attending asked = mesh_attending_rows(step->batch.spans[index], true);
        bool running = true;
        for (int i = 0; running && i < asked.rows && asked.first_position + i < track->next_logit_position;
             i++) {
            running = deliver(track, asked.first_position + i, &answers[asked.first_output + i]);
        }
        if (running && !track->has_rows_left && track->spans_queued == 0) {
            mesh_track_finish(track);
        }
    }
}

void mesh_fail_all(mesh_context *context, mesh_status status) {
    char message[MESH_MESSAGE_CAPACITY];
    snprintf(message, sizeof message, "%s", mesh_last_error());
    while (!TAILQ_EMPTY(&context->running)) {
        mesh_sequence_finish(TAILQ_FIRST(&context->running), MESH_FINISH_ERROR,
                             MESH_FAIL(status, "%s", message));
    }
    mesh_sequence *sequence = NULL;
    TAILQ_FOREACH(sequence, &context->resting, link) {
        mesh_track_truncate(&sequence->track, 0);
    }
    mesh_cache_withdraw_all(&context->cache);
    context->pending_count = 0;
}

static mesh_status complete_oldest(mesh_context *context) {
    const mesh_backend *backend = context->model->backend;
    if (context->pending_count == 0) {
        return MESH_OK;
    }
    const int slot = (context->next_slot + context->pending_count) % 2;
    const mesh_answer *answers = NULL;
    const mesh_status status = backend->table.wait(context->stream, slot, &answers);
    if (status != MESH_OK) {
        mesh_fail_all(context, status);
        return status;
    }
    context->pending_count--;
    hand_out_answers(&context->slots[slot], answers);
    return MESH_OK;
}

/* Guessing needs the latest tokens, so it first lets the pending steps complete. */
static mesh_status turn(mesh_context *context) {
    mesh_order_running(context);
    mesh_round round;
    mesh_round_plan(context, &round);
    if (round.guesses && context->pending_count > 0) {
        return complete_oldest(context);
    }
    mesh_round_guess(context, &round);
    const int depth = context->model->backend->runs_ahead && !round.guesses ? 2 : 1;
    while (context->pending_count < depth && launch(context)) {
    }
    const mesh_status status = complete_oldest(context);
    mesh_round_finish(context, &round);
    return status;
}

mesh_status mesh_step(mesh_context *context) {
    MESH_TRY(mesh_require(context, "context"));
    context->caller_float_mode = mesh_float_mode_enter();
    const mesh_status status = turn(context);
    mesh_context_refresh_info(context);
    mesh_float_mode_restore(context->caller_float_mode);
    return status;
}
