/* Transposing between a few planes and the pixels that have one element of each. Memory needs no alignment. */
#ifndef EXINT_KERNELS_INTERLEAVE_H
#define EXINT_KERNELS_INTERLEAVE_H

#include "kernels/table.h"

enum { EXINT_MOST_INTERLEAVED = 4 };

/* `count` dense pixels. The planes, which are one of the two sides, are `pitch` bytes apart. */
typedef void exint_interleave_fn(size_t count, void *to, const void *from, ptrdiff_t pitch);

typedef struct {
    exint_interleave_fn *to_planes, *to_pixels;
} exint_interleaver;

/* By the number of planes, from 2 on. */
typedef struct {
    exint_interleaver bytes[EXINT_MOST_INTERLEAVED + 1], words[EXINT_MOST_INTERLEAVED + 1];
} exint_interleave_kernels;

EXINT_DECLARE_KERNELS(interleave, EXINT_VECTOR_BUILDS)

#endif
