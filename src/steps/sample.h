/* The step that samples images or volumes at the points of a grid. */
#ifndef EXINT_STEPS_SAMPLE_H
#define EXINT_STEPS_SAMPLE_H

#include "ops/grid_sample.h"
#include "plan/call.h"

/* x is float32 [N,C,H,W] or [N,C,D,H,W], and `grid` is [N,...,2] or [N,...,3], of the same rank. Of `how`, the sizes
 * are not read. `result` becomes a new view [N,C,...], with its channels last in memory. */
exint_status exint_add_sampling(exint_call *call, exint_sampling how, exint_view x, exint_view grid,
                                exint_view *result);

#endif
