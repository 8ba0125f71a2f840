/* Rows for ops/each.h: arithmetic, comparisons and casts. */
#ifndef EXINT_OPS_FUNCTIONS_H
#define EXINT_OPS_FUNCTIONS_H

#include "kernels/float16.h"
#include "ops/each.h"

/* The type in which functions of `type` are computed; casting their result back gives the narrow type's own. */
exint_type exint_wide_type(exint_type type);

/* The function on inputs of a wide type, or Add on int32; NULL if there is none. Integers wrap, and dividing one by 0
 * gives 0. */
exint_row_fn *exint_function_row(const exint_context *context, exint_function function, exint_type type);

/* y = x[0] ? x[1] : x[2]. Its params are the size of an element, as a size_t. */
exint_row_fn exint_where_row;

/* Floats become integers by truncation, through a saturated int64 that then wraps; NaN becomes 0. */
typedef struct {
    exint_type from, to;
    const exint_float16_kernels *float16; /* optional: faster between float32 and the 16-bit floats */
} exint_cast_params;

exint_row_fn exint_cast_row;

#endif
