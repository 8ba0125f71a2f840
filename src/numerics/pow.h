/* exint's own pow, so that its bits do not depend on the C library. It works in float64, which leaves a float32
 * result within one unit in its last place. The library functions that it calls are exact. */
#ifndef EXINT_NUMERICS_POW_H
#define EXINT_NUMERICS_POW_H

#include "numerics/quantize.h"

#define EXINT_LN2 0x1.62E42FEFA39EFp-1

/* Unrolling makes a series' coefficients constants. nvcc needs no asking, and does not know this pragma. */
#ifdef __CUDACC__
#define EXINT_UNROLL_SERIES
#else
#define EXINT_UNROLL_SERIES _Pragma("GCC unroll 13")
#endif

/* For a positive, finite x: twice the series of atanh, as in log.h. */
EXINT_NUMERIC double exint_log2_wide(double x) {
    int n;
    double m = frexp(x, &n), sum = 0;
    if (m * m < 0.5) m *= 2, n--;
    double s = (m - 1) / (m + 1);
    EXINT_UNROLL_SERIES
    for (int i = 21; i > 0; i -= 2) sum = sum * (s * s) + 2.0 / i;
    return n + s * sum / EXINT_LN2;
}

EXINT_NUMERIC double exint_exp2_wide(double x) {
    if (!(fabs(x) < 2048)) return x < 0 ? 0 : x * INFINITY;
    double n = rint(x), r = (x - n) * EXINT_LN2, sum = 1;
    EXINT_UNROLL_SERIES
    for (int i = 13; i > 0; i--) sum = 1 + sum * (r * (1.0 / i));
    return ldexp(sum, (int)n);
}

EXINT_NUMERIC double exint_exp_wide(double x) { return exint_exp2_wide(x / EXINT_LN2); }

EXINT_NUMERIC double exint_log_wide(double x) {
    if (x <= 0) return x == 0 ? -INFINITY : NAN;
    return x < INFINITY ? exint_log2_wide(x) * EXINT_LN2 : x;
}

/* With the special cases of C's pow. Small whole powers are products, and so are exact wherever the result can be. */
EXINT_NUMERIC double exint_pow(double x, double y) {
    double size = fabs(x), result = 1;
    int is_whole = y == rint(y), is_odd = is_whole && y / 2 != rint(y / 2);
    if (y == 0 || x == 1 || (x == -1 && is_whole)) return is_odd ? x : 1;
    if (isnan(x) || isnan(y) || (x < 0 && size < INFINITY && !is_whole)) return NAN;
    if (is_whole && fabs(y) <= 64) {
        for (unsigned left = (unsigned)fabs(y); left; left /= 2, size *= size) result *= left % 2 ? size : 1;
        if (y < 0) result = 1 / result;
    } else if (size == 0 || size == INFINITY) {
        result = (size == 0) == (y < 0) ? INFINITY : 0;
    } else {
        result = exint_exp2_wide(y * exint_log2_wide(size));
    }
    return is_odd ? copysign(result, x) : result;
}

#endif
