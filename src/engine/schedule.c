/* Continuous batching: chooses the rows of each step, and finds pages of the KV cache for them.
 *
 * Requests are served in the order that groups.c gives them, and a track takes pages only from resting
 * sequences, from later tracks, and from beams that wait for it. No track is larger than the budget, so the
 * first can always go on: there is no deadlock. */
#include "engine/context.h"

typedef struct plan {
    mesh_context *context;
    mesh_pending_step *step;
    int tracks;
    int reserved_rows; /* for requests still to come, so a prompt must leave them free */
    bool admitting;    /* false once a track has had to wait for pages, so that none overtakes it */
    mesh_sequence *next_resting;
} plan;

/* How many rows could be computed now: those whose tokens are known or guessed. If a pending step is choosing
 * the next token, that token's row is ready too, since the device can pass the token on by itself. */
static int rows_ready(const mesh_track *track) {
    const bool runs_ahead = track->choosing_row == track->length - 1 &&
                            !mesh_submission_awaits_tokens(track->sequence->submission);
    return track->has_rows_left
               ? mesh_min(track->end, track->length + track->guesses + runs_ahead) - track->computed
               : 0;
}

/* Sets rows aside for the requests that have a place, so that a long prompt ahead of them cannot take all,
 * and returns how many. A request that is decoding gets its one row. Where groups compete, half of the step
 * is for the oldest request of each: first for the prompts that fit in it whole, and then for one that does
 * not. Dividing it evenly would start every prompt at once. They would all hold pages, all finish late, and
 * all compute any prefix that they share. */
static int reserve_rows(const mesh_context *context) {
    int free_rows = context->limits.rows;
    int prompt_rows = context->group_count > 1 ? free_rows / 2 : 0;
    mesh_sequence *long_prompt = NULL;
    int place = 0;
    for (mesh_sequence *sequence = TAILQ_FIRST(&context->running);
         sequence != NULL && place < context->info.max_sequences;
         sequence = TAILQ_NEXT(sequence, link), place++) {
        const int wanted = rows_ready(mesh_sequence_track(sequence, 0));
        const bool leads_group = place < context->group_count;
        const bool fits = wanted <= free_rows && (wanted <= 1 || (leads_group && wanted <= prompt_rows));
        sequence->reserved_rows = fits ? wanted : 0;
        free_rows -= sequence->reserved_rows;
        prompt_rows -= fits && wanted > 1 ? wanted : 0;
        if (!fits && leads_group && place > 0 && long_prompt == NULL) {
            long_prompt = sequence;
        }
    }
    if (long_prompt != NULL) {
        long_prompt->reserved_rows = mesh_min(prompt_rows, free_rows / 2);
        free_rows -= long_prompt->reserved_rows;
    }
    return context->limits.rows - free_rows;
}

static bool evict(mesh_track *track) {
    if (track->table.count == 0) {
        return false;
    }
    track->sequence->context->info.evictions++;
    mesh_track_truncate(track, 0);
    return true;
}

static bool evict_resting(plan *p) {
    for (; p->next_resting != NULL; p->next_resting = TAILQ_NEXT(p->next_resting, link)) {
        if (evict(&p->next_resting->track)) {
            return true;
        }
    }
    return false;
}

static bool evict_later(const mesh_track *track) {
    for (mesh_sequence *sequence = TAILQ_LAST(&track->sequence->context->running, mesh_sequence_list);;
         sequence = TAILQ_PREV(sequence, mesh_sequence_list, link)) {
        for (int i = sequence->track_count - 1; i >= 0; i--) {
            if (mesh_sequence_track(sequence, i) == track) {
                return false;
            }
            if (evict(mesh_sequence_track(sequence, i))) {
                return true;
            }
        }
    }
}

/* Evicts a beam that has had its answer, and waits for the others. */
static bool evict_waiting_beam(const mesh_sequence *sequence) {
    for (int i = 0; sequence->beams != NULL && i < sequence->track_count; i++) {
        mesh_track *beam = &sequence->tracks[i];
        if (!beam->has_rows_left && beam->spans_queued == 0 && evict(beam)) {
            return true;
        }
    }
    return false;
}

/* Evicts the last track that belongs to another group, and has a higher rank there than this sequence. */
static bool evict_from_larger_group(const mesh_sequence *sequence) {
    const mesh_context *context = sequence->context;
    for (mesh_sequence *other = TAILQ_LAST(&context->running, mesh_sequence_list);
         context->group_count > 1 && other->rank > sequence->rank;
         other = TAILQ_PREV(other, mesh_sequence_list, link)) {
        for (int i = other->track_count - 1; i >= 0 && other->group != sequence->group; i--) {
            if (evict(mesh_sequence_track(other, i))) {
                return true;
            }
        }
    }
    return false;
}

/* A track that starts beside others waits until all of its prompt fits, since it would be the first to be
 * evicted. */
static bool has_room_to_start(plan *p, const mesh_track *track) {
    const int needed = mesh_divide_up(mesh_min(track->end, track->length), MESH_PAGE) - track->table.count;
    while (mesh_cache_available(&p->context->cache) < (size_t)needed) {
        if (!evict_resting(p) && !evict_from_larger_group(track->sequence)) {
            return false;
        }
    }
    return true;
}

