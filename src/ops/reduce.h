/* Operators along an axis of a dense tensor. The axis has one element at least. */
#ifndef EXINT_OPS_REDUCE_H
#define EXINT_OPS_REDUCE_H

#include "base/context.h"
#include "numerics/functions.h"

#include <exint/tensor.h>

/* From x[outer][length][inner] to y[outer][inner]. */
typedef struct {
    size_t outer, length, inner;
} exint_axis_split;

typedef struct {
    exint_axis_split split;
    exint_function function; /* ADD, MUL, MIN or MAX */
    exint_type type;         /* for which it has a row function */
} exint_reduction;

/* The order is fixed, whatever `inner` is: element i joins lane i % 16, and the lanes are then folded in halves. An
 * axis of more than 1,024 elements is halved first, so that a sum's error grows with the logarithm of its length. */
void exint_reduce(const exint_context *context, const exint_reduction *reduction, const void *x, void *y);

/* These two are of each row of a matrix, and y may be x. */
void exint_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y);
void exint_log_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y);

#endif
