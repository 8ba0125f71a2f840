/* The product of two packed operands, scaled by their steps. */
#ifndef EXINT_TRAIN_MULTIPLY_H
#define EXINT_TRAIN_MULTIPLY_H

#include "train/pack.h"

/* The length of a block of a float sum, on any device: its bits depend on it. */
enum { EXINT_FLOATS_A_STRETCH = 512 };

typedef struct {
    exint_packed packed;
    const float *steps; /* [batch][shard][outer] */
    bool has_halves;    /* its bytes stand for 0.5 more */
} exint_factor;

typedef struct {
    exint_factor left, right;
    size_t batch, shards;
    bool right_step_first;
    exint_type accumulator; /* FLOAT16 and BFLOAT16 round each shard's sums */

    /* Whether a float sum may be taken in blocks of a fixed length, which stay in the cache. If not, it has the order
     * that a model's MatMul has. */
    bool sums_in_blocks;

    const float *bias; /* NULL, or one for each column */
    bool accumulates;  /* onto a FLOAT32 output */

    char *output; /* floats of any type; its rows are dense */
    exint_type output_type;
    ptrdiff_t batch_stride, row_stride;
} exint_multiplication;

exint_status exint_multiply_packed(exint_work *work, const exint_multiplication *m);

#endif
