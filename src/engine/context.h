/* The inside of contexts and sequences, shared by the files that schedule and run them. */
#ifndef MESH_ENGINE_CONTEXT_H
#define MESH_ENGINE_CONTEXT_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "engine/draft_plan.h"
#include "engine/submission.h"
#include "mesh/context.h"
#include "ref/cache.h"

/* A run of tokens with its cache pages: what the scheduler works on. A sequence has one, and one more
 * for each beam, or for each window of a long text that is being scored. Row p predicts token p + 1. */
typedef struct mesh_track {
    mesh_sequence *sequence;
    const int32_t *tokens;
    int length;   /* the tokens that the host knows */
    int computed; /* rows whose keys and values are in the cache, or queued */
    mesh_page_table table;

    bool has_rows_left;
    int end;                 /* the request needs the rows before this one */
    int next_logit_position; /* rows from here on need logits, and have not been queued with a logit request
                              */
    int given_length;        /* tokens from this position on are generated */
    ptrdiff_t result_shift;  /* from a position to its index in the result */
    int spans_queued;
    /* The latest queued row that chooses a token, and its logit request in that step. */
    int choosing_row;
    int choosing_request;
    /* Within one turn: so many guesses follow the known tokens, to be checked by the rows before them. */
    int guesses;
} mesh_track;

typedef struct mesh_beams mesh_beams;

struct mesh_sequence {
    mesh_context *context;
    int32_t *tokens;
    size_t capacity;
    mesh_track track;
    mesh_submission *submission;
    mesh_edits *edits; /* those that its cache is computed under: its latest request's, or its parent's */
    bool running;
    bool polled; /* false for the sequences of blocking calls */
    bool has_update;

    mesh_track *tracks; /* of the running request: `track`, its windows or its beams */
    int track_count;
    int oldest_track; /* the tracks are a ring, so that windows are served and finish in order */
    size_t next_window;
    mesh_beams *beams; /* NULL unless the running request searches */

    struct mesh_group *group; /* of the running request */
    int rank;                 /* how many of its group are older; kept only while there are several groups */
    int reserved_rows;        /* in the step that is being scheduled */

    TAILQ_ENTRY(mesh_sequence) link; /* in `running` or `resting` */
    TAILQ_ENTRY(mesh_sequence) update_link;
    TAILQ_ENTRY(mesh_sequence) member_link;
};

TAILQ_HEAD(mesh_sequence_list, mesh_sequence);

/* The running request's tracks, oldest first. */
static inline mesh_track *mesh_sequence_track(const mesh_sequence *sequence, int index) {
    return &sequence->tracks[(sequence->oldest_track + index) % sequence->track_count];
}

/* Which of its request's beams the track is; 0 if there are none. */
static inline int mesh_track_number(const mesh_track *track) {
    return (int)(track - track->sequence->tracks);
}

/* The running requests that have one `group` number. It lasts while there are any. */
typedef struct mesh_group {
    uint64_t number;
    struct mesh_sequence_list members; /* oldest first */
    TAILQ_ENTRY(mesh_group) link;
} mesh_group;

TAILQ_HEAD(mesh_group_list, mesh_group);

/* A step from when it is scheduled until its answers have been handed out: its batch, and the track that each
 * span belongs to. That is NULL once the track's request has ended. */
typedef struct mesh_pending_step {
    mesh_batch batch;
    mesh_track **span_tracks;
} mesh_pending_step;

struct mesh_context {
    const mesh_model *model;
    mesh_context_info info;
    mesh_batch_limits limits;
    mesh_stream *stream;
    mesh_forward forward;
    mesh_cache cache;
    mesh_trace trace;
    mesh_draft_planner planner;
    int lazy_steps; /* how far lazy drafting has come in its wait */

    struct mesh_sequence_list running; /* in the order of service: see groups.c */
    struct mesh_sequence_list resting; /* longest unused first */
    struct mesh_sequence_list updated; /* for mesh_poll to return */
    struct mesh_group_list groups;
    int group_count;
    bool order_is_stale;

    /* Steps use the two slots in turn. Only a backend that runs ahead has two pending at once. */
    mesh_pending_step slots[2];
    int next_slot;
    int pending_count;

    mesh_sequence *blocking_sequence;
    mesh_taps taps;                /* of the latest batch, if that is stepwise */
    float *tapped_rows;            /* one span of any operation's result; made for the first watch or edit */
    mesh_sequence *unedited_start; /* see unedited.c; made for the first edit */
    char identity[33];             /* the model's; empty until it is first needed */
    uint64_t caller_float_mode;
    atomic_bool interrupted;
};

/* context.c */
void mesh_context_refresh_info(mesh_context *context);

