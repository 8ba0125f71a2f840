/* exint_exp on vectors. */
#ifndef EXINT_KERNELS_EXP_SIMD_H
#define EXINT_KERNELS_EXP_SIMD_H

#include "kernels/simd.h"
#include "numerics/exp.h"

/* Gives exp(r), and n in the low bits of *rounded. */
INLINE vf32 exp_of_remainder(vf32 x, vu32 *rounded) {
    const float terms[] = EXINT_EXP_SERIES;
    vf32 shifted = f32_fma(x, f32_splat(EXINT_LOG2_E), f32_splat(EXINT_ROUNDER)), n = shifted - EXINT_ROUNDER;
    vf32 r = f32_fma(n, f32_splat(-EXINT_LN2_TAIL), f32_fma(n, f32_splat(-EXINT_LN2_HEAD), x));
    vf32 sum = f32_splat(terms[0]);
    EXINT_UNROLLED (i, EXINT_EXP_TERMS - 1) sum = f32_fma(sum, r, f32_splat(terms[i + 1]));
    *rounded = (vu32)shifted;
    return sum;
}

INLINE vf32 f32_exp(vf32 x) {
    vu32 rounded;
    vf32 sum = exp_of_remainder(f32_clamp(x, f32_splat(EXINT_EXP_LOW), f32_splat(EXINT_EXP_HIGH)), &rounded);
    vu32 both = (rounded + 254) & 511, half = both >> 1;
    return sum * (vf32)(half << 23) * (vf32)((both - half) << 23);
}

/* The same bits, for x that is not above 0. As n is at least -150, the product with 2^(n + 64) is exact, and only the
 * last one rounds. What vanishes is kept from reaching its 0 by an underflow, which is slow on some processors. */
INLINE vf32 f32_exp_of_negative(vf32 x) {
    vi32 vanishes = x <= EXINT_EXP_LOW;
    vu32 rounded;
    vf32 sum = exp_of_remainder(x, &rounded);
    return (vf32)(~vanishes & (vi32)sum) * (vf32)(~vanishes & (vi32)((rounded + 127 + 64) << 23)) * 0x1p-64F;
}

#endif
