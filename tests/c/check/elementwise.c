/* Functions of floats, and Softmax. */
#include "kernels/elementwise.h"
#include "check.h"
#include "kernels/along.h"
#include "numerics/erf.h"
#include "numerics/half.h"
#include "numerics/log.h"
#include "numerics/sine.h"
#include "numerics/tanh.h"

static float *awkward_floats(size_t count) {
    static const float specials[] = {NAN,  INFINITY, -INFINITY, 0,     -0.0F, 1e-44F,
                                     0.5F, -2.5F,    -0.25F,    3e38F, 65520, 3e-8F};
    float *x = check_buffer(count * sizeof *x);
    for (size_t i = 0; i < count; i++) {
        x[i] = check_one_in(2) ? check_real(-4, 4) : check_real(-120, 120);
        if (check_one_in(8)) x[i] = specials[check_size(0, EXINT_COUNT(specials) - 1)];
    }
    return x;
}

static float exp_less_one(float x) { return 2 * exint_tanh(x / 2) / (1 - exint_tanh(x / 2)); }

static float softplus(float x) {
    float e = exint_exp(-fabsf(x));
    return (x < 0 ? 0 : x) + (exint_log(1 + e) + (e - (1 + e - 1)) / (1 + e));
}

static float plainly(exint_function function, float a, float b, exint_coefficients c) {
    switch (function) {
    case EXINT_FN_ABS: return fabsf(a);
    case EXINT_FN_NEG: return -a;
    case EXINT_FN_SIGN: return isnan(a) ? a : (float)((a > 0) - (a < 0));
    case EXINT_FN_IDENTITY: return a;
    case EXINT_FN_CEIL: return ceilf(a);
    case EXINT_FN_FLOOR: return floorf(a);
    case EXINT_FN_ROUND: return rintf(a);
    case EXINT_FN_RECIPROCAL: return 1 / a;
    case EXINT_FN_SQRT: return sqrtf(a);
    case EXINT_FN_EXP: return exint_exp(a);
    case EXINT_FN_SIGMOID: return 1 / (1 + exint_exp(-a));
    case EXINT_FN_TANH: return exint_tanh(a);
    case EXINT_FN_LEAKY_RELU: return a < 0 ? a * c.alpha : a;
    case EXINT_FN_HARD_SIGMOID: return exint_clamp(a * c.alpha + c.beta, 0, 1);
    case EXINT_FN_HARD_SWISH: return a * exint_clamp(a * (1.0F / 6) + 0.5F, 0, 1);
    case EXINT_FN_LOG: return exint_log(a);
    case EXINT_FN_ERF: return exint_erf(a);
    case EXINT_FN_ELU: return c.beta * (a < 0 ? c.alpha * exp_less_one(a) : a);
    case EXINT_FN_CELU: return a < 0 ? c.alpha * exp_less_one(a / c.alpha) : a;
    case EXINT_FN_SOFTPLUS: return softplus(a);
    case EXINT_FN_SOFTSIGN: return a / (1 + fabsf(a));
    case EXINT_FN_MISH: return a * exint_tanh(softplus(a));
    case EXINT_FN_SWISH: return a * (1 / (1 + exint_exp(-a * c.alpha)));
    case EXINT_FN_THRESHOLDED_RELU: return a > c.alpha ? a : 0;
    case EXINT_FN_SIN: return (float)exint_sin(a);
    case EXINT_FN_COS: return (float)exint_cos(a);
    case EXINT_FN_MULTIPLY_ADD: return fmaf(a, b, a);
    case EXINT_FN_CLAMP: return exint_clamp(a, c.alpha, c.beta);
    case EXINT_FN_ADD: return a + b;
    case EXINT_FN_SUB: return a - b;
    case EXINT_FN_MUL: return a * b;
    case EXINT_FN_DIV: return a / b;
    case EXINT_FN_MIN: return isnan(a) || a < b ? a : b;
    case EXINT_FN_MAX: return isnan(a) || a > b ? a : b;
    case EXINT_FN_PRELU: return a < 0 ? a * b : a;
    default: return (float)check_that(false, "function %d has a kernel but no reference", (int)function);
    }
}

CHECK(float_functions, 100) {
    size_t count = t->index;
    const float *a = awkward_floats(count), *b = awkward_floats(count);
    float *want = check_buffer(count * sizeof *want), *got = check_buffer(count * sizeof *got);
    exint_coefficients coefficients = {check_real(-1, 1), check_real(-1, 1), check_precision()};
    for (exint_function function = 0; function < EXINT_FN_COUNT; function++) {
        exint_row_fn *row = exint_elementwise_kernels_for(t->isa)->rows[function];
        if (!row) continue;
        for (size_t i = 0; i < count; i++)
            want[i] = exint_round_to(coefficients.precision, plainly(function, a[i], b[i], coefficients));
        row(count, got, (const void *[]){a, b, a}, &coefficients);
        check_equal("results", EXINT_FLOAT32, want, got, count);
    }
}

CHECK(softmax, 100) {
    size_t count = t->index + 1;
    const float *x = check_one_in(4) ? awkward_floats(count) : check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0);
    float *want = check_buffer(count * sizeof *want), *got = check_buffer(count * sizeof *got);
    float most = -INFINITY, sums[16] = {0};
    for (size_t i = 0; i < count; i++) most = x[i] > most ? x[i] : most;
    for (size_t i = 0; i < count; i++) sums[i % 16] += want[i] = exint_exp(x[i] - most);
    for (size_t half = 8; half; half /= 2)
        for (size_t i = 0; i < half; i++) sums[i] += sums[i + half];
    for (size_t i = 0; i < count; i++) want[i] /= sums[0];
    exint_along_kernels_for(t->isa)->softmax(1, count, count, x, got);
    check_equal("probabilities", EXINT_FLOAT32, want, got, count);
}
