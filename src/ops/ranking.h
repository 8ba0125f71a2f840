/* Finding the best elements along an axis of a dense tensor. Of equal elements, the earlier is the better. */
#ifndef EXINT_OPS_RANKING_H
#define EXINT_OPS_RANKING_H

#include "kernels/reduction.h"
#include "ops/reduce.h"

typedef struct {
    exint_axis_split split;
    exint_type type; /* any number but UINT64 */
    exint_preference preference;
} exint_search;

/* The place of the largest or smallest element along the axis. As in NumPy, a NaN wins either way. */
void exint_find_extremes(const exint_context *context, const exint_search *search, const void *x, int64_t *places);

typedef struct {
    size_t rows, columns, k; /* k is from 1 to `columns` */
    exint_type type;         /* a wide one; NaN counts as the largest number */
    bool smallest;
} exint_selection;

size_t exint_top_k_scratch_bytes(const exint_context *context, const exint_selection *selection);

/* The k best elements of each row, the best first, and their columns. */
void exint_top_k(const exint_context *context, const exint_selection *selection, const void *x, void *values,
                 int64_t *columns, void *scratch);

typedef struct {
    size_t images, classes, count; /* `count` boxes in each image */
    size_t most;                   /* that are kept for one class of one image; at most `count` */
    float overlap;                 /* a box goes if its intersection over union with a better one is above this */
    float least_score;
    bool has_least_score;
    bool is_centred; /* a box is its centre and its sides, not two corners */
} exint_suppression;

size_t exint_suppression_scratch_bytes(const exint_context *context, const exint_suppression *suppression);

/* Non-maximum suppression of boxes[images][count][4] by scores[images][classes][count]. Writes an image, a class and
 * a box for each that is kept, and returns their number. `kept` has room for images * classes * most. */
size_t exint_suppress(const exint_context *context, const exint_suppression *suppression, const float *boxes,
                      const float *scores, int64_t (*kept)[3], void *scratch);

#endif
