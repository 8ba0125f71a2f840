/* The costly functions in activations, on several vectors in place, with the bits of src/numerics. Each is one long
 * chain, and processors do not look far enough ahead to overlap those, so all go through a stage together. */
#ifndef EXINT_KERNELS_ACTIVATIONS_SIMD_H
#define EXINT_KERNELS_ACTIVATIONS_SIMD_H

#include "kernels/stream_simd.h"
#include "numerics/erf.h"

enum { TOGETHER = VEC_REGISTERS / 4 };

INLINE void f32_polynomials(size_t count, const vf32 *x, size_t term_count, const float *terms, float factor,
                            vf32 *sums) {
    EXINT_UNROLLED (j, count) sums[j] = f32_splat(factor * terms[0]);
    EXINT_UNROLLED (i, term_count - 1)
        EXINT_UNROLLED (j, count) sums[j] = f32_in_register(f32_fma(sums[j], x[j], f32_splat(factor * terms[i + 1])));
}

/* 1 + sign * exint_exp(x), for x from -80 to EXINT_EXP_HIGH. There 2^(n - 1) is a normal number. Its product with twice
 * the series is exact, or overflows as exp does, and so can be fused with the addition. */
INLINE void f32_one_plus_exps(size_t count, float sign, vf32 *x) {
    const float terms[] = EXINT_EXP_SERIES, rounder = EXINT_ROUNDER + 126; /* adds that power's bias */
    vf32 powers[TOGETHER], sums[TOGETHER];
    EXINT_UNROLLED (j, count) {
        vf32 rounded = f32_fma(x[j], f32_splat(EXINT_LOG2_E), f32_splat(rounder)), n = rounded - rounder;
        x[j] = f32_in_register(f32_fma(n, f32_splat(-EXINT_LN2_TAIL), f32_fma(n, f32_splat(-EXINT_LN2_HEAD), x[j])));
        powers[j] = (vf32)((vu32)rounded << 23);
    }
    f32_polynomials(count, x, EXINT_EXP_TERMS, terms, 2 * sign, sums);
    EXINT_UNROLLED (j, count) x[j] = f32_fma(sums[j], powers[j], f32_splat(1));
}

/* Above 20, exp(-x) vanishes beside 1. */
INLINE void f32_sigmoids(size_t count, vf32 *x) {
    EXINT_UNROLLED (j, count) x[j] = -f32_clamp(x[j], f32_splat(-EXINT_EXP_HIGH), f32_splat(20));
    f32_one_plus_exps(count, 1, x);
    EXINT_UNROLLED (j, count) x[j] = 1 / x[j];
}

INLINE void f32_erfs(size_t count, vf32 *x) {
    const float near_terms[] = EXINT_ERF_NEAR, far_terms[] = EXINT_ERF_FAR;
    vf32 sizes[TOGETHER], at[TOGETHER], near[TOGETHER], far[TOGETHER];
    EXINT_UNROLLED (j, count) {
        sizes[j] = f32_min(f32_splat(EXINT_ERF_EDGE), (vf32)((vi32)x[j] & INT32_MAX));
        at[j] = sizes[j] - 1;
    }
    f32_polynomials(count, at, EXINT_ERF_TERMS, far_terms, 1, far);
    f32_one_plus_exps(count, -1, far);
    EXINT_UNROLLED (j, count) at[j] = sizes[j] * sizes[j];
    f32_polynomials(count, at, EXINT_ERF_TERMS, near_terms, 1, near);
    EXINT_UNROLLED (j, count) {
        vf32 size = f32_select(sizes[j] > 1, far[j], f32_fma(near[j], sizes[j], sizes[j]));
        x[j] = (vf32)((vi32)size | ((vi32)x[j] & INT32_MIN));
    }
}

#endif
