/* What turns a product's sums into its output; numerics/epilogue.h has the arithmetic. */
#ifndef EXINT_OPS_EPILOGUE_H
#define EXINT_OPS_EPILOGUE_H

#include "numerics/epilogue.h"

#include <exint/tensor.h>

#include <stdbool.h>

/* Arrays have an element for each output channel, may be NULL, and are copied by the operator that is given them. */
typedef struct {
    int32_t input_zero; /* the input's zero point, which also fills the padding; 0 for floats */
    /* Where each group has one input channel, of bytes, and the sums fit 32 bits: by group, and added to `input_zero`.
     */
    const int32_t *input_zeros;
    const int32_t *bias; /* added to integer sums */
    float scale;         /* used where `scales` is NULL */
    const float *scales;
    const float *offsets; /* a float bias, added after the scale, so in the output's units */
    exint_act act;
    float post_scale;
    exint_round_mode rounding;

    /* 8 or 16 bits: codes. FLOAT32: the real result. INT32: sum + bias modulo 2^32, ignoring all that follows it. */
    exint_type output_type;
    exint_codes codes;
    const int32_t *lows, *highs; /* bounds that replace those of `codes` */
    float low, high;             /* the bounds of a float output */

    /* The second stage adds a residual of the output's type and shape: exint_add_codes(result, residual, &add) for
     * 8-bit codes, and exint_clamp(result + residual, add_low, add_high) for floats. Other types have none. */
    bool has_residual;
    exint_add_params add;
    float add_low, add_high;
} exint_epilogue;

/* The epilogue that only converts to that type: scales of 1, no bias, and the type's whole range. */
exint_epilogue exint_plain_epilogue(exint_type output_type);

#endif
