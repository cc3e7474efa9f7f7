#include "cli/serve/responses.h"

#include "cli/serve/page.h"

enum {
    BLOCK_BYTES = 16 << 10
};

static enum MHD_Result queue(serve_exchange *exchange, unsigned status, const char *content_type,
                             struct MHD_Response *response) {
    if (response == NULL) {
        return MHD_NO;
    }
    const char *methods = serve_routes[exchange->route].takes_post ? "POST" : "GET, HEAD";
    const char *origin = serve_exchange_header(exchange, "Origin");
    const char *asked_headers = serve_exchange_header(exchange, "Access-Control-Request-Headers");
    const struct {
        bool wanted;
        const char *name;
        const char *value;
    } headers[] = {
        {true, "Content-Type", content_type},
        {true, "Cache-Control", "no-store"},
        {true, "X-Content-Type-Options", "nosniff"},
        {exchange->route == SERVE_ROUTE_PAGE, "Content-Security-Policy", SERVE_PAGE_POLICY},
        {status == 401, "WWW-Authenticate", "Bearer"},
        {status == 405, "Allow", methods},
        {serve_sites_share_with(&exchange->server->sites, origin), "Access-Control-Allow-Origin", origin},
        {exchange->is_preflight, "Access-Control-Allow-Methods", methods},
        {exchange->is_preflight && asked_headers[0] != '\0', "Access-Control-Allow-Headers", asked_headers},
        {status == 429 || status == 503, "Retry-After", "1"},
        {status == 503 || exchange->server->draining, "Connection", "close"},
    };
    enum MHD_Result result = MHD_YES;
    for (size_t i = 0; i < MESH_COUNT(headers) && result == MHD_YES; i++) {
        result = headers[i].wanted ? MHD_add_response_header(response, headers[i].name, headers[i].value)
                                   : MHD_YES;
    }
    result = result == MHD_YES ? MHD_queue_response(exchange->handle, status, response) : result;
    MHD_destroy_response(response);
    exchange->responding = true;
    exchange->server->metrics.responses[exchange->route][status] += result == MHD_YES;
    return result;
}

enum MHD_Result serve_respond(serve_exchange *exchange, const char *content_type) {
    mesh_buffer *body = &exchange->piece;
    if (body->failed && exchange->error.http_status == 0) {
        serve_take_error(&exchange->error, mesh_buffer_status(body));
    }
    const unsigned failure = exchange->error.http_status;
    if (failure != 0) {
        mesh_buffer_free(body);
        serve_write_error(body, &exchange->error);
    }
    if (body->failed) {
        return MHD_NO;
    }
    /* The exchange, and so the body, lasts until the response has been sent. */
    return queue(
        exchange, failure != 0 ? failure : MHD_HTTP_OK, failure != 0 ? SERVE_JSON : content_type,
        MHD_create_response_from_buffer(body->bytes.length, body->bytes.data, MHD_RESPMEM_PERSISTENT));
}

enum MHD_Result serve_respond_in_pieces(serve_exchange *exchange, const char *content_type,
                                        MHD_ContentReaderCallback read) {
    return queue(exchange, MHD_HTTP_OK, content_type,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read, exchange, NULL));
}
