#include "cli/serve/options.h"

#include <string.h>

#include "cli/serve/fields.h"

enum {
    DEFAULT_MAX_TOKENS = 16
};

/* Those that completions and chats share. */
#define GENERATION_FIELDS                                                                                    \
    "model", "max_tokens", "n", "logprobs", "stream", "stream_options", "stop", "seed", "ignore_eos",        \
        "temperature", "top_k", "top_p", "min_p", "repeat_penalty", "repetition_penalty",                    \
        "skip_special_tokens", "truncate_prompt_tokens", "logit_bias", "presence_penalty",                   \
        "frequency_penalty", "min_tokens", "ban", "choice", "eos_token", "no_repeat_ngram", "beams",         \
        "length_penalty", "user"

static const char *const completion_fields[] = {
    "prompt", GENERATION_FIELDS, "echo", "token_details", "add_special_tokens", "suffix", "best_of", NULL};
static const char *const chat_fields[] = {"messages",
                                          GENERATION_FIELDS,
                                          "max_completion_tokens",
                                          "top_logprobs",
                                          "response_format",
                                          "tools",
                                          "tool_choice",
                                          "store",
                                          "metadata",
                                          NULL};
static const char *const score_fields[] = {"prompt", "model", "bos", "logprobs", NULL};

static const char *const *const fields_of_route[] = {
    [SERVE_ROUTE_COMPLETIONS] = completion_fields,
    [SERVE_ROUTE_CHAT] = chat_fields,
    [SERVE_ROUTE_SCORE] = score_fields,
};

static bool equals_number(const mesh_json *value, double wanted) {
    double number = 0;
    return mesh_json_number(value, &number) && number == wanted;
}

static mesh_status require_neutral(const mesh_json_object *record, const char *name, bool is_neutral,
                                   const char *neutral) {
    if (mesh_json_object_get(record, name) != NULL && !is_neutral) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "\"%s\" is not supported; leave it out, or give %s", name,
                         neutral);
    }
    return MESH_OK;
}

static bool is_empty(const mesh_json *value, mesh_json_type type) {
    return value != NULL && mesh_json_type_of(value) == type && mesh_json_count(value) == 0;
}

/* Wrappers of OpenAI's client send these with every chat. */
static mesh_status refuse_chat_features(const mesh_json_object *record) {
    const mesh_json *format = mesh_json_object_get(record, "response_format");
    const mesh_json *store = mesh_json_object_get(record, "store");
    MESH_TRY(require_neutral(record, "response_format",
                             mesh_json_is_text(mesh_json_get(format, "type"), "text") &&
                                 mesh_json_count(format) == 1,
                             "{\"type\": \"text\"}"));
    MESH_TRY(require_neutral(record, "tools",
                             is_empty(mesh_json_object_get(record, "tools"), MESH_JSON_ARRAY), "[]"));
    MESH_TRY(require_neutral(record, "tool_choice",
                             mesh_json_is_text(mesh_json_object_get(record, "tool_choice"), "none"),
                             "\"none\""));
    MESH_TRY(require_neutral(record, "store",
                             store != NULL && mesh_json_type_of(store) == MESH_JSON_BOOLEAN &&
                                 !mesh_json_is_true(store),
                             "false"));
    return require_neutral(record, "metadata",
                           is_empty(mesh_json_object_get(record, "metadata"), MESH_JSON_OBJECT), "{}");
}

static mesh_status refuse_unsupported(const mesh_json_object *record, size_t samples) {
    MESH_TRY(refuse_chat_features(record));
    MESH_TRY(require_neutral(record, "suffix", mesh_json_is_text(mesh_json_object_get(record, "suffix"), ""),
                             "\"\""));
    /* Some clients always send a "best_of" of 1. */
    const mesh_json *best_of = mesh_json_object_get(record, "best_of");
    return require_neutral(record, "best_of",
                           equals_number(best_of, 1) || equals_number(best_of, (double)samples),
                           "the value of \"n\"");
}

