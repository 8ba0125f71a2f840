/* Functions of floats, and Softmax. */
#include "kernels/elementwise.h"
#include "cases.h"
#include "kernels/along.h"
#include "numerics/erf.h"
#include "numerics/half.h"
#include "numerics/log.h"
#include "numerics/sine.h"
#include "numerics/tanh.h"
#include "ops/formula.h"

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
    size_t count = check_one_in(4) ? 128 + 3 * t->index : t->index;
    const float *a = awkward_floats(count), *b = awkward_floats(count);
    float *want = check_buffer(count * sizeof *want), *got = check_buffer(count * sizeof *got);
    exint_coefficients coefficients = {check_real(-1, 1), check_real(-1, 1), check_precision()};
    if (check_one_in(4)) coefficients.alpha = 1; /* with which Swish is SiLU */
    for (exint_function function = 0; function < EXINT_FN_COUNT; function++) {
        exint_row_fn *row = exint_elementwise_kernels_for(t->isa)->rows[function];
        if (!row) continue;
        for (size_t i = 0; i < count; i++)
            want[i] = exint_round_to(coefficients.precision, plainly(function, a[i], b[i], coefficients));
        row(count, got, (const void *[]){a, b, a}, &coefficients);
        check_equal("results", EXINT_FLOAT32, want, got, count);
    }
}

static exint_term random_term(const check *t, size_t earlier_terms) {
    exint_term term = {.coefficients = {check_real(-1, 1), check_real(-1, 1), check_precision()}};
    bool chains = !check_one_in(5);
    while (!term.row || exint_can_chain(&term) != chains || term.function == EXINT_FN_MULTIPLY_ADD) {
        term.function = (exint_function)check_size(0, EXINT_FN_COUNT - 1);
        term.row = exint_elementwise_kernels_for(t->isa)->rows[term.function];
    }
    term.count = term.function >= EXINT_FN_ADD ? 2 : 1;
    for (exint_term_operand *operand = term.operands; operand < term.operands + term.count; operand++) {
        *operand = (exint_term_operand){(int8_t)check_between(EXINT_NO_PLACE, 1), check_real(-3, 3), EXINT_NO_TERM};
        if (earlier_terms == 0 || check_one_in(3)) continue;
        size_t source = check_one_in(3) ? check_size(0, earlier_terms - 1) : earlier_terms - 1;
        *operand = (exint_term_operand){.term = (int8_t)source};
    }
    return term;
}

static float evaluate_plainly(const exint_formula *formula, const float *const *inputs, size_t at) {
    float results[EXINT_FORMULA_TERMS], last = 0;
    for (size_t i = 0; i < formula->count; i++) {
        const exint_term *term = &formula->terms[i];
        float x[2] = {0};
        for (size_t j = 0; j < term->count; j++) {
            const exint_term_operand o = term->operands[j];
            x[j] = o.place == EXINT_NO_PLACE ? o.number
                   : o.term == EXINT_NO_TERM ? inputs[o.place][at]
                                             : results[o.term];
        }
        last = results[i] =
            exint_round_to(term->coefficients.precision, plainly(term->function, x[0], x[1], term->coefficients));
    }
    return last;
}

/* In place, on the first of two inputs. */
CHECK(formulas, 300) {
    size_t count = check_one_in(10) ? check_size(EXINT_CHUNK, 1200) : t->index;
    float *x = awkward_floats(count), *want = check_buffer(count * sizeof *want);
    const float *inputs[] = {x, awkward_floats(count)};
    exint_formula given = {.kernels = exint_formula_kernels_for(t->isa), .inputs = 2}, complete;
    do {
        given.count = check_size(1, EXINT_FORMULA_TERMS);
        for (size_t i = 0; i < given.count; i++) given.terms[i] = random_term(t, i);
        complete = given;
    } while (!exint_complete_formula(&complete));
    for (size_t i = 0; i < count; i++) want[i] = evaluate_plainly(&given, inputs, i);
    exint_formula_row(count, x, (const void *[]){inputs[0], inputs[1]}, &complete);
    check_equal("results", EXINT_FLOAT32, want, x, count);
}

/* Q(fma(DQ(a), factors, offsets)), where each conversion has one scale and zero point, or an array of either. */
CHECK(formulas_on_codes, 300) {
    enum { CODES, FACTORS, OFFSETS, SCALES, ZEROS };
    size_t count = check_one_in(10) ? check_size(EXINT_CHUNK, 1200) : t->index;
    const exint_type type = check_one_in(2) ? EXINT_INT8 : EXINT_UINT8;
    const void *a = check_filled(type, count, random_fill(), 0);
    const float *factors = awkward_floats(count), *offsets = awkward_reals(count, 0.25F, 300);
    float *scales = check_buffer(count * sizeof *scales);
    int32_t *zeros = check_buffer(count * sizeof *zeros);
    for (size_t i = 0; i < count; i++) scales[i] = check_real(0.01F, 2), zeros[i] = (int32_t)check_between(-100, 100);

    exint_formula formula = {.kernels = exint_formula_kernels_for(t->isa), .inputs = 5, .count = 3};
    exint_term *from = &formula.terms[0], *to = &formula.terms[2];
    for (exint_term *term = from; term <= to; term += 2) {
        *term = (exint_term){.codes = random_codes(EXINT_UINT8), .count = check_size(2, 3)};
        term->operands[1] = (exint_term_operand){check_one_in(2) ? SCALES : EXINT_NO_PLACE, 0.25F, EXINT_NO_TERM};
        term->operands[2] = (exint_term_operand){.place = ZEROS, .term = EXINT_NO_TERM};
        if (term->count == 3) term->codes.zero = (int32_t)check_between(100, 155);
    }
    from->kind = EXINT_TERM_DEQUANTIZE, from->operands[0].term = EXINT_NO_TERM,
    from->flip = type == EXINT_INT8 ? 128 : 0;
    to->kind = EXINT_TERM_QUANTIZE, to->operands[0].term = 1;
    formula.terms[1] =
        (exint_term){.function = EXINT_FN_MULTIPLY_ADD,
                     .count = 3,
                     .operands = {{.term = 0}, {FACTORS, 0, EXINT_NO_TERM}, {OFFSETS, 0, EXINT_NO_TERM}}};

    uint8_t *want = check_buffer(count), *got = check_buffer(count);
    for (size_t i = 0; i < count; i++) {
        float real =
            exint_dequantize(check_get(type, a, i) + from->flip, from->operands[1].place == SCALES ? scales[i] : 0.25F,
                             from->codes.zero + (from->count == 3 ? zeros[i] : 0));
        exint_codes codes = to->codes;
        if (to->count == 3) codes.zero += zeros[i];
        want[i] = (uint8_t)exint_quantize(fmaf(real, factors[i], offsets[i]),
                                          to->operands[1].place == SCALES ? scales[i] : 0.25F, codes);
    }
    if (!check_that(exint_complete_formula(&formula), "three terms need few temporaries")) return;
    exint_formula_row(count, got, (const void *[]){a, factors, offsets, scales, zeros}, &formula);
    check_equal("codes", EXINT_UINT8, want, got, count);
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
