/* The running sum that is too slow one element at a time: LogCumSumExp. */
#ifndef EXINT_KERNELS_SCAN_H
#define EXINT_KERNELS_SCAN_H

#include "kernels/table.h"

typedef struct {
    /* y[i] = log(exp(x[0]) + ... + exp(x[i])), for `count` elements that lie `stride` apart in both. */
    void (*log_sum_exp)(size_t count, size_t stride, const double *x, double *y);
} exint_scan_kernels;

EXINT_DECLARE_KERNELS(scan, EXINT_VECTOR_BUILDS)

#endif
