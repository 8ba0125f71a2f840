/* exint's own inverse trigonometric functions, so that their bits do not depend on the C library. They work in float64,
 * and sqrt is the same everywhere. */
#ifndef EXINT_NUMERICS_ARCTANGENT_H
#define EXINT_NUMERICS_ARCTANGENT_H

#include "numerics/pow.h"

/* atan(a) = atan(c) + atan(t) for t = (a - c) / (1 + a c). With a in [0, 1] and c the nearest eighth, |t| <= 1/16, and
 * seven terms of Taylor's series are within a relative 1e-18. */
EXINT_NUMERIC double exint_atan(double x) {
    static const double at_eighths[] = {0,
                                        0x1.FD5BA9AAC2F6Ep-4,
                                        0x1.F5B75F92C80DDp-3,
                                        0x1.6F61941E4DEF1p-2,
                                        0x1.DAC670561BB4Fp-2,
                                        0x1.1E00BABDEFEB4p-1,
                                        0x1.4978FA3269EE1p-1,
                                        0x1.700A7C5784634p-1,
                                        0x1.921FB54442D18p-1};
    if (isnan(x)) return x;
    int is_steep = fabs(x) > 1;
    double a = is_steep ? 1 / fabs(x) : fabs(x), sum = 0;
    int eighths = (int)(8 * a + 0.5);
    double c = eighths / 8.0, t = (a - c) / (1 + a * c);
    EXINT_UNROLL_SERIES
    for (int i = 13; i > 0; i -= 2) sum = 1.0 / i - sum * (t * t);
    double angle = at_eighths[eighths] + t * sum;
    return copysign(is_steep ? 2 * at_eighths[8] - angle : angle, x);
}

EXINT_NUMERIC double exint_asin(double x) { return exint_atan(x / sqrt((1 - x) * (1 + x))); }
EXINT_NUMERIC double exint_acos(double x) { return 2 * exint_atan(sqrt((1 - x) / (1 + x))); }

#endif
