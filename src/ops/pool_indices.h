/* Where the largest element of each window lies: MaxPool's second output. */
#ifndef EXINT_OPS_POOL_INDICES_H
#define EXINT_OPS_POOL_INDICES_H

#include "base/context.h"
#include "ops/window.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    size_t volumes; /* the batch times the channels */
    exint_axis depth, y, x;
    bool column_major; /* within a volume, an index counts along the depth fastest */
} exint_pool_search;

/* Both tensors are row-major. An index counts from the start of `x`. The first of equal elements is taken, and a window
 * that lies wholly in the padding gives -1. */
void exint_pool_indices(const exint_context *context, const exint_pool_search *search, const float *x,
                        int64_t *indices);

#endif
