#include "ops/functions.h"

#include "numerics/arctangent.h"
#include "numerics/hyperbolic.h"
#include "numerics/pow.h"
#include "numerics/sine.h"

#include <math.h>
#include <string.h>

exint_type exint_wide_type(exint_type type) {
    switch (type) {
    case EXINT_FLOAT16:
    case EXINT_BFLOAT16: return EXINT_FLOAT32;
    case EXINT_UINT8:
    case EXINT_INT8:
    case EXINT_UINT16:
    case EXINT_INT16:
    case EXINT_INT32:
    case EXINT_UINT32: return EXINT_INT64;
    default: return type;
    }
}

/* A row in plain C, for what is rare in networks or has no kernel. */
#define ROW(name, inputs, In, Out, result)                                                                             \
    static void name(size_t count, void *y, const void *const *x, const void *params) {                                \
        (void)params;                                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                                           \
            In a = ((const In *)x[0])[i], b = ((const In *)x[(inputs) - 1])[i];                                        \
            ((Out *)y)[i] = (Out)((void)b, result); /* NOLINT(bugprone-macro-parentheses) */                           \
        }                                                                                                              \
    }

#define COMPARISONS(t, T)                                                                                              \
    ROW(equal_##t, 2, T, uint8_t, a == b)                                                                              \
    ROW(less_##t, 2, T, uint8_t, a < b)                                                                                \
    ROW(at_most_##t, 2, T, uint8_t, a <= b)                                                                            \
    ROW(greater_##t, 2, T, uint8_t, a > b)                                                                             \
    ROW(at_least_##t, 2, T, uint8_t, a >= b)

#define COMPARISON_ROWS(t)                                                                                             \
    [EXINT_FN_EQUAL] = equal_##t, [EXINT_FN_LESS] = less_##t, [EXINT_FN_LESS_OR_EQUAL] = at_most_##t,                  \
    [EXINT_FN_GREATER] = greater_##t, [EXINT_FN_GREATER_OR_EQUAL] = at_least_##t

COMPARISONS(f32, float)
COMPARISONS(f64, double)
COMPARISONS(i64, int64_t)
COMPARISONS(u64, uint64_t)

/* Functions that are computed in float64 for either type. */
#define WIDE_FUNCTIONS(t, T)                                                                                           \
    ROW(asin_##t, 1, T, T, exint_asin(a))                                                                              \
    ROW(acos_##t, 1, T, T, exint_acos(a))                                                                              \
    ROW(atan_##t, 1, T, T, exint_atan(a))                                                                              \
    ROW(sinh_##t, 1, T, T, exint_sinh(a))                                                                              \
    ROW(cosh_##t, 1, T, T, exint_cosh(a))                                                                              \
    ROW(asinh_##t, 1, T, T, exint_asinh(a))                                                                            \
    ROW(acosh_##t, 1, T, T, exint_acosh(a))                                                                            \
    ROW(atanh_##t, 1, T, T, exint_atanh(a))                                                                            \
    ROW(log1p_##t, 1, T, T, exint_log1p(a))                                                                            \
    ROW(expm1_##t, 1, T, T, exint_expm1(a))                                                                            \
    ROW(log_add_exp_##t, 2, T, T, exint_log_add_exp(a, b))

#define WIDE_ROWS(t)                                                                                                   \
    [EXINT_FN_ASIN] = asin_##t, [EXINT_FN_ACOS] = acos_##t, [EXINT_FN_ATAN] = atan_##t, [EXINT_FN_SINH] = sinh_##t,    \
    [EXINT_FN_COSH] = cosh_##t, [EXINT_FN_ASINH] = asinh_##t, [EXINT_FN_ACOSH] = acosh_##t,                            \
    [EXINT_FN_ATANH] = atanh_##t, [EXINT_FN_LOG1P] = log1p_##t, [EXINT_FN_EXPM1] = expm1_##t,                          \
    [EXINT_FN_LOG_ADD_EXP] = log_add_exp_##t

WIDE_FUNCTIONS(f32, float)
WIDE_FUNCTIONS(f64, double)

static double floored_fmod(double a, double b) {
    double r = fmod(a, b);
    if (r == 0) return copysign(0, b);
    return (r < 0) != (b < 0) ? r + b : r;
}

ROW(mod_f32, 2, float, float, floored_fmod(a, b))
ROW(tan_f32, 1, float, float, exint_sin(a) / exint_cos(a))
ROW(pow_f32, 2, float, float, exint_pow(a, b))
ROW(fmod_f32, 2, float, float, fmodf(a, b))

ROW(exp_f64, 1, double, double, exint_exp_wide(a))
ROW(log_f64, 1, double, double, exint_log_wide(a))
ROW(mod_f64, 2, double, double, floored_fmod(a, b))
ROW(pow_f64, 2, double, double, exint_pow(a, b))
ROW(fmod_f64, 2, double, double, fmod(a, b))
ROW(abs_f64, 1, double, double, fabs(a))
ROW(neg_f64, 1, double, double, -a)
ROW(sign_f64, 1, double, double, isnan(a) ? a : (a > 0) - (a < 0))
ROW(ceil_f64, 1, double, double, ceil(a))
ROW(floor_f64, 1, double, double, floor(a))
ROW(round_f64, 1, double, double, rint(a))
ROW(reciprocal_f64, 1, double, double, 1 / a)
ROW(sqrt_f64, 1, double, double, sqrt(a))
ROW(add_f64, 2, double, double, a + b)
ROW(sub_f64, 2, double, double, a - b)
ROW(mul_f64, 2, double, double, (a * b))
ROW(div_f64, 2, double, double, a / b)
ROW(min_f64, 2, double, double, isnan(a) || a < b ? a : b)
ROW(max_f64, 2, double, double, isnan(a) || a > b ? a : b)

/* Unsigned arithmetic wraps, and gives signed numbers the right bits too. */
ROW(neg_u64, 1, uint64_t, uint64_t, -a)
ROW(add_u64, 2, uint64_t, uint64_t, a + b)
ROW(sub_u64, 2, uint64_t, uint64_t, a - b)
ROW(mul_u64, 2, uint64_t, uint64_t, (a * b))
ROW(div_u64, 2, uint64_t, uint64_t, b ? a / b : 0)
ROW(min_u64, 2, uint64_t, uint64_t, a < b ? a : b)
ROW(max_u64, 2, uint64_t, uint64_t, a > b ? a : b)
ROW(abs_u64, 1, uint64_t, uint64_t, a)
ROW(sign_u64, 1, uint64_t, uint64_t, a != 0)
ROW(mod_u64, 2, uint64_t, uint64_t, b ? a % b : 0)
ROW(not_u64, 1, uint64_t, uint64_t, ~a)
ROW(and_u64, 2, uint64_t, uint64_t, (a & b))
ROW(or_u64, 2, uint64_t, uint64_t, a | b)
ROW(xor_u64, 2, uint64_t, uint64_t, a ^ b)

/* A count that is negative, or too large, shifts all bits out. */
ROW(shift_left_u64, 2, uint64_t, uint64_t, b < 64 ? a << b : 0)
ROW(shift_right_u64, 2, uint64_t, uint64_t, b < 64 ? a >> b : 0)
ROW(shift_right_i64, 2, int64_t, int64_t, a >> ((uint64_t)b < 64 ? b : 63))

/* For a bias on a product's sums, which are too many to widen. Its blocks become vector code, as those of cast.c do. */
static void add_u32(size_t count, void *y, const void *const *x, const void *params) {
    enum { BLOCK = 4 };
    (void)params;
    const uint32_t *a = x[0], *b = x[1];
    uint32_t *sums = y;
    size_t i = 0;
    for (; count - i >= BLOCK; i += BLOCK) {
        uint32_t block[BLOCK];
        for (size_t j = 0; j < BLOCK; j++) block[j] = a[i + j] + b[i + j];
        memcpy(sums + i, block, sizeof block);
    }
    for (; i < count; i++) sums[i] = a[i] + b[i];
}

#define BITWISE_ROWS                                                                                                   \
    [EXINT_FN_BITWISE_NOT] = not_u64, [EXINT_FN_BITWISE_AND] = and_u64, [EXINT_FN_BITWISE_OR] = or_u64,                \
    [EXINT_FN_BITWISE_XOR] = xor_u64, [EXINT_FN_SHIFT_LEFT] = shift_left_u64

static int64_t quotient(int64_t a, int64_t b) {
    if (b == -1) return (int64_t)-(uint64_t)a;
    return b ? a / b : 0;
}

static int64_t rest(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

static int64_t floored_rest(int64_t a, int64_t b) {
    int64_t r = rest(a, b);
    return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}

/* A negative power is truncated, as a quotient is. */
static uint64_t power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t left = (uint64_t)exponent; left; left /= 2, factor *= factor) result *= left % 2 ? factor : 1;
    return result;
}

ROW(pow_i64, 2, int64_t, uint64_t, power(a, b))
ROW(mod_i64, 2, int64_t, int64_t, floored_rest(a, b))
ROW(fmod_i64, 2, int64_t, int64_t, rest(a, b))
ROW(abs_i64, 1, int64_t, uint64_t, a < 0 ? -(uint64_t)a : (uint64_t)a)
ROW(sign_i64, 1, int64_t, int64_t, (a > 0) - (a < 0))
ROW(div_i64, 2, int64_t, int64_t, quotient(a, b))
ROW(min_i64, 2, int64_t, int64_t, a < b ? a : b)
ROW(max_i64, 2, int64_t, int64_t, a > b ? a : b)
ROW(prelu_i64, 2, int64_t, uint64_t, (uint64_t)a *(a < 0 ? (uint64_t)b : 1))

ROW(not_bool, 1, uint8_t, uint8_t, !a)
ROW(and_bool, 2, uint8_t, uint8_t, (a && b))
ROW(or_bool, 2, uint8_t, uint8_t, a || b)
ROW(xor_bool, 2, uint8_t, uint8_t, !a != !b)
ROW(equal_bool, 2, uint8_t, uint8_t, !a == !b)

/* clang-format off */
static exint_row_fn *const rows[EXINT_UINT64 + 1][EXINT_FN_COUNT] = {
    [EXINT_FLOAT32] = {COMPARISON_ROWS(f32), WIDE_ROWS(f32),
        [EXINT_FN_TAN] = tan_f32, [EXINT_FN_POW] = pow_f32, [EXINT_FN_FMOD] = fmod_f32, [EXINT_FN_MOD] = mod_f32},
    [EXINT_FLOAT64] = {COMPARISON_ROWS(f64), WIDE_ROWS(f64), [EXINT_FN_ABS] = abs_f64, [EXINT_FN_NEG] = neg_f64,
        [EXINT_FN_SIGN] = sign_f64, [EXINT_FN_CEIL] = ceil_f64, [EXINT_FN_FLOOR] = floor_f64,
        [EXINT_FN_ROUND] = round_f64, [EXINT_FN_RECIPROCAL] = reciprocal_f64, [EXINT_FN_SQRT] = sqrt_f64,
        [EXINT_FN_ADD] = add_f64, [EXINT_FN_SUB] = sub_f64, [EXINT_FN_MUL] = mul_f64, [EXINT_FN_DIV] = div_f64,
        [EXINT_FN_MIN] = min_f64, [EXINT_FN_MAX] = max_f64, [EXINT_FN_POW] = pow_f64, [EXINT_FN_FMOD] = fmod_f64,
        [EXINT_FN_MOD] = mod_f64, [EXINT_FN_EXP] = exp_f64, [EXINT_FN_LOG] = log_f64},
    [EXINT_INT32] = {[EXINT_FN_ADD] = add_u32},
    [EXINT_INT64] = {COMPARISON_ROWS(i64), [EXINT_FN_ABS] = abs_i64, [EXINT_FN_NEG] = neg_u64,
        [EXINT_FN_SIGN] = sign_i64, [EXINT_FN_ADD] = add_u64, [EXINT_FN_SUB] = sub_u64, [EXINT_FN_MUL] = mul_u64,
        [EXINT_FN_DIV] = div_i64, [EXINT_FN_MIN] = min_i64, [EXINT_FN_MAX] = max_i64, [EXINT_FN_PRELU] = prelu_i64,
        [EXINT_FN_POW] = pow_i64, [EXINT_FN_MOD] = mod_i64, [EXINT_FN_FMOD] = fmod_i64,
        [EXINT_FN_SHIFT_RIGHT] = shift_right_i64, BITWISE_ROWS},
    [EXINT_UINT64] = {COMPARISON_ROWS(u64), [EXINT_FN_ABS] = abs_u64, [EXINT_FN_SIGN] = sign_u64,
        [EXINT_FN_ADD] = add_u64, [EXINT_FN_SUB] = sub_u64, [EXINT_FN_MUL] = mul_u64, [EXINT_FN_DIV] = div_u64,
        [EXINT_FN_MIN] = min_u64, [EXINT_FN_MAX] = max_u64, [EXINT_FN_MOD] = mod_u64, [EXINT_FN_FMOD] = mod_u64,
        [EXINT_FN_SHIFT_RIGHT] = shift_right_u64, BITWISE_ROWS},
    [EXINT_BOOL] = {[EXINT_FN_NOT] = not_bool, [EXINT_FN_AND] = and_bool, [EXINT_FN_OR] = or_bool,
        [EXINT_FN_XOR] = xor_bool, [EXINT_FN_EQUAL] = equal_bool, [EXINT_FN_MIN] = and_bool, [EXINT_FN_MAX] = or_bool},
};
/* clang-format on */

exint_row_fn *exint_function_row(const exint_context *context, exint_function function, exint_type type) {
    exint_row_fn *kernel = type == EXINT_FLOAT32 ? exint_elementwise_kernels_for(context->isa)->rows[function] : NULL;
    return kernel || type > EXINT_UINT64 ? kernel : rows[type][function];
}

static inline __attribute__((always_inline)) void choose(size_t count, char *y, const void *const *x, size_t size) {
    const uint8_t *condition = x[0];
    for (size_t i = 0; i < count; i++) memmove(y + i * size, (const char *)x[condition[i] ? 1 : 2] + i * size, size);
}

void exint_where_row(size_t count, void *y, const void *const *x, const void *params) {
    switch (*(const size_t *)params) {
    case 1: choose(count, y, x, 1); break;
    case 2: choose(count, y, x, 2); break;
    case 4: choose(count, y, x, 4); break;
    default: choose(count, y, x, 8);
    }
}
