/* A row of floats times a matrix that is read where it lies, for when packing it would cost more than the product. */
#ifndef EXINT_KERNELS_ROW_PRODUCT_H
#define EXINT_KERNELS_ROW_PRODUCT_H

#include "kernels/table.h"

enum { EXINT_NARROW = 16 };

typedef struct {
    /* sums[c] is the sum over k of a[k] * b[k * pitch + c], in the order of kernels/gemm.h. `sums` has room for whole
     * vectors. */
    void (*multiply)(size_t depth, size_t columns, const float *a, const float *b, ptrdiff_t pitch, float *sums);

    /* The same for each of a few rows, which are `a_pitch` apart, with at most EXINT_NARROW columns. The sums stay in
     * registers until they are complete. */
    void (*multiply_narrow)(size_t rows, size_t depth, size_t columns, const float *a, size_t a_pitch, const float *b,
                            ptrdiff_t pitch, float (*sums)[EXINT_NARROW]);
    size_t lanes; /* the columns that it finds in one pass over the rows */
} exint_row_product_kernels;

EXINT_DECLARE_KERNELS(row_product, EXINT_VECTOR_BUILDS)

#endif
