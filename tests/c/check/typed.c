/* Rows that change the type or are not of float32, and those that work in float64. */
#include "kernels/typed.h"
#include "base/shape.h"
#include "check.h"
#include "kernels/wide.h"
#include "numerics/arctangent.h"
#include "numerics/hyperbolic.h"
#include "numerics/sine.h"
#include "ops/functions.h"

#include <string.h>

static float awkward_float(void) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, 0,       -0.0F,    1,      -1,
                                     2,   -3,       0.5F,      0x1p31F, -0x1p31F, 0x1p63F};
    if (check_one_in(20)) return specials[check_size(0, EXINT_COUNT(specials) - 1)];
    if (check_one_in(10)) return exint_float_of((uint32_t)check_between(0, UINT32_MAX));
    return check_one_in(2) ? check_real(-1, 1) : check_real(-12, 12);
}

/* In half the cases the numbers are small, so that they meet, and whole blocks take a kernel's quick way. */
static void *awkward(exint_type type, size_t count) {
    size_t size = exint_type_size(type);
    char *x = check_buffer(count * size);
    bool is_small = check_one_in(2);
    for (size_t i = 0; i < count; i++) {
        double number = is_small ? (double)check_between(-6, 6) / 2 : awkward_float();
        exint_cast_row(1, x + i * size, (const void *[]){&number},
                       &(exint_cast_params){.from = EXINT_FLOAT64, .to = type});
        for (size_t at = 0; at < size && !is_small && !exint_is_float(type); at++)
            x[i * size + at] = (char)check_between(-128, 127);
    }
    return x;
}

static bool is_nan_at(exint_type type, const void *x, size_t i) {
    return type == EXINT_FLOAT32 ? isnan(((const float *)x)[i])
                                 : type == EXINT_FLOAT64 && isnan(((const double *)x)[i]);
}

/* Any NaN equals any other. */
static void check_same(const char *what, int which, exint_type type, const void *want, const void *got, size_t count) {
    size_t size = exint_type_size(type);
    for (size_t i = 0; i < count; i++)
        check_that(!memcmp((const char *)want + i * size, (const char *)got + i * size, size) ||
                       (is_nan_at(type, want, i) && is_nan_at(type, got, i)),
                   "%s %d gives another %s at %zu", what, which, exint_type_name(type), i);
}

CHECK(casts, 12) {
    size_t count = check_size(0, 700);
    void *want = check_buffer(count * 8), *got = check_buffer(count * 8);
    for (exint_type from = 0; (int)from < EXINT_ROW_TYPES; from++) {
        const void *x = NULL;
        for (exint_type to = 0; (int)to < EXINT_ROW_TYPES; to++) {
            exint_row_fn *row = exint_typed_kernels_for(t->isa)->casts[from][to];
            if (!row) continue;
            if (!x) x = awkward(from, count);
            exint_cast_row(count, want, &x, &(exint_cast_params){.from = from, .to = to});
            row(count, got, &x, NULL);
            check_same("the cast from type", (int)from, to, want, got, count);
        }
    }
}

static double of_reals(exint_function function, double a, double b) {
    switch (function) {
    case EXINT_FN_NEG: return -a;
    case EXINT_FN_ABS: return fabs(a);
    case EXINT_FN_SQRT: return sqrt(a);
    case EXINT_FN_ADD: return a + b;
    case EXINT_FN_SUB: return a - b;
    case EXINT_FN_MUL: return a * b;
    case EXINT_FN_DIV: return a / b;
    case EXINT_FN_EQUAL: return a == b;
    case EXINT_FN_LESS: return a < b;
    case EXINT_FN_LESS_OR_EQUAL: return a <= b;
    case EXINT_FN_GREATER: return a > b;
    case EXINT_FN_GREATER_OR_EQUAL: return a >= b;
    default: return check_that(false, "function %d has a kernel but no reference", (int)function);
    }
}

static uint64_t of_integers(exint_function function, uint64_t a, uint64_t b, bool is_signed) {
    bool is_less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (function) {
    case EXINT_FN_NEG: return -a;
    case EXINT_FN_ABS: return (int64_t)a < 0 ? -a : a;
    case EXINT_FN_ADD: return a + b;
    case EXINT_FN_SUB: return a - b;
    case EXINT_FN_MUL: return a * b;
    case EXINT_FN_MIN: return is_less ? a : b;
    case EXINT_FN_MAX: return is_less ? b : a;
    case EXINT_FN_NOT: return !a;
    case EXINT_FN_BITWISE_NOT: return ~a;
    case EXINT_FN_AND:
    case EXINT_FN_BITWISE_AND: return a & b;
    case EXINT_FN_OR:
    case EXINT_FN_BITWISE_OR: return a | b;
    case EXINT_FN_XOR:
    case EXINT_FN_BITWISE_XOR: return a ^ b;
    default: return (uint64_t)of_reals(function, a == b ? 0 : is_less ? -1 : 1, 0);
    }
}

