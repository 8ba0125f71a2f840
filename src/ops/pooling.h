/* Max and average pooling over NHWC images of UINT8 or FLOAT32. Global pooling is a window as large as the image,
 * and is the one case where a kernel may exceed EXINT_MAX_WINDOW. */
#ifndef EXINT_OPS_POOLING_H
#define EXINT_OPS_POOLING_H

#include "base/context.h"
#include "numerics/quantize.h"
#include "ops/window.h"

#include <exint/tensor.h>

typedef struct {
    exint_window window;
    size_t channels;
    exint_type type;

    /* For averages. */
    bool count_pads;                       /* whether declared pads add to the divisor; overhang never does */
    size_t trailing_pad_y, trailing_pad_x; /* as declared */
    int32_t input_zero;                    /* this and the rest: see exint_mean_code */
    float ratio;
    exint_codes codes;
} exint_pooling;

/* Padding never wins, and NaN always does. A window that holds only padding gives 0 or -infinity. */
void exint_max_pool(const exint_context *context, const exint_pooling *pooling, const void *input, void *output);

/* Floats are added in double, down each column of the window and then across those sums. A window that counts nothing
 * gives the value 0. */
void exint_average_pool(const exint_context *context, const exint_pooling *pooling, const void *input, void *output);

#endif
