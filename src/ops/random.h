/* Random numbers, from the generator that training uses. */
#ifndef EXINT_OPS_RANDOM_H
#define EXINT_OPS_RANDOM_H

#include "base/context.h"

#include <stdint.h>

/* The generator's counter has 32 bits. */
#define EXINT_STREAM_LENGTH (1ULL << 32)

/* The first `count` numbers of one of a seed's streams: multiples of 2^-24, from 0 up to but not including 1. */
void exint_draw_uniform(const exint_context *context, uint64_t seed, uint64_t stream, size_t count, float *y);

#endif