/* sequence.c */
mesh_status mesh_track_init(mesh_track *track, mesh_sequence *sequence);
void mesh_free_tracks(mesh_track *tracks, int count);
/* Keeps the cache of at most the first `positions`. */
void mesh_track_truncate(mesh_track *track, int positions);
/* Replaces the cache of `to` with the first `positions` that `from` has computed. */
void mesh_track_share(const mesh_track *from, mesh_track *to, int positions);
/* Offers other sequences the track's full pages, as far as no edit reaches them. */
void mesh_track_publish(mesh_track *track, bool may_swap);
void mesh_sequence_note_update(mesh_sequence *sequence);

/* submit.c */
/* Sets the track to score its tokens from position `first_scored` on, and then to generate `steps` more. */
void mesh_track_aim(mesh_track *track, int first_scored, int steps, ptrdiff_t result_shift);
/* Called when all of a track's rows have come back. */
void mesh_track_finish(mesh_track *track);
/* Ends the running request. A status other than MESH_OK comes with the thread's error message. */
void mesh_sequence_finish(mesh_sequence *sequence, mesh_finish finish, mesh_status status);

/* beams.c */
/* For a request that is about to be laid out. Call mesh_beams_end whether or not this succeeds. */
mesh_status mesh_beams_start(mesh_sequence *sequence, const mesh_submission *submission);
void mesh_beams_end(mesh_sequence *sequence);
/* How many candidates each beam offers; 0 unless a search is going on. */
int mesh_beams_offered(const mesh_sequence *sequence);
void mesh_beams_offer(const mesh_track *track, const mesh_answer *answer);
/* Called when all of the tracks' rows have come back. Returns true if the request has taken all its steps,
 * and false if it has new tracks or has ended. */
bool mesh_beams_advance(mesh_sequence *sequence);

/* allowed_tokens.c */
/* Call it before scheduling a step. A callback may end its request. */
void mesh_ask_allowed_tokens(mesh_context *context);

/* groups.c */
mesh_status mesh_group_join(mesh_sequence *sequence, uint64_t number);
void mesh_group_leave(mesh_sequence *sequence);
/* Sorts `running`, and sets each sequence's `rank`. Call it before anything depends on either. */
void mesh_order_running(mesh_context *context);

/* step.c */
/* As mesh_submission_record, and a generated token joins the sequence. Returns false if that ends the
 * request. */
bool mesh_sequence_record(mesh_sequence *sequence, size_t index, int32_t token, const mesh_answer *answer);
/* Sets the error for a step, counted from 0, at which steering leaves no token. */
mesh_status mesh_fail_for_no_token(size_t step);
/* After a failure of the device, no page can be trusted. `status` comes with the thread's error message. */
void mesh_fail_all(mesh_context *context, mesh_status status);

/* schedule.c */
/* For a row that chooses a token. */
mesh_steered_row mesh_track_steered_row(const mesh_track *track, int position);
void mesh_batch_empty(mesh_batch *batch);
/* Fills the step's batch, which may stay empty. */
void mesh_schedule(mesh_context *context, mesh_pending_step *step);
/* Fills the step's batch with the row of each track's newest token or guess, and leaves out any track that
 * has no free page for it. The step's `span_tracks` are the caller's to clear. */
void mesh_schedule_guessing(mesh_context *context, mesh_pending_step *step, mesh_track *const *tracks,
                            int count);

/* draft.c */
/* One round of speculative decoding: the requests that a turn decodes, and what is to be guessed for them. */
typedef struct mesh_round {
    int count; /* 0 if the turn is not one of few sequences that all decode */
    bool guesses;
    mesh_track *tracks[MESH_MAX_DRAFTING];
    mesh_draft_choice choices[MESH_MAX_DRAFTING];
    int lengths[MESH_MAX_DRAFTING];
    mesh_draft_outcome outcome;
    uint64_t start;
} mesh_round;

void mesh_round_plan(mesh_context *context, mesh_round *round);
/* No step may be pending. */
void mesh_round_guess(mesh_context *context, mesh_round *round);
/* Call once the step that checks the guesses is complete. */
void mesh_round_finish(mesh_context *context, mesh_round *round);

/* taps.c */
mesh_status mesh_prepare_taps(mesh_context *context);
/* Taps the points that the track's request watches or edits at these positions, which are joining the batch.
 */
void mesh_tap_rows(mesh_batch *batch, const mesh_track *track, mesh_range positions);
mesh_tap_visitor mesh_visit_tap;

/* unedited.c */
mesh_status mesh_prepare_unedited_start(mesh_context *context);
/* Extends an edited track's cache, by position `limit` at most, if another has computed the same start. */
void mesh_adopt_unedited_start(mesh_track *track, int limit);
/* Call once the step is queued. A page that it writes can only be copied after that. */
void mesh_keep_unedited_start(mesh_context *context, const mesh_pending_step *step);

#endif
