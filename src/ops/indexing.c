#include "ops/indexing.h"

#include <inttypes.h>

exint_status exint_index_resolve(int64_t given, size_t size, size_t *index, exint_error *error) {
    *index = (size_t)given + (given < 0 ? size : 0);
    if (*index < size) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "index %" PRId64 " is out of range for an axis of size %zu", given, size);
}
