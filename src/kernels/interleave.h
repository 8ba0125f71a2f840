/* Transposing between planes and the pixels that have one element of each. Memory needs no alignment. */
#ifndef EXINT_KERNELS_INTERLEAVE_H
#define EXINT_KERNELS_INTERLEAVE_H

#include "kernels/table.h"

enum { EXINT_MOST_INTERLEAVED = 4 };

/* `count` dense pixels. The planes, which are one of the two sides, are `pitch` bytes apart. */
typedef void exint_interleave_fn(size_t count, void *to, const void *from, ptrdiff_t pitch);

typedef struct {
    exint_interleave_fn *to_planes, *to_pixels;
} exint_interleaver;

typedef struct {
    exint_interleaver bytes[EXINT_MOST_INTERLEAVED + 1], words[EXINT_MOST_INTERLEAVED + 1]; /* by planes, from 2 on */

    /* Word c of the target's row r is word r of the source's row c. `rows` is a multiple of 4, and `columns` of
     * `lanes`. */
    void (*transpose_words)(size_t rows, size_t columns, char *to, ptrdiff_t to_pitch, const char *from,
                            ptrdiff_t from_pitch);
    size_t lanes;
} exint_interleave_kernels;

EXINT_DECLARE_KERNELS(interleave, EXINT_VECTOR_BUILDS)

#endif
