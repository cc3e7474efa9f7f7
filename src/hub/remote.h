/* A repository on the hub at one commit, and the place in the cache where its files go. */
#ifndef MESH_HUB_REMOTE_H
#define MESH_HUB_REMOTE_H

#include "hub/http.h"
#include "hub/store.h"

/* It is asked for once, before the vocabulary. No snapshot is incomplete without it, so its absence is not
 * noted. */
#define MESH_CHAT_TEMPLATE_FILE "chat_template.jinja"

typedef struct mesh_remote {
    const char *repository;
    const char *revision;              /* the one that the user asked for; empty if none */
    const mesh_known_model *pin;       /* if not NULL, it decides which files exist and what they hold */
    char commit[MESH_SHA1_DIGITS + 1]; /* what the server is asked for */
    mesh_store store;
    mesh_http *http;
    mesh_progress *progress;
    bool announced; /* the user has been told that a download began */
} mesh_remote;

/* Sets `commit` to that of `revision`, a branch, a tag or a commit. Fails with MESH_ERROR_NOT_FOUND if the
 * repository or the revision does not exist, or may not be read. */
mesh_status mesh_remote_resolve(mesh_remote *remote, const char *revision);

/* Leaves the hash empty if there is no such file. That is noted in the cache only if the hub itself says so:
 * a bare 404 may come from a proxy, or from a passing fault, and transformers trusts the note for ever. */
mesh_status mesh_remote_describe(mesh_remote *remote, const char *file, mesh_blob *blob);

#endif
