#include "hub/snapshot.h"

#include <string.h>

#include "base/error.h"
#include "hub/download.h"
#include "hub/hub.h"
#include "hub/survey.h"
#include "model/adapter.h"
#include "model/config.h"
#include "model/locate.h"

/* Leaves the hash empty if the repository lacks the file. */
static mesh_status fetch_blob(mesh_remote *remote, const char *file, mesh_blob *blob) {
    MESH_TRY(mesh_remote_describe(remote, file, blob));
    return blob->hash[0] != '\0' ? mesh_download_blob(remote, file, blob) : MESH_OK;
}

/* Afterwards the snapshot has the file, if the repository has. */
static mesh_status fetch(mesh_remote *remote, const char *file) {
    if (mesh_store_has(&remote->store, file)) {
        return MESH_OK;
    }
    mesh_blob blob;
    MESH_TRY(fetch_blob(remote, file, &blob));
    return blob.hash[0] != '\0' ? mesh_store_link(&remote->store, file, blob.hash) : MESH_OK;
}

static mesh_status fetch_optional(mesh_remote *remote, const char *file) {
    const bool absent = remote->pin == NULL && mesh_store_is_marked_absent(&remote->store, file);
    return absent ? MESH_OK : fetch(remote, file);
}

static mesh_status fetch_tokenizer(mesh_remote *remote) {
    MESH_TRY(mesh_snapshot_has_vocabulary(&remote->store) ? MESH_OK : fetch(remote, MESH_CHAT_TEMPLATE_FILE));
    for (size_t i = 0; mesh_tokenizer_file_at(i) != NULL; i++) {
        MESH_TRY(fetch_optional(remote, mesh_tokenizer_file_at(i)));
    }
    for (size_t i = 0;
         mesh_rarer_vocabulary_file_at(i) != NULL && mesh_snapshot_needs_rarer_vocabulary(&remote->store);
         i++) {
        MESH_TRY(fetch_optional(remote, mesh_rarer_vocabulary_file_at(i)));
    }
    /* An adapter may leave the tokenizer to its base model. */
    return mesh_snapshot_has_vocabulary(&remote->store) ? MESH_OK
                                                        : fetch_optional(remote, MESH_ADAPTER_CONFIG_FILE);
}

static mesh_status fetch_adapter(mesh_remote *remote) {
    const mesh_path snapshot = mesh_store_snapshot_path(&remote->store);
    mesh_adapter_settings settings;
    MESH_TRY(mesh_adapter_settings_load(snapshot.text, &settings));
    MESH_TRY(fetch(remote, MESH_ADAPTER_FILE));
    MESH_TRY(mesh_adapter_weights_in(snapshot.text) == NULL ? fetch(remote, MESH_ADAPTER_PYTORCH_FILE)
                                                            : MESH_OK);
    return mesh_adapter_weights_in(snapshot.text) != NULL
               ? MESH_OK
               : MESH_FAIL(MESH_ERROR_UNSUPPORTED, "%s has no %s", remote->repository, MESH_ADAPTER_FILE);
}

/* Reading the config first spares a download of gigabytes that the loader would refuse. */
static mesh_status fetch_and_check_config(mesh_remote *remote, mesh_file_name *weights) {
    MESH_TRY(fetch(remote, MESH_CONFIG_FILE));
    if (!mesh_store_has(&remote->store, MESH_CONFIG_FILE)) {
        MESH_TRY(fetch(remote, MESH_ADAPTER_CONFIG_FILE));
        return mesh_store_has(&remote->store, MESH_ADAPTER_CONFIG_FILE)
                   ? MESH_OK
                   : MESH_FAIL(MESH_ERROR_UNSUPPORTED, "%s has no %s, so it is not a transformers model",
                               remote->repository, MESH_CONFIG_FILE);
    }
    MESH_TRY(fetch_optional(remote, MESH_GENERATION_FILE));
    mesh_settings settings;
    MESH_TRY(mesh_settings_load(mesh_store_snapshot_path(&remote->store).text, &settings));
    const char *named = settings.weights_file;
    const bool readable =
        mesh_has_suffix(named, ".safetensors") || mesh_has_suffix(named, ".safetensors.index.json");
    if (named[0] != '\0' && !(readable && mesh_is_file_path(named))) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "transformers_weights of %s is not the ASCII path of a safetensors file or index",
                         remote->repository);
    }
    memcpy(weights->text, named, sizeof weights->text);
    return MESH_OK;
}

