/* Reading the "messages" of a request for a chat. */
#ifndef MESH_SERVE_MESSAGES_H
#define MESH_SERVE_MESSAGES_H

#include "base/json.h"
#include "mesh/prompt.h"

/* Makes a prompt with `options`, whose turns are the texts of the messages. */
mesh_status serve_create_chat_prompt(const mesh_model *model, mesh_prompt_options options,
                                     const mesh_json *messages, mesh_prompt **prompt);

#endif
