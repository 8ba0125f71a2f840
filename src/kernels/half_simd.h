/* exint_round_to, of numerics/half.h, in each lane. */
#ifndef EXINT_KERNELS_HALF_SIMD_H
#define EXINT_KERNELS_HALF_SIMD_H

#include "kernels/simd.h"
#include "numerics/half.h"

INLINE vf32 f32_round_to(exint_type precision, vf32 x) {
    if (precision == EXINT_FLOAT16) return f32_through_float16(x);
    if (precision != EXINT_BFLOAT16) return x;
    vu32 bits = (vu32)x;
    return f32_select(x <= INFINITY, (vf32)((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000), x);
}

#endif
