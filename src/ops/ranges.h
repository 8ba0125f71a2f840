/* Threads a loop over independent items. */
#ifndef EXINT_OPS_RANGES_H
#define EXINT_OPS_RANGES_H

#include "base/context.h"

typedef void exint_range_fn(const void *job, size_t first, size_t count);

/* Calls `run` on ranges that cover 0 to count - 1. `item_bytes` is the memory that one item touches: a loop that is
 * over sooner than another thread could join in stays on this one. */
void exint_for_ranges(const exint_context *context, exint_range_fn *run, const void *job, size_t count,
                      size_t item_bytes);

/* How many ranges that loop is worth, at least 1. If it is more than `count`, smaller items would use more threads. */
size_t exint_range_count(const exint_context *context, size_t count, size_t item_bytes);

#endif
