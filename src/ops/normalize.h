/* LayerNormalization and RMSNormalization of each row of a dense matrix. */
#ifndef EXINT_OPS_NORMALIZE_H
#define EXINT_OPS_NORMALIZE_H

#include "base/context.h"
#include "kernels/along.h"
#include "ops/code_rows.h"

/* The longest row of codes. */
enum { EXINT_MOST_CODED_COLUMNS = 4096 };

typedef struct {
    size_t rows, columns; /* one column at least */

    /* 0, or how many rows are interleaved, element by element, as an image's channels are. The normalizer then has no
     * scales, offsets or precision, and no moments are kept. */
    size_t interleaved;

    exint_normalizer normalizer;
    const void *x;
    void *y;                           /* may be x */
    float *means, *inverse_deviations; /* NULL, or one for each row */

    /* NULL for floats; else x is dequantized, or y quantized, a few rows at a time. Not with interleaved rows, a
     * precision or moments. */
    const exint_coding *x_coding, *y_coding;
} exint_normalization;

void exint_normalize(const exint_context *context, const exint_normalization *normalization);

#endif
