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
