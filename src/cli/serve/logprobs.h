/* The lists in a choice's "logprobs", where tokens go by name. */
#ifndef MESH_SERVE_LOGPROBS_H
#define MESH_SERVE_LOGPROBS_H

#include "cli/serve/completion.h"

/* `tokenizer` may be NULL in all of these. */

/* Adds "tokens" and "token_logprobs" for the choice's entries from `first` up to `end`. */
void serve_write_logprobs(mesh_buffer *out, const mesh_tokenizer *tokenizer, const serve_choice *choice,
                          size_t first, size_t end);

/* Adds one item of "top_logprobs". */
void serve_write_top(mesh_buffer *out, const mesh_tokenizer *tokenizer, const serve_choice *choice,
                     size_t entry);

/* Adds one item of "content", the form that a chat has: a token, with the likeliest ones at its place. */
void serve_write_details(mesh_buffer *out, const mesh_tokenizer *tokenizer, const serve_choice *choice,
                         size_t entry);

/* The bytes of the prompt's text that one of its tokens stands for. */
const char *serve_echoed_text(const mesh_prompt *prompt, size_t index, size_t *length);

#endif
