/* Between float32 and the FLOAT16 or BFLOAT16 of numerics/half.h. Arrays need no alignment. */
#ifndef EXINT_KERNELS_FLOAT16_H
#define EXINT_KERNELS_FLOAT16_H

#include "kernels/table.h"

#include <exint/tensor.h>

typedef struct {
    void (*widen)(size_t count, exint_type type, const void *shorts, void *floats);
    void (*narrow)(size_t count, exint_type type, const void *floats, void *shorts);
} exint_float16_kernels;

EXINT_DECLARE_KERNELS(float16, EXINT_VECTOR_BUILDS)

#endif