/* Gets writable pages for as many of the next `*rows` as it can. */
static mesh_status find_pages(plan *p, mesh_track *track, int *rows) {
    for (int index = track->computed / MESH_PAGE; index * MESH_PAGE < track->computed + *rows;) {
        const mesh_status status = mesh_cache_make_writable(&p->context->cache, &track->table, index);
        if (status == MESH_OK) {
            index++;
        } else if (!evict_resting(p) && !evict_later(track) && !evict_waiting_beam(track->sequence)) {
            *rows = mesh_max(0, index * MESH_PAGE - track->computed);
            return status;
        }
    }
    return MESH_OK;
}

mesh_steered_row mesh_track_steered_row(const mesh_track *track, int position) {
    const mesh_submission *submission = track->sequence->submission;
    const size_t given = submission->result.given_count;
    const size_t step = (size_t)(position + 1 + track->result_shift) - given;
    /* A beam's tokens are not in the result, and those of a sequence that slides are not all in its track. */
    const int32_t *generated =
        track->sequence->beams != NULL ? track->tokens + position + 1 - step : submission->tokens + given;
    return (mesh_steered_row){track->tokens, position, step, generated, mesh_track_number(track)};
}

static void request_logits(mesh_batch *batch, const mesh_track *track, int position, int first_history) {
    const mesh_submission *submission = track->sequence->submission;
    const bool chooses = position + 1 >= track->given_length;
    const bool scores = !chooses || submission->request.logprobs;
    mesh_logit_request *request = &batch->logit_requests[batch->logit_request_count++];
    *request = (mesh_logit_request){
        .noise_key = mesh_noise_key(submission->request.seed, submission->dropped + position + 1),
        .row = batch->row_count,
        .target = chooses ? -1 : track->tokens[position + 1],
        .top_count = scores ? submission->request.top_count : 0,
        .scores = scores,
        .sums_class = scores && submission->request.token_class != NULL,
        .finds_interval = submission->intervals != NULL,
        .point = submission->point,
        .sampling = submission->sampling,
        .first_history = first_history,
        .history_count = submission->sampling.repeat_penalty != 1 ? position : 0,
    };
    if (chooses) {
        mesh_steer(&submission->steering, mesh_track_steered_row(track, position), batch, request);
    }
    if (chooses && mesh_beams_offered(track->sequence) > 0) {
        request->scores = request->lists_adjusted = true;
        request->top_count = mesh_beams_offered(track->sequence);
    }
}

/* Adds the track's positions from `first` up to `end` to the batch, as one span for each page that they
 * touch. Returns the number of spans. */
static int add_rows(mesh_pending_step *step, mesh_track *track, int first, int end) {
    mesh_batch *batch = &step->batch;
    const mesh_submission *submission = track->sequence->submission;
    const int first_span = batch->span_count;
    const int page_table = batch->page_count;
    for (int index = 0; index * MESH_PAGE < end; index++) {
        batch->pages[batch->page_count++] = mesh_page_memory(track->table.pages[index]);
    }
    const int first_history = batch->history_count;
    if (submission->sampling.repeat_penalty != 1) {
        memcpy(batch->history + first_history, track->tokens, (size_t)(end - 1) * sizeof *batch->history);
        batch->history_count += end - 1;
    }

    for (int position = first; position < end; position++) {
        if (position == first || position % MESH_PAGE == 0) {
            step->span_tracks[batch->span_count] = track;
            batch->spans[batch->span_count++] =
                (mesh_span){batch->row_count, 0, position, page_table, batch->logit_request_count, 0};
        }
        mesh_span *span = &batch->spans[batch->span_count - 1];
        batch->rows[batch->row_count] = (mesh_row){
            .token = position < track->length + track->guesses ? track->tokens[position]
                                                               : -1 - track->choosing_request,
            .position = position,
            .page = page_table + position / MESH_PAGE,
        };
        if (position >= track->next_logit_position) {
            request_logits(batch, track, position, first_history);
            span->logit_rows++;
        }
        span->rows++;
        batch->row_count++;
    }

    mesh_tap_rows(batch, track, (mesh_range){first, end});
    batch->token_class =
        submission->request.token_class != NULL ? submission->request.token_class : batch->token_class;
    return batch->span_count - first_span;
}

static void queue_rows(plan *p, mesh_track *track, int rows) {
    const int end = track->computed + rows;
    track->spans_queued += add_rows(p->step, track, track->computed, end);
    if (end > track->next_logit_position && end >= track->given_length) {
        track->choosing_row = end - 1;
        track->choosing_request = p->step->batch.logit_request_count - 1;
    }
    track->next_logit_position = mesh_max(track->next_logit_position, end);
    track->guesses = mesh_min(track->guesses, mesh_max(0, end - track->length));
    track->computed = end;
    track->has_rows_left = end < track->end;
    p->tracks++;
}

