#include "ops/functions.h"

#include "kernels/typed.h"
#include "kernels/wide.h"
#include "numerics/arctangent.h"
#include "numerics/hyperbolic.h"
#include "numerics/pow.h"

#include <math.h>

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

ROW(asin_f64, 1, double, double, exint_asin(a))
ROW(acos_f64, 1, double, double, exint_acos(a))
ROW(atan_f64, 1, double, double, exint_atan(a))
ROW(sinh_f64, 1, double, double, exint_sinh(a))
ROW(cosh_f64, 1, double, double, exint_cosh(a))
ROW(asinh_f64, 1, double, double, exint_asinh(a))
ROW(acosh_f64, 1, double, double, exint_acosh(a))
ROW(atanh_f64, 1, double, double, exint_atanh(a))
ROW(log1p_f64, 1, double, double, exint_log1p(a))
ROW(expm1_f64, 1, double, double, exint_expm1(a))
ROW(sigmoid_f64, 1, double, double, 1 / (1 + exint_exp_wide(-a)))
ROW(tanh_f64, 1, double, double, exint_tanh_wide(a))
ROW(log_add_exp_f64, 2, double, double, exint_log_add_exp(a, b))

/* As fmodf, which is slow. Below 2^24 a quotient's rounding in double cannot reach a whole number, and the rest is
 * exact. */
static float float_rest(float a, float b) {
    double quotient = (double)a / b;
    if (!(fabs(quotient) < 0x1p24 && fabsf(b) < INFINITY)) return fmodf(a, b);
    return copysignf((float)(a - (double)(int32_t)quotient * b), a);
}

/* From a rest with the sign of the dividend to one with that of the divisor, b. */
static double floored(double r, double b) {
    if (r == 0) return copysign(0, b);
    return (r < 0) != (b < 0) ? r + b : r;
}

ROW(mod_f32, 2, float, float, floored(float_rest(a, b), b))
ROW(fmod_f32, 2, float, float, float_rest(a, b))

ROW(exp_f64, 1, double, double, exint_exp_wide(a))
ROW(log_f64, 1, double, double, exint_log_wide(a))
ROW(mod_f64, 2, double, double, floored(fmod(a, b), b))
ROW(pow_f64, 2, double, double, exint_pow(a, b))
ROW(fmod_f64, 2, double, double, fmod(a, b))
ROW(sign_f64, 1, double, double, isnan(a) ? a : (a > 0) - (a < 0))
ROW(ceil_f64, 1, double, double, ceil(a))
ROW(floor_f64, 1, double, double, floor(a))
ROW(round_f64, 1, double, double, rint(a))
ROW(reciprocal_f64, 1, double, double, 1 / a)
ROW(min_f64, 2, double, double, isnan(a) || a < b ? a : b)
ROW(max_f64, 2, double, double, isnan(a) || a > b ? a : b)

ROW(div_u64, 2, uint64_t, uint64_t, b ? a / b : 0)
ROW(abs_u64, 1, uint64_t, uint64_t, a)
ROW(sign_u64, 1, uint64_t, uint64_t, a != 0)
ROW(mod_u64, 2, uint64_t, uint64_t, b ? a % b : 0)

/* A count that is negative, or too large, shifts all bits out. */
ROW(shift_left_u64, 2, uint64_t, uint64_t, b < 64 ? a << b : 0)
ROW(shift_right_u64, 2, uint64_t, uint64_t, b < 64 ? a >> b : 0)
ROW(shift_right_i64, 2, int64_t, int64_t, a >> ((uint64_t)b < 64 ? b : 63))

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
ROW(sign_i64, 1, int64_t, int64_t, (a > 0) - (a < 0))
ROW(div_i64, 2, int64_t, int64_t, quotient(a, b))
ROW(prelu_i64, 2, int64_t, uint64_t, (uint64_t)a *(a < 0 ? (uint64_t)b : 1))

/* clang-format off */
static exint_row_fn *const rows[EXINT_ROW_TYPES][EXINT_FN_COUNT] = {
    [EXINT_FLOAT32] = {[EXINT_FN_FMOD] = fmod_f32, [EXINT_FN_MOD] = mod_f32},
    [EXINT_FLOAT64] = {[EXINT_FN_ASIN] = asin_f64, [EXINT_FN_ACOS] = acos_f64, [EXINT_FN_ATAN] = atan_f64,
        [EXINT_FN_SINH] = sinh_f64, [EXINT_FN_COSH] = cosh_f64, [EXINT_FN_ASINH] = asinh_f64,
        [EXINT_FN_ACOSH] = acosh_f64, [EXINT_FN_ATANH] = atanh_f64, [EXINT_FN_LOG1P] = log1p_f64,
        [EXINT_FN_EXPM1] = expm1_f64, [EXINT_FN_LOG_ADD_EXP] = log_add_exp_f64, [EXINT_FN_SIGN] = sign_f64,
        [EXINT_FN_CEIL] = ceil_f64, [EXINT_FN_FLOOR] = floor_f64, [EXINT_FN_ROUND] = round_f64,
        [EXINT_FN_RECIPROCAL] = reciprocal_f64, [EXINT_FN_MIN] = min_f64, [EXINT_FN_MAX] = max_f64,
        [EXINT_FN_POW] = pow_f64, [EXINT_FN_FMOD] = fmod_f64, [EXINT_FN_MOD] = mod_f64, [EXINT_FN_EXP] = exp_f64,
        [EXINT_FN_LOG] = log_f64, [EXINT_FN_SIGMOID] = sigmoid_f64, [EXINT_FN_TANH] = tanh_f64},
    [EXINT_INT64] = {[EXINT_FN_SIGN] = sign_i64, [EXINT_FN_DIV] = div_i64, [EXINT_FN_PRELU] = prelu_i64,
        [EXINT_FN_POW] = pow_i64, [EXINT_FN_MOD] = mod_i64, [EXINT_FN_FMOD] = fmod_i64,
        [EXINT_FN_SHIFT_LEFT] = shift_left_u64, [EXINT_FN_SHIFT_RIGHT] = shift_right_i64},
    [EXINT_UINT64] = {[EXINT_FN_ABS] = abs_u64, [EXINT_FN_SIGN] = sign_u64, [EXINT_FN_DIV] = div_u64,
        [EXINT_FN_MOD] = mod_u64, [EXINT_FN_FMOD] = mod_u64, [EXINT_FN_SHIFT_LEFT] = shift_left_u64,
        [EXINT_FN_SHIFT_RIGHT] = shift_right_u64},
};
/* clang-format on */

exint_row_fn *exint_function_row(const exint_context *context, exint_function function, exint_type type) {
    if ((int)type >= EXINT_ROW_TYPES) return NULL;
    exint_row_fn *row = exint_typed_kernels_for(context->isa)->functions[type][function];
    if (!row && type == EXINT_FLOAT32) row = exint_elementwise_kernels_for(context->isa)->rows[function];
    if (!row && type == EXINT_FLOAT32) row = exint_wide_kernels_for(context->isa)->rows[function];
    return row ? row : rows[type][function];
}
