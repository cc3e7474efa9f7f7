#include "cli/serve/messages.h"

#include <string.h>

#include "base/buffer.h"
#include "base/error.h"

/* The model never sees a role, but these are the ones whose messages are plain speech. */
static bool is_speaker(const mesh_json *role) {
    return mesh_json_is_text(role, "user") || mesh_json_is_text(role, "assistant") ||
           mesh_json_is_text(role, "system") || mesh_json_is_text(role, "developer");
}

static mesh_status append_text(mesh_buffer *texts, const mesh_json *value) {
    size_t length = 0;
    const char *text = mesh_json_string(value, &length);
    if (text == NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "its \"content\" must be a string, or a list of parts whose \"type\" is \"text\"");
    }
    if (strlen(text) != length) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "its \"content\" has a NUL character");
    }
    mesh_append(texts, text, length);
    return MESH_OK;
}

/* Appends its text and a NUL. As in vLLM, a line end goes between parts. */
static mesh_status append_message(mesh_buffer *texts, const mesh_json *message) {
    if (!is_speaker(mesh_json_get(message, "role"))) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "its \"role\" must be user, assistant, system or developer");
    }
    if (mesh_json_count(mesh_json_get(message, "tool_calls")) > 0) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "\"tool_calls\" is not supported");
    }
    const mesh_json *content = mesh_json_get(message, "content");
    const bool has_parts = mesh_json_type_of(content) == MESH_JSON_ARRAY;
    MESH_TRY(has_parts ? MESH_OK : append_text(texts, content));
    for (size_t i = 0; has_parts && i < mesh_json_count(content); i++) {
        const mesh_json *part = mesh_json_item(content, i);
        const bool is_text = mesh_json_is_text(mesh_json_get(part, "type"), "text");
        mesh_append(texts, "\n", i > 0);
        MESH_TRY(append_text(texts, is_text ? mesh_json_get(part, "text") : NULL));
    }
    mesh_append(texts, "", 1);
    return mesh_buffer_status(texts);
}

static mesh_status read_turns(const mesh_json *messages, mesh_buffer *texts, const char **turns) {
    const size_t count = mesh_json_count(messages);
    for (size_t i = 0; i < count; i++) {
        const mesh_status status = append_message(texts, mesh_json_item(messages, i));
        if (status != MESH_OK) {
            return MESH_FAIL(status, "message %zu: %s", i + 1, mesh_last_error());
        }
    }
    const char *next = mesh_buffer_text(texts);
    for (size_t i = 0; i < count; i++) {
        turns[i] = next;
        next += strlen(next) + 1;
    }
    return MESH_OK;
}

mesh_status serve_create_chat_prompt(const mesh_model *model, mesh_prompt_options options,
                                     const mesh_json *messages, mesh_prompt **prompt) {
    if (mesh_json_item(messages, 0) == NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT,
                         "give a list of one or more objects, each with a \"role\" and a \"content\"");
    }
    mesh_buffer texts = {0};
    options.turn_count = mesh_json_count(messages);
    const char **turns = mesh_allocate(options.turn_count, sizeof *turns);
    options.turns = turns;
    mesh_status status = turns != NULL ? read_turns(messages, &texts, turns) : MESH_ERROR_MEMORY;
    status = status == MESH_OK ? mesh_prompt_create(model, &options, prompt) : status;
    free(turns);
    mesh_buffer_free(&texts);
    return status;
}
