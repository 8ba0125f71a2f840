/* Functions of float32 that are computed in float64 and rounded once: Pow, Tan, Atan and their kin. */
#ifndef EXINT_KERNELS_WIDE_H
#define EXINT_KERNELS_WIDE_H

#include "kernels/elementwise.h"

typedef struct {
    exint_row_fn *rows[EXINT_FN_COUNT]; /* NULL for the others */
} exint_wide_kernels;

EXINT_DECLARE_KERNELS(wide, EXINT_VECTOR_BUILDS)

#endif
