/* Functions of floats, element by element. */
#ifndef EXINT_KERNELS_ELEMENTWISE_H
#define EXINT_KERNELS_ELEMENTWISE_H

#include "kernels/table.h"
#include "numerics/functions.h"

#include <exint/tensor.h>

/* y[i] = f(x[0][i], x[1][i], ...) on dense arrays. y may be an input whose elements have the same size. */
typedef void exint_row_fn(size_t count, void *y, const void *const *x, const void *params);

/* The `params` of a function's row, which may be NULL for a function of several inputs. */
typedef struct {
    float alpha, beta;
    exint_type precision; /* the rows below round their results to it, as exint_round_to does */
} exint_coefficients;

typedef struct {
    exint_row_fn *rows[EXINT_FN_COUNT]; /* from float32 to float32; NULL for the others */
} exint_elementwise_kernels;

EXINT_DECLARE_KERNELS(elementwise, EXINT_VECTOR_BUILDS)

#endif
