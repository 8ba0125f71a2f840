/* The order of kernels/along.h: element i of a row joins lane i % 16, and the lanes are then folded in halves. */
#ifndef EXINT_CUDA_LANES_CUH
#define EXINT_CUDA_LANES_CUH

#include "cuda/launch.cuh"
#include "numerics/float_functions.h"

namespace exint {

constexpr unsigned LANES = 16;

/* What leaves any float as it is, the sign of a zero included. */
template <exint_function FUNCTION>
constexpr float NEUTRAL = FUNCTION == EXINT_FN_ADD   ? -0.0F
                          : FUNCTION == EXINT_FN_MUL ? 1.0F
                          : FUNCTION == EXINT_FN_MIN ? INFINITY
                                                     : -INFINITY;

template <exint_function FUNCTION> EXINT_DEVICE float combine(float a, float b) {
    return exint_function_of(FUNCTION, a, b, 0);
}

/* For a whole warp, each half of which has the lanes of one row. */
template <exint_function FUNCTION> EXINT_DEVICE float fold_lanes(float lane) {
    EXINT_UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) lane = combine<FUNCTION>(lane, shuffle_xor(lane, half));
    return lane;
}

} // namespace exint

#endif
