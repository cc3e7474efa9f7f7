/* Seeded steering settings, for a model from seeded_model_with_words. */
#ifndef MESH_TESTS_STEERINGS_H
#define MESH_TESTS_STEERINGS_H

#include "mesh/request.h"

/* What a request's steering points to. */
typedef struct steering_lists {
    mesh_logit_bias biases[1000];
    int32_t eos_tokens[40];
} steering_lists;

/* Adds some of the settings to a request that has its others. It slides only if it `may_slide`. */
void draw_steering(uint64_t *random, bool may_slide, steering_lists *lists, mesh_request *request);

#endif
