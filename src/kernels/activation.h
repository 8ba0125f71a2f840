/* The common tails of a product of codes, from its sums to the next codes in one pass:
 *   x = exint_clamp(fma(sum + bias, scale, offset), low, high), as the epilogue has it
 *   y = exint_quantize(function(x) * gain + exint_dequantize(residual))
 * Each operation rounds, as it does in a formula. */
#ifndef EXINT_KERNELS_ACTIVATION_H
#define EXINT_KERNELS_ACTIVATION_H

#include "kernels/epilogue.h"
#include "numerics/functions.h"

typedef struct {
    const float *array; /* by channel, and no longer than the channels; or NULL, */
    float number;       /* for this in all of them */
} exint_channel_numbers;

typedef struct {
    exint_function function; /* IDENTITY, PRELU, HARD_SWISH, or SWISH with an alpha of 1 */
    exint_channel_numbers slopes, gains, scales;
    const int32_t *zeros; /* NULL, or added to the zero point of `codes`, which leaves it within 0 to 255 */
    exint_codes codes;    /* of uint8 */
    float residual_scale;
    int32_t residual_zero;
} exint_activation;

typedef struct {
    /* For params of which exint_only_scales holds. The tile's output and residual are uint8, and do not overlap. */
    void (*apply)(const exint_epilogue_params *params, const exint_activation *activation,
                  const exint_epilogue_tile *tile);
} exint_activation_kernels;

EXINT_DECLARE_KERNELS(activation, EXINT_VECTOR_BUILDS)

#endif
