#include "cli/serve/request.h"

#include "cli/serve/messages.h"
#include "cli/serve/options.h"

static mesh_status read_ids(const mesh_json *list, int32_t vocabulary, int32_t *ids) {
    for (size_t i = 0; i < mesh_json_count(list); i++) {
        int64_t id = -1;
        mesh_json_integer(mesh_json_item(list, i), &id);
        if (id < 0 || id >= vocabulary) {
            return MESH_FAIL(MESH_ERROR_ARGUMENT, "item %zu is not a token id from 0 to %d", i + 1,
                             vocabulary - 1);
        }
        ids[i] = (int32_t)id;
    }
    return MESH_OK;
}

static mesh_status create_prompt(const serve_request *request, const mesh_json *value,
                                 const cli_engine *engine, mesh_prompt **prompt) {
    mesh_prompt_options options = cli_prompt_options(false);
    options.tokens_only = !request->echo;
    options.add_special_tokens = request->add_special_tokens;
    options.bos = request->bos;
    options.must_fit = request->keep == MESH_TRUNCATE_NONE && request->route != SERVE_ROUTE_SCORE;
    if (request->route == SERVE_ROUTE_CHAT) {
        return serve_create_chat_prompt(engine->model, options, value, prompt);
    }
    options.text = mesh_json_string(value, &options.text_length);
    if (options.text != NULL || value == NULL) {
        return mesh_prompt_create(engine->model, &options, prompt);
    }
    if (mesh_json_type_of(value) != MESH_JSON_ARRAY) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "it must be a string or a list of token ids");
    }
    options.token_count = mesh_json_count(value);
    int32_t *ids = mesh_allocate(options.token_count, sizeof *ids);
    options.tokens = ids;
    mesh_status status = ids != NULL ? read_ids(value, engine->info->vocabulary, ids) : MESH_ERROR_MEMORY;
    status = status == MESH_OK ? mesh_prompt_create(engine->model, &options, prompt) : status;
    free(ids);
    return status;
}

static mesh_status read_prompt(serve_request *request, serve_prompt *prompt, const mesh_json *value,
                               const cli_engine *engine) {
    mesh_status status = create_prompt(request, value, engine, &prompt->fitted);
    if (status == MESH_OK) {
        status =
            mesh_prompt_fit(engine->model, prompt->fitted, (size_t)request->settings.steps, request->keep);
    }
    request->exceeds_context = status == MESH_ERROR_LIMIT;
    if (request->exceeds_context && (prompt->fitted == NULL || request->route == SERVE_ROUTE_CHAT)) {
        return MESH_FAIL(status, "%s; \"truncate_prompt_tokens\" keeps its end", mesh_last_error());
    }
    if (request->exceeds_context) {
        return MESH_FAIL(
            status,
            "it has %zu tokens, but the model's context holds %d; \"truncate_prompt_tokens\" keeps "
            "its end (in lm-evaluation-harness, set max_length=%d)",
            prompt->fitted->count, engine->info->context_length, engine->info->context_length + 1);
    }
    MESH_TRY(status);
    cli_settings settings = request->settings;
    MESH_TRY(cli_choose_seed(&settings));
    prompt->seed = settings.seed;
    return MESH_OK;
}

static mesh_status check_total(size_t total, int limit, const char *what) {
    if (total > (size_t)limit) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "the request comes to %zu %s, but the limit is %d; split it up",
                         total, what, limit);
    }
    return MESH_OK;
}

static mesh_status check_work(const serve_request *request) {
    size_t given = 0;
    size_t made = 0;
    for (size_t i = 0; i < request->prompt_count; i++) {
        given += request->samples * request->prompts[i].fitted->count;
        made += request->samples * request->prompts[i].fitted->steps;
    }
    MESH_TRY(check_total(given + made * (size_t)request->settings.beams, SERVE_MAX_TOKENS,
                         "tokens, given and new, over all its choices"));
    const size_t scored = made + (serve_scores_prompts(request) ? given : 0);
    return check_total(scored * request->top_count, SERVE_MAX_LOGPROBS, "top log-probabilities");
}

