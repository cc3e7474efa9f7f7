/* What to do with a sequence, and what came of it. */
#ifndef MESH_REQUEST_H
#define MESH_REQUEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MESH_SCORE_NONE SIZE_MAX
#define MESH_MAX_TOP 64
#define MESH_MAX_BEAMS 32
#define MESH_ALL (-1)

/* The places where values can be watched and edited. Later releases may add points, so pass over an unknown
 * one. Those up to the logits are in the order of the forward pass. */
typedef enum mesh_point {
    MESH_POINT_EMBEDDING = 0,
    MESH_POINT_ATTENTION_NORM = 1,
    MESH_POINT_QKV = 2,
    MESH_POINT_ATTENTION = 3,
    MESH_POINT_ATTENTION_RESIDUAL = 4,
    MESH_POINT_MLP_NORM = 5,
    MESH_POINT_MLP_ACTIVATION = 6,
    MESH_POINT_BLOCK_OUTPUT = 7,
    MESH_POINT_FINAL_NORM = 8,
    MESH_POINT_LOGITS = 9,            /* only rows that predict a scored or generated token */
    MESH_POINT_ATTENTION_WEIGHTS = 10 /* shown only to a watch that names it, and cannot be edited */
} mesh_point;

/* Some of the values at one point. These come in arrays, so the struct never gains fields. */
typedef struct mesh_site {
    mesh_point point;
    int32_t layer; /* from 0, or MESH_ALL, which a point outside the blocks must have */
    /* From 0, or MESH_ALL. Only qkv, attention and attention weights have heads. One head's row at qkv is its
     * query, key and value. */
    int32_t head;
    int32_t first_position; /* from the sequence's first token */
    int32_t position_count; /* MESH_ALL: every later one too, generated or not */
} mesh_site;

/* Replaces each value of a site with value * scale + add. These come in arrays, so the struct never gains
 * fields. */
typedef struct mesh_edit {
    mesh_site site;
    float scale;
    /* No values, one row for all of the site's positions, or a row for each of its `position_count`. */
    const float *add;
    size_t add_count;
} mesh_edit;

/* These come in arrays, so the struct never gains fields. */
typedef struct mesh_logit_bias {
    int32_t token;
    float bias; /* finite, or -INFINITY to ban the token */
} mesh_logit_bias;

/* Consecutive rows of one sequence, valid during the callback. The library may add fields at the end. */
typedef struct mesh_observation {
    mesh_point point;
    int32_t layer; /* from 0; -1 outside the blocks */
    size_t first_position;
    size_t rows;
    size_t width;
    const float *values; /* [rows][width] */
    /* The watch's. Attention weights come one head at a time, and a row has an entry for each position up to
     * the last row's. */
    int32_t head;
} mesh_observation;

/* Later releases may add reasons. Any value but MESH_FINISH_NONE means that the request has ended. */
typedef enum mesh_finish {
    MESH_FINISH_NONE = 0,   /* still running */
    MESH_FINISH_LENGTH = 1, /* did all that was asked */
    MESH_FINISH_EOS = 2,
    MESH_FINISH_STOP = 3,
    MESH_FINISH_CONTEXT_FULL = 4,
    MESH_FINISH_ERROR = 5 /* failed or was cancelled: see `status` */
} mesh_finish;

/* Owned by its sequence, and updated in place by mesh_step. It and its arrays stay where they are until the
 * sequence's next request. The library may add fields at the end. */
typedef struct mesh_result {
    void *user; /* the request's */
    mesh_finish finish;
    mesh_status status;
    const char *error; /* "" while `status` is MESH_OK */

    /* The request's tokens, then the generated ones. The first `ready_count` entries of each array below
     * are final; after a successful finish, all are. */
    const int32_t *tokens;
    size_t given_count;
    size_t generated_count;
    size_t ready_count;

    /* One entry a token, or NULL unless the request scores or asks for log-probabilities. They describe the
     * model's own distribution, in nats, before any temperature, penalty or cut. */
    const float *logprobs;       /* NaN where unscored */
    const float *entropies;      /* NaN where unscored */
    const int32_t *ranks;        /* 1 for the greedy token; 0 where unscored */
    const int32_t *choices;      /* what the request's sampling picks at this place; -1 where unscored */
    const int32_t *top_tokens;   /* [token][top_count], likeliest first; -1 where unscored */
    const float *top_logprobs;   /* [token][top_count] */
    const float *class_logprobs; /* of all the tokens in the request's `token_class`; NULL without one */
    size_t top_count;            /* the request's, or the vocabulary's size if that is smaller */
    size_t scored_count;         /* ready entries that are scored */
    double logprob;              /* their sum, added in order */

    /* The continuation so far, NUL-terminated; NULL without a tokenizer. It only grows: half a character,
     * or what may become a stop string, is held back until it is settled. The stop string, and an
     * end-of-text that ends the run, are left out. It may hold bytes that are not UTF-8. */
    const char *text;
    size_t text_length;

    uint64_t digest; /* covers the ready tokens that were scored or generated */
} mesh_result;

/* A request appends tokens to a sequence, may score them, and may then generate more. Fill it with
 * mesh_request_init, then change what you need. What it points to is copied when it is submitted. */
