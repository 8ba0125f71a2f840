/* A row times a matrix that is not packed. */
#include "kernels/row_product.h"
#include "check.h"

#include <math.h>

CHECK(row_product, 70) {
    size_t columns = t->index + 1, depth = check_size(1, 20), pitch = columns + check_size(0, 3);
    const float *a = check_filled(EXINT_FLOAT32, depth, CHECK_RANDOM, 0);
    const float *b = check_filled(EXINT_FLOAT32, (depth - 1) * pitch + columns, CHECK_RANDOM, 0);
    float *want = check_buffer(columns * sizeof *want);
    float *got = check_buffer(exint_round_up(columns * sizeof *got, EXINT_WIDEST));
    for (size_t c = 0; c < columns; c++) {
        want[c] = 0;
        for (size_t k = 0; k < depth; k++) want[c] = fmaf(a[k], b[k * pitch + c], want[c]);
    }
    exint_row_product_kernels_for(t->isa)->multiply(depth, columns, a, b, (ptrdiff_t)pitch, got);
    check_equal("sums", EXINT_FLOAT32, want, got, columns);
}

CHECK(narrow_product, 64) {
    size_t columns = t->index % EXINT_NARROW + 1, rows = check_size(1, 9), depth = check_size(1, 20);
    size_t a_pitch = depth + check_size(0, 3), pitch = columns + check_size(0, 3);
    const float *a = check_filled(EXINT_FLOAT32, (rows - 1) * a_pitch + depth, CHECK_RANDOM, 0);
    const float *b = check_filled(EXINT_FLOAT32, (depth - 1) * pitch + columns, CHECK_RANDOM, 0);
    float want[EXINT_NARROW], (*got)[EXINT_NARROW] = check_buffer(rows * sizeof *got);
    const exint_row_product_kernels *kernels = exint_row_product_kernels_for(t->isa);
    kernels->multiply_narrow(rows, depth, columns, a, a_pitch, b, (ptrdiff_t)pitch, got);
    for (size_t r = 0; r < rows; r++) {
        kernels->multiply(depth, columns, a + r * a_pitch, b, (ptrdiff_t)pitch, want);
        check_equal("sums", EXINT_FLOAT32, want, got[r], columns);
    }
}
