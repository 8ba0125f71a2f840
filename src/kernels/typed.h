/* Row functions that change the type, or are not of float32. Their results are those of ops/functions.h. */
#ifndef EXINT_KERNELS_TYPED_H
#define EXINT_KERNELS_TYPED_H

#include "kernels/elementwise.h"

enum { EXINT_ROW_TYPES = EXINT_UINT64 + 1 };

/* An entry is NULL where vectors would not help, or the case is rare. */
typedef struct {
    exint_row_fn *functions[EXINT_ROW_TYPES][EXINT_FN_COUNT]; /* by the inputs' type */
    exint_row_fn *casts[EXINT_ROW_TYPES][EXINT_ROW_TYPES];    /* from, to */
    exint_row_fn *where[9];                                   /* x[0] ? x[1] : x[2], by the size of an element */

    /* Between float32 and int32 codes. x[1] is each element's scale and x[2] its zero point. The first's params are an
     * exint_codes, of which it reads the bounds. */
    exint_row_fn *quantize_each;
    exint_row_fn *quantize_to_bytes; /* stores each code's low byte, after adding the params' `zero` as a shift */
    exint_row_fn *dequantize_each[EXINT_ROW_TYPES]; /* also from bytes, whose zero points fit a byte */
} exint_typed_kernels;

EXINT_DECLARE_KERNELS(typed, EXINT_VECTOR_BUILDS)

#endif