static mesh_status read_stream_options(serve_request *request, const mesh_json *options) {
    if (options != NULL && mesh_json_type_of(options) != MESH_JSON_OBJECT) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"stream_options\" must be an object");
    }
    for (mesh_json_member member = {0}; options != NULL && mesh_json_next(options, &member);) {
        const mesh_json_type type = mesh_json_type_of(member.value);
        if (type != MESH_JSON_NULL && type != MESH_JSON_BOOLEAN) {
            return MESH_FAIL(MESH_ERROR_FORMAT, "\"stream_options.%.100s\" must be true or false",
                             member.key);
        }
        if (strcmp(member.key, "include_usage") == 0) {
            request->stream_usage = mesh_json_is_true(member.value);
        } else if (strcmp(member.key, "continuous_usage_stats") == 0) {
            request->continuous_usage = mesh_json_is_true(member.value);
        } else if (mesh_json_is_true(member.value)) {
            return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "\"stream_options.%.100s\" is not supported",
                             member.key);
        }
    }
    return MESH_OK;
}

static mesh_status keep_stops(serve_request *request, const cli_engine *engine) {
    cli_texts *stops = &request->settings.stops;
    size_t size = 0;
    for (size_t i = 0; i < stops->count; i++) {
        MESH_TRY(cli_need_tokenizer(engine, "\"stop\""));
        const size_t length = strlen(stops->items[i]);
        if (length == 0 || length > SERVE_MAX_STOP_BYTES) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "\"stop\" takes strings of 1 to %d bytes, but one has %zu",
                             SERVE_MAX_STOP_BYTES, length);
        }
        size += length + 1;
    }
    request->stop_texts = mesh_allocate(size, 1);
    if (request->stop_texts == NULL) {
        return MESH_ERROR_MEMORY;
    }
    char *next = request->stop_texts;
    for (size_t i = 0; i < stops->count; i++) {
        const size_t stop_size = strlen(stops->items[i]) + 1;
        stops->items[i] = memcpy(next, stops->items[i], stop_size);
        next += stop_size;
    }
    return MESH_OK;
}

/* As in vLLM: how many tokens to keep from the end of each prompt, or -1 for as many as fit. */
static mesh_status read_truncation(serve_request *request, const mesh_json *value, int32_t context_length) {
    int64_t keep = 0;
    if (value != NULL &&
        (!mesh_json_integer(value, &keep) || keep < -1 || keep == 0 || keep > context_length)) {
        return MESH_FAIL(
            MESH_ERROR_ARGUMENT,
            "\"truncate_prompt_tokens\" must be -1, or a whole number from 1 to the context length, %d",
            context_length);
    }
    request->keep = keep > 0 ? (size_t)keep : keep < 0 ? MESH_TRUNCATE_FOR_STEPS : MESH_TRUNCATE_NONE;
    return MESH_OK;
}

/* As in vLLM, -1 draws a seed. Any other negative one stands for its two's complement. */
static mesh_status read_seed(const mesh_json_object *record, cli_settings *settings) {
    int64_t seed = 0;
    if (!mesh_json_integer(mesh_json_object_get(record, "seed"), &seed) || seed >= 0) {
        return cli_read_setting(record, "seed", "seed", settings);
    }
    settings->seed_given = seed != -1;
    settings->seed = settings->seed_given ? (uint64_t)seed : 0;
    return MESH_OK;
}

static mesh_status read_repeat_penalty(const mesh_json_object *record, cli_settings *settings) {
    MESH_TRY(cli_read_setting(record, "repeat_penalty", "repeat_penalty", settings));
    const double penalty = settings->repeat_penalty;
    MESH_TRY(cli_read_setting(record, "repetition_penalty", "repeat_penalty", settings));
    if (mesh_json_object_get(record, "repeat_penalty") != NULL && settings->repeat_penalty != penalty) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "\"repetition_penalty\" is another name for \"repeat_penalty\"; give only one");
    }
    return MESH_OK;
}

static size_t total_length(const cli_list *texts) {
    size_t length = 0;
    for (size_t i = 0; i < texts->count; i++) {
        length += strlen(((char *const *)texts->items)[i]);
    }
    return length;
}

/* The lists are limited, since the scheduler's thread tokenizes and sorts them for each choice. */
static mesh_status read_steering(const mesh_json_object *record, cli_settings *settings) {
    static const char *const alike[] = {"logit_bias",    "presence_penalty", "frequency_penalty", "ban",
                                        "choice",        "eos_token",        "no_repeat_ngram",   "beams",
                                        "length_penalty"};
    for (size_t i = 0; i < MESH_COUNT(alike); i++) {
        MESH_TRY(cli_read_setting(record, alike[i], alike[i], settings));
    }
    if (settings->logit_biases.count > SERVE_MAX_BIASES) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "\"logit_bias\" has %zu tokens, but the limit is %d",
                         settings->logit_biases.count, SERVE_MAX_BIASES);
    }
    const size_t bytes = total_length(&settings->bans) + total_length(&settings->choices);
    if (bytes > SERVE_MAX_STEERING_BYTES) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "\"ban\" and \"choice\" come to %zu bytes, but the limit is %d",
                         bytes, SERVE_MAX_STEERING_BYTES);
    }
    if (settings->beams > 1 && mesh_json_object_get(record, "temperature") == NULL) {
        settings->temperature = 0;
    }
    return cli_read_setting(record, "min_tokens", "min_steps", settings);
}

