#include "kernels/elementwise.h"

#include "kernels/activations_simd.h"
#include "kernels/brief_functions_simd.h"
#include "kernels/exp_simd.h"
#include "kernels/half_simd.h"
#include "kernels/log_simd.h"
#include "kernels/sine_simd.h"
#include "kernels/tanh_simd.h"

INLINE void apply(lanes_fn *f, size_t inputs, size_t count, float *y, const void *const *x,
                  const exint_coefficients *coefficients) {
    const float *a = x[0], *b = x[inputs - 1];
    vf32 alpha = f32_splat(inputs == 1 ? coefficients->alpha : 0),
         beta = f32_splat(inputs == 1 ? coefficients->beta : 0);
    const exint_type precision = coefficients ? coefficients->precision : EXINT_NO_TYPE;
    size_t i = 0;
    for (; !precision && count - i >= LANES; i += LANES)
        f32_store(y + i, f(f32_load(a + i), inputs == 1 ? alpha : f32_load(b + i), beta));
    for (; count - i >= LANES; i += LANES)
        f32_store(y + i, f32_round_to(precision, f(f32_load(a + i), inputs == 1 ? alpha : f32_load(b + i), beta)));
    size_t n = count - i;
    if (!n) return;
    vf32 last = f(f32_load_part(a + i, n), inputs == 1 ? alpha : f32_load_part(b + i, n), beta);
    f32_store_part(y + i, f32_round_to(precision, last), n);
}

#define ROW_OF(name, inputs, lanes)                                                                                    \
    static void name##_row(size_t count, void *y, const void *const *x, const void *params) {                          \
        apply(lanes, inputs, count, y, x, params);                                                                     \
    }
#define ROW(name, inputs, result) LANES_FN(name, result) ROW_OF(name, inputs, name##_lanes)

INLINE vf32 where_one(vi32 mask) { return (vf32)(mask & (vi32)f32_splat(1)); }
INLINE vf32 round_down(vf32 x) { return f32_round(x) - where_one(f32_round(x) > x); }

INLINE vf32 magnitude(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }

/* exp(x) - 1 for x <= 0, without the cancellation. It and the next are long, and rare enough to stay out of line. */
static __attribute__((noinline)) vf32 exp_less_one(vf32 x) {
    vf32 t = f32_tanh(x * 0.5F);
    return (t + t) / (1 - t);
}

/* The last term makes up for what rounding 1 + e lost. */
static __attribute__((noinline)) vf32 softplus(vf32 x) {
    vf32 e = f32_exp(-magnitude(x)), sum = 1 + e;
    return f32_max(f32_splat(0), x) + (f32_log(sum) + (e - (sum - 1)) / sum);
}

ROW(abs, 1, magnitude(a))
ROW(neg, 1, -a)
ROW(sign, 1, keep_nan(a, where_one(a > 0) - where_one(a < 0)))
ROW(identity, 1, a)
ROW(ceil, 1, -round_down(-a))
ROW(floor, 1, round_down(a))
ROW(round, 1, f32_round(a))
ROW(reciprocal, 1, 1 / a)
ROW(sqrt, 1, f32_sqrt(a))
ROW(exp, 1, f32_exp(a))
ROW(tanh, 1, f32_tanh(a))
ROW_OF(leaky_relu, 1, leaky_relu_lanes)
ROW_OF(hard_sigmoid, 1, hard_sigmoid_lanes)
ROW_OF(hard_swish, 1, hard_swish_lanes)
ROW(log, 1, f32_log(a))
ROW(elu, 1, (beta * f32_select(a < 0, (b * exp_less_one(a)), a)))
ROW(celu, 1, f32_select(a < 0, (b * exp_less_one(a / b)), a))
ROW(softplus, 1, softplus(a))
ROW(softsign, 1, a / (1 + magnitude(a)))
ROW(mish, 1, (a * f32_tanh(softplus(a))))
ROW(thresholded_relu, 1, (vf32)((a > b) & (vi32)a))
ROW(sin, 1, f32_sin(a))
ROW(cos, 1, f32_cos(a))
ROW_OF(clamp, 1, clamp_lanes)
ROW_OF(add, 2, add_lanes)
ROW_OF(sub, 2, sub_lanes)
ROW_OF(mul, 2, mul_lanes)
ROW_OF(div, 2, div_lanes)
ROW_OF(min, 2, min_lanes)
ROW_OF(max, 2, max_lanes)
ROW_OF(prelu, 2, leaky_relu_lanes)

typedef enum { SIGMOID, SILU, SWISH, ERF } activation;

