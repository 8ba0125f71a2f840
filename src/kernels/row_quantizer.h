/* Kernels of the min/max row quantizer. Arrays of float32 need no alignment. */
#ifndef EXINT_KERNELS_ROW_QUANTIZER_H
#define EXINT_KERNELS_ROW_QUANTIZER_H

#include "kernels/table.h"
#include "numerics/rows.h"

typedef struct {
    /* The extremes of at least one float. If any is not finite, the maximum is infinity. */
    exint_extremes (*measure)(size_t count, const void *x);

    /* codes = exint_row_code(x), for valid extremes that enclose x. */
    void (*encode)(size_t count, const void *x, exint_extremes extremes, float levels, uint8_t *codes);

    /* y = exint_row_value(codes). */
    void (*decode)(size_t count, const uint8_t *codes, exint_extremes extremes, float levels, void *y);

    /* Between codes in bytes and codes of fewer than 8 bits, lowest bits first. `count` is a multiple of EXINT_WIDEST,
     * and both arrays have that many bytes. */
    void (*pack)(size_t count, const uint8_t *codes, unsigned bits, uint8_t *packed);
    void (*unpack)(size_t count, const uint8_t *packed, unsigned bits, uint8_t *codes);
} exint_row_quantizer_kernels;

EXINT_DECLARE_KERNELS(row_quantizer, EXINT_VECTOR_BUILDS)

#endif
