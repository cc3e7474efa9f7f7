/* The part of a float product that one thread keeps in its registers. */
#pragma once

#include <utility>

#include "cuda/common.cuh"

namespace MESH_SET {

template <int VALUE>
struct constant {
    static constexpr int value = VALUE;
};

template <typename Visit, int... INDICES>
DEVICE void for_each_constant(Visit visit, std::integer_sequence<int, INDICES...>) {
    (visit(constant<INDICES>{}), ...);
}

/* The compiler may ignore `#pragma unroll` on loops as long as these. */
template <int COUNT, typename Visit>
DEVICE void unrolled(Visit visit) {
    for_each_constant(visit, std::make_integer_sequence<int, COUNT>{});
}

/* chains[i] += element K of factors[i] * row. Every other row goes backwards, so that each multiply-add
 * shares a register with the one before it. meson.build keeps the assembler from undoing that order. */
template <int K, int ROWS, int QUADS>
DEVICE void add_term(float4 (&chains)[ROWS][QUADS], const float4 (&factors)[ROWS],
                     const float4 (&row)[QUADS]) {
    constexpr int COLUMNS = 4 * QUADS;
    unrolled<ROWS * COLUMNS>([&](auto index) {
        constexpr int i = decltype(index)::value / COLUMNS, n = decltype(index)::value % COLUMNS;
        constexpr int column = i % 2 == 0 ? n : COLUMNS - 1 - n;
        float4 &quad = chains[i][column / 4];
        float &chain = column % 4 == 0   ? quad.x
                       : column % 4 == 1 ? quad.y
                       : column % 4 == 2 ? quad.z
                                         : quad.w;
        chain = fmaf(element(factors[i], K), element(row[column / 4], column % 4), chain);
    });
}

/* Adds DEPTH terms of a product to `chains`. left(i, k) reads four terms of row i, from k on, and right(k,
 * quad) reads term k of four columns, one term before it is needed.
 *
 * On Hopper each float that a thread reads from shared memory takes about as long as a multiply-add. So a
 * tile of 6 by 8 can reach 48 / (48 + 6 + 8) of the peak. */
template <int DEPTH, int ROWS, int QUADS, typename Left, typename Right>
DEVICE void add_terms(float4 (&chains)[ROWS][QUADS], Left left, Right right) {
    float4 factors[ROWS];
    float4 rows[2][QUADS];
    const auto read_row = [&](int k) {
        unrolled<QUADS>([&](auto quad) { rows[k % 2][quad.value] = right(k, quad.value); });
    };
    read_row(0);
    unrolled<DEPTH>([&](auto term) {
        constexpr int k = decltype(term)::value;
        if constexpr (k % 4 == 0) {
            unrolled<ROWS>([&](auto i) { factors[i.value] = left(i.value, k); });
        }
        if constexpr (k + 1 < DEPTH) {
            read_row(k + 1);
        }
        add_term<k % 4>(chains, factors, rows[k % 2]);
    });
}

} // namespace MESH_SET
