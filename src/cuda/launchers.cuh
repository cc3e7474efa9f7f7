/* The functions that launch kernels. table.cu chooses among them. */
#pragma once

#include "cuda/kernels.h"

namespace MESH_SET {

cudaError_t embed(const mesh_launch *launch, mesh_matrix tokens, const float *positions, mesh_rows output);
cudaError_t norm(const mesh_launch *launch, mesh_norm norm, mesh_rows input, mesh_rows output, int rows);
cudaError_t append(const mesh_launch *launch, mesh_rows qkv, int layer);
cudaError_t gather(const mesh_launch *launch, mesh_rows input, mesh_rows output);
cudaError_t reduce(const mesh_launch *launch, mesh_rows logits, int first_request, int count);

cudaError_t prepare_thin_linear(int shared_bytes);
bool thin_linear_fits(const mesh_launch *launch, const mesh_linear *linear);
cudaError_t thin_linear(const mesh_launch *launch, const mesh_linear *linear);

cudaError_t prepare_tiled_linear(int shared_bytes);
const char *describe_tile(int index, int *shared_bytes);
cudaError_t tiled_linear(const mesh_launch *launch, const mesh_linear *linear); /* has no norm */

cudaError_t prepare_q8_linear(int shared_bytes);
cudaError_t q8_linear(const mesh_launch *launch, const mesh_linear *linear);

cudaError_t average_keys(const mesh_launch *launch, int layer);
cudaError_t choose_pages(const mesh_launch *launch, const mesh_attention *attention);

cudaError_t attend_rows(const mesh_launch *launch, const mesh_attention *attention);
cudaError_t prepare_attend_tiles(int shared_bytes);
cudaError_t attend_tiles(const mesh_launch *launch, const mesh_attention *attention);

cudaError_t prepare_i8(int shared_bytes);
cudaError_t prepare_i8_warpgroups(int shared_bytes);
cudaError_t prepare_i8_residual(int shared_bytes);
cudaError_t prepare_i8_scoring(int shared_bytes);
cudaError_t prepare_i8_short_tiles(int shared_bytes);
cudaError_t i8_linear(mesh_launch *launch, const mesh_linear *linear);
cudaError_t i8_attention(mesh_launch *launch, const mesh_attention *attention);
cudaError_t i8_append(const mesh_launch *launch, mesh_rows qkv, int layer);
cudaError_t i8_quantize_input(const mesh_launch *launch, const mesh_linear *linear);
cudaError_t i8_quantize_queries(const mesh_launch *launch, const mesh_attention *attention);
/* If they `quantize`, the output goes to the next layer's input, and not to its own rows. */
cudaError_t i8_attend_rows(const mesh_launch *launch, const mesh_attention *attention, bool quantizes);
cudaError_t i8_attend_tiles(const mesh_launch *launch, const mesh_attention *attention, bool quantizes);
cudaError_t i8_attend_short_tiles(const mesh_launch *launch, const mesh_attention *attention, bool quantizes);
cudaError_t vocab_and_reduce(const mesh_launch *launch, const mesh_linear *projection);

cudaError_t prepare_persistent(int shared_bytes);
int deferred_rows(const mesh_launch *launch);
cudaError_t run_deferred(const mesh_launch *launch, const mesh_deferred *deferred);

} // namespace MESH_SET
