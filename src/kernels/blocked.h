/* Products by weights of 2, 4 or 8 bits that have a scale for each block of a column, and that stay packed.
 * Each column has a lane to itself, so no sum's order depends on the instruction set. */
#ifndef EXINT_KERNELS_BLOCKED_H
#define EXINT_KERNELS_BLOCKED_H

#include "kernels/table.h"

/* A panel has `width` columns. It begins with their zero points, [blocks][width], if these vary. Each block follows as
 * `width` float scales and then [words][width] words of unsigned codes, the first in the lowest bits. */
typedef struct {
    size_t depth, block, blocks; /* the block is a multiple of 16 */
    unsigned bits;
    size_t zero_size; /* 1 for bytes, 4 for floats, or 0 if all are `zero` */
    float zero;
    size_t blocks_at, panel_bytes;
    const int32_t *groups; /* NULL, or for each k the block whose scale and zero point it has */
} exint_panel_form;

/* A quantized row is, for each block, int8 codes in the order in which the kernel meets them, and then this. */
typedef struct {
    float scale, sum;
} exint_block_terms;

enum { EXINT_LONGEST_BYTE_BLOCK = 1 << 16 }; /* whose sum fits int32 */

/* Where the sums of some rows and one panel go. */
typedef struct {
    size_t rows, columns;
    float *y;
    size_t pitch;      /* in elements */
    const float *bias; /* NULL, or added to each row */
} exint_panel_output;

/* y[c] for the first `columns` of a run of panels. One row reads its weights once and from afar, and a core fetches
 * several distant stretches of memory faster than one, so the kernel goes through parts of the run side by side. */
typedef void exint_blocked_row_fn(const exint_panel_form *form, const void *panels, size_t columns, const void *x,
                                  float *y);

typedef struct {
    size_t width;

    /* w[k][c] = (code - zero) * scale. */
    void (*expand)(const exint_panel_form *form, const void *panel, float *w);

    /* y[c] = the sum of x[k] w[k][c], by fused multiply-adds in the order of k, from 0. Not for groups. */
    exint_blocked_row_fn *multiply_float_row;

    /* In each block: scale = max |x| / 127, codes = round(x / scale), and sum = that of the codes. */
    void (*quantize)(const exint_panel_form *form, const float *x, uint8_t *row);

    /* y[r][c] starts as 0, and for each block becomes fma(fma(-zero, sum, dot), row's scale * column's scale, y), where
     * dot is the exact sum of the products of the codes. Rows follow each other. Not for groups. The scratch has twice
     * the bytes of a panel. */
    void (*multiply_bytes)(const exint_panel_form *form, const void *panel, const uint8_t *x,
                           const exint_panel_output *out, void *scratch);
    exint_blocked_row_fn *multiply_byte_row;
} exint_blocked_kernels;

EXINT_DECLARE_KERNELS(blocked, EXINT_DOT_BUILDS)

static inline size_t exint_quantized_row_bytes(const exint_panel_form *form) {
    return form->blocks * (form->block + sizeof(exint_block_terms));
}

#endif
