/* Rotary embedding, on rows of floats; kernels/attention.h has the arithmetic. */
#ifndef EXINT_OPS_ROTATION_H
#define EXINT_OPS_ROTATION_H

#include "base/context.h"

enum { EXINT_UNROTATED, EXINT_ROTATION_COSINES, EXINT_ROTATION_SINES, EXINT_ROTATED, EXINT_ROTATION_OPERANDS };
enum { EXINT_ROTATION_AXES = 3 };

/* Rows are dense, and lie along three axes. Their first 2 * pairs elements turn, and the others are copied. */
typedef struct {
    size_t sizes[EXINT_ROTATION_AXES], columns, pairs;
    ptrdiff_t strides[EXINT_ROTATION_OPERANDS][EXINT_ROTATION_AXES]; /* in elements */
    bool interleaves;
    bool has_wide_tables; /* with an entry for each element, not for each pair; not if it interleaves */
} exint_rotation;

void exint_rotate(const exint_context *context, const exint_rotation *rotation,
                  float *const data[EXINT_ROTATION_OPERANDS]);

#endif
