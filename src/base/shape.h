/* Shapes, and the classes of element types. */
#ifndef EXINT_BASE_SHAPE_H
#define EXINT_BASE_SHAPE_H

#include "base/status.h"

#include <exint/tensor.h>

#include <stdbool.h>

typedef struct {
    int rank;
    int64_t dims[EXINT_MAX_RANK];
} exint_shape;

/* Refuses negative sizes and too many elements, empty axes aside. After it, no product of sizes can overflow. */
exint_status exint_shape_check(const exint_shape *shape, exint_error *error);
exint_status exint_rank_check(int64_t rank, exint_error *error);

/* The product of the sizes of axes `first` to `end` - 1. */
static inline size_t exint_shape_span(const exint_shape *shape, int first, int end) {
    size_t count = 1;
    for (int i = first; i < end; i++) count *= (size_t)shape->dims[i];
    return count;
}

static inline size_t exint_shape_count(const exint_shape *shape) { return exint_shape_span(shape, 0, shape->rank); }

static inline bool exint_shape_equal(const exint_shape *a, const exint_shape *b) {
    bool equal = a->rank == b->rank;
    for (int i = 0; equal && i < a->rank; i++) equal = a->dims[i] == b->dims[i];
    return equal;
}

/* NumPy's rule. `result` may be `a` or `b`. */
exint_status exint_shape_broadcast(const exint_shape *a, const exint_shape *b, exint_shape *result, exint_error *error);

/* Checks an axis, which counts from the end if negative. */
exint_status exint_axis_resolve(int64_t given, int rank, int *axis, exint_error *error);

/* "[1,3,224,224]", for messages: exint_shape_text(&shape).text lasts to the end of the statement. */
typedef struct {
    char text[EXINT_MAX_RANK * 21 + 3];
} exint_shape_words;

exint_shape_words exint_shape_text(const exint_shape *shape);

static inline bool exint_is_half(exint_type type) { return type == EXINT_FLOAT16 || type == EXINT_BFLOAT16; }
static inline bool exint_is_byte(exint_type type) { return type == EXINT_UINT8 || type == EXINT_INT8; }

/* The bits of a type that has several elements to a byte; else 0. */
static inline unsigned exint_packed_bits(exint_type type) {
    if (type == EXINT_UINT2 || type == EXINT_INT2) return 2;
    return type == EXINT_UINT4 || type == EXINT_INT4 ? 4 : 0;
}

static inline bool exint_is_packed(exint_type type) { return exint_packed_bits(type) != 0; }

static inline bool exint_is_float(exint_type type) {
    return type == EXINT_FLOAT32 || type == EXINT_FLOAT64 || exint_is_half(type);
}

/* The types that QuantizeLinear can give. */
static inline bool exint_is_code(exint_type type) {
    return exint_is_packed(type) || exint_is_byte(type) || type == EXINT_UINT16 || type == EXINT_INT16;
}

/* Packed codes are computed on, a byte each. */
static inline exint_type exint_unpacked_type(exint_type type) {
    if (!exint_is_packed(type)) return type;
    return type == EXINT_INT4 || type == EXINT_INT2 ? EXINT_INT8 : EXINT_UINT8;
}

#endif
