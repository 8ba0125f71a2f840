/* Applying a function to each element of strided, broadcast tensors. */
#ifndef EXINT_OPS_EACH_H
#define EXINT_OPS_EACH_H

#include "kernels/elementwise.h"
#include "ops/loop.h"

/* The most elements that a row is given at once where its operands have to be gathered. */
enum { EXINT_CHUNK = 512 };

/* `row` sees dense arrays only: operands that are not dense pass through the stack. The loop is simplified, and
 * `data` is the output and then the inputs. */
void exint_for_each(const exint_context *context, const exint_loop *loop, char *const *data, exint_row_fn *row,
                    const void *params);

/* The same for one tile of the loop, on this thread. */
void exint_for_each_in_tile(const exint_tile *tile, const exint_loop *loop, exint_row_fn *row, const void *params);

#endif
