/* A tensor whose contents the model holds. */
#ifndef EXINT_GRAPH_CONSTANT_H
#define EXINT_GRAPH_CONSTANT_H

#include "base/shape.h"

typedef struct {
    exint_type type; /* the types of 2 and 4 bits are packed, the first element lowest in its byte */
    exint_shape shape;
    const void *data;                  /* dense, and aligned for its type */
    bool mapped;                       /* the data is part of a mapped file */
    const struct exint_float8 *float8; /* if the file has this float16 tensor in 8 bits; see onnx/float8.h */
} exint_constant;

size_t exint_constant_bytes(const exint_constant *constant);

/* An element of an integer or bool type. */
int64_t exint_integer_at(exint_type type, const void *data, ptrdiff_t index);

/* Stores the low bits of a number as an element of an integer type. */
void exint_integer_set(exint_type type, void *data, size_t index, int64_t number);

/* An element of any type. */
double exint_number_at(exint_type type, const void *data, ptrdiff_t index);

#endif
