/* The sum so far is kept as exp(base) * (1 + rest), where `base` is an element within SLACK of the largest so far.
 * Nothing overflows, and a small rest keeps its digits. Only a comparison and an addition then wait for the element
 * before: the exponentials and the logarithms are found on vectors. No multiply-add is fused, so every build gives the
 * same bits. */
#include "kernels/scan.h"

#include "kernels/wide_simd.h"

/* Each change of the base rounds the rest, so it does not follow every small rise. */
#define SLACK 1.0

/* The head's product with any exponent is exact. */
#define LN2_HEAD 0x1.62E42FEEp-1
#define LN2_TAIL 0x1.A39EF35793C76p-33

/* An even count of terms, from the constant one on. Taking them in pairs halves the chain of dependent steps. */
INLINE vf64 series(const double *terms, size_t count, vf64 x) {
    vf64 sum = terms[count - 1] * x + terms[count - 2];
    EXINT_UNROLLED (i, count / 2 - 1) sum = sum * (x * x) + (terms[count - 3 - 2 * i] * x + terms[count - 4 - 2 * i]);
    return sum;
}

/* exp(x), or beyond SLACK exp(-x). The power of two is taken 2^64 too large, as it may be a denormal. */
INLINE vf64 term_or_factor(vf64 x) {
    static const double taylor[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                    1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                    1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    const double rounder = 0x1.8p52 + 1023 + 64;
    x = (vf64)((vi64)x ^ ((x > SLACK) & INT64_MIN));
    vi64 vanishes = x < -746;
    x = (vf64)((vi64)x & ~vanishes);
    vf64 rounded = x * (1 / (LN2_HEAD + LN2_TAIL)) + rounder, n = rounded - rounder;
    vf64 r = x - n * LN2_HEAD - n * LN2_TAIL, power = (vf64)((vi64)((vu64)rounded << 52) & ~vanishes);
    return (1 + (r + r * r * series(taylor, 12, r))) * power * 0x1p-64;
}

/* For x from 0 to 2^53, or NaN. 1 + x = 2^n (1 + f), where 1 + f is from sqrt(1/2) to sqrt(2). Its logarithm is
 * 2 atanh(s) with s = f / (2 + f), whose first term, 2 s, is f - s f. */
INLINE vf64 log_one_plus(vf64 x) {
    static const double taylor[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                    2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    const uint64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
    vu64 exponent = ((vu64)(1 + x) + (one - root_half)) >> 52;
    vf64 n = (vf64)(exponent | (vu64)f64_splat(0x1p52)) - (0x1p52 + 1023), shrink = (vf64)(2 * one - (exponent << 52));
    vf64 f = x * shrink + (shrink - 1), s = f / (2 + f);
    return n * LN2_HEAD + (f - (s * (f - s * s * series(taylor, 10, s * s)) - n * LN2_TAIL));
}

static void log_sum_exp(size_t count, size_t stride, const double *x, double *y) {
    enum { PIECE = 128 };
    union {
        double each[PIECE];
        vf64 vectors[PIECE / WIDE_LANES];
    } bases, gaps, terms;
    double base = -INFINITY, rest = 0, lost = 0; /* what the additions to the rest have rounded away */
    for (size_t done = 0; done < count; done += PIECE) {
        const size_t n = vec_left(done, count, PIECE), vectors = (n + WIDE_LANES - 1) / WIDE_LANES;
        bases.vectors[vectors - 1] = gaps.vectors[vectors - 1] = f64_splat(0);
        for (size_t i = 0; i < n; i++) {
            double element = x[(done + i) * stride];
            gaps.each[i] = element == base ? 0 : element - base; /* infinities have no difference */
            if (gaps.each[i] > SLACK) base = element;
            bases.each[i] = base;
        }
        for (size_t v = 0; v < vectors; v++) terms.vectors[v] = term_or_factor(gaps.vectors[v]);
        for (size_t i = 0; i < n; i++) {
            const double e = terms.each[i], before = rest;
            if (gaps.each[i] > SLACK) {
                rest = (1 + (before + lost)) * e;
                lost = 0;
            } else {
                rest = before + e;
                lost += e - (rest - before);
            }
            terms.each[i] = rest + lost;
        }
        for (size_t v = 0; v < vectors; v++) terms.vectors[v] = bases.vectors[v] + log_one_plus(terms.vectors[v]);
        for (size_t i = 0; i < n; i++) y[(done + i) * stride] = terms.each[i];
    }
}

const exint_scan_kernels EXINT_KERNELS(scan) = {.log_sum_exp = log_sum_exp};
