/* Quantization by a range that each run finds: that of a whole tensor, or of each of its rows. */
#ifndef EXINT_OPS_DYNAMIC_H
#define EXINT_OPS_DYNAMIC_H

#include "base/context.h"

#include <float.h>
#include <stdint.h>

/* DynamicQuantizeLinear. Spreads 256 codes over the range of x and 0. If x is all zeros the scale is 1. If any of it is
 * not finite the scale is infinite, so that whatever is computed from the codes is not finite either. */
void exint_quantize_dynamically(const exint_context *context, size_t count, const float *x, uint8_t *y, float *scale,
                                uint8_t *zero);

/* The scale of a row of zeros. */
#define EXINT_LEAST_ROW_SCALE FLT_MIN

typedef struct {
    size_t rows, length;
    int32_t zero; /* of all rows: 0 to 254 */
} exint_row_coding;

/* A row's scale is the greatest of max(x) / (255 - zero), min(x) / -zero unless that is 0, and the least scale. A NaN
 * makes it NaN. Rows are dense. */
void exint_quantize_rows_dynamically(const exint_context *context, const exint_row_coding *coding, const float *x,
                                     uint8_t *y, float *scales);

#endif