/* `vectors` is a constant. */
INLINE void activate_vectors(activation kind, size_t vectors, size_t lanes, const float *x, float alpha, vf32 *y) {
    EXINT_UNROLLED (j, vectors) y[j] = f32_load_part(x + j * LANES, lanes);
    if (kind == SWISH)
        EXINT_UNROLLED (j, vectors) y[j] *= alpha;
    if (kind == ERF)
        f32_erfs(vectors, y);
    else
        f32_sigmoids(vectors, y);
    if (kind == SILU || kind == SWISH)
        EXINT_UNROLLED (j, vectors) y[j] *= f32_load_part(x + j * LANES, lanes);
}

/* Swish with another alpha than SiLU's is too rare for the longer loop. */
INLINE void activate(activation kind, size_t count, float *y, const float *x, exint_coefficients c) {
    vf32 results[TOGETHER];
    size_t i = 0;
    for (; kind != SWISH && count - i >= TOGETHER * LANES; i += TOGETHER * LANES) {
        activate_vectors(kind, TOGETHER, LANES, x + i, c.alpha, results);
        EXINT_UNROLLED (j, TOGETHER) f32_store(y + i + j * LANES, results[j]);
    }
    for (; i < count; i += LANES) {
        activate_vectors(kind, 1, vec_left(i, count, LANES), x + i, c.alpha, results);
        f32_store_part(y + i, results[0], vec_left(i, count, LANES));
    }
    if (c.precision) identity_row(count, y, (const void *[]){y}, &c);
}

static void sigmoid_row(size_t count, void *y, const void *const *x, const void *params) {
    activate(SIGMOID, count, y, x[0], *(const exint_coefficients *)params);
}

static void erf_row(size_t count, void *y, const void *const *x, const void *params) {
    activate(ERF, count, y, x[0], *(const exint_coefficients *)params);
}

static void swish_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_coefficients *c = params;
    if (c->alpha == 1)
        activate(SILU, count, y, x[0], *c);
    else
        activate(SWISH, count, y, x[0], *c);
}

static void multiply_add_row(size_t count, void *y, const void *const *x, const void *params) {
    const exint_type precision = params ? ((const exint_coefficients *)params)->precision : EXINT_NO_TYPE;
    const float *a = x[0], *b = x[1], *c = x[2];
    float *to = y;
    size_t i = 0;
    for (; !precision && count - i >= 4 * LANES; i += 4 * LANES)
        EXINT_UNROLLED (v, 4) {
            size_t at = i + v * LANES;
            f32_store(to + at, f32_fma(f32_load(a + at), f32_load(b + at), f32_load(c + at)));
        }
    for (; count - i >= LANES; i += LANES)
        f32_store(to + i, f32_round_to(precision, f32_fma(f32_load(a + i), f32_load(b + i), f32_load(c + i))));
    for (; i < count; i++) to[i] = exint_round_to(precision, fmaf(a[i], b[i], c[i]));
}

const exint_elementwise_kernels EXINT_KERNELS(elementwise) = {
    .rows = {[EXINT_FN_ABS] = abs_row,
             [EXINT_FN_NEG] = neg_row,
             [EXINT_FN_SIGN] = sign_row,
             [EXINT_FN_IDENTITY] = identity_row,
             [EXINT_FN_CEIL] = ceil_row,
             [EXINT_FN_FLOOR] = floor_row,
             [EXINT_FN_ROUND] = round_row,
             [EXINT_FN_RECIPROCAL] = reciprocal_row,
             [EXINT_FN_SQRT] = sqrt_row,
             [EXINT_FN_EXP] = exp_row,
             [EXINT_FN_SIGMOID] = sigmoid_row,
             [EXINT_FN_TANH] = tanh_row,
             [EXINT_FN_LEAKY_RELU] = leaky_relu_row,
             [EXINT_FN_HARD_SIGMOID] = hard_sigmoid_row,
             [EXINT_FN_HARD_SWISH] = hard_swish_row,
             [EXINT_FN_LOG] = log_row,
             [EXINT_FN_ERF] = erf_row,
             [EXINT_FN_ELU] = elu_row,
             [EXINT_FN_CELU] = celu_row,
             [EXINT_FN_SOFTPLUS] = softplus_row,
             [EXINT_FN_SOFTSIGN] = softsign_row,
             [EXINT_FN_MISH] = mish_row,
             [EXINT_FN_SWISH] = swish_row,
             [EXINT_FN_THRESHOLDED_RELU] = thresholded_relu_row,
             [EXINT_FN_SIN] = sin_row,
             [EXINT_FN_COS] = cos_row,
             [EXINT_FN_MULTIPLY_ADD] = multiply_add_row,
             [EXINT_FN_CLAMP] = clamp_row,
             [EXINT_FN_ADD] = add_row,
             [EXINT_FN_SUB] = sub_row,
             [EXINT_FN_MUL] = mul_row,
             [EXINT_FN_DIV] = div_row,
             [EXINT_FN_MIN] = min_row,
             [EXINT_FN_MAX] = max_row,
             [EXINT_FN_PRELU] = prelu_row}};
