/* The keys of the counter-based generator, whose scrambling is in numerics/training.h. */
#ifndef EXINT_NUMERICS_RANDOM_H
#define EXINT_NUMERICS_RANDOM_H

#include "numerics/training.h"

/* SplitMix64's output function, so that seeds 1, 2, 3 give unrelated keys. */
EXINT_NUMERIC uint64_t exint_mixed(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

/* Both keys of one of a seed's streams, the first in the low half. */
EXINT_NUMERIC uint64_t exint_stream_key(uint64_t seed, uint64_t stream) {
    return exint_mixed(exint_mixed(seed) + (stream + 1) * 0x9E3779B97F4A7C15U);
}

#endif
