/* exint's own hyperbolic functions and their inverses, with the forms of exp and log that keep them accurate near 0.
 * They work in float64. */
#ifndef EXINT_NUMERICS_HYPERBOLIC_H
#define EXINT_NUMERICS_HYPERBOLIC_H

#include "numerics/pow.h"

/* Beyond this, adding 1 to a square changes nothing. */
#define EXINT_FAR_FROM_ONE 0x1p28

/* log(1 + x). The second factor makes up for what rounding 1 + x lost. */
EXINT_NUMERIC double exint_log1p(double x) {
    double sum = 1 + x;
    if (sum == 1 || sum == INFINITY) return x;
    return exint_log_wide(sum) * (x / (sum - 1));
}

/* exp(x) - 1, by Taylor's series where the difference would cancel. */
EXINT_NUMERIC double exint_expm1(double x) {
    if (!(fabs(x) < 0.35)) return exint_exp_wide(x) - 1;
    double sum = 1;
    EXINT_UNROLL_SERIES
    for (int i = 14; i > 1; i--) sum = 1 + sum * (x * (1.0 / i));
    return x * sum;
}

/* log(exp(a) + exp(b)), without overflow. */
EXINT_NUMERIC double exint_log_add_exp(double a, double b) {
    if (a == b) return a + EXINT_LN2; /* infinities have no difference */
    return (a > b ? a : b) + exint_log1p(exint_exp_wide(-fabs(a - b)));
}

/* exp(|x|) is taken as a square, because it overflows before its half does. */
EXINT_NUMERIC double exint_cosh(double x) {
    double root = exint_exp_wide(fabs(x) / 2);
    return 0.5 * root * root + 0.5 / (root * root);
}

EXINT_NUMERIC double exint_sinh(double x) {
    double e = exint_expm1(fabs(x));
    return copysign(e > EXINT_FAR_FROM_ONE ? exint_cosh(x) : 0.5 * (e + e / (e + 1)), x);
}

EXINT_NUMERIC double exint_tanh_wide(double x) {
    double e = exint_expm1(-2 * fabs(x));
    return copysign(e / (e + 2), x);
}

EXINT_NUMERIC double exint_asinh(double x) {
    double a = fabs(x);
    if (a > EXINT_FAR_FROM_ONE) return copysign(exint_log_wide(a) + EXINT_LN2, x);
    return copysign(exint_log1p(a + a * a / (1 + sqrt(1 + a * a))), x);
}

EXINT_NUMERIC double exint_acosh(double x) {
    if (x < 1) return NAN;
    if (x > EXINT_FAR_FROM_ONE) return exint_log_wide(x) + EXINT_LN2;
    return exint_log1p(x - 1 + sqrt((x - 1) * (x + 1)));
}

EXINT_NUMERIC double exint_atanh(double x) { return copysign(0.5 * exint_log1p(2 * fabs(x) / (1 - fabs(x))), x); }

#endif
