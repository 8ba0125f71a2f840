/* exint's own sin and cos, so that their bits do not depend on the C library. They work in float64. */
#ifndef EXINT_NUMERICS_SINE_H
#define EXINT_NUMERICS_SINE_H

#include "numerics/half.h"

/* The fraction of |x| / 2 pi, in units of 2^-64, for a finite |x| of 1/2 or more. As x = m 2^e for a whole m, the bits
 * of 1 / 2 pi above 2^-e make whole turns, and the next 96 are enough. */
EXINT_NUMERIC uint64_t exint_turns(float x) {
    const uint32_t inverse[] = {0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA};
    uint32_t bits = exint_bits_of(x), first = (bits >> 23 & 255) - 150 + 32;
    uint64_t m = (bits & 0x7FFFFF) | 0x800000, words[3];
    for (uint32_t i = 0, at = first / 32; i < 3; i++, at++)
        words[i] = (uint32_t)(((uint64_t)inverse[at] << 32 | inverse[at + 1]) >> (32 - first % 32));
    return (m * words[0] << 32) + m * words[1] + (m * words[2] >> 32);
}

/* Below this angle, fewer than 2^20 quarter turns are taken off, so their products with the first two parts of pi / 2,
 * of 33 bits each, are exact. */
#define EXINT_NEAR_ANGLE 0x1p20F
#define EXINT_QUARTER_TURN_PARTS {0x1.921FB544p0, 0x1.0B4611A6p-34, 0x1.3198A2E037073p-69}

/* Taylor's series of sin(r) / r and of cos(r), and their sum from r^2 and r^4, which may be vectors. */
#define EXINT_SINE_TERMS 7
#define EXINT_SINE_SERIES                                                                                              \
    {{1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800},                           \
     {1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800, 1.0 / 479001600}}
#define EXINT_SINE_SUM(t, r2, r4)                                                                                      \
    (1 + (t)[1] * (r2) + ((t)[2] + ((t)[3] + (t)[4] * (r2) + ((t)[5] + (t)[6] * (r2)) * (r4)) * (r2)) * (r4))

/* sin(x + quarters pi / 2) for x >= 0, by Taylor's series around the nearest quarter turn. */
EXINT_NUMERIC double exint_shifted_sine(float x, unsigned quarters) {
    if (!(x < INFINITY)) return NAN;
    static const double series[2][EXINT_SINE_TERMS] = EXINT_SINE_SERIES;
    double r = x;
    if (x >= 0.5F) {
        uint64_t turns = exint_turns(x);
        quarters += (unsigned)((turns + (1ULL << 61)) >> 62);
        r = (double)(int64_t)(turns << 2) * 0x1.921FB54442D18p-64;
    }
    const double *terms = series[quarters % 2], signs[] = {1, -1}, factors[] = {r, 1};
    double square = r * r, fourth = square * square;
    return EXINT_SINE_SUM(terms, square, fourth) * factors[quarters % 2] * signs[quarters / 2 % 2];
}

EXINT_NUMERIC double exint_sin(float x) { return copysign(1, x) * exint_shifted_sine(fabsf(x), 0); }
EXINT_NUMERIC double exint_cos(float x) { return exint_shifted_sine(fabsf(x), 1); }

#endif
