/* Speculative decoding: guesses the next tokens of decoding requests, so that one step can check several. A
 * guess is kept only if it is the token that the step itself chooses, so no result depends on anything here.
 *
 * The draft model runs on the request's own KV cache. The step that checks the guesses overwrites the keys
 * and values that it leaves there. */
#include "base/system.h"
#include "engine/context.h"

enum {
    FURTHEST_REPEAT = 2048,
    /* Building a draft model takes as long as about 15 plain steps, and it then saves half of each. */
    STEPS_TO_REPAY = 32,
    STEPS_TO_SEE = 16, /* many requests stop long before their limit */
    MAX_LAZY_STEPS = 4 * STEPS_TO_REPAY
};

/* The last `length` tokens also occurred `distance` tokens earlier. Of all such repeats, the longest is
 * wanted, and among equals the nearest. */
typedef struct repeat {
    int distance;
    int length;
} repeat;

static repeat find_repeat(const int32_t *tokens, int count) {
    repeat best = {0};
    for (int distance = 1; distance < mesh_min(count, FURTHEST_REPEAT) && best.length < MESH_LONGEST_REPEAT;
         distance++) {
        int length = 0;
        while (length < mesh_min(MESH_LONGEST_REPEAT, count - distance) &&
               tokens[count - 1 - length] == tokens[count - 1 - length - distance]) {
            length++;
        }
        best = length > best.length ? (repeat){distance, length} : best;
    }
    return best;
}

static bool only_decodes(const mesh_sequence *sequence) {
    const mesh_track *track = &sequence->track;
    return sequence->tracks == track && !mesh_submission_awaits_tokens(sequence->submission) &&
           track->has_rows_left && track->length > track->given_length &&
           track->computed >= track->length - 1;
}

/* Lists the running tracks if they are few and all decoding, and otherwise returns 0. Requests past
 * `max_sequences` are only waiting, and do not count. */
static int list_decoding(const mesh_context *context, mesh_track **tracks) {
    int count = 0;
    for (mesh_sequence *sequence = TAILQ_FIRST(&context->running);
         sequence != NULL && count < context->info.max_sequences; sequence = TAILQ_NEXT(sequence, link)) {
        if (count == MESH_MAX_DRAFTING || !only_decodes(sequence)) {
            return 0;
        }
        tracks[count++] = &sequence->track;
    }
    return count;
}

/* Lazy drafting starts when a request looks set to repay it, or when short ones have added up to as much. */
static bool has_waited_enough(mesh_context *context, const mesh_track *track) {
    const bool repays =
        track->length - track->given_length >= STEPS_TO_SEE && track->end - track->length >= STEPS_TO_REPAY;
    context->lazy_steps = repays ? MAX_LAZY_STEPS : mesh_min(context->lazy_steps + 1, MAX_LAZY_STEPS);
    return context->lazy_steps == MAX_LAZY_STEPS;
}

/* Like list_decoding, but for tracks that may guess now. */
static int list_guessing(mesh_context *context, mesh_track **tracks) {
    const mesh_model *model = context->model;
    const int count = model->choice.drafting != MESH_DRAFT_NONE ? list_decoding(context, tracks) : 0;
    if (count == 0 || model->choice.drafting != MESH_DRAFT_LAZY) {
        return count;
    }
    if (!has_waited_enough(context, tracks[0])) {
        return 0;
    }
    if (model->draft != NULL) {
        /* A piece a turn, so that no token waits long. After a failure, repeats are the only source. */
        (void)mesh_draft_model_build_piece(model->draft, context->info.threads);
    }
    return count;
}

void mesh_round_plan(mesh_context *context, mesh_round *round) {
    *round = (mesh_round){0};
    round->count = list_guessing(context, round->tracks);
    for (int i = 0; i < round->count; i++) {
        const mesh_track *track = round->tracks[i];
        const mesh_draft_chance chance = {
            .sequences = round->count,
            .most_guesses = mesh_min(track->end - track->length, context->limits.rows / round->count - 1),
            .repeat_length = find_repeat(track->tokens, track->length).length,
            .has_model = mesh_draft_model_is_whole(context->model->draft),
            .runs_ahead = context->model->backend->runs_ahead,
            .steps = track->end + 1 - track->given_length,
        };
        round->choices[i] = mesh_draft_choose(&context->planner, chance);
        round->lengths[i] = track->length;
        round->guesses = round->guesses || round->choices[i].guesses > 0;
    }
    round->start = round->count > 0 ? mesh_nanoseconds() : 0;
}

