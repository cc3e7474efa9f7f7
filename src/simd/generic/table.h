/* All of the kernels on floats. The including file defines LANES and ACCUMULATORS first, and afterwards the
 * primitives of vector.h. */
#ifndef MESH_SIMD_GENERIC_TABLE_H
#define MESH_SIMD_GENERIC_TABLE_H

#include "simd/generic/attention.h"
#include "simd/generic/i8_attention.h"
#include "simd/generic/i8_finish.h"
#include "simd/generic/i8_quantize.h"
#include "simd/generic/logits.h"
#include "simd/generic/norm.h"
#include "simd/generic/product.h"
#include "simd/generic/quantize.h"

#define GENERIC_KERNELS(product)                                                                             \
    {                                                                                                        \
        .multiply = (product), .finish = finish, .norm = norm_row, .quantize = quantize_row,                 \
        .attend = attend, .answer = answer_request, .exp = exp_of_array, .exp2 = exp2_of_array,              \
        .quantize_i8_row = quantize_i8_row, .quantize_i8_panels = quantize_i8_panels,                        \
        .fold_i8_group = fold_i8_group, .scale_i8_sums = scale_i8_sums, .activate_i8 = activate_i8,          \
        .append_i8_key = append_i8_key, .append_i8_value = append_i8_value, .attend_i8 = attend_i8,          \
    }

#endif
