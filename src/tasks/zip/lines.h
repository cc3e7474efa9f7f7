/* Line ends and padding. GPT-2 learnt from paragraphs on one line each, so CRLF costs it 70% more, wrapped
 * lines 10%, and a NUL several bytes. The model is therefore given a plain text, and what that leaves out is
 * coded after it. */
#ifndef MESH_TASKS_ZIP_LINES_H
#define MESH_TASKS_ZIP_LINES_H

#include "tasks/zip/coder.h"

/* Appends `data` to `text`, with LF for CRLF, a space for each line end that only wraps a paragraph, and one
 * NUL for each run of them. Returns the width of the wrapped lines, or 0 if they are not wrapped. */
int mesh_unwrap_lines(const mesh_bytes *data, mesh_buffer *text);

/* Codes the width, the line ends and the runs of NULs, and appends the bytes that they make of `text` to
 * `restored`. It stops early if those pass the data's `size`. An encoder gives the `data` and `width` of
 * mesh_unwrap_lines, and a decoder NULL and 0. */
void mesh_code_lines(mesh_coder *coder, const mesh_bytes *text, const char *data, size_t size, int width,
                     mesh_buffer *restored);

#endif
