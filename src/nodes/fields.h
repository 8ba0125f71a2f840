/* The inputs of operators that read packed codes where they lie. */
#ifndef EXINT_NODES_FIELDS_H
#define EXINT_NODES_FIELDS_H

#include "ops/fields.h"
#include "plan/call.h"

/* Makes the view plain and row-major, and says how to read it; its data is set only if it is known. A byte holds
 * codes of `bits` bits, unless the view's own type is one of 4 bits. */
exint_status exint_read_fields(exint_call *call, exint_view *view, unsigned bits, exint_fields *fields);

/* The attributes `bits` and `block_size`. */
exint_status exint_read_blocking(const exint_call *call, int64_t default_block, unsigned *bits, size_t *block);

#endif
