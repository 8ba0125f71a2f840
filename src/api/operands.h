/* Checking the tensors that operators are given. `name` is what messages call the argument. */
#ifndef EXINT_API_OPERANDS_H
#define EXINT_API_OPERANDS_H

#include "ops/strided.h"

/* Sets of types. */
enum {
    EXINT_TAKES_UINT8 = 1 << EXINT_UINT8,
    EXINT_TAKES_INT32 = 1 << EXINT_INT32,
    EXINT_TAKES_FLOAT32 = 1 << EXINT_FLOAT32,
    EXINT_TAKES_BYTES = EXINT_TAKES_UINT8 | 1 << EXINT_INT8,
    EXINT_TAKES_FLOATS = EXINT_TAKES_FLOAT32 | 1 << EXINT_FLOAT16 | 1 << EXINT_BFLOAT16
};

/* Refuses NULL, another device than the host or the context's, a type outside the set, a scalar, and impossible sizes.
 */
exint_status exint_read_operand(const exint_context *context, const exint_tensor *given, const char *name,
                                unsigned types, exint_strided *operand, exint_error *error);

/* The same, but a scalar is taken as one axis of one element. */
exint_status exint_read_operand_or_scalar(const exint_context *context, const exint_tensor *given, const char *name,
                                          unsigned types, exint_strided *operand, exint_error *error);

/* The same for `count` values, along one axis. A single value is repeated, and NULL gives an absent operand. */
exint_status exint_read_per_channel(const exint_context *context, const exint_tensor *given, const char *name,
                                    unsigned types, size_t count, exint_strided *operand, exint_error *error);

exint_status exint_expect_shape(const exint_strided *operand, const char *name, int rank, const size_t *shape,
                                exint_error *error);

/* Refuses an output in which elements may share memory. */
exint_status exint_expect_distinct(const exint_strided *operand, const char *name, exint_error *error);

#endif
