/* The paths that the server answers. */
#ifndef MESH_SERVE_ROUTES_H
#define MESH_SERVE_ROUTES_H

#include <stdbool.h>

typedef enum serve_route_id {
    SERVE_ROUTE_COMPLETIONS,
    SERVE_ROUTE_CHAT,
    SERVE_ROUTE_SCORE,
    SERVE_ROUTE_MODELS,
    SERVE_ROUTE_MODEL,
    SERVE_ROUTE_TOKENIZER_INFO,
    SERVE_ROUTE_TOKENIZE,
    SERVE_ROUTE_DETOKENIZE,
    SERVE_ROUTE_HEALTH,
    SERVE_ROUTE_METRICS,
    SERVE_ROUTE_PAGE, /* and its files; it follows the routes that are found by their `path` */
    SERVE_ROUTE_UNKNOWN,
    SERVE_ROUTE_COUNT
} serve_route_id;

typedef struct serve_route {
    const char *path; /* one that ends in a slash is followed by a name */
    bool takes_post;  /* otherwise GET and HEAD */
    bool runs_model;
    bool needs_no_key;
} serve_route;

extern const serve_route serve_routes[SERVE_ROUTE_COUNT];

serve_route_id serve_find_route(const char *path);

#endif
