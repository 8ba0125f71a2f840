/* The second moments of a product's input: for each two channels, the sum of their products over all rows so far. */
#ifndef EXINT_QUANTIZER_MOMENTS_H
#define EXINT_QUANTIZER_MOMENTS_H

#include "base/arena.h"
#include "base/context.h"

/* Channels are cut into spans of this many, and only pairs within a span are summed. That keeps the memory and the time
 * in proportion to the channels. */
enum { EXINT_SPAN = 2048 };

typedef struct exint_moments {
    size_t channels, rows;
    size_t width; /* of the panels that the sums lie in; each ends just past the diagonal */
    float *sums;
} exint_moments;

exint_status exint_moments_create(const exint_context *context, exint_arena *arena, size_t channels,
                                  exint_moments **moments, exint_error *error);

size_t exint_moments_scratch_bytes(size_t channels);

/* Rows are dense. The scratch is aligned to a cache line. */
void exint_moments_add(const exint_context *context, exint_moments *moments, size_t rows, const float *x,
                       void *scratch);

/* Where a panel's sums begin, given the first of its columns. */
static inline size_t exint_moments_before(size_t width, size_t column) {
    size_t within = column % EXINT_SPAN;
    return (column - within) * (EXINT_SPAN + width) / 2 + within * (within + width) / 2;
}

/* Of two channels of one span. */
static inline float exint_moment(const exint_moments *m, size_t a, size_t b) {
    size_t row = exint_min(a, b), column = exint_max(a, b), lane = column & (m->width - 1);
    return m->sums[exint_moments_before(m->width, column - lane) + row % EXINT_SPAN * m->width + lane];
}

#endif
