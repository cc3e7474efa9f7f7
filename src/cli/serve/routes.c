#include "cli/serve/routes.h"

#include <string.h>

#include "cli/serve/page.h"

const serve_route serve_routes[SERVE_ROUTE_COUNT] = {
    [SERVE_ROUTE_COMPLETIONS] = {.path = "/v1/completions", .takes_post = true, .runs_model = true},
    [SERVE_ROUTE_CHAT] = {.path = "/v1/chat/completions", .takes_post = true, .runs_model = true},
    [SERVE_ROUTE_SCORE] = {.path = "/score", .takes_post = true, .runs_model = true},
    [SERVE_ROUTE_MODELS] = {.path = "/v1/models"},
    [SERVE_ROUTE_MODEL] = {.path = "/v1/models/"},
    [SERVE_ROUTE_TOKENIZER_INFO] = {.path = "/tokenizer_info"},
    [SERVE_ROUTE_TOKENIZE] = {.path = "/tokenize", .takes_post = true},
    [SERVE_ROUTE_DETOKENIZE] = {.path = "/detokenize", .takes_post = true},
    [SERVE_ROUTE_HEALTH] = {.path = "/health", .needs_no_key = true},
    [SERVE_ROUTE_METRICS] = {.path = "/metrics"},
    [SERVE_ROUTE_PAGE] = {.path = "/", .needs_no_key = true},
    [SERVE_ROUTE_UNKNOWN] = {.path = "other"},
};

serve_route_id serve_find_route(const char *path) {
    for (serve_route_id id = 0; id < SERVE_ROUTE_PAGE; id++) {
        const char *known = serve_routes[id].path;
        const size_t length = strlen(known);
        if (strncmp(path, known, length) == 0 && (path[length] == '\0' || known[length - 1] == '/')) {
            return id;
        }
    }
    return serve_find_page_file(path) != NULL ? SERVE_ROUTE_PAGE : SERVE_ROUTE_UNKNOWN;
}