static void guess_by_repeat(mesh_track *track, int guesses) {
    int32_t *tokens = track->sequence->tokens;
    const int distance = find_repeat(tokens, track->length).distance;
    for (int position = track->length; position < track->length + guesses; position++) {
        tokens[position] = tokens[position - distance];
    }
    track->guesses = guesses;
}

static mesh_draft_choice *choice_for(mesh_round *round, const mesh_track *track) {
    int i = 0;
    while (round->tracks[i] != track) {
        i++;
    }
    return &round->choices[i];
}

/* Runs one step of the draft model, for the tracks that want guess number `index`. Returns false if there
 * were none. A close call is the likeliest guess to be wrong, so a track stops at one. */
static bool guess_by_model(mesh_context *context, mesh_round *round, int index) {
    mesh_track *wanting[MESH_MAX_DRAFTING];
    int count = 0;
    for (int i = 0; i < round->count; i++) {
        const mesh_draft_choice choice = round->choices[i];
        if (choice.source == MESH_FROM_MODEL && index < choice.guesses && !choice.ends_in_close_call &&
            round->tracks[i]->guesses == index) {
            wanting[count++] = round->tracks[i];
        }
    }
    mesh_pending_step *step = &context->slots[context->next_slot];
    mesh_schedule_guessing(context, step, wanting, count);
    if (step->batch.row_count == 0) {
        return false;
    }
    mesh_forward draft = context->forward;
    draft.weights = &context->model->draft->weights;
    mesh_forward_run(&draft, &step->batch);
    const mesh_answer *answers = NULL;
    const bool answered =
        context->model->backend->table.wait(context->stream, step->batch.slot, &answers) == MESH_OK;
    for (int span = 0; span < step->batch.span_count; span++) {
        mesh_track *track = step->span_tracks[span];
        step->span_tracks[span] = NULL;
        if (answered && answers[span].finite && answers[span].choice >= 0) {
            track->sequence->tokens[track->length + track->guesses++] = answers[span].choice;
            choice_for(round, track)->ends_in_close_call = answers[span].is_close_call;
        }
    }
    return true;
}

void mesh_round_guess(mesh_context *context, mesh_round *round) {
    if (!round->guesses) {
        return;
    }
    while (guess_by_model(context, round, round->outcome.model_steps)) {
        round->outcome.model_steps++;
    }
    for (int i = 0; i < round->count; i++) {
        if (round->choices[i].source != MESH_FROM_MODEL) {
            guess_by_repeat(round->tracks[i], round->choices[i].guesses);
        }
        round->choices[i].guesses = round->tracks[i]->guesses;
        round->outcome.guesses += round->tracks[i]->guesses;
    }
    round->outcome.guessing_time = (double)(mesh_nanoseconds() - round->start);
}

void mesh_round_finish(mesh_context *context, mesh_round *round) {
    if (round->count == 0) {
        return;
    }
    mesh_draft_outcome *outcome = &round->outcome;
    outcome->sequences = round->count;
    outcome->time = (double)(mesh_nanoseconds() - round->start);
    for (int i = 0; round->guesses && i < round->count; i++) {
        mesh_track *track = round->tracks[i];
        const int right = mesh_max(0, track->length - round->lengths[i] - 1);
        mesh_draft_learn_odds(&context->planner, round->choices[i], right);
        outcome->right_guesses += right;
        /* The step may have had no room for some guesses, or for the track. */
        track->guesses = 0;
        mesh_track_truncate(track, track->computed);
    }
    context->info.guesses += (uint64_t)outcome->guesses;
    context->info.right_guesses += (uint64_t)outcome->right_guesses;
    mesh_draft_learn_costs(&context->planner, outcome);
}
