/* The scalar functions of docs/reference/numerics.md, compiled from this one text for host and GPU. */
#ifndef MESH_BASE_ARITHMETIC_H
#define MESH_BASE_ARITHMETIC_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/shape.h"

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) ||                       \
    defined(__RECIPROCAL_MATH__) || __FLT_EVAL_METHOD__ == 2
#error "mesh needs IEEE binary32 arithmetic: build it without -ffast-math, -Ofast or -mfpmath=387"
#endif

enum {
    MESH_RUN = 64,  /* terms in one chain of a dot product, and lanes in a tree */
    MESH_PAGE = 64, /* positions in a cache page */
    MESH_MASS_BITS = 40
};

/* Polynomials, highest power first. */
#define MESH_EXP_TERMS 0x1.6a2434p-10f, 0x1.1239e2p-7f, 0x1.5558f2p-5f, 0x1.555492p-3f, 0x1.fffffcp-2f, 1, 1
#define MESH_LOG_TERMS                                                                                       \
    -0x1.3856cp-4f, 0x1.086edp-3f, -0x1.0f43dp-3f, 0x1.226c8ep-3f, -0x1.542534p-3f, 0x1.99a422p-3f,          \
        -0x1.000434p-2f, 0x1.55555p-2f, -0x1.fffff8p-2f
#define MESH_TAIL_TERMS                                                                                      \
    -0x1.c35c28p-7f, -0x1.a7e32ap-6f, 0x1.af8afep-3f, -0x1.0350dap-3f, 0x1.8d95d6p-3f, 0x1.c8b3a4p-5f,       \
        0x1.b3e596p-4f, 0x1.9684eap-4f

#define MESH_LOG2_E 0x1.715476p+0f
#define MESH_LN2_HIGH 0x1.62e43p-1f
#define MESH_LN2_LOW (-0x1.05c61p-29f)
#define MESH_ROUNDER 0x1.8p23f /* adding it leaves the nearest integer in the low bits */
#define MESH_EXP_LIMIT 64.0f
#define MESH_GELU_CUBIC (-0x1.2444f2p-4f)
#define MESH_GELU_LINEAR (-0x1.988454p+0f)
#define MESH_ONE_BITS 0x3F800000
#define MESH_SQRT_HALF_BITS 0x3F3504F3
#define MESH_MIX_FIRST 0xBF58476D1CE4E5B9u
#define MESH_MIX_SECOND 0x94D049BB133111EBu
#define MESH_GOLDEN 0x9E3779B97F4A7C15u
#define MESH_LARGEST_BELOW_ONE 0x1.fffffep-1f

MESH_SCALAR int mesh_min(int a, int b) {
    return a < b ? a : b;
}

MESH_SCALAR int mesh_max(int a, int b) {
    return a > b ? a : b;
}

MESH_SCALAR int mesh_divide_up(int count, int unit) {
    return (count + unit - 1) / unit;
}

MESH_SCALAR int mesh_round_up(int count, int unit) {
    return mesh_divide_up(count, unit) * unit;
}

