#ifndef MESH_BENCHMARKS_MEDIAN_H
#define MESH_BENCHMARKS_MEDIAN_H

#include <stdlib.h>

static inline int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the values. */
static inline double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
