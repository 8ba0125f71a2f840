/* Each function has a quick estimate on vectors, within a relative DOUBT of the scalar function in src/numerics. Where
 * both ends of that interval round to one float32, it is the result. The scalar function settles the others: about one
 * in two thousand, and whatever an estimate gives up on by returning NaN. */
#include "kernels/wide.h"

#include "kernels/lanes_simd.h"
#include "kernels/wide_simd.h"
#include "numerics/arctangent.h"
#include "numerics/hyperbolic.h"
#include "numerics/sine.h"

#define DOUBT 0x1p-35
#define ROUNDER 0x1.8p52 /* adding it rounds to an integer, which is then in the low bits */
#define QUARTER_TURN 0x1.921FB54442D18p0

INLINE vf64 choose(vi64 mask, vf64 chosen, vf64 other) { return (vf64)((mask & (vi64)chosen) | (~mask & (vi64)other)); }
INLINE vf64 keep_if(vi64 mask, vf64 x) { return (vf64)((vi64)x & mask); }
INLINE vf64 nan_unless(vi64 mask, vf64 x) { return (vf64)((vi64)x | ~mask); }
INLINE vf64 magnitude(vf64 x) { return (vf64)((vi64)x & INT64_MAX); }
INLINE vf64 times_sign_of(vf64 x, vf64 y) { return (vf64)((vi64)y ^ ((vi64)x & INT64_MIN)); }

INLINE vf64 square_root(vf64 x) {
    EXINT_UNROLLED (i, WIDE_LANES) x[i] = sqrt(x[i]);
    return x;
}

