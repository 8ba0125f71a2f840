/* How far float tensors are from what they should be. */
#ifndef EXINT_QUANTIZER_NOISE_H
#define EXINT_QUANTIZER_NOISE_H

#include "graph/constant.h"

/* Sums of squares. Starts as zeros. */
typedef struct {
    double signal, error;
    bool is_measured; /* not until an element has counted */
} exint_sqnr_sums;

/* Passes over tensors that are not floats, and over elements that should be infinite or NaN. Another shape than the
 * right one is an infinite error. */
void exint_sqnr_sums_add(exint_sqnr_sums *noise, const exint_constant *right, const exint_constant *found);

/* The least SQNR among those that were measured; NaN if none was. */
double exint_worst_sqnr(const exint_sqnr_sums *noises, size_t count);

#endif
