/* exint_sin and exint_cos on vectors, rounded to float32. */
#ifndef EXINT_KERNELS_SINE_SIMD_H
#define EXINT_KERNELS_SINE_SIMD_H

#include "kernels/lanes_simd.h"
#include "numerics/sine.h"

/* As many lanes as a vf32, so two registers. No function takes or returns one, as that has no settled ABI. */
typedef double vf64_pair __attribute__((vector_size(2 * VEC_BYTES)));

/* The remainder of a near angle may differ from exint_shifted_sine's in its last bits, but for no float32 does that
 * reach the result. */
static __attribute__((noinline, cold, unused)) vf32 f32_far_sine(vf32 x, unsigned quarters, vf32 near) {
    for (size_t i = 0; i < LANES; i++)
        if (!(x[i] < EXINT_NEAR_ANGLE)) near[i] = (float)exint_shifted_sine(x[i], quarters);
    return near;
}

/* sin(x + quarters pi / 2) for x >= 0. */
INLINE vf32 f32_shifted_sine(vf32 x, unsigned quarters) {
    static const double series[2][EXINT_SINE_TERMS] = EXINT_SINE_SERIES;
    const double rounder = 0x1.8p52, quarter_turn[] = EXINT_QUARTER_TURN_PARTS;
    vi32 is_near = x < EXINT_NEAR_ANGLE;
    vf64_pair r = __builtin_convertvector((vf32)((vi32)x & is_near), vf64_pair);
    vf64_pair n = (r * 0x1.45F306DC9C883p-1 + rounder) - rounder;
    EXINT_UNROLLED (i, 3) r -= n * quarter_turn[i];

    vf64_pair square = r * r, fourth = square * square;
    vf64_pair sine = EXINT_SINE_SUM(series[0], square, fourth) * r, cosine = EXINT_SINE_SUM(series[1], square, fourth);
    vu32 quadrant = (vu32) __builtin_convertvector(n, vi32) + quarters;
    vf32 y =
        f32_select((quadrant & 1) == 0, __builtin_convertvector(sine, vf32), __builtin_convertvector(cosine, vf32));
    y = (vf32)((vu32)y ^ (quadrant & 2) << 30);
    return holds_in_all_lanes(is_near) ? y : f32_far_sine(x, quarters, y);
}

INLINE vf32 f32_sin(vf32 x) {
    vi32 sign = (vi32)x & INT32_MIN;
    return (vf32)((vi32)f32_shifted_sine((vf32)((vi32)x ^ sign), 0) ^ sign);
}

INLINE vf32 f32_cos(vf32 x) { return f32_shifted_sine((vf32)((vi32)x & INT32_MAX), 1); }

#endif
