#include "hub/remote.h"

#include <string.h>

#include "base/error.h"

static mesh_status refuse(const mesh_remote *remote, const mesh_reply *reply) {
    const char *endpoint = mesh_http_endpoint(remote->http);
    if (strcmp(reply->error_code, "GatedRepo") == 0) {
        return MESH_FAIL(MESH_ERROR_NOT_FOUND, "%s is gated: ask for access at %s/%s, and set HF_TOKEN",
                         remote->repository, endpoint, remote->repository);
    }
    if (reply->status == 404 && remote->revision[0] != '\0' &&
        strcmp(reply->error_code, "RepoNotFound") != 0) {
        return MESH_FAIL(MESH_ERROR_NOT_FOUND, "%s has no branch, tag or commit %s at %s", remote->repository,
                         remote->revision, endpoint);
    }
    if (reply->status == 401 || reply->status == 403 || reply->status == 404) {
        return MESH_FAIL(MESH_ERROR_NOT_FOUND,
                         "%s is neither a folder nor a model at %s (HTTP %ld); a private model needs a valid "
                         "HF_TOKEN",
                         remote->repository, endpoint, reply->status);
    }
    return MESH_FAIL(MESH_ERROR_SYSTEM, "cannot download %s: %s answered HTTP %ld", remote->repository,
                     endpoint, reply->status);
}

/* Mirrors leave the error code out. */
static bool says_no_such_file(const mesh_reply *reply) {
    return reply->status == 404 &&
           (reply->error_code[0] == '\0' || strcmp(reply->error_code, "EntryNotFound") == 0);
}

/* Succeeds if the server describes the file, or says that there is none. */
static mesh_status ask(mesh_remote *remote, const char *revision, const char *file, mesh_reply *reply) {
    const mesh_http_request request = {.repository = remote->repository, .revision = revision, .file = file};
    mesh_status status = MESH_OK;
    for (int failures = 0; (status = mesh_http_send(remote->http, &request, reply)) != MESH_OK;) {
        if (!mesh_http_wait_to_retry(remote->http, reply, &failures)) {
            return MESH_FAIL(status, "cannot download %s: %s", remote->repository, mesh_last_error());
        }
    }
    return (reply->status >= 200 && reply->status < 400) || says_no_such_file(reply) ? MESH_OK
                                                                                     : refuse(remote, reply);
}

static mesh_status fail_as_no_hub(const mesh_remote *remote, const char *file, const char *lacking) {
    return MESH_FAIL(MESH_ERROR_SYSTEM,
                     "cannot download %s: %s gave no valid %s for %s; check HF_ENDPOINT and any proxy",
                     remote->repository, mesh_http_endpoint(remote->http), lacking, file);
}

mesh_status mesh_remote_resolve(mesh_remote *remote, const char *revision) {
    mesh_reply reply;
    MESH_TRY(ask(remote, revision, "config.json", &reply));
    if (reply.commit[0] == '\0') {
        return reply.status == 404 ? refuse(remote, &reply) : fail_as_no_hub(remote, "config.json", "commit");
    }
    if (mesh_is_commit(remote->revision) && remote->pin == NULL &&
        strcmp(reply.commit, remote->revision) != 0) {
        return fail_as_no_hub(remote, "config.json", "commit");
    }
    memcpy(remote->commit, reply.commit, sizeof reply.commit);
    return MESH_OK;
}

mesh_status mesh_remote_describe(mesh_remote *remote, const char *file, mesh_blob *blob) {
    if (remote->pin != NULL) {
        *blob = mesh_pinned_blob(remote->pin, file);
        return MESH_OK;
    }
    *blob = (mesh_blob){0};
    mesh_reply reply;
    MESH_TRY(ask(remote, remote->commit, file, &reply));
    if (says_no_such_file(&reply) && reply.linked.hash[0] != '\0') {
        return MESH_FAIL(MESH_ERROR_SYSTEM, "cannot download %s of %s: %s has it, but redirects to HTTP 404",
                         file, remote->repository, mesh_http_endpoint(remote->http));
    }
    if (says_no_such_file(&reply)) {
        if (reply.error_code[0] != '\0' && strcmp(reply.commit, remote->store.commit) == 0 &&
            strcmp(file, MESH_CHAT_TEMPLATE_FILE) != 0) {
            mesh_store_mark_absent(&remote->store, file);
        }
        return MESH_OK;
    }
    *blob = reply.linked.hash[0] != '\0' ? reply.linked : reply.body;
    if (blob->size < 0 && reply.status == 200) {
        blob->size = reply.body.size;
    }
    return blob->hash[0] != '\0' ? MESH_OK : fail_as_no_hub(remote, file, "hash");
}
