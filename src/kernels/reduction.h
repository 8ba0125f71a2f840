/* Kernels that reduce an axis of floats. A sum along it has the order of kernels/along.h. */
#ifndef EXINT_KERNELS_REDUCTION_H
#define EXINT_KERNELS_REDUCTION_H

#include "kernels/table.h"
#include "numerics/functions.h"

#include <stdbool.h>

/* The lanes of that order. */
enum { EXINT_SUM_LANES = 16 };

typedef struct {
    /* y[i] joins x[k * pitch + i] for each k below `count` in turn, for i below `width`. `count` is 1 at least. */
    void (*fold)(size_t count, size_t width, size_t pitch, const float *x, float *y);

    /* y[r] joins row r of a dense matrix, which has EXINT_SUM_LANES columns at least. */
    void (*rows)(size_t rows, size_t columns, const float *x, float *y);
} exint_reducer;

/* A NaN wins either way. */
typedef struct {
    bool smallest, prefers_last;
} exint_preference;

typedef struct {
    exint_reducer by[EXINT_FN_COUNT]; /* for ADD, MUL, MIN and MAX */

    /* places[i] is the best k, below `count`, of x[k * pitch + i * stride], for i below `width`. Both take a `count`
     * of 1 to INT32_MAX. */
    void (*find_across)(exint_preference preference, size_t count, size_t width, size_t pitch, size_t stride,
                        const float *x, int64_t *places);

    /* The same, of each row of a dense matrix. It is the quicker for long rows. */
    void (*find_along)(exint_preference preference, size_t rows, size_t count, const float *x, int64_t *places);

    /* As the Softmax of kernels/along.h, of dense rows with fewer than EXINT_SUM_LANES columns. */
    void (*short_softmax)(size_t rows, size_t columns, const float *x, float *y);

    /* For each dense row: its maximum, and sum(e) - 1 where e = exint_exp(x - maximum). The terms that are 1 are
     * counted apart from the others, so a small result keeps its digits. */
    void (*softmax_rest)(size_t rows, size_t columns, const float *x, float *maxima, float *rests);

    /* y = x - first[r] - second[r], in each dense row r. */
    void (*take_off)(size_t rows, size_t columns, const float *x, const float *first, const float *second, float *y);
} exint_reduction_kernels;

EXINT_DECLARE_KERNELS(reduction, EXINT_VECTOR_BUILDS)

#endif
