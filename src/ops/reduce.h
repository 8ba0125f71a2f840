/* Operators on each row of a dense matrix. A row has one element at least. */
#ifndef EXINT_OPS_REDUCE_H
#define EXINT_OPS_REDUCE_H

#include "base/context.h"
#include "kernels/elementwise.h"

typedef struct {
    size_t rows, columns;
    size_t element_size;
    exint_row_fn *combine; /* of two inputs */
} exint_reduction;

/* y[r] is row r, combined in a fixed order: element i joins lane i % 16, and the lanes are then folded in halves. */
void exint_reduce(const exint_context *context, const exint_reduction *reduction, const void *x, void *y);

/* y may be x. */
void exint_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y);

/* y may not be x. */
void exint_log_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y);

#endif
