/* Rows for ops/each.h that read or write codes. */
#ifndef EXINT_OPS_CODE_ROWS_H
#define EXINT_OPS_CODE_ROWS_H

#include "kernels/codes.h"
#include "ops/each.h"

/* Codes of 8 or 16 bits with one scale. */
typedef struct {
    const exint_codes_kernels *kernels;
    exint_type type;
    float scale;
    exint_codes codes;
} exint_coding;

/* Their params are an exint_coding. */
exint_row_fn exint_quantize_row, exint_dequantize_row;

typedef struct {
    const exint_codes_kernels *kernels;
    uint8_t table[256];
} exint_table_params;

/* y = table[x]. The second is quicker, for a table that is x ^ table[0]. */
exint_row_fn exint_look_up_row, exint_flip_row;

typedef struct {
    const exint_codes_kernels *kernels;
    exint_add_params add;
} exint_add_row_params;

/* exint_add_codes, on UINT8. */
exint_row_fn exint_add_codes_row;

typedef struct {
    exint_coding a, b, y;
    exint_row_fn *function; /* of two floats */
} exint_coded_function;

/* y = Q(function(DQ(a), DQ(b))), with the floats on the stack. b may be FLOAT32 already. */
exint_row_fn exint_coded_function_row;

#endif
