/* A caller's tensor after checking, with any strides and alignment, seen as rows along its last axis. */
#ifndef EXINT_OPS_STRIDED_H
#define EXINT_OPS_STRIDED_H

#include "base/context.h"

#include <exint/tensor.h>

/* One that is absent is all zeros. Any other has at least one axis. */
typedef struct {
    char *data;
    exint_type type;
    int rank;
    size_t shape[EXINT_MAX_RANK];
    ptrdiff_t strides[EXINT_MAX_RANK]; /* in bytes */
    size_t rows, length;               /* the product of the leading axes, and the last */
    bool is_even;                      /* whether row r is at r * row_stride */
    ptrdiff_t row_stride;
    bool on_device;
} exint_strided;

/* Elements at a fixed distance in bytes. */
typedef struct {
    char *data;
    exint_type type;
    ptrdiff_t stride;
} exint_strip;

/* Derives the fields after `strides` from those before. */
void exint_strided_complete(exint_strided *operand);

/* A dense operand of the same shape. */
exint_strided exint_strided_dense(const exint_strided *like, exint_type type, void *data);

/* Whether it is aligned and not empty, and its rows are dense, apart and in order, as the operators take them. */
bool exint_strided_is_plain(const exint_strided *operand);

/* Whether the stretches of memory that they span meet. */
bool exint_strided_overlap(const exint_strided *a, const exint_strided *b);

/* A row, from that column on. */
exint_strip exint_strided_strip(const exint_strided *operand, size_t row, size_t column);

static inline exint_strip exint_dense_strip(void *data, exint_type type) {
    return (exint_strip){data, type, (ptrdiff_t)exint_type_size(type)};
}

static inline exint_strip exint_strip_from(exint_strip strip, size_t index) {
    return (exint_strip){strip.data + (ptrdiff_t)index * strip.stride, strip.type, strip.stride};
}

/* These two copy between equal types, or convert between FLOAT32 and a 16-bit float. The second is threaded. */
void exint_copy_strip(exint_isa isa, size_t count, exint_strip from, exint_strip to);
void exint_copy_strided(const exint_context *context, const exint_strided *from, const exint_strided *to);

#endif
