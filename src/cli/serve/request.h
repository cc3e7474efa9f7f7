/* A request that runs the model: for completions, for a chat or for scores. */
#ifndef MESH_SERVE_REQUEST_H
#define MESH_SERVE_REQUEST_H

#include "cli/common/prompt.h"
#include "cli/common/settings.h"
#include "cli/serve/routes.h"

/* What one request may ask for. Tokens and log-probabilities are summed over its choices. */
enum {
    SERVE_MAX_BODY = 4 << 20,
    SERVE_MAX_CHOICES = 1024,
    SERVE_MAX_TOKENS = 1 << 18,
    SERVE_MAX_SCORED_TOKENS = 1 << 14,
    SERVE_MAX_LOGPROBS = 1 << 20,
    SERVE_MAX_STOP_BYTES = 256,
    SERVE_MAX_BIASES = 1024,
    SERVE_MAX_STEERING_BYTES = 16 << 10
};

/* Nothing here changes while the server runs. Only the scheduler may use the engine's context. */
typedef struct serve_model {
    const cli_engine *engine;
    const char *name;
    int64_t created;
    char identity[33];
} serve_model;

typedef struct serve_prompt {
    mesh_prompt *fitted; /* has its text only if that is echoed */
    uint64_t seed;
} serve_prompt;

typedef struct serve_request {
    serve_route_id route;
    serve_prompt *prompts;
    size_t prompt_count;
    size_t samples;
    size_t keep; /* for mesh_prompt_fit */
    cli_settings settings;
    char *stop_texts; /* holds the settings' stop strings */
    bool logprobs;
    size_t top_count;
    bool token_details; /* "logprobs" has an object for each token, as in a chat */
    bool bos;
    bool echo;
    bool stream;
    bool stream_usage;
    bool continuous_usage; /* in every event, if `stream_usage` is set too */
    bool add_special_tokens;
    bool skip_special_tokens;
    bool exceeds_context; /* why it was refused, if it was */
} serve_request;

/* Free the request whether or not this succeeds. It does not point into the record. */
mesh_status serve_request_read(serve_request *request, serve_route_id route, const mesh_json_object *record,
                               const serve_model *model);
void serve_request_free(serve_request *request);

bool serve_scores_prompts(const serve_request *request);

#endif
