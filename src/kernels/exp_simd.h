/* exint_exp on vectors. */
#ifndef EXINT_KERNELS_EXP_SIMD_H
#define EXINT_KERNELS_EXP_SIMD_H

#include "kernels/stream_simd.h"
#include "numerics/exp.h"

INLINE vf32 f32_exp(vf32 x) {
    const float terms[] = EXINT_EXP_SERIES;
    x = f32_clamp(x, f32_splat(EXINT_EXP_LOW), f32_splat(EXINT_EXP_HIGH));
    vf32 rounded = f32_fma(x, f32_splat(EXINT_LOG2_E), f32_splat(EXINT_ROUNDER)), n = rounded - EXINT_ROUNDER;
    vf32 r = f32_fma(n, f32_splat(-EXINT_LN2_TAIL), f32_fma(n, f32_splat(-EXINT_LN2_HEAD), x));
    vf32 sum = f32_splat(terms[0]);
    EXINT_UNROLLED (i, EXINT_EXP_TERMS - 1) sum = f32_fma(sum, r, f32_splat(terms[i + 1]));
    vu32 both = ((vu32)rounded + 254) & 511, half = both >> 1;
    return sum * (vf32)(half << 23) * (vf32)((both - half) << 23);
}

/* One exp is a long chain, and processors do not look far enough ahead to overlap several. */
enum { EXPS_TOGETHER = 4 };

/* The same bits in place, for numbers that are not above 0. As n is at least -150, the product with 2^(n + 64) is
 * exact, and only the last one rounds. What vanishes is kept from reaching its 0 by an underflow, which is slow on some
 * processors. */
INLINE void f32_exps_of_negatives(size_t count, vf32 *x) {
    const float terms[] = EXINT_EXP_SERIES;
    vf32 powers[EXPS_TOGETHER], sums[EXPS_TOGETHER];
    EXINT_UNROLLED (j, count) {
        vi32 vanishes = x[j] <= EXINT_EXP_LOW;
        x[j] = (vf32)(~vanishes & (vi32)x[j]);
        vf32 rounded = f32_fma(x[j], f32_splat(EXINT_LOG2_E), f32_splat(EXINT_ROUNDER)), n = rounded - EXINT_ROUNDER;
        x[j] = f32_fma(n, f32_splat(-EXINT_LN2_TAIL), f32_fma(n, f32_splat(-EXINT_LN2_HEAD), x[j]));
        powers[j] = (vf32)(~vanishes & (vi32)(((vu32)rounded + 127 + 64) << 23));
        sums[j] = f32_splat(terms[0]);
    }
    EXINT_UNROLLED (i, EXINT_EXP_TERMS - 1)
        EXINT_UNROLLED (j, count) sums[j] = f32_in_register(f32_fma(sums[j], x[j], f32_splat(terms[i + 1])));
    EXINT_UNROLLED (j, count) x[j] = sums[j] * powers[j] * 0x1p-64F;
}

#endif