/* As in OpenAI's API, a null prompt is an empty one. */
static mesh_status read_prompts(serve_request *request, const mesh_json *value, const cli_engine *engine) {
    if (value == NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "\"prompt\" is missing; give a string, token ids, or a list of either");
    }
    const mesh_json_type first = mesh_json_type_of(mesh_json_item(value, 0));
    const bool listed = first == MESH_JSON_STRING || first == MESH_JSON_ARRAY;
    const bool is_null = mesh_json_type_of(value) == MESH_JSON_NULL;
    const size_t count = listed ? mesh_json_count(value) : 1;
    MESH_TRY(check_total(count * request->samples, SERVE_MAX_CHOICES, "choices (prompts times \"n\")"));
    request->prompts = mesh_allocate(count, sizeof *request->prompts);
    if (request->prompts == NULL) {
        return MESH_ERROR_MEMORY;
    }
    request->prompt_count = count;
    for (size_t i = 0; i < count; i++) {
        const mesh_json *item = listed ? mesh_json_item(value, i) : is_null ? NULL : value;
        const mesh_status status = read_prompt(request, &request->prompts[i], item, engine);
        if (status != MESH_OK) {
            return listed ? MESH_FAIL(status, "\"prompt\" number %zu: %s", i + 1, mesh_last_error())
                          : MESH_FAIL(status, "\"prompt\": %s", mesh_last_error());
        }
    }
    return check_work(request);
}

/* It is not fitted to the context, since a longer one is scored in windows. */
static mesh_status read_scored_text(serve_request *request, serve_prompt *prompt, const mesh_json *value,
                                    const cli_engine *engine) {
    MESH_TRY(cli_need_tokenizer(engine, "/score"));
    MESH_TRY(create_prompt(request, value, engine, &prompt->fitted));
    const size_t count = prompt->fitted->count - prompt->fitted->lead;
    if (count == 0) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "there is nothing to score; give a text or token ids");
    }
    return check_total(count, SERVE_MAX_SCORED_TOKENS, "tokens");
}

/* That of a chat, or of a score. */
static mesh_status read_only_prompt(serve_request *request, const mesh_json_object *record,
                                    const cli_engine *engine) {
    const bool is_chat = request->route == SERVE_ROUTE_CHAT;
    const char *field = is_chat ? "messages" : "prompt";
    const mesh_json *value = mesh_json_object_get(record, field);
    request->prompts = mesh_allocate(1, sizeof *request->prompts);
    if (request->prompts == NULL) {
        return MESH_ERROR_MEMORY;
    }
    request->prompt_count = 1;
    const mesh_status status = is_chat ? read_prompt(request, request->prompts, value, engine)
                                       : read_scored_text(request, request->prompts, value, engine);
    return status == MESH_OK ? check_work(request)
                             : MESH_FAIL(status, "\"%s\": %s", field, mesh_last_error());
}

mesh_status serve_request_read(serve_request *request, serve_route_id route, const mesh_json_object *record,
                               const serve_model *model) {
    *request = (serve_request){.route = route};
    MESH_TRY(serve_read_options(request, record, model));
    return route == SERVE_ROUTE_COMPLETIONS
               ? read_prompts(request, mesh_json_get(record->document, "prompt"), model->engine)
               : read_only_prompt(request, record, model->engine);
}

void serve_request_free(serve_request *request) {
    for (size_t i = 0; i < request->prompt_count; i++) {
        mesh_prompt_free(request->prompts[i].fitted);
    }
    free(request->prompts);
    free(request->stop_texts);
    cli_settings_free(&request->settings);
    *request = (serve_request){0};
}

bool serve_scores_prompts(const serve_request *request) {
    return request->echo && request->logprobs;
}
