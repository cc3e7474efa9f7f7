/* What the tests and the fuzzer of compression share. */
#ifndef MESH_TESTS_ZIPPING_H
#define MESH_TESTS_ZIPPING_H

#include "base/memory.h"
#include "mesh/mesh.h"

/* Reads a file of tests/zip/fixtures, or aborts. MESH_SOURCE names a source tree that has moved. */
mesh_bytes read_fixture(const char *name);

/* The folder of the seeded model "tiny" with the fixtures' tokenizer, written on first use. */
const char *zip_model_folder(void);

/* Runs a whole stream, and feeds it `chunk` bytes at a time. `output` gets what came before any failure. */
mesh_status zip_all(mesh_context *context, mesh_zip_direction direction, mesh_bytes input, size_t chunk,
                    mesh_bytes *output);

#endif
