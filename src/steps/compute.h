/* Arithmetic on whole tensors, which are broadcast together. `result` becomes a new view, and may be an input. */
#ifndef EXINT_STEPS_COMPUTE_H
#define EXINT_STEPS_COMPUTE_H

#include "kernels/elementwise.h"
#include "plan/call.h"

/* A function of one or two plain inputs of one type; `b` is NULL for one. The result may come out in a wider type. */
exint_status exint_compute(exint_call *call, exint_function function, const exint_view *a, const exint_view *b,
                           exint_view *result);

/* The same, of an input and a number. */
exint_status exint_compute_with(exint_call *call, exint_function function, const exint_view *a, double number,
                                exint_view *result);

/* a * b + c in float32, with one rounding. */
exint_status exint_multiply_add(exint_call *call, const exint_view *a, const exint_view *b, const exint_view *c,
                                exint_view *result);

/* condition ? a : b, where a and b have one form. */
exint_status exint_choose(exint_call *call, const exint_view *condition, const exint_view *a, const exint_view *b,
                          exint_view *result);

#endif
