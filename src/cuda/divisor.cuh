/* Division by a number that the host knows, as a multiplication: a true one takes twenty instructions. */
#ifndef EXINT_CUDA_DIVISOR_CUH
#define EXINT_CUDA_DIVISOR_CUH

#include "cuda/launch.cuh"

namespace exint {

/* With 2^s the first power of two from d on, and m = ceil(2^(31 + s) / d), n m / 2^(31 + s) exceeds n / d by less than
 * n / 2^(31 + s). For n below 2^31 that is under 1 / d, so both have the same whole part. */
struct divisor {
    unsigned value = 1, multiplier = 1U << 31, shift = 0;

    divisor() = default;

    /* d is at most 2^31. 0 counts as 1. */
    explicit divisor(size_t d) : value(d ? (unsigned)d : 1) {
        while (1U << shift < value) shift++;
        multiplier = (unsigned)divide_up<uint64_t>(1ULL << (31 + shift), value);
    }
};

/* As the other peel, for an index below 2^31. */
EXINT_DEVICE unsigned peel(unsigned &index, const divisor &size) {
    unsigned rest = multiply_high(2 * index, size.multiplier) >> size.shift, coordinate = index - rest * size.value;
    index = rest;
    return coordinate;
}

} // namespace exint

#endif
