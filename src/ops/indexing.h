/* Reading and writing at places that a tensor of int64 lists. An index counts from the end if it is negative. */
#ifndef EXINT_OPS_INDEXING_H
#define EXINT_OPS_INDEXING_H

#include "base/status.h"

#include <stddef.h>
#include <stdint.h>

/* Fails if the index is outside an axis of that size. */
exint_status exint_index_resolve(int64_t given, size_t size, size_t *index, exint_error *error);

#endif
