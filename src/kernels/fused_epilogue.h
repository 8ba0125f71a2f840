/* Where a product's kernel puts a tile of sums: as they are, or through the common case of the epilogue while they
 * are still in registers. epilogue.h has the epilogue in full. */
#ifndef EXINT_KERNELS_FUSED_EPILOGUE_H
#define EXINT_KERNELS_FUSED_EPILOGUE_H

#include "kernels/table.h"

/* The epilogue to 8-bit codes, rounding to even. It skips the clamp in float, so whoever fills it in must know that
 * no sum + bias wraps unless its scale is 0, and that every scaled value is finite and below 2^31.
 * Arrays go by output channel, and are readable for EXINT_WIDEST elements past the last. Codes are unsigned here. */
typedef struct {
    const int32_t *bias;
    const float *scales, *offsets;
    const uint8_t *lows, *highs; /* these two and `zero` are those of the Add, if there is a residual */
    int16_t zero;
    uint8_t flip;        /* 0x80 to write int8 */
    bool only_saturates; /* promises bounds of 0 and 255, and 0 for `zero` and `flip`, as is usual after a ReLU */

    /* With a residual: the first stage's bounds less its zero point, and the rest of exint_add_params. */
    float first_low, first_high, ratio, residual_ratio;
    int32_t residual_zero;
} exint_fused_epilogue;

/* The epilogue from float sums to floats, without an activation or a second scale. Arrays are as above. */
typedef struct {
    const float *scales, *offsets;
    bool has_bounds, has_add_bounds; /* that are not infinite */
    float low, high, add_low, add_high;
} exint_float_epilogue;

typedef struct {
    /* With neither, the 32-bit sums are written, in whole vectors. */
    const exint_fused_epilogue *fused;
    const exint_float_epilogue *floats;
    size_t channel; /* of the tile's first column */
    void *data;
    size_t pitch;            /* bytes from one row of the tile to the next */
    const uint8_t *residual; /* may be NULL */
    size_t residual_pitch;
    const int32_t *bias; /* NULL, or added to written sums, from the tile's first column */
} exint_tile_output;

#endif
