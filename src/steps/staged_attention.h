/* The step that fuse/staged_attention.c makes of two batches of products and the steps between them. */
#ifndef EXINT_STEPS_STAGED_ATTENTION_H
#define EXINT_STEPS_STAGED_ATTENTION_H

#include "ops/staged_attention.h"
#include "steps/matmul.h"

/* Its input slots are those of the two products, without the second's left side, and then the stages' tensors. */
enum { EXINT_STAGE_TENSORS = 2 * EXINT_BATCH_SLOTS, EXINT_MOST_STAGE_TENSORS = 24 };

typedef struct {
    exint_staged_attention attention;
    exint_batch_product_step products[2]; /* never finished */
} exint_staged_attention_step;

extern const exint_step_class exint_staged_attention_class;

#endif