/* For how many of the track's choices the batch can hold the adjustments. */
static int room_for_choices(const mesh_batch *batch, const mesh_track *track) {
    const int room = track->sequence->context->limits.adjustments - batch->adjustment_count;
    const int most = track->sequence->submission->steering.most_adjustments;
    return most > 0 ? room / most : INT32_MAX;
}

static bool fits_batch(const mesh_batch *batch, const mesh_track *track) {
    const mesh_batch_limits limits = track->sequence->context->limits;
    const uint8_t *token_class = track->sequence->submission->request.token_class;
    return batch->page_count + mesh_divide_up(track->end, MESH_PAGE) <= limits.pages &&
           batch->history_count + track->end <= limits.history && room_for_choices(batch, track) > 0 &&
           (token_class == NULL || batch->token_class == NULL || token_class == batch->token_class);
}

/* Prefix caching: adopts the pages that another sequence with the same start has computed, and returns how
 * many rows that saves. A row that needs logits, is watched, or is reached by an edit has to be computed all
 * the same. */
static int reuse_prefix(mesh_cache *cache, mesh_track *track) {
    const int before = track->computed;
    const mesh_submission *submission = track->sequence->submission;
    const int plain =
        mesh_min(mesh_unwatched_positions(&submission->watching), mesh_unedited_positions(submission->edits));
    const int limit =
        mesh_min(mesh_min(track->next_logit_position, plain), mesh_min(track->end, track->length) - 1);
    mesh_track_publish(track, true);
    track->computed = mesh_cache_adopt(cache, &track->table, track->tokens, before, limit);
    mesh_adopt_unedited_start(track, limit);
    return track->computed - before;
}

/* Fails only if the track has no memory to go on with, and none will come free. */
static mesh_status plan_track(plan *p, mesh_track *track) {
    mesh_context *context = p->context;
    const bool starting = track->table.count == 0;
    const bool leads = p->tracks == 0;
    const int room = mesh_max(context->limits.rows - p->step->batch.row_count - p->reserved_rows, leads);
    if (rows_ready(track) == 0 || room == 0 || (starting && !p->admitting) ||
        !fits_batch(&p->step->batch, track)) {
        return MESH_OK;
    }
    const int reused = reuse_prefix(&context->cache, track);
    if (starting && !leads && !has_room_to_start(p, track)) {
        mesh_track_truncate(track, 0);
        p->admitting = false;
        return MESH_OK;
    }
    context->info.rows_reused += (uint64_t)reused;

    track->guesses = mesh_min(track->guesses, room_for_choices(&p->step->batch, track) - 1);
    int rows = mesh_min(rows_ready(track), room);
    const mesh_status status = find_pages(p, track, &rows);
    p->admitting = p->admitting && status == MESH_OK;
    if (rows == 0) {
        return leads && context->pending_count == 0 ? status : MESH_OK;
    }
    queue_rows(p, track, rows);
    mesh_track_publish(track, false);
    return MESH_OK;
}

static bool is_full(const plan *p) {
    return p->tracks == p->context->info.max_sequences || p->step->batch.row_count == p->context->limits.rows;
}

void mesh_batch_empty(mesh_batch *batch) {
    batch->row_count = batch->span_count = batch->logit_request_count = batch->page_count =
        batch->history_count = batch->adjustment_count = 0;
    batch->token_class = NULL;
    batch->stepwise = false;
}

void mesh_schedule_guessing(mesh_context *context, mesh_pending_step *step, mesh_track *const *tracks,
                            int count) {
    mesh_batch_empty(&step->batch);
    for (int i = 0; i < count; i++) {
        const int position = tracks[i]->length - 1 + tracks[i]->guesses;
        if (fits_batch(&step->batch, tracks[i]) &&
            mesh_cache_make_writable(&context->cache, &tracks[i]->table, position / MESH_PAGE) == MESH_OK) {
            add_rows(step, tracks[i], position, position + 1);
            mesh_logit_request *request = &step->batch.logit_requests[step->batch.logit_request_count - 1];
            request->scores = request->sums_class = false;
            request->top_count = 0;
            request->is_guess = true;
        }
    }
}

void mesh_schedule(mesh_context *context, mesh_pending_step *step) {
    mesh_batch_empty(&step->batch);
    plan p = {context, step, 0, reserve_rows(context), true, TAILQ_FIRST(&context->resting)};
    const int places = context->info.max_sequences;
    int place = 0;
    for (mesh_sequence *sequence = TAILQ_FIRST(&context->running); sequence != NULL && !is_full(&p);
         sequence = TAILQ_NEXT(sequence, link), place++) {
        p.reserved_rows -= place < places ? sequence->reserved_rows : 0;
        /* The windows of a long text leave a place for each group that is still to come. */
        const int window_places = mesh_max(p.tracks + 1, places - (context->group_count - 1 - place));
        for (int i = 0; i < sequence->track_count && p.tracks < window_places && !is_full(&p); i++) {
            const mesh_status status = plan_track(&p, mesh_sequence_track(sequence, i));
            if (status != MESH_OK) {
                mesh_sequence_finish(sequence, MESH_FINISH_ERROR, status);
                return; /* the batch is still empty */
            }
        }
    }
}
