/* A loop over the elements of strided tensors that have one shape, cut into tiles for the threads. */
#ifndef EXINT_OPS_LOOP_H
#define EXINT_OPS_LOOP_H

#include "base/context.h"

#include <exint/tensor.h>

enum { EXINT_LOOP_OPERANDS = 6 }; /* the output, and then up to five inputs */

typedef struct {
    size_t size;
    ptrdiff_t strides[EXINT_LOOP_OPERANDS]; /* in bytes; an input's may be 0 or negative */
} exint_loop_axis;

typedef struct {
    int rank;
    exint_loop_axis axes[EXINT_MAX_RANK];
    size_t operands, element_sizes[EXINT_LOOP_OPERANDS];
} exint_loop;

/* Puts the axes in the output's order and merges those that it can. Two at least remain. */
void exint_loop_simplify(exint_loop *loop);

/* A part of the last two axes. */
typedef struct {
    char *data[EXINT_LOOP_OPERANDS];
    exint_loop_axis rows, columns;
} exint_tile;

typedef void exint_tile_fn(const exint_tile *tile, const exint_loop *loop, const void *job);

/* Covers a simplified loop with tiles that have `columns` columns at most. */
void exint_loop_run(const exint_context *context, const exint_loop *loop, size_t columns, char *const *data,
                    exint_tile_fn *run, const void *job);

#endif
