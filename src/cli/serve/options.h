/* Reading all of a request but its prompts. A field means the same on every route that takes it. */
#ifndef MESH_SERVE_OPTIONS_H
#define MESH_SERVE_OPTIONS_H

#include "cli/serve/request.h"

/* Refuses a field that the request's route does not take. */
mesh_status serve_read_options(serve_request *request, const mesh_json_object *record,
                               const serve_model *model);

#endif
