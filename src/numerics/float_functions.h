/* The functions of float32 that have vector kernels, and Pow, as scalars. */
#ifndef EXINT_NUMERICS_FLOAT_FUNCTIONS_H
#define EXINT_NUMERICS_FLOAT_FUNCTIONS_H

#include "numerics/erf.h"
#include "numerics/functions.h"
#include "numerics/log.h"
#include "numerics/pow.h"
#include "numerics/tanh.h"

#include <stdbool.h>

EXINT_NUMERIC float exint_floor(float x) { return rintf(x) - (rintf(x) > x ? 1.0F : 0.0F); }
EXINT_NUMERIC float exint_sigmoid(float x) { return 1 / (1 + exint_exp(-x)); }
EXINT_NUMERIC float exint_smaller(float a, float b) { return a < b || a != a ? a : b; }
EXINT_NUMERIC float exint_larger(float a, float b) { return a > b || a != a ? a : b; }

/* exp(x) - 1 for x <= 0, without the cancellation. */
EXINT_NUMERIC float exint_exp_less_one(float x) {
    float t = exint_tanh(x * 0.5F);
    return (t + t) / (1 - t);
}

/* The last term makes up for what rounding 1 + e lost. */
EXINT_NUMERIC float exint_softplus(float x) {
    float e = exint_exp(-fabsf(x)), sum = 1 + e;
    return (x < 0 ? 0 : x) + (exint_log(sum) + (e - (sum - 1)) / sum);
}

/* Whether exint_function_of computes that function. */
EXINT_NUMERIC bool exint_has_float_form(exint_function function) {
    if (function >= EXINT_FN_ABS && function <= EXINT_FN_THRESHOLDED_RELU) return function != EXINT_FN_NOT;
    return (function >= EXINT_FN_CLAMP && function <= EXINT_FN_POW) || function == EXINT_FN_MULTIPLY_ADD;
}

/* The operands are the function's inputs; a single input is followed by the coefficients alpha and beta. */
EXINT_NUMERIC float exint_function_of(exint_function function, float a, float b, float c) {
    switch (function) {
    case EXINT_FN_ABS: return fabsf(a);
    case EXINT_FN_NEG: return -a;
    case EXINT_FN_SIGN: return a != a ? a : (float)((a > 0) - (a < 0));
    case EXINT_FN_IDENTITY: return a;
    case EXINT_FN_CEIL: return -exint_floor(-a);
    case EXINT_FN_FLOOR: return exint_floor(a);
    case EXINT_FN_ROUND: return rintf(a);
    case EXINT_FN_RECIPROCAL: return 1 / a;
    case EXINT_FN_SQRT: return sqrtf(a);
    case EXINT_FN_EXP: return exint_exp(a);
    case EXINT_FN_SIGMOID: return exint_sigmoid(a);
    case EXINT_FN_TANH: return exint_tanh(a);
    case EXINT_FN_LEAKY_RELU:
    case EXINT_FN_PRELU: return a < 0 ? a * b : a;
    case EXINT_FN_HARD_SIGMOID: return exint_clamp(a * b + c, 0, 1);
    case EXINT_FN_HARD_SWISH: return a * exint_clamp(a * (1.0F / 6) + 0.5F, 0, 1);
    case EXINT_FN_LOG: return exint_log(a);
    case EXINT_FN_ERF: return exint_erf(a);
    case EXINT_FN_ELU: return c * (a < 0 ? b * exint_exp_less_one(a) : a);
    case EXINT_FN_CELU: return a < 0 ? b * exint_exp_less_one(a / b) : a;
    case EXINT_FN_SOFTPLUS: return exint_softplus(a);
    case EXINT_FN_SOFTSIGN: return a / (1 + fabsf(a));
    case EXINT_FN_MISH: return a * exint_tanh(exint_softplus(a));
    case EXINT_FN_SWISH: return a * exint_sigmoid(a * b);
    case EXINT_FN_THRESHOLDED_RELU: return a > b ? a : 0;
    case EXINT_FN_CLAMP: return exint_clamp(a, b, c);
    case EXINT_FN_ADD: return a + b;
    case EXINT_FN_SUB: return a - b;
    case EXINT_FN_MUL: return a * b;
    case EXINT_FN_DIV: return a / b;
    case EXINT_FN_MIN: return exint_smaller(a, b);
    case EXINT_FN_MAX: return exint_larger(a, b);
    case EXINT_FN_POW: return (float)exint_pow(a, b);
    case EXINT_FN_MULTIPLY_ADD: return fmaf(a, b, c);
    default: return NAN;
    }
}

#endif