typedef struct mesh_request {
    size_t size;

    /* Give ids or text, not both. Generating from an empty sequence starts from end-of-text, or from BOS if
     * the model names only that. */
    const int32_t *tokens;
    size_t token_count;
    const char *text;
    size_t text_length; /* default SIZE_MAX: up to the NUL */

    /* Scores the given tokens from this index on; default MESH_SCORE_NONE. A sequence's very first token has
     * nothing before it, and is never scored. */
    size_t score_from;
    /* With a stride, an empty sequence scores a text of any length: windows of `window` tokens (0: the
     * context length) start `stride` apart, and each scores what no earlier one has, but for its own first
     * token. `steps` must be 0, and the sequence is empty again afterwards. */
    size_t window;
    size_t stride;

    size_t steps; /* the most tokens to generate; default 0 */
    const char *const *stops;
    size_t stop_count;
    bool ignore_eos;
    bool logprobs;     /* score the generated tokens too */
    int32_t top_count; /* list this many likeliest tokens, up to MESH_MAX_TOP, wherever a token is scored */
    /* One byte for each row of the vocabulary. Wherever a token is scored, the probabilities of the tokens
     * with a non-zero byte are summed. Not copied: keep it unchanged until the request finishes. Requests
     * with different tables do not share a step. */
    const uint8_t *token_class;

    /* Sampling, with transformers' meanings and order. A draw depends only on the seed, the position and
     * the logits. The defaults are greedy. */
    float repeat_penalty; /* 1: none */
    float temperature;    /* 0: greedy, and the three cuts have no effect */
    int32_t top_k;        /* 0: no cut */
    float top_p;          /* 1: no cut */
    float min_p;          /* 0: no cut */
    uint64_t seed;

    /* Sees the sites in `watches`, or else the result of every operation on this request's rows. Those
     * operations are not fused, and those rows are not taken from other sequences' pages. That changes no
     * bits. Rows that are evicted and recomputed are seen again. It must not call into the context. */
    void (*observer)(void *user, const mesh_observation *observation);
    /* Called by mesh_generate and mesh_score when the result has grown or finished. Return false to cancel.
     * It must not call into the context. */
    bool (*on_progress)(void *user, const mesh_result *result);
    void *user;

    /* Requests with the same number, such as those of one client, are served oldest first. Different groups
     * share the places, rows and cache pages of each step, so that a large one cannot hold up a small one. */
    uint64_t group;

    /* What the observer sees, after any edits. Rows that the sequence already holds are computed again if
     * they are watched. The last token has no row if it is scored or generated. */
    const mesh_site *watches;
    size_t watch_count;
    /* They hold for the whole sequence, its earlier tokens included, and for this request only. So give each
     * request of a sequence the same edits, or the positions that they reach are computed again. Edits of one
     * value apply in this order.
     *
     * In a text of several windows, each watch and edit must cover all positions, and attention weights
     * cannot be watched. */
    const mesh_edit *edits;
    size_t edit_count;

    /* Steering changes which tokens are generated, and no score. The request fails with MESH_ERROR_ARGUMENT
     * at a step where it leaves no token. There may be up to 4096 each of bans, choices and end tokens. */
    const mesh_logit_bias *logit_biases; /* at most one for a token */
    size_t logit_bias_count;
    /* The tokens of these texts are never completed. One that does not start with white space is also banned
     * with a space before it. */
    const char *const *bans;
    size_t ban_count;
    /* The continuation is one of these texts, and then an end token if a step is left. Each must fit in the
     * steps, and hold no end token. */
    const char *const *choices;
    size_t choice_count;
    const int32_t *eos_tokens; /* they end the run, in place of the model's end-of-text */
    size_t eos_token_count;
    size_t min_steps; /* so many tokens are generated before an end token may be */
    /* Says which tokens may follow the `count` that the request has generated. `allowed` has a byte for each
     * row of the vocabulary, all 0: set those of the allowed tokens. Return false to cancel the request.
     * mesh_step calls it once before each token, or once for each beam. It must not call into the context. */
    bool (*allowed_tokens)(void *user, const int32_t *generated, size_t count, uint8_t *allowed);
    float presence_penalty;  /* taken off the logit of each token that the request has generated, */
    float frequency_penalty; /* and this for each time that it has */
    int32_t no_repeat_ngram; /* no run of so many tokens occurs twice; 0: any may */

    /* Beam search, with more than 1 and up to MESH_MAX_BEAMS. The result grows only once the search has
     * ended. It takes no temperature and no observer, and cannot slide. */
    int32_t beams;        /* default 1 */
    int32_t beam_rank;    /* which continuation to give; 0 is the best */
    float length_penalty; /* a score is divided by the length to this power, from -4 to 4; default 1 */

    /* Goes on past the context, for up to 2^20 steps. Whenever the context is full, the sequence drops all
     * but the last half of a context. The result keeps every token. It takes no observer, and each edit must
     * cover all positions. */
    bool slide;
} mesh_request;

/* Pass sizeof *request, so that a program keeps working when the struct gains fields. Accepts NULL. */
MESH_API void mesh_request_init(mesh_request *request, size_t size);

/* A point's name, such as "block_output"; "" for an unknown one. */
MESH_API const char *mesh_point_name(mesh_point point);

/* The seed for sample `index` of several from one prompt. Sample 0 keeps `seed`; the others get values below
 * 2^53, which any JSON reader holds exactly. */
MESH_API uint64_t mesh_sample_seed(uint64_t seed, uint64_t index);

#ifdef __cplusplus
}
#endif

#endif
