/* Steps along whole axes: reductions and Softmax. */
#ifndef EXINT_STEPS_REDUCE_H
#define EXINT_STEPS_REDUCE_H

#include "ops/ranking.h"
#include "ops/reduce.h"
#include "plan/call.h"

/* A tensor as a dense matrix, each of whose rows runs over the reduced axes. */
typedef struct {
    exint_order order; /* in which the tensor has to be packed */
    size_t rows, columns;
    exint_shape reduced; /* the result's shape */
} exint_matrix;

/* `mask` has a bit for each axis to reduce. If those are kept in the result's shape, they have size 1. */
exint_matrix exint_matrix_of(const exint_view *x, unsigned mask, bool keeps_axes);

/* Whether x is packed in that order, and the axes of `mask` follow one another there as they do in its shape. */
bool exint_split_in_order(const exint_view *x, unsigned mask, exint_order order, exint_axis_split *split);

/* These keep the axes. `result` may be x, and may come out in a wider type. Axes that are not neighbours are reduced
 * one run after another, from the last. */
exint_status exint_reduce_axes(exint_call *call, exint_function function, const exint_view *x, unsigned mask,
                               exint_view *result);
exint_status exint_mean_of_axes(exint_call *call, const exint_view *x, unsigned mask, exint_view *result);

/* The row-major place of the best element among some neighbouring axes, none of them empty. x is plain, or is codes
 * with one scale. `result` keeps the axes, and may be x. */
exint_status exint_find_along_axes(exint_call *call, exint_preference preference, const exint_view *x, unsigned mask,
                                   exint_view *result);

typedef struct {
    int64_t first; /* as a file gives it, so perhaps negative or out of range */
    bool to_last;  /* the later axes too, as before opset 13 */
} exint_softmax_axes;

static inline exint_softmax_axes exint_softmax_axes_of(const exint_node *node) {
    bool flattens = exint_int_attribute(node, "flatten", 0);
    return (exint_softmax_axes){.first = exint_int_attribute(node, "axis", flattens ? 1 : -1), .to_last = flattens};
}

/* Arranges the input of a Softmax or LogSoftmax as dense rows, and makes a new view like it for the result. */
exint_status exint_softmax_rows(exint_call *call, exint_view *x, exint_softmax_axes axes, exint_matrix *rows,
                                exint_view *result);

/* `result` may be x. */
exint_status exint_add_softmax(exint_call *call, const exint_view *x, exint_softmax_axes axes, exint_view *result);

#endif