/* Those of mesh-gen, and the other ways in which vLLM lets a client write them. */
static mesh_status read_settings(const mesh_json_object *record, cli_settings *settings) {
    static const char *const alike[] = {"ignore_eos", "stop", "temperature", "top_p", "min_p"};
    for (size_t i = 0; i < MESH_COUNT(alike); i++) {
        MESH_TRY(cli_read_setting(record, alike[i], alike[i], settings));
    }
    const bool keeps_all = equals_number(mesh_json_object_get(record, "top_k"), -1);
    MESH_TRY(keeps_all ? MESH_OK : cli_read_setting(record, "top_k", "top_k", settings));
    MESH_TRY(read_repeat_penalty(record, settings));
    MESH_TRY(read_steering(record, settings));
    return read_seed(record, settings);
}

/* A completion's "logprobs" is a count. A chat's is a switch, with the count beside it. */
static mesh_status read_logprobs(serve_request *request, const mesh_json_object *record, int32_t vocabulary) {
    const bool is_chat = request->route == SERVE_ROUTE_CHAT;
    int64_t count = 0;
    const cli_flag top = {.integer = &count, .highest = MESH_MAX_TOP, .given = &request->logprobs};
    MESH_TRY(cli_set_flag_from_field(record, is_chat ? "top_logprobs" : "logprobs", &top));
    if (is_chat) {
        request->logprobs = false;
        MESH_TRY(cli_set_flag_from_field(record, "logprobs", &(cli_flag){.on = &request->logprobs}));
    }
    if (count > 0 && !request->logprobs) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "\"top_logprobs\" needs \"logprobs\" to be true");
    }
    request->top_count = (size_t)(count < vocabulary ? count : vocabulary);
    return MESH_OK;
}

/* A chat goes on until the model ends its turn. A score is an echo with no steps. */
static void set_defaults(serve_request *request, int32_t context_length) {
    const bool is_chat = request->route == SERVE_ROUTE_CHAT;
    const bool scores = request->route == SERVE_ROUTE_SCORE;
    request->settings = cli_default_settings();
    request->settings.steps = is_chat ? context_length : scores ? 0 : DEFAULT_MAX_TOKENS;
    request->settings.temperature = scores ? 0 : 1;
    request->add_special_tokens = !is_chat;
    request->token_details = is_chat || scores;
    request->echo = request->logprobs = scores;
}

mesh_status serve_read_options(serve_request *request, const mesh_json_object *record,
                               const serve_model *model) {
    const cli_engine *engine = model->engine;
    MESH_TRY(serve_check_fields(record, model, fields_of_route[request->route]));
    set_defaults(request, engine->info->context_length);
    int64_t samples = 1;
    const cli_flag options[] = {
        {"max_tokens", .integer = &request->settings.steps, .highest = INT32_MAX},
        {"max_completion_tokens", .integer = &request->settings.steps, .highest = INT32_MAX},
        {"n", .integer = &samples, .lowest = 1, .highest = SERVE_MAX_CHOICES},
        {"token_details", .on = &request->token_details},
        {"bos", .on = &request->bos},
        {"echo", .on = &request->echo},
        {"stream", .on = &request->stream},
        {"add_special_tokens", .on = &request->add_special_tokens},
        {"skip_special_tokens", .on = &request->skip_special_tokens},
    };
    for (size_t i = 0; i < MESH_COUNT(options); i++) {
        MESH_TRY(cli_set_flag_from_field(record, options[i].name, &options[i]));
    }
    request->samples = (size_t)samples;
    MESH_TRY(read_logprobs(request, record, engine->info->vocabulary));
    MESH_TRY(read_settings(record, &request->settings));
    MESH_TRY(keep_stops(request, engine));
    MESH_TRY(read_truncation(request, mesh_json_object_get(record, "truncate_prompt_tokens"),
                             engine->info->context_length));
    MESH_TRY(read_stream_options(request, mesh_json_object_get(record, "stream_options")));
    return refuse_unsupported(record, request->samples);
}