CHECK(typed_functions, 12) {
    size_t count = check_size(0, 200);
    uint64_t *wide = check_buffer(3 * count * sizeof *wide);
    void *want = check_buffer(count * 8), *got = check_buffer(count * 8);
    for (exint_type type = 0; (int)type < EXINT_ROW_TYPES; type++) {
        exint_row_fn *const *rows = exint_typed_kernels_for(t->isa)->functions[type];
        if (!rows[EXINT_FN_EQUAL]) continue;
        const void *x[] = {awkward(type, count), awkward(type, count)};
        exint_type widest = exint_is_float(type) ? EXINT_FLOAT64 : EXINT_INT64;
        for (size_t i = 0; i < 2; i++)
            exint_cast_row(count, wide + i * count, x + i, &(exint_cast_params){.from = type, .to = widest});
        for (exint_function function = 0; function < EXINT_FN_COUNT; function++) {
            if (!rows[function]) continue;
            for (size_t i = 0; i < count; i++) {
                double a, b;
                memcpy(&a, wide + i, sizeof a), memcpy(&b, wide + count + i, sizeof b);
                if (widest == EXINT_INT64)
                    wide[2 * count + i] = of_integers(function, wide[i], wide[count + i], type != EXINT_UINT64);
                else
                    memcpy(wide + 2 * count + i, &(double){of_reals(function, a, b)}, sizeof a);
            }
            exint_type result = function >= EXINT_FN_EQUAL ? EXINT_BOOL : type;
            exint_cast_row(count, want, (const void *[]){wide + 2 * count},
                           &(exint_cast_params){.from = widest, .to = result});
            rows[function](count, got, x, NULL);
            check_same("function", (int)function, result, want, got, count);
        }
    }
}

CHECK(where, 40) {
    size_t count = check_size(0, 200), size = (size_t)1 << t->index % 4;
    const uint8_t *condition = awkward(EXINT_UINT8, count);
    const char *a = awkward(EXINT_UINT8, count * size), *b = awkward(EXINT_UINT8, count * size);
    char *want = check_buffer(count * size), *got = check_buffer(count * size);
    for (size_t i = 0; i < count * size; i++) want[i] = (condition[i / size] ? a : b)[i];
    exint_typed_kernels_for(t->isa)->where[size](count, got, (const void *[]){condition, a, b}, NULL);
    check_equal("choices", EXINT_UINT8, want, got, count * size);
}

CHECK(coding_each, 60) {
    size_t count = t->index;
    const float *reals = awkward(EXINT_FLOAT32, count), *scales = check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0);
    const int32_t *codes = awkward(EXINT_INT32, count), *any_zeros = awkward(EXINT_INT32, count);
    int32_t *zeros = check_buffer(count * sizeof *zeros), *want = check_buffer(count * sizeof *want);
    void *got = check_buffer(count * sizeof *want);
    for (size_t i = 0; i < count; i++) {
        zeros[i] = (int32_t)check_between(-128, 127);
        want[i] = exint_quantize(reals[i], scales[i], (exint_codes){zeros[i], -128, 127});
    }
    const exint_typed_kernels *kernels = exint_typed_kernels_for(t->isa);
    kernels->quantize_each(count, got, (const void *[]){reals, scales, zeros}, &(exint_codes){0, -128, 127});
    check_equal("codes", EXINT_INT32, want, got, count);
    int32_t shift = check_one_in(2) ? 128 : 0;
    uint8_t *want_bytes = check_buffer(count), *got_bytes = check_buffer(count);
    for (size_t i = 0; i < count; i++) want_bytes[i] = (uint8_t)(want[i] + shift);
    kernels->quantize_to_bytes(count, got_bytes, (const void *[]){reals, scales, zeros},
                               &(exint_codes){shift, -128, 127});
    check_equal("stored codes", EXINT_UINT8, want_bytes, got_bytes, count);
    float *numbers = check_buffer(count * sizeof *numbers);
    for (size_t i = 0; i < count; i++) numbers[i] = (float)((int64_t)codes[i] - any_zeros[i]) * scales[i];
    kernels->dequantize_each[EXINT_INT32](count, got, (const void *[]){codes, scales, any_zeros}, NULL);
    check_equal("numbers", EXINT_FLOAT32, numbers, got, count);
    exint_type type = t->index % 2 ? EXINT_UINT8 : EXINT_INT8;
    const void *bytes = awkward(type, count);
    for (size_t i = 0; i < count; i++) numbers[i] = exint_dequantize(check_get(type, bytes, i), scales[i], zeros[i]);
    kernels->dequantize_each[type](count, got, (const void *[]){bytes, scales, zeros}, NULL);
    check_equal("numbers of bytes", EXINT_FLOAT32, numbers, got, count);
}

static double widely(exint_function function, float a, float b) {
    switch (function) {
    case EXINT_FN_POW: return exint_pow(a, b);
    case EXINT_FN_TAN: return exint_sin(a) / exint_cos(a);
    case EXINT_FN_ASIN: return exint_asin(a);
    case EXINT_FN_ACOS: return exint_acos(a);
    case EXINT_FN_ATAN: return exint_atan(a);
    case EXINT_FN_SINH: return exint_sinh(a);
    case EXINT_FN_COSH: return exint_cosh(a);
    case EXINT_FN_ASINH: return exint_asinh(a);
    case EXINT_FN_ACOSH: return exint_acosh(a);
    case EXINT_FN_ATANH: return exint_atanh(a);
    case EXINT_FN_LOG1P: return exint_log1p(a);
    case EXINT_FN_EXPM1: return exint_expm1(a);
    default: return check_that(false, "function %d has a kernel but no reference", (int)function);
    }
}

CHECK(wide_functions, 60) {
    size_t count = check_size(0, 1000);
    const float *a = awkward(EXINT_FLOAT32, count), *b = awkward(EXINT_FLOAT32, count);
    float *want = check_buffer(count * sizeof *want), *got = check_buffer(count * sizeof *got);
    for (exint_function function = 0; function < EXINT_FN_COUNT; function++) {
        exint_row_fn *row = exint_wide_kernels_for(t->isa)->rows[function];
        if (!row) continue;
        for (size_t i = 0; i < count; i++) want[i] = (float)widely(function, a[i], b[i]), got[i] = a[i];
        row(count, got, (const void *[]){got, b}, NULL);
        check_same("function", (int)function, EXINT_FLOAT32, want, got, count);
    }
}
