/* A token's interval, from a row of logits in memory. */
#pragma once

#include "cuda/reduce/team.cuh"

namespace MESH_SET {

/* Narrows the row down to the request's token, and returns that. In each round every warp weighs one part of
 * what is left. The blocks of a team all do the same, so they need not meet. */
DEVICE int find_interval(team_memory &memory, const float *logits, int count, float top,
                         const mesh_logit_request &request, mesh_interval &interval) {
    constexpr int PARTS = TEAM_BLOCK_THREADS / WARP;
    uint64_t(&masses)[PARTS] = memory.of_warp[0];
    const int warp = threadIdx.x / WARP;
    const int lane = threadIdx.x % WARP;
    interval = {};
    int first = 0;
    int end = count;
    do {
        const int size = mesh_divide_up(end - first, PARTS);
        const int own_end = mesh_min(end, first + (warp + 1) * size);
        uint64_t mass = 0;
#pragma unroll 4
        for (int token = first + warp * size + lane; token < own_end; token += WARP) {
            mass += mesh_mass(mesh_exp(logits[token] - top));
        }
        mass = team::merge_lanes(mass, false);
        if (lane == 0) {
            masses[warp] = mass;
        }
        __syncthreads();
        if (interval.total == 0) {
            interval.total = team::merge_lanes(masses[lane], false);
        }
        int part = 0;
        while (
            mesh_interval_lies_past(&request, first + size, interval.below + masses[part], interval.total)) {
            interval.below += masses[part++];
            first += size;
        }
        interval.own = masses[part];
        end = mesh_min(end, first + size);
        __syncthreads();
    } while (end - first > 1);
    return first;
}

} // namespace MESH_SET