static mesh_status fetch_listed_shards(mesh_remote *remote, const char *index_name, const mesh_json *shards) {
    if (mesh_json_type_of(shards) != MESH_JSON_OBJECT || mesh_json_count(shards) == 0) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "%s of %s has no weight_map", index_name, remote->repository);
    }
    for (mesh_json_member member = {0}; mesh_json_next(shards, &member);) {
        size_t length = 0;
        const char *shard = mesh_json_string(member.value, &length);
        if (shard == NULL || strlen(shard) != length || !mesh_is_file_name(shard)) {
            return MESH_FAIL(MESH_ERROR_FORMAT,
                             "%s of %s names the shard '%.100s', which is not a plain file name", index_name,
                             remote->repository, shard != NULL ? shard : "");
        }
    }
    for (mesh_json_member member = {0}; mesh_json_next(shards, &member);) {
        const char *shard = mesh_json_string(member.value, NULL);
        MESH_TRY(fetch(remote, shard));
        if (!mesh_store_has(&remote->store, shard)) {
            return MESH_FAIL(MESH_ERROR_FORMAT, "%s lacks %s, which its %s names", remote->repository, shard,
                             index_name);
        }
    }
    return MESH_OK;
}

static mesh_status fetch_shards(mesh_remote *remote, const char *index_name, const mesh_path *index_path) {
    mesh_json *index = NULL;
    MESH_TRY(mesh_load_json_object(index_path->text, &index));
    const mesh_status status = fetch_listed_shards(remote, index_name, mesh_json_get(index, "weight_map"));
    mesh_json_free(index);
    return status;
}

/* The index enters the snapshot after its shards, since it is what makes the model look complete. */
static mesh_status fetch_index(mesh_remote *remote, const char *name) {
    const mesh_store *store = &remote->store;
    if (mesh_store_has(store, name)) {
        const mesh_path path = mesh_store_file_path(store, name);
        return fetch_shards(remote, name, &path);
    }
    mesh_blob index;
    MESH_TRY(fetch_blob(remote, name, &index));
    if (index.hash[0] == '\0') {
        return MESH_OK;
    }
    const mesh_path path = mesh_store_blob_path(store, index.hash, "");
    MESH_TRY(fetch_shards(remote, name, &path));
    return mesh_store_link(store, name, index.hash);
}

static mesh_status fetch_whole(mesh_remote *remote, const char *name) {
    return mesh_is_index(name) ? fetch_index(remote, name) : fetch(remote, name);
}

static mesh_status fetch_named_weights(mesh_remote *remote, const char *name) {
    MESH_TRY(fetch_whole(remote, name));
    if (!mesh_store_has(&remote->store, name)) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "%s lacks %s, which its transformers_weights names",
                         remote->repository, name);
    }
    return MESH_OK;
}

static mesh_status fetch_usual_weights(mesh_remote *remote) {
    if (!mesh_store_has(&remote->store, MESH_CONFIG_FILE)) {
        return fetch_adapter(remote);
    }
    if (mesh_snapshot_has_safetensors(&remote->store)) {
        return MESH_OK;
    }
    const char *file = NULL;
    for (size_t i = 0; (file = mesh_weights_file_at(i)) != NULL; i++) {
        MESH_TRY(fetch_whole(remote, file));
        if (mesh_store_has(&remote->store, file)) {
            return MESH_OK;
        }
    }
    MESH_TRY(fetch(remote, MESH_ADAPTER_CONFIG_FILE));
    if (mesh_store_has(&remote->store, MESH_ADAPTER_CONFIG_FILE)) {
        return fetch_adapter(remote);
    }
    return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "%s has neither %s nor %s, whole or in shards",
                     remote->repository, MESH_WEIGHTS_FILE, MESH_PYTORCH_FILE);
}

mesh_status mesh_snapshot_fill(mesh_remote *remote, unsigned needs) {
    mesh_file_name weights = {""};
    if (needs & MESH_HUB_WEIGHTS) {
        MESH_TRY(fetch_and_check_config(remote, &weights));
    }
    if (needs & MESH_HUB_TOKENIZER) {
        MESH_TRY(fetch_tokenizer(remote));
    }
    if (!(needs & MESH_HUB_WEIGHTS)) {
        return MESH_OK;
    }
    return weights.text[0] != '\0' ? fetch_named_weights(remote, weights.text) : fetch_usual_weights(remote);
}
