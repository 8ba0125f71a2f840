/* The epilogue of numerics/epilogue.h in full, on a tile of sums in memory. fused_epilogue.h has its common case. */
#ifndef EXINT_KERNELS_EPILOGUE_H
#define EXINT_KERNELS_EPILOGUE_H

#include "kernels/table.h"
#include "numerics/epilogue.h"

#include <exint/tensor.h>

/* Arrays go by output channel, and are readable for EXINT_WIDEST elements past the last. */
typedef struct {
    bool float_sums;             /* if so, the next three are not used */
    const int32_t *bias;         /* added modulo 2^32 */
    const int32_t *weight_zeros; /* NULL, or taken off, times the row's sum, modulo 2^32 */
    const int32_t *late_bias;    /* NULL, or added last, without wrapping; not for an INT32 output */
    const float *scales, *offsets;
    const float *lows, *highs; /* for codes, less the zero point */
    exint_act act;
    float post_scale;
    exint_round_mode rounding;
    exint_type output_type;
    int32_t zero;
    exint_add_params add;
    float add_low, add_high;
} exint_epilogue_params;

/* Pitches are in bytes. The sums are readable in whole vectors. */
typedef struct {
    size_t rows, columns, channel;
    const void *sums;
    const int32_t *row_sums; /* one a row, at the same pitch as the sums */
    size_t sums_pitch;
    const float *row_scales; /* may be NULL */
    size_t row_scales_step;  /* in elements */
    void *output;
    size_t output_pitch;
    const void *residual; /* may be NULL; for 8-bit and float outputs */
    size_t residual_pitch;
} exint_epilogue_tile;

/* Whether integer sums get only a bias, a scale, an offset and bounds. */
static inline bool exint_only_scales(const exint_epilogue_params *params, const exint_epilogue_tile *tile) {
    return !params->float_sums && !params->weight_zeros && !params->late_bias && params->act == EXINT_ACT_NONE &&
           params->post_scale == 1 && !tile->row_scales && !tile->residual;
}

typedef struct {
    void (*apply)(const exint_epilogue_params *params, const exint_epilogue_tile *tile);

    /* The same, and quicker, where the output is floats and exint_only_scales holds. */
    void (*scale)(const exint_epilogue_params *params, const exint_epilogue_tile *tile);
} exint_epilogue_kernels;

EXINT_DECLARE_KERNELS(epilogue, EXINT_VECTOR_BUILDS)

#endif
