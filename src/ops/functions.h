/* Rows for ops/each.h: arithmetic, comparisons and casts. */
#ifndef EXINT_OPS_FUNCTIONS_H
#define EXINT_OPS_FUNCTIONS_H

#include "kernels/float16.h"
#include "ops/each.h"

/* The type in which functions of `type` are computed; casting their result back gives the narrow type's own. */
exint_type exint_wide_type(exint_type type);

/* The function on inputs of a wide type, and for the commonest functions of int32 or uint8; NULL if there is none.
 * Integers wrap, and dividing one by 0 gives 0. */
exint_row_fn *exint_function_row(const exint_context *context, exint_function function, exint_type type);

/* Floats become integers by exint_truncate. */
typedef struct {
    exint_type from, to;
    const exint_float16_kernels *float16; /* optional: faster between float32 and the 16-bit floats */
} exint_cast_params;

exint_row_fn exint_cast_row;

/* That row, or a quicker one for those types. */
exint_row_fn *exint_cast_row_for(const exint_context *context, exint_type from, exint_type to);

#endif
