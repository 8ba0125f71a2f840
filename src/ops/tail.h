/* A tail is an elementwise function that is applied to a product's floats, in place, while they are in the cache. */
#ifndef EXINT_OPS_TAIL_H
#define EXINT_OPS_TAIL_H

#include "ops/each.h"

typedef struct {
    exint_row_fn *row;
    const void *params;
    exint_loop loop;                 /* its two axes are the product's pixels and channels */
    char *data[EXINT_LOOP_OPERANDS]; /* the product's output is the first, and one of the others */
} exint_tail;

/* Applies it to a part of the output that is complete. The tail may be NULL. */
void exint_apply_tail(const exint_tail *tail, size_t first_pixel, size_t pixels, size_t first_channel, size_t channels);

/* The same for all of it, on the context's threads. */
void exint_apply_whole_tail(const exint_context *context, const exint_tail *tail);

#endif
