#include "text/files/chat_template.h"

#include <string.h>

#include "base/file.h"
#include "text/bounds.h"

#define TEMPLATE_FILE "chat_template.jinja"
#define DIALOGPT_TEMPLATE "{% for message in messages %}{{ message.content }}{{ eos_token }}{% endfor %}"

/* Jinja drops one line end after a template. */
static bool is_dialogpt(const char *template) {
    return template != NULL &&
           (strcmp(template, DIALOGPT_TEMPLATE) == 0 || strcmp(template, DIALOGPT_TEMPLATE "\n") == 0 ||
            strcmp(template, DIALOGPT_TEMPLATE "\r\n") == 0);
}

/* The config has one template, or a list of named ones. */
static const char *default_template(const mesh_json *value) {
    for (size_t i = 0; i < mesh_json_count(value); i++) {
        const mesh_json *named = mesh_json_item(value, i);
        if (mesh_json_is_text(mesh_json_get(named, "name"), "default")) {
            return mesh_json_string(mesh_json_get(named, "template"), NULL);
        }
    }
    return mesh_json_string(value, NULL);
}

/* As in transformers, a file of its own overrides the config. */
mesh_status mesh_find_foreign_chat_template(const mesh_tokenizer_files *files, const char **file) {
    char *path = mesh_format("%s/" TEMPLATE_FILE, files->folder);
    if (path == NULL) {
        return MESH_ERROR_MEMORY;
    }
    mesh_status status = MESH_OK;
    if (mesh_path_kind_of(path) != MESH_PATH_MISSING) {
        mesh_bytes template;
        status = mesh_file_read_all(path, MESH_TEXT_MAX_FILE_BYTES, &template);
        *file = status == MESH_OK && is_dialogpt(template.data) ? NULL : TEMPLATE_FILE;
        free(template.data);
    } else {
        const mesh_json *value = mesh_json_get(files->config.root, "chat_template");
        *file = !mesh_is_set(value) || is_dialogpt(default_template(value)) ? NULL : "tokenizer_config.json";
    }
    free(path);
    return status == MESH_ERROR_MEMORY ? status : MESH_OK;
}
