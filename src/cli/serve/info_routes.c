#include "cli/serve/info_routes.h"

#include <string.h>

#include "base/json_writer.h"
#include "cli/serve/fields.h"

static void write_model(mesh_buffer *out, const serve_model *model) {
    mesh_json_open(out, NULL, '{');
    mesh_json_put_string(out, "id", model->name);
    mesh_json_put_string(out, "object", "model");
    mesh_json_put_integer(out, "created", model->created);
    mesh_json_put_string(out, "owned_by", "mesh");
    mesh_json_put_integer(out, "context_length", model->engine->info->context_length);
    mesh_json_put_string(out, "precision", model->engine->info->precision);
    mesh_json_close(out, '}');
}

void serve_list_models(mesh_buffer *out, const serve_model *model) {
    mesh_json_open(out, NULL, '{');
    mesh_json_put_string(out, "object", "list");
    mesh_json_open(out, "data", '[');
    write_model(out, model);
    mesh_json_close(out, ']');
    mesh_json_end_line(out);
}

mesh_status serve_describe_model(mesh_buffer *out, const serve_model *model, const char *name) {
    MESH_TRY(serve_check_model_name(model, name, strlen(name)));
    write_model(out, model);
    mesh_append(out, "\n", 1);
    return MESH_OK;
}

static void write_special_token(mesh_buffer *out, const char *key, const mesh_tokenizer *tokenizer,
                                int32_t token) {
    size_t length = 0;
    const char *bytes = mesh_token_bytes(tokenizer, token, &length);
    mesh_json_put_bytes(out, key, length > 0 ? bytes : NULL, length);
}

mesh_status serve_describe_tokenizer(mesh_buffer *out, const serve_model *model) {
    const cli_engine *engine = model->engine;
    MESH_TRY(cli_need_tokenizer(engine, "/tokenizer_info"));
    mesh_json_open(out, NULL, '{');
    write_special_token(out, "eos_token", engine->tokenizer, engine->info->scoring_eos_token);
    write_special_token(out, "bos_token", engine->tokenizer, engine->info->scoring_bos_token);
    mesh_json_end_line(out);
    return MESH_OK;
}

mesh_status serve_tokenize(mesh_buffer *out, const serve_model *model, const mesh_json_object *body) {
    static const char *const fields[] = {"model", "prompt", "add_special_tokens", NULL};
    MESH_TRY(cli_need_tokenizer(model->engine, "/tokenize"));
    MESH_TRY(serve_check_fields(body, model, fields));
    mesh_prompt_options options = cli_prompt_options(false);
    options.tokens_only = true;
    MESH_TRY(
        cli_set_flag_from_field(body, "add_special_tokens", &(cli_flag){.on = &options.add_special_tokens}));
    options.text = mesh_json_string(mesh_json_object_get(body, "prompt"), &options.text_length);
    if (options.text == NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "\"prompt\" must be a string");
    }
    mesh_prompt *prompt = NULL;
    MESH_TRY(mesh_prompt_create(model->engine->model, &options, &prompt));
    mesh_json_open(out, NULL, '{');
    mesh_json_put_ids(out, "tokens", prompt->tokens, prompt->count);
    mesh_json_end_line(out);
    mesh_prompt_free(prompt);
    return MESH_OK;
}

static mesh_status write_spelling(mesh_buffer *out, const mesh_tokenizer *tokenizer, const int32_t *ids,
                                  size_t count) {
    const size_t length = mesh_detokenize(tokenizer, ids, count, NULL, 0);
    if (length > SERVE_MAX_BODY) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "\"tokens\" spells more than %d bytes; split it up",
                         SERVE_MAX_BODY);
    }
    char *text = mesh_allocate(length, 1);
    if (text == NULL) {
        return MESH_ERROR_MEMORY;
    }
    mesh_detokenize(tokenizer, ids, count, text, length);
    mesh_json_open(out, NULL, '{');
    mesh_json_put_bytes(out, "prompt", text, length);
    mesh_json_end_line(out);
    free(text);
    return MESH_OK;
}

mesh_status serve_detokenize(mesh_buffer *out, const serve_model *model, const mesh_json_object *body) {
    static const char *const fields[] = {"model", "tokens", NULL};
    const cli_engine *engine = model->engine;
    MESH_TRY(cli_need_tokenizer(engine, "/detokenize"));
    MESH_TRY(serve_check_fields(body, model, fields));
    const int64_t with_text = (int64_t)mesh_tokenizer_size(engine->tokenizer);
    const int64_t limit = with_text > engine->info->vocabulary ? with_text : engine->info->vocabulary;
    int32_t *ids = NULL;
    size_t count = 0;
    mesh_status status = mesh_json_object_ids(body, "tokens", limit, &ids, &count);
    status = status == MESH_OK ? write_spelling(out, engine->tokenizer, ids, count) : status;
    free(ids);
    return status;
}
