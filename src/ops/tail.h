/* A tail is an elementwise function that is applied to a product's result while that is in the cache.
 *
 * As a rule it works in place, on parts of the output that are complete. One that narrows floats to codes cannot: the
 * epilogue hands it each tile of floats instead, and those are never stored. */
#ifndef EXINT_OPS_TAIL_H
#define EXINT_OPS_TAIL_H

#include "ops/each.h"

typedef struct exint_tail_activation exint_tail_activation;

typedef struct {
    exint_row_fn *row;
    const void *params;
    bool narrows;
    exint_loop loop;                         /* its two axes are the product's pixels and channels */
    char *data[EXINT_LOOP_OPERANDS];         /* the output first; NULL for the product's result */
    const exint_tail_activation *activation; /* NULL, or the same tail as ops/activation.h has it */
} exint_tail;

static inline bool exint_tail_narrows(const exint_tail *tail) { return tail && tail->narrows; }

/* Applies it to a part of the output that is complete. Does nothing if the tail is NULL, or narrows. */
void exint_apply_tail(const exint_tail *tail, size_t first_pixel, size_t pixels, size_t first_channel, size_t channels);

/* The same for all of it, on the context's threads. */
void exint_apply_whole_tail(const exint_context *context, const exint_tail *tail);

typedef struct {
    size_t first_pixel, pixels, pixel_step, first_channel, channels;
} exint_tail_part;

/* Writes a part of the output from the product's floats for it, which have no gaps. */
void exint_apply_narrowing_tail(const exint_tail *tail, exint_tail_part part, const float *floats);

#endif
