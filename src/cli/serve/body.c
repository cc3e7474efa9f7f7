#include "cli/serve/body.h"

#include "cli/serve/fields.h"
#include "cli/serve/info_routes.h"

static mesh_status read_record(serve_body *body, const mesh_json_object *record, const serve_model *model) {
    switch (body->route) {
    case SERVE_ROUTE_TOKENIZE:
        return serve_tokenize(&body->reply, model, record);
    case SERVE_ROUTE_DETOKENIZE:
        return serve_detokenize(&body->reply, model, record);
    default:
        body->completion = serve_completion_create(body->route, record, model, &body->error);
        return MESH_OK;
    }
}

void serve_body_read(serve_body *body, const serve_model *model) {
    mesh_json_object record;
    mesh_status status = serve_parse_body(body->bytes.data, body->bytes.length, &record);
    free(body->bytes.data);
    body->bytes = (mesh_bytes){0};
    status = status == MESH_OK ? read_record(body, &record, model) : status;
    if (status != MESH_OK) {
        serve_take_error(&body->error, status);
    }
    mesh_json_object_free(&record);
}

void serve_body_free(serve_body *body) {
    if (body != NULL) {
        free(body->bytes.data);
        serve_completion_release(body->completion);
        mesh_buffer_free(&body->reply);
        free(body);
    }
}
