/* The functions that take only a few instructions, in each lane. `b` is the second input, or else alpha. */
#ifndef EXINT_KERNELS_BRIEF_FUNCTIONS_SIMD_H
#define EXINT_KERNELS_BRIEF_FUNCTIONS_SIMD_H

#include "kernels/simd.h"

typedef vf32 lanes_fn(vf32 a, vf32 b, vf32 beta);

#define LANES_FN(name, result)                                                                                         \
    INLINE vf32 name##_lanes(vf32 a, vf32 b, vf32 beta) { return (void)b, (void)beta, (result); }

INLINE vf32 clamp_to_unit(vf32 x) { return f32_clamp(x, f32_splat(0), f32_splat(1)); }
INLINE vf32 keep_nan(vf32 a, vf32 result) { return f32_select(a <= INFINITY, result, a); }

LANES_FN(leaky_relu, f32_select(a < 0, (a * b), a))
LANES_FN(hard_sigmoid, clamp_to_unit((a * b) + beta))
LANES_FN(hard_swish, (a * clamp_to_unit(a * (1.0F / 6) + 0.5F)))
LANES_FN(clamp, f32_clamp(a, b, beta))
LANES_FN(add, a + b)
LANES_FN(sub, a - b)
LANES_FN(mul, (a * b))
LANES_FN(div, a / b)
LANES_FN(min, keep_nan(a, f32_min(a, b)))
LANES_FN(max, keep_nan(a, f32_max(a, b)))

#endif
