/* Copying between any two layouts. Memory needs no alignment; elements have 1, 2, 4 or 8 bytes. */
#ifndef EXINT_OPS_COPY_H
#define EXINT_OPS_COPY_H

#include "ops/loop.h"

/* For a simplified loop over two operands. */
void exint_copy(const exint_context *context, const exint_loop *loop, void *to, const void *from);

/* Copies a tile's operand 1 to its operand 0, on this thread. */
void exint_copy_tile(const exint_tile *tile, size_t element_size);

/* With `count` copies of an element, which make 16 bytes at least. */
void exint_fill(void *to, size_t count, const void *element, size_t size);

#endif
