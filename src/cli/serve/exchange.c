#include "cli/serve/exchange.h"

#include <inttypes.h>
#include <string.h>

#include "cli/serve/info_routes.h"
#include "cli/serve/page.h"
#include "cli/serve/responses.h"

/* Most clients read no response until they have sent their whole body. So the body of a refused request is
 * read too, and thrown away. */
enum {
    MAX_DISCARDED = 16 * SERVE_MAX_BODY
};

const char *serve_exchange_header(const serve_exchange *exchange, const char *name) {
    const char *value = MHD_lookup_connection_value(exchange->handle, MHD_HEADER_KIND, name);
    return value != NULL ? value : "";
}

static uint64_t announced_length(const serve_exchange *exchange) {
    return strtoull(serve_exchange_header(exchange, "Content-Length"), NULL, 10);
}

static void refuse_large_body(serve_exchange *exchange) {
    serve_set_error(&exchange->error, 413, "body_too_large", "the body is larger than %d bytes; split it up",
                    SERVE_MAX_BODY);
}

static bool takes_method(serve_route_id route, const char *method) {
    return serve_routes[route].takes_post ? strcmp(method, "POST") == 0
                                          : strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static void take_place(serve_exchange *exchange) {
    exchange->body = mesh_allocate(1, sizeof *exchange->body);
    if (exchange->body == NULL) {
        serve_take_error(&exchange->error, MESH_ERROR_MEMORY);
        return;
    }
    exchange->body->route = exchange->route;
    exchange->holds_place = true;
    exchange->server->metrics.requests++;
}

/* Judges a request by its headers. */
static void admit(serve_exchange *exchange, const char *path, const char *method) {
    serve_server *server = exchange->server;
    serve_error *error = &exchange->error;
    const bool takes_post = serve_routes[exchange->route].takes_post;
    const char *host = serve_exchange_header(exchange, "Host");
    const char *origin = serve_exchange_header(exchange, "Origin");
    if (!serve_sites_accept_host(&server->sites, host)) {
        serve_set_error(
            error, 403, "host_not_allowed",
            "the server does not answer to the host '%.200s'; start it with --allow and that name", host);
    } else if (!serve_sites_accept_origin(&server->sites, origin)) {
        serve_set_error(error, 403, "origin_not_allowed",
                        "pages of '%.200s' may not use the server; start it with --allow and that origin",
                        origin);
    } else if (!exchange->connection->within_limit) {
        serve_set_error(error, 503, "too_many_connections",
                        "the server has its limit of %" PRId64 " connections (--max-connections); try again",
                        server->limits.connections);
    } else if (server->draining) {
        serve_set_error(error, 503, "shutting_down", "the server is shutting down");
    } else if (strcmp(method, "OPTIONS") == 0 && serve_sites_share_with(&server->sites, origin)) {
        exchange->is_preflight = true; /* a browser sends it without the key */
    } else if (!serve_routes[exchange->route].needs_no_key &&
               !serve_key_accepts(&server->key, serve_exchange_header(exchange, "Authorization"))) {
        serve_set_error(error, 401, "invalid_api_key",
                        "send the server's API key, as 'Authorization: Bearer KEY'");
    } else if (exchange->route == SERVE_ROUTE_UNKNOWN) {
        serve_set_error(error, 404, "unknown_url", "there is no route %.200s; %s", path,
                        strstr(path, "/chat") != NULL ? "a chat is continued at /v1/chat/completions"
                                                      : "text is continued at /v1/completions");
    } else if (!takes_method(exchange->route, method)) {
        serve_set_error(error, 405, "method_not_allowed", "this route takes %s, not %.20s",
                        takes_post ? "POST" : "GET", method);
    } else if (announced_length(exchange) > SERVE_MAX_BODY) {
        refuse_large_body(exchange);
    } else if (takes_post && server->metrics.requests >= (uint64_t)server->limits.requests) {
        serve_set_error(error, 429, "queue_full",
                        "the server has its limit of %" PRId64
                        " requests under way (--max-requests); try again",
                        server->limits.requests);
    } else if (takes_post) {
        take_place(exchange);
    }
}

static enum MHD_Result begin(serve_server *server, struct MHD_Connection *handle, const char *path,
                             const char *method, void **state) {
    serve_connection *connection = serve_connection_of(handle);
    serve_exchange *exchange = connection != NULL ? mesh_allocate(1, sizeof *exchange) : NULL;
    if (exchange == NULL) {
        return MHD_NO;
    }
    exchange->server = server;
    exchange->handle = handle;
    exchange->connection = connection;
    connection->exchange = exchange;
    exchange->route = serve_find_route(path);
    serve_set_deadline(server, connection);
    LIST_INSERT_HEAD(&server->exchanges, exchange, link);
    *state = exchange;
    admit(exchange, path, method);
    const bool skips_body = strcasecmp(serve_exchange_header(exchange, "Expect"), "100-continue") == 0 ||
                            announced_length(exchange) > MAX_DISCARDED;
    return exchange->error.http_status != 0 && skips_body ? serve_respond(exchange, SERVE_JSON) : MHD_YES;
}

static void free_body(serve_exchange *exchange) {
    serve_readers_drop(exchange->server->readers, exchange->body);
    exchange->body = NULL;
}

static enum MHD_Result receive(serve_exchange *exchange, const char *bytes, size_t length) {
    exchange->received += length;
    if (exchange->received > MAX_DISCARDED) {
        return MHD_NO;
    }
    if (exchange->error.http_status != 0 || !exchange->holds_place) {
        return MHD_YES;
    }
    if (exchange->received > SERVE_MAX_BODY) {
        refuse_large_body(exchange);
        free_body(exchange);
    } else if (mesh_bytes_append(&exchange->body->bytes, bytes, length) != MESH_OK) {
        serve_take_error(&exchange->error, MESH_ERROR_MEMORY);
    }
    return MHD_YES;
}

static void suspend(serve_exchange *exchange) {
    exchange->suspended = true;
    MHD_suspend_connection(exchange->handle);
}

static void resume(serve_exchange *exchange) {
    if (exchange->suspended) {
        exchange->suspended = false;
        MHD_resume_connection(exchange->handle);
    }
}

void serve_exchange_resume_on_update(serve_exchange *exchange) {
    if (exchange->suspended &&
        (exchange->body != NULL ? serve_readers_have_read(exchange->server->readers, exchange->body)
                                : atomic_exchange(&exchange->completion->has_update, false))) {
        resume(exchange);
    }
}

void serve_exchange_abandon(serve_exchange *exchange) {
    exchange->abandoned = true;
    if (exchange->completion != NULL) {
        exchange->completion->abandoned = true;
    }
    resume(exchange);
}

static void next_piece(serve_exchange *exchange) {
    exchange->piece.bytes.length = exchange->piece_sent = 0;
    exchange->piece_is_last = serve_reply_continue(exchange->reply, &exchange->piece);
}

static ssize_t read_reply(void *user, uint64_t position, char *buffer, size_t capacity) {
    (void)position;
    serve_exchange *exchange = user;
    const mesh_bytes *piece = &exchange->piece.bytes;
    if (exchange->piece_sent == piece->length) {
        if (exchange->piece_is_last) {
            return MHD_CONTENT_READER_END_OF_STREAM;
        }
        next_piece(exchange);
    }
    if (exchange->abandoned || exchange->piece.failed) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t left = piece->length - exchange->piece_sent;
    if (left == 0) {
        suspend(exchange);
        return 0;
    }
    const size_t length = left < capacity ? left : capacity;
    memcpy(buffer, piece->data + exchange->piece_sent, length);
    exchange->piece_sent += length;
    return (ssize_t)length;
}

/* Even a stream sends no headers before its first result, so that an early failure has its own status. */
static enum MHD_Result await_completion(serve_exchange *exchange) {
    serve_completion *completion = exchange->completion;
    if (serve_completion_error(completion, &exchange->error)) {
        return serve_respond(exchange, SERVE_JSON);
    }
    if (!serve_completion_is_ready(completion)) {
        suspend(exchange);
        return MHD_YES;
    }
    next_piece(exchange);
    const char *content_type = completion->request.stream ? "text/event-stream; charset=utf-8" : SERVE_JSON;
    return exchange->piece_is_last || exchange->piece.failed
               ? serve_respond(exchange, content_type)
               : serve_respond_in_pieces(exchange, content_type, read_reply);
}

static enum MHD_Result start_completion(serve_exchange *exchange) {
    serve_server *server = exchange->server;
    const mesh_status status = serve_reply_create(exchange->completion, &server->model, &exchange->reply);
    if (status != MESH_OK) {
        serve_take_error(&exchange->error, status);
        return serve_respond(exchange, SERVE_JSON);
    }
    serve_scheduler_add(server->scheduler, exchange->completion);
    return await_completion(exchange);
}

static enum MHD_Result await_body(serve_exchange *exchange) {
    serve_readers *readers = exchange->server->readers;
    serve_body *body = exchange->body;
    if (!exchange->submitted) {
        exchange->submitted = true;
        serve_readers_add(readers, body);
    }
    if (!serve_readers_have_read(readers, body)) {
        suspend(exchange);
        return MHD_YES;
    }
    exchange->error = body->error;
    exchange->completion = body->completion;
    exchange->piece = body->reply;
    *body = (serve_body){0};
    free_body(exchange);
    return exchange->completion != NULL ? start_completion(exchange) : serve_respond(exchange, SERVE_JSON);
}

static mesh_status run_get_route(serve_exchange *exchange, const char *path) {
    serve_server *server = exchange->server;
    mesh_buffer *out = &exchange->piece;
    switch (exchange->route) {
    case SERVE_ROUTE_TOKENIZER_INFO:
        return serve_describe_tokenizer(out, &server->model);
    case SERVE_ROUTE_MODEL:
        return serve_describe_model(out, &server->model, path + strlen(serve_routes[SERVE_ROUTE_MODEL].path));
    case SERVE_ROUTE_MODELS:
        serve_list_models(out, &server->model);
        return MESH_OK;
    case SERVE_ROUTE_METRICS: {
        const serve_engine_metrics engine = serve_scheduler_metrics(server->scheduler);
        serve_write_metrics(out, &server->metrics, &engine);
        return MESH_OK;
    }
    default:
        mesh_print(out, "{\"status\": \"ok\"}\n");
        return MESH_OK;
    }
}

static enum MHD_Result answer_get(serve_exchange *exchange, const char *path) {
    if (exchange->route == SERVE_ROUTE_PAGE) {
        const serve_page_file *file = serve_find_page_file(path);
        mesh_append(&exchange->piece, file->text, strlen(file->text));
        return serve_respond(exchange, file->content_type);
    }
    const mesh_status status = run_get_route(exchange, path);
    if (status != MESH_OK) {
        serve_take_error(&exchange->error, status);
    }
    return serve_respond(exchange,
                         exchange->route == SERVE_ROUTE_METRICS ? "text/plain; version=0.0.4" : SERVE_JSON);
}

enum MHD_Result serve_exchange_handle(void *user, struct MHD_Connection *handle, const char *path,
                                      const char *method, const char *version, const char *upload,
                                      size_t *upload_size, void **state) {
    (void)version;
    serve_exchange *exchange = *state;
    if (exchange == NULL) {
        return begin(user, handle, path, method, state);
    }
    if (exchange->abandoned || (exchange->connection->hung_up && serve_routes[exchange->route].runs_model)) {
        return MHD_NO;
    }
    if (*upload_size > 0) {
        const size_t length = *upload_size;
        *upload_size = 0;
        return receive(exchange, upload, length);
    }
    serve_clear_deadline(exchange->server, exchange->connection);
    if (exchange->error.http_status != 0 || exchange->is_preflight) {
        return serve_respond(exchange, SERVE_JSON);
    }
    return exchange->completion != NULL ? await_completion(exchange)
           : exchange->body != NULL     ? await_body(exchange)
                                        : answer_get(exchange, path);
}

void serve_exchange_end(void *user, struct MHD_Connection *handle, void **state,
                        enum MHD_RequestTerminationCode reason) {
    (void)handle;
    serve_server *server = user;
    serve_exchange *exchange = *state;
    if (exchange == NULL) {
        return;
    }
    *state = NULL;
    server->metrics.abandoned +=
        exchange->completion != NULL && reason != MHD_REQUEST_TERMINATED_COMPLETED_OK;
    server->metrics.requests -= exchange->holds_place;
    serve_exchange_abandon(exchange);
    serve_reply_free(exchange->reply);
    serve_completion_release(exchange->completion);
    mesh_buffer_free(&exchange->piece);
    free_body(exchange);
    exchange->connection->exchange = NULL;
    serve_set_deadline(server, exchange->connection);
    LIST_REMOVE(exchange, link);
    free(exchange);
}
