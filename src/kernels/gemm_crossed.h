/* A product of int16 with fewer multiplications, by Winograd's inner product of 1968:
 *
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms are a row's own and a column's own, and so are found once. It pays on a core that has more pipes
 * to add vectors than to multiply them. Every a + b must fit int16; the sums are then exact modulo 2^32. */
#ifndef EXINT_KERNELS_GEMM_CROSSED_H
#define EXINT_KERNELS_GEMM_CROSSED_H

#include "kernels/gemm.h"

/* All NULL for an instruction set that has none. */
typedef struct {
    /* It takes one segment, and writes plain sums. `prepared` points at the rows' terms. */
    exint_gemm_kernel gemm;

    /* Finds the terms of rows that are `pitch` bytes apart. */
    void (*cross_rows)(const uint8_t *rows, size_t pitch, size_t count, size_t depth, int32_t *terms);

    /* Writes the columns' terms, as one more line after a panel's last. */
    void (*cross_panel)(void *panel, size_t width, size_t depth);
} exint_gemm_crossed_kernels;

EXINT_DECLARE_KERNELS(gemm_crossed, EXINT_DOT_I16_BUILDS)

#endif
