#include "kernels/row_product.h"

#include "kernels/simd.h"

enum { TOGETHER = 6 };

INLINE void add_to_vector(size_t count, const vf32 *factors, const float *b, ptrdiff_t pitch, size_t n, float *sums) {
    vf32 sum = f32_load(sums);
    EXINT_UNROLLED (k, count) sum = f32_fma(factors[k], f32_load_part(b + (ptrdiff_t)k * pitch, n), sum);
    f32_store(sums, sum);
}

/* The matrix streams past in the order of its memory, `count` rows at once, and the sums wait in the cache. */
INLINE void add_rows(size_t count, size_t columns, const float *a, const float *b, ptrdiff_t pitch, float *sums) {
    vf32 factors[TOGETHER];
    EXINT_UNROLLED (k, count) factors[k] = f32_splat(a[k]);
    size_t c = 0;
    for (; columns - c >= LANES; c += LANES) add_to_vector(count, factors, b + c, pitch, LANES, sums + c);
    if (c < columns) add_to_vector(count, factors, b + c, pitch, columns - c, sums + c);
}

static void multiply(size_t depth, size_t columns, const float *a, const float *b, ptrdiff_t pitch, float *sums) {
    for (size_t c = 0; c < columns; c += LANES) f32_store(sums + c, f32_splat(0));
    size_t k = 0;
    for (; depth - k >= TOGETHER; k += TOGETHER)
        add_rows(TOGETHER, columns, a + k, b + (ptrdiff_t)k * pitch, pitch, sums);
    for (; k < depth; k++) add_rows(1, columns, a + k, b + (ptrdiff_t)k * pitch, pitch, sums);
}

/* A missing row repeats the last one. */
static void multiply_narrow(size_t rows, size_t depth, size_t columns, const float *a, size_t a_pitch, const float *b,
                            ptrdiff_t pitch, float (*sums)[EXINT_NARROW]) {
    enum { ROWS = 4 };
    assert(columns <= EXINT_NARROW);
    for (size_t first = 0; first < rows; first += ROWS) {
        size_t row[ROWS];
        EXINT_UNROLLED (r, ROWS) row[r] = first + r < rows ? first + r : rows - 1;
        for (size_t c = 0; c < columns; c += LANES) {
            vf32 tile[ROWS] = {0};
            for (size_t k = 0; k < depth; k++) {
                vf32 line = f32_load_part(b + (ptrdiff_t)k * pitch + c, vec_left(c, columns, LANES));
                EXINT_UNROLLED (r, ROWS) tile[r] = f32_fma(f32_splat(a[row[r] * a_pitch + k]), line, tile[r]);
            }
            EXINT_UNROLLED (r, ROWS) f32_store(sums[row[r]] + c, tile[r]);
        }
    }
}

const exint_row_product_kernels EXINT_KERNELS(row_product) = {
    .multiply = multiply, .multiply_narrow = multiply_narrow, .lanes = LANES};
