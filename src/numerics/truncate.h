/* From floats to integers. */
#ifndef EXINT_NUMERICS_TRUNCATE_H
#define EXINT_NUMERICS_TRUNCATE_H

#include <exint/tensor.h>

/* Toward zero, and saturated to 64 bits, of which a narrower type then keeps the low ones. NaN becomes 0, or true. */
static inline int64_t exint_truncate(double x, exint_type type) {
    if (type == EXINT_BOOL) return x != 0;
    if (x >= 0x1p63 && type == EXINT_UINT64) return x >= 0x1p64 ? -1 : (int64_t)(uint64_t)x;
    if (x >= 0x1p63) return INT64_MAX;
    if (x >= -0x1p63) return (int64_t)x;
    return x < 0 ? INT64_MIN : 0;
}

#endif
