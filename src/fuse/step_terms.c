#include "fuse/step_terms.h"

#include <string.h>

static exint_term_operand input(size_t slot) {
    return (exint_term_operand){.place = (int8_t)slot, .term = EXINT_NO_TERM};
}

static exint_term_operand result_of(size_t term) { return (exint_term_operand){.term = (int8_t)term}; }

static exint_term conversion(exint_term_kind kind, exint_type type, exint_term_operand numbers, exint_codes codes) {
    const uint8_t flip = type == EXINT_INT8 ? 0x80 : 0;
    codes.zero += flip;
    return (exint_term){.kind = kind, .codes = codes, .flip = flip, .count = 2, .operands = {numbers}};
}

static exint_term with_one_scale(exint_term_kind kind, exint_term_operand numbers, const exint_coding *coding) {
    exint_term term = conversion(kind, coding->type, numbers, coding->codes);
    term.operands[1] = (exint_term_operand){.place = EXINT_NO_PLACE, .number = coding->scale, .term = EXINT_NO_TERM};
    return term;
}

static bool is_one_zero(const exint_view *zeros) {
    if (!exint_is_known(zeros) || !exint_view_is_packed(zeros, exint_row_major())) return false;
    const int32_t *numbers = exint_view_data(zeros);
    return memcmp(numbers, numbers + 1, (exint_view_count(zeros) - 1) * sizeof *numbers) == 0;
}

/* For a step whose inputs are the numbers, their scales and their zero points. */
static exint_term with_scales(exint_term_kind kind, exint_type type, exint_codes codes, const exint_view *zeros) {
    exint_term term = conversion(kind, type, input(0), codes);
    term.operands[1] = input(1);
    if (is_one_zero(zeros))
        term.codes.zero += *(const int32_t *)exint_view_data(zeros);
    else
        term.operands[term.count++] = input(2);
    return term;
}

static size_t spell_function(const exint_step *step, exint_term *term) {
    const exint_each_step *params = step->params;
    *term = (exint_term){.function = params->each.function,
                         .coefficients = params->each.coefficients,
                         .row = params->row,
                         .count = step->in_count};
    for (size_t i = 0; i < step->in_count; i++) {
        if (step->in[i].form.type != EXINT_FLOAT32) return 0;
        term->operands[i] = input(i);
    }
    return step->out->form.type == EXINT_FLOAT32;
}

static size_t spell_coded_function(const exint_each *each, exint_term *terms) {
    const exint_coded_function *coded = &each->coded;
    const bool has_floats = coded->b.type == EXINT_FLOAT32;
    if (!exint_is_byte(coded->a.type) || !(has_floats || exint_is_byte(coded->b.type)) || coded->y.type != EXINT_UINT8)
        return 0;
    size_t a = 0;
    if (!has_floats) terms[a++] = with_one_scale(EXINT_TERM_DEQUANTIZE, input(1), &coded->b);
    terms[a] = with_one_scale(EXINT_TERM_DEQUANTIZE, input(0), &coded->a);
    terms[a + 1] = (exint_term){.function = each->function,
                                .row = coded->function,
                                .count = 2,
                                .operands = {result_of(a), has_floats ? input(1) : result_of(0)}};
    terms[a + 2] = with_one_scale(EXINT_TERM_QUANTIZE, result_of(a + 1), &coded->y);
    return a + 3;
}

size_t exint_spell_step(const exint_step *step, exint_term terms[EXINT_FORMULA_TERMS]) {
    if (!exint_step_is(step, EXINT_STEP_EACH)) return 0;
    const exint_each *each = &((const exint_each_step *)step->params)->each;
    const exint_type from = step->in->form.type, to = step->out->form.type;
    switch (each->operation) {
    case EXINT_EACH_FUNCTION: return spell_function(step, terms);
    case EXINT_EACH_CODED_FUNCTION: return spell_coded_function(each, terms);
    case EXINT_EACH_FORMULA:
        memcpy(terms, each->formula->terms, each->formula->count * sizeof *terms);
        return each->formula->count;
    case EXINT_EACH_DEQUANTIZE:
        *terms = with_one_scale(EXINT_TERM_DEQUANTIZE, input(0), &each->coding);
        return exint_is_byte(from);
    case EXINT_EACH_QUANTIZE:
        *terms = with_one_scale(EXINT_TERM_QUANTIZE, input(0), &each->coding);
        return to == EXINT_UINT8;
    case EXINT_EACH_DEQUANTIZE_BY:
        if (!exint_is_byte(from)) return 0;
        *terms = with_scales(EXINT_TERM_DEQUANTIZE, from, (exint_codes){0}, &step->in[2]);
        return 1;
    case EXINT_EACH_QUANTIZE_BY: {
        if (to != EXINT_UINT8) return 0;
        const int32_t shift = each->bounds.zero;
        const exint_codes stored = {.zero = shift, .low = each->bounds.low + shift, .high = each->bounds.high + shift};
        *terms = with_scales(EXINT_TERM_QUANTIZE, to, stored, &step->in[2]);
        return 1;
    }
    default: return 0;
    }
}

bool exint_step_dequantizes(const exint_step *step) {
    return exint_step_applies(step, EXINT_EACH_DEQUANTIZE) || exint_step_applies(step, EXINT_EACH_DEQUANTIZE_BY);
}

static bool is_same_operand(const exint_term_operand *a, const exint_term_operand *b) {
    return a->term == b->term && (a->term != EXINT_NO_TERM || (a->place == b->place && a->place != EXINT_NO_PLACE));
}

/* Whether term t is a Sigmoid that only the next reads, to multiply it by its own operand. */
static bool begins_swish(const exint_formula *formula, int t) {
    const exint_term *sigmoid = &formula->terms[t], *product = sigmoid + 1;
    if (sigmoid->function != EXINT_FN_SIGMOID || sigmoid->coefficients.precision || product->function != EXINT_FN_MUL)
        return false;
    size_t readings = 0, side = product->operands[1].term == t;
    for (const exint_term *term = product; term < formula->terms + formula->count; term++)
        for (size_t i = 0; i < term->count; i++) readings += term->operands[i].term == t;
    return readings == 1 && product->operands[side].term == t &&
           is_same_operand(&product->operands[!side], sigmoid->operands);
}

void exint_gather_swishes(const exint_context *context, exint_formula *formula) {
    for (int t = 0; t + 1 < (int)formula->count; t++) {
        if (!begins_swish(formula, t)) continue;
        exint_term *swish = &formula->terms[t];
        swish->function = EXINT_FN_SWISH;
        swish->coefficients = (exint_coefficients){.alpha = 1, .precision = swish[1].coefficients.precision};
        swish->row = exint_function_row(context, EXINT_FN_SWISH, EXINT_FLOAT32);
        formula->count--;
        for (exint_term *term = swish + 1; term < formula->terms + formula->count; term++) {
            *term = term[1];
            for (size_t i = 0; i < term->count; i++) term->operands[i].term -= term->operands[i].term > t;
        }
    }
}
