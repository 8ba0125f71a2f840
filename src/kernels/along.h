/* Kernels along rows of floats. In each sum element i joins lane i % 16, and the lanes are then folded in halves.
 * A row has one element at least, and y may be x. */
#ifndef EXINT_KERNELS_ALONG_H
#define EXINT_KERNELS_ALONG_H

#include "kernels/table.h"

#include <exint/tensor.h>

#include <stdbool.h>

typedef struct {
    bool centres;       /* takes off the mean */
    bool by_reciprocal; /* multiplies by 1 / deviation */
    float epsilon;
    const float *scales, *offsets; /* NULL, or one for each element */
    exint_type precision;          /* that each operation is rounded to, if it is FLOAT16 or BFLOAT16 */
} exint_normalizer;

typedef struct {
    float mean, deviation;
} exint_moments;

typedef struct {
    /* y = d / deviation * scales + offsets, each operation rounded, where d = x - sum(x) / count or x itself, and
     * deviation = sqrt(sum(d * d) / count + epsilon). */
    exint_moments (*normalize)(const exint_normalizer *normalizer, size_t count, const float *x, float *y);

    /* The same for each row of a dense matrix, and quicker. The normalizer has no precision. */
    void (*normalize_rows)(const exint_normalizer *normalizer, size_t rows, size_t count, const float *x, float *y);

    /* The same down each of `width` columns, at most EXINT_WIDEST, whose elements are `pitch` apart. The normalizer has
     * no scales, offsets or precision. */
    void (*normalize_down)(const exint_normalizer *normalizer, size_t count, size_t width, size_t pitch, const float *x,
                           float *y);

    /* y = e / sum(e), where e = exint_exp(x - max(x)), for rows that are `pitch` elements apart. */
    void (*softmax)(size_t rows, size_t count, size_t pitch, const float *x, float *y);

    /* y[c * width + r] = x[r * pitch + c], and 0 for r from `rows` to the end of its vector. */
    void (*transpose)(size_t rows, size_t count, const float *x, ptrdiff_t pitch, size_t width, float *y);
} exint_along_kernels;

EXINT_DECLARE_KERNELS(along, EXINT_VECTOR_BUILDS)

#endif