/* a b + c. Fused or not, it changes only the estimate, and so no result. */
INLINE vf64 multiply_add(vf64 a, vf64 b, vf64 c) {
#if defined(__FMA__) || defined(__aarch64__)
    EXINT_UNROLLED (i, WIDE_LANES) c[i] = fma(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

INLINE vf64 linear(const double *terms, vf64 x) { return multiply_add(f64_splat(terms[1]), x, f64_splat(terms[0])); }

/* The terms start with the constant one. Taking them in pairs halves the chain of dependent steps. */
INLINE vf64 polynomial(const double *terms, size_t count, vf64 x) {
    size_t top = (count - 1) / 2 * 2;
    vf64 sum = count % 2 ? f64_splat(terms[top]) : linear(terms + top, x);
    EXINT_UNROLLED (i, top / 2) sum = multiply_add(sum, x * x, linear(terms + top - 2 * i - 2, x));
    return sum;
}

/* The series here interpolate their functions at Chebyshev's points, over the range that they are given. */
#define POLYNOMIAL(terms, x) polynomial(terms, sizeof(terms) / sizeof(terms)[0], x)

/* exp(x) = scale * (1 + result). */
INLINE vf64 split_exp(vf64 x, vf64 *scale) {
    static const double terms[] = {0x1.FFFFFFFFF61E8p-1,  0x1.FFFFFFFFFE07Fp-2, 0x1.5555557E7594Cp-3,
                                   0x1.55555565C404Dp-5,  0x1.1110A61A5CC3Cp-7, 0x1.6C166BE6FFE32p-10,
                                   0x1.A17E0016D77C0p-13, 0x1.A136B45F10EEDp-16}; /* of expm1(r) / r; 2^-37.5 */
    vf64 rounded = linear((const double[]){ROUNDER + 1023, 1 / EXINT_LN2}, x);
    vf64 r = multiply_add(rounded - (ROUNDER + 1023), f64_splat(-EXINT_LN2), x);
    *scale = nan_unless(magnitude(x) < 700, (vf64)((vu64)rounded << 52));
    return r * POLYNOMIAL(terms, r);
}

INLINE vf64 exponential(vf64 x) {
    vf64 scale, rest = split_exp(x, &scale);
    return multiply_add(scale, rest, scale);
}

INLINE vf64 exp_less_one(vf64 x) {
    vf64 scale, rest = split_exp(x, &scale);
    return times_sign_of(x, magnitude(multiply_add(scale, rest, scale - 1)));
}

/* x is no denormal. Moving the bits by those of sqrt(1/2) leaves a mantissa from that to sqrt(2). */
INLINE vf64 logarithm(vf64 x) {
    static const double terms[] = {0x1.FFFFFFFFFFF0Cp+0, 0x1.5555555673F15p-1,
                                   0x1.9999962875278p-2, 0x1.2494390B628FAp-2,
                                   0x1.C620BBBD51556p-3, 0x1.9194B4DF71BA7p-3}; /* of 2 atanh(s) / s; 2^-45 */
    const uint64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
    vu64 moved = (vu64)x + (one - root_half);
    vf64 m = (vf64)((moved & (((uint64_t)1 << 52) - 1)) + root_half), s = (m - 1) / (m + 1);
    vf64 n = (vf64)(moved >> 52 | (vu64)f64_splat(0x1p52)) - (0x1p52 + 1023);
    return nan_unless((x > 0) & (x < INFINITY), n * EXINT_LN2 + s * POLYNOMIAL(terms, s * s));
}

/* The second term makes up for what rounding 1 + x lost. */
INLINE vf64 log_one_plus(vf64 x) {
    return times_sign_of(x, magnitude(logarithm(1 + x) + keep_if(x < 1, x - ((1 + x) - 1))));
}

INLINE vf64 power(vf64 x, vf64 y) {
    vi64 is_zero = (x == 0) & (y > 0), is_whole = ((y + ROUNDER) - ROUNDER == y) & (magnitude(y) < 0x1p31);
    vf64 size = keep_if(~is_zero, exponential(y * logarithm(magnitude(x))));
    vf64 sign = keep_if(is_whole & (vi64)((vu64)(y + ROUNDER) << 63), x);
    return nan_unless((x >= 0) | is_whole, times_sign_of(sign, size));
}

INLINE vf64 tangent(vf64 x) {
    static const double series[2][EXINT_SINE_TERMS] = EXINT_SINE_SERIES, quarter_turn[] = EXINT_QUARTER_TURN_PARTS;
    vf64 r = magnitude(x), rounded = r * (1 / QUARTER_TURN) + ROUNDER;
    EXINT_UNROLLED (i, 3) r -= (rounded - ROUNDER) * quarter_turn[i];
    vf64 sine = r * POLYNOMIAL(series[0], r * r), cosine = POLYNOMIAL(series[1], r * r);
    vi64 is_odd = -((vi64)rounded & 1);
    return nan_unless(magnitude(x) < EXINT_NEAR_ANGLE,
                      times_sign_of(x, choose(is_odd, -cosine, sine) / choose(is_odd, sine, cosine)));
}

/* Around 0, 1 or infinity, whichever leaves a tangent below that of a sixteenth of a turn. */
INLINE vf64 arctangent(vf64 x) {
    static const double terms[] = {0x1.FFFFFFFFFE56Ap-1,  -0x1.5555554BA3851p-2, 0x1.9999904637801p-3,
                                   -0x1.2490912FD3CF8p-3, 0x1.C6CC2C77048E7p-4,  -0x1.7055A8DCC0195p-4,
                                   0x1.1DA95D49E0735p-4,  -0x1.34771C3702888p-5}; /* of atan(t) / t; 2^-40 */
    vf64 a = magnitude(x), one = f64_splat(1), eighth = f64_splat(QUARTER_TURN / 2);
    vi64 is_past_low = a > 0.41421356, is_high = a > 2.41421356;
    vf64 t = (keep_if(~is_high, a) - keep_if(is_past_low, one)) / (keep_if(is_past_low, a) + keep_if(~is_high, one));
    return times_sign_of(x, keep_if(is_past_low, eighth) + keep_if(is_high, eighth) + t * POLYNOMIAL(terms, t * t));
}

/* Past 1/2, by way of acos(a) = 2 asin(sqrt((1 - a) / 2)). */
INLINE vf64 arcsine(vf64 x) {
    static const double terms[] = {0x1.0000000000E7Ep+0, 0x1.5555554300E9Ep-3,  0x1.3333425FD8545p-4,
                                   0x1.6DB20D254AD77p-5, 0x1.F288B9D1035D2p-6,  0x1.6616183BB70D1p-6,
                                   0x1.52D59532867A7p-6, 0x1.F680C480AE6D8p-10, 0x1.0DFA615F189C5p-5}; /* 2^-39.8 */
    vf64 a = magnitude(x), half_rest = linear((const double[]){0.5, -0.5}, a);
    vi64 is_small = a <= 0.5;
    vf64 factor = choose(is_small, a, -2 * square_root(half_rest));
    return times_sign_of(x, multiply_add(factor, POLYNOMIAL(terms, choose(is_small, a * a, half_rest)),
                                         keep_if(~is_small, f64_splat(QUARTER_TURN))));
}

INLINE vf64 arccosine(vf64 x) {
    static const double terms[] = {
        0x1.921FB54433879p+0,  -0x1.B7812A64F67FCp-3, 0x1.6CBE0B71D5753p-4,
        -0x1.A0106EC674AAAp-5, 0x1.139C0AD69BD55p-5,  -0x1.8B9ED6DA5B557p-6,
        0x1.232FE947D7557p-6,  -0x1.97B8934900001p-7, 0x1.E9E3B32440000p-8,
        -0x1.BE2D48BAAAAABp-9, 0x1.063C15E000001p-10, -0x1.22CBD55555555p-13}; /* of acos(a) / sqrt(1 - a); 2^-36.7 */
    vf64 a = magnitude(x);
    return multiply_add(times_sign_of(x, square_root(1 - a)), POLYNOMIAL(terms, a),
                        keep_if((vi64)x < 0, f64_splat(2 * QUARTER_TURN)));
}

INLINE vf64 hyperbolic_sine(vf64 x) {
    vf64 e = exp_less_one(magnitude(x));
    return times_sign_of(x, 0.5 * (e + e / (e + 1)));
}

INLINE vf64 hyperbolic_cosine(vf64 x) {
    vf64 e = exponential(x);
    return 0.5 * (e + 1 / e);
}

typedef vf64 estimate_fn(vf64 a, vf64 b);
typedef double exact_fn(float a, float b);

static __attribute__((noinline)) void settle(exact_fn *exact, size_t n, const double *estimates, const float *a,
                                             const float *b, float *y) {
    for (size_t i = 0; i < n; i++) {
        float low = (float)(estimates[i] * (1 - DOUBT)), high = (float)(estimates[i] * (1 + DOUBT));
        y[i] = low == high ? low : (float)exact(a[i], b[i]);
    }
}

INLINE vf32 narrow_both(const double *x, double factor) {
    vf32_half first = f64_narrow((vf64)vec_load(x) * factor),
              second = f64_narrow((vf64)vec_load(x + WIDE_LANES) * factor);
    return __builtin_shufflevector(first, second, ALL_LANES(ITSELF, 0));
}

static __attribute__((noinline)) void round_estimates(exact_fn *exact, size_t count, const double *estimates,
                                                      const float *a, const float *b, float *y) {
    size_t i = 0;
    for (; count - i >= LANES; i += LANES) {
        vf32 low = narrow_both(estimates + i, 1 - DOUBT);
        if (__builtin_expect(holds_in_all_lanes(low == narrow_both(estimates + i, 1 + DOUBT)), true))
            f32_store(y + i, low);
        else
            settle(exact, LANES, estimates + i, a + i, b + i, y + i);
    }
    if (i < count) settle(exact, count - i, estimates + i, a + i, b + i, y + i);
}

/* Estimating and rounding are two loops, as processors overlap short chains of steps better than long ones. */
INLINE void apply(estimate_fn *estimate, exact_fn *exact, size_t count, const float *a, const float *b, float *y) {
    enum { PIECE = 256 };
    _Alignas(VEC_BYTES) double estimates[PIECE];
    for (size_t done = 0; done < count; done += PIECE) {
        size_t n = vec_left(done, count, PIECE), i = 0;
        for (; n - i >= WIDE_LANES; i += WIDE_LANES)
            vec_store(estimates + i, (vi32)estimate(f64_load_floats(a + done + i, WIDE_LANES),
                                                    f64_load_floats(b + done + i, WIDE_LANES)));
        if (i < n)
            vec_store(estimates + i,
                      (vi32)estimate(f64_load_floats(a + done + i, n - i), f64_load_floats(b + done + i, n - i)));
        round_estimates(exact, n, estimates, a + done, b + done, y + done);
    }
}

#define ROW(name, inputs, estimate, exact)                                                                             \
    INLINE vf64 name##_estimate(vf64 a, vf64 b) { return (void)b, (estimate); }                                        \
    static double name##_exact(float a, float b) { return (void)b, (exact); }                                          \
    static void name##_row(size_t count, void *y, const void *const *x, const void *params) {                          \
        (void)params;                                                                                                  \
        apply(name##_estimate, name##_exact, count, x[0], x[(inputs) - 1], y);                                         \
    }

ROW(pow, 2, power(a, b), exint_pow(a, b))
ROW(tan, 1, tangent(a), exint_sin(a) / exint_cos(a))
ROW(asin, 1, arcsine(a), exint_asin(a))
ROW(acos, 1, arccosine(a), exint_acos(a))
ROW(atan, 1, arctangent(a), exint_atan(a))
ROW(sinh, 1, hyperbolic_sine(a), exint_sinh(a))
ROW(cosh, 1, hyperbolic_cosine(a), exint_cosh(a))
ROW(asinh, 1, times_sign_of(a, log_one_plus(magnitude(a) + a * a / (1 + square_root(1 + a * a)))), exint_asinh(a))
ROW(acosh, 1, nan_unless(a >= 1, log_one_plus(a - 1 + square_root((a - 1) * (a + 1)))), exint_acosh(a))
ROW(atanh, 1, times_sign_of(a, 0.5 * log_one_plus(2 * magnitude(a) / (1 - magnitude(a)))), exint_atanh(a))
ROW(log1p, 1, log_one_plus(a), exint_log1p(a))
ROW(expm1, 1, exp_less_one(a), exint_expm1(a))

const exint_wide_kernels EXINT_KERNELS(wide) = {.rows = {[EXINT_FN_POW] = pow_row,
                                                         [EXINT_FN_TAN] = tan_row,
                                                         [EXINT_FN_ASIN] = asin_row,
                                                         [EXINT_FN_ACOS] = acos_row,
                                                         [EXINT_FN_ATAN] = atan_row,
                                                         [EXINT_FN_SINH] = sinh_row,
                                                         [EXINT_FN_COSH] = cosh_row,
                                                         [EXINT_FN_ASINH] = asinh_row,
                                                         [EXINT_FN_ACOSH] = acosh_row,
                                                         [EXINT_FN_ATANH] = atanh_row,
                                                         [EXINT_FN_LOG1P] = log1p_row,
                                                         [EXINT_FN_EXPM1] = expm1_row}};