MESH_SCALAR uint32_t mesh_bits(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

MESH_SCALAR float mesh_from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* An integer that sorts as `value` does, and its inverse. */
MESH_SCALAR uint32_t mesh_order_key(float value) {
    const uint32_t bits = mesh_bits(value + 0.0f);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

MESH_SCALAR float mesh_from_order_key(uint32_t key) {
    return mesh_from_bits(key >> 31 ? key & 0x7FFFFFFFu : ~key);
}

/* The elements of `b` lie `b_stride` apart. */
MESH_SCALAR float mesh_dot(const float *a, const float *b, size_t b_stride, int count, float start) {
    float sum = start;
    for (int first = 0; first < count; first += MESH_RUN) {
        float run = 0;
        for (int k = first; k < mesh_min(count, first + MESH_RUN); k++) {
            run = fmaf(a[k], b[(size_t)k * b_stride], run);
        }
        sum = sum + run;
    }
    return sum;
}

MESH_SCALAR float mesh_polynomial(float x, const float *terms, int count) {
    float sum = terms[0];
    for (int i = 1; i < count; i++) {
        sum = fmaf(sum, x, terms[i]);
    }
    return sum;
}

/* mesh_exp, for an x that is not above the limit. */
MESH_SCALAR float mesh_exp_of_small(float x) {
    const float terms[] = {MESH_EXP_TERMS};
    const float rounded = fmaf(x, MESH_LOG2_E, MESH_ROUNDER);
    const float n = rounded - MESH_ROUNDER;
    const float r = fmaf(n, -MESH_LN2_LOW, fmaf(n, -MESH_LN2_HIGH, x));
    const float two_to_n = mesh_from_bits((mesh_bits(rounded) << 23) + MESH_ONE_BITS);
    const float in_range = mesh_polynomial(r, terms, sizeof terms / sizeof *terms) * two_to_n;
    return x < -MESH_EXP_LIMIT ? 0 : in_range;
}

MESH_SCALAR float mesh_exp(float x) {
    const float if_small = mesh_exp_of_small(x);
    return x > MESH_EXP_LIMIT ? INFINITY : if_small;
}

/* For a positive, normal, finite x. */
MESH_SCALAR float mesh_log(float x) {
    const float terms[] = {MESH_LOG_TERMS};
    const int32_t exponent = (int32_t)(mesh_bits(x) - MESH_SQRT_HALF_BITS) >> 23;
    const float r = mesh_from_bits(mesh_bits(x) - ((uint32_t)exponent << 23)) - 1;
    const float n = (float)exponent;
    const float of_fraction = fmaf(r * r, mesh_polynomial(r, terms, sizeof terms / sizeof *terms), r);
    return fmaf(n, MESH_LN2_HIGH, fmaf(n, MESH_LN2_LOW, of_fraction));
}

MESH_SCALAR float mesh_gelu_tanh(float x) {
    return x / (1 + mesh_exp(x * fmaf(x * x, MESH_GELU_CUBIC, MESH_GELU_LINEAR)));
}

MESH_SCALAR float mesh_gelu_erf(float x) {
    const float terms[] = {MESH_TAIL_TERMS};
    const float t = 1 / fmaf(fabsf(x), 0.25f, 1);
    const float tail = mesh_polynomial(t, terms, sizeof terms / sizeof *terms) * t * mesh_exp(x * x * -0.5f);
    return x * (x < 0 ? tail : 1 - tail);
}

MESH_SCALAR float mesh_activate(mesh_activation activation, float x) {
    if (activation == MESH_RELU) {
        return x < 0 ? 0 : x;
    }
    return activation == MESH_GELU_TANH ? mesh_gelu_tanh(x) : mesh_gelu_erf(x);
}

MESH_SCALAR uint64_t mesh_mix(uint64_t z) {
    z = (z ^ z >> 30) * MESH_MIX_FIRST;
    z = (z ^ z >> 27) * MESH_MIX_SECOND;
    return z ^ z >> 31;
}

/* One term of a row hash. */
MESH_SCALAR uint64_t mesh_hash_element(int index, float value) {
    return mesh_mix((uint64_t)(index + 1) << 32 | mesh_bits(value + 0.0f));
}

MESH_SCALAR uint64_t mesh_extend_digest(uint64_t digest, uint64_t row_hash, int32_t token) {
    return mesh_mix(mesh_mix(digest + row_hash) + (uint64_t)token + 1);
}

/* A value in [0, 1] as a fixed-point integer. Sums of these have no order. */
MESH_SCALAR uint64_t mesh_mass(float value) {
    return (uint64_t)(value * 0x1p40f);
}

MESH_SCALAR float mesh_from_mass(uint64_t mass) {
    return (float)mass * 0x1p-40f;
}

/* The sums over a row of logits from which its scores follow; `gap` is a logit minus the largest. */
typedef struct mesh_masses {
    uint64_t total;    /* of exp(gap) */
    uint64_t surprise; /* of exp(gap) * -gap */
    uint64_t in_class; /* of exp(gap), over the request's class of tokens */
} mesh_masses;

MESH_SCALAR void mesh_add_mass(mesh_masses *masses, float gap, bool in_class) {
    const float weight = mesh_exp(gap);
    masses->total += mesh_mass(weight);
    masses->surprise += weight > 0 ? mesh_mass(weight * -gap) : 0;
    masses->in_class += in_class ? mesh_mass(weight) : 0;
}

MESH_SCALAR float mesh_logprob(mesh_masses masses, float gap) {
    return gap - mesh_log(mesh_from_mass(masses.total)) + 0.0f;
}

MESH_SCALAR float mesh_entropy(mesh_masses masses) {
    const float total = mesh_from_mass(masses.total);
    return mesh_log(total) + mesh_from_mass(masses.surprise) / total;
}

MESH_SCALAR float mesh_class_logprob(mesh_masses masses) {
    if (masses.in_class == 0) {
        return -INFINITY;
    }
    return mesh_log(mesh_from_mass(masses.in_class) / mesh_from_mass(masses.total));
}

MESH_SCALAR float mesh_hold_finite(float value) {
    return value > FLT_MAX ? FLT_MAX : value < -FLT_MAX ? -FLT_MAX : value;
}

MESH_SCALAR float mesh_penalize(float logit, float penalty) {
    return mesh_hold_finite(logit < 0 ? logit * penalty : logit / penalty);
}

/* floor(total * share / 2^32), for a `share` below 2^32. */
MESH_SCALAR uint64_t mesh_share_of(uint64_t total, uint64_t share) {
    return (total >> 32) * share + ((total & 0xFFFFFFFFu) * share >> 32);
}

/* Top-p keeps a token while the mass of the likelier ones is below this. `top_p` is below 1. */
MESH_SCALAR uint64_t mesh_top_p_limit(uint64_t total, float top_p) {
    const uint64_t limit = mesh_share_of(total, (uint64_t)(top_p * 0x1p32f));
    return limit > 0 ? limit : 1;
}

/* The key of the noise that draws the token at `position`. */
MESH_SCALAR uint64_t mesh_noise_key(uint64_t seed, int position) {
    return mesh_mix(mesh_mix(seed + MESH_GOLDEN) + (uint64_t)position);
}

/* Standard Gumbel noise. The small values of `u` decide how often rare tokens are drawn, so the error of
 * rounding 1 - u is put back. */
MESH_SCALAR float mesh_noise(uint64_t key, int token) {
    const int32_t draw = (int32_t)(mesh_mix(key + (uint64_t)(token + 1) * MESH_GOLDEN) >> 33);
    const float unclamped = fmaf((float)draw, 0x1p-31f, 0x1p-32f);
    const float u = unclamped < 1 ? unclamped : MESH_LARGEST_BELOW_ONE;
    const float rest = 1 - u;
    return -mesh_log((u - (1 - rest)) - mesh_log(rest));
}

#endif
