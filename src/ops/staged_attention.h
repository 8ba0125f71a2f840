/* Attention of any types and roundings: a batch of products, stages that work on their rows, and a second batch of
 * products. A few rows at a time go through all of that, so the scores never leave the cache. */
#ifndef EXINT_OPS_STAGED_ATTENTION_H
#define EXINT_OPS_STAGED_ATTENTION_H

#include "base/shape.h"
#include "ops/each.h"
#include "ops/product.h"

enum { EXINT_MOST_STAGES = 24 };

/* Scores are numbered: 0 is the first product's result, and i + 1 that of stage i. */
typedef struct {
    bool is_scores;
    size_t index;                      /* of the scores, or else in the run's `tensors` */
    size_t size;                       /* of an element */
    ptrdiff_t strides[EXINT_MAX_RANK]; /* of a tensor, in bytes, when it is broadcast to the scores' shape */
} exint_stage_input;

typedef struct {
    exint_row_fn *row; /* NULL for Softmax */
    const void *params;
    size_t result_size, input_count;
    exint_stage_input inputs[EXINT_LOOP_OPERANDS - 1];
} exint_stage;

typedef struct {
    exint_shape scores; /* the last two axes are the rows and the keys */
    size_t first_size;  /* of an element of the first product's result */
    size_t stage_count; /* at least 1; the last gives the second product's left side */
    const exint_stage *stages;

    /* Set by exint_finish_staged_attention. */
    exint_product *products[2];
    size_t parts, block_rows, stage_rows;
    size_t scores_at[EXINT_MOST_STAGES + 1], thread_bytes, products_at[2], scratch_bytes;
    exint_product_problem problems[2];
} exint_staged_attention;

/* The problems are those of the whole batches. Whether it fails or not, the products must be destroyed. */
exint_status exint_finish_staged_attention(exint_context *context, const exint_product_problem *first,
                                           const exint_product_problem *second, exint_staged_attention *attention,
                                           exint_error *error);

/* The first io has no result, and the second no left side. Neither has scratch. */
void exint_attend_in_stages(const exint_context *context, const exint_staged_attention *attention,
                            const exint_product_io io[2], char *const *tensors, void *scratch);

#endif
