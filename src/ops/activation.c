/* Matching goes backwards from the formula's Q, along the operands that lead to the product's result. */
#include "ops/activation.h"

#include "ops/formula.h"

typedef struct {
    const exint_tail *tail;
    const exint_formula *formula;
    const exint_term_operand *at;
    size_t terms_left;
} matching;

static bool is_input(const exint_term_operand *operand) {
    return operand->term == EXINT_NO_TERM && operand->place != EXINT_NO_PLACE;
}

/* NULL unless the operand is the result of a term. */
static const exint_term *term_of(const matching *m, const exint_term_operand *operand) {
    return operand->term == EXINT_NO_TERM ? NULL : &m->formula->terms[operand->term];
}

/* The term that has been reached, if it applies that function and no rounding. */
static const exint_term *reached(const matching *m, exint_function function) {
    const exint_term *term = term_of(m, m->at);
    return term && term->function == function && !term->coefficients.precision ? term : NULL;
}

static void pass_to(matching *m, const exint_term_operand *operand) {
    m->at = operand;
    m->terms_left--;
}

/* Whether an operand is one number, or one of four bytes for each channel. */
static bool read_channels(const matching *m, const exint_term_operand *operand, exint_channel_numbers *numbers) {
    const exint_loop_axis *axes = m->tail->loop.axes;
    const size_t i = (size_t)operand->place + 1;
    if (operand->term != EXINT_NO_TERM) return false;
    if (is_input(operand) && (!m->tail->data[i] || axes[0].strides[i] || axes[1].strides[i] != sizeof(float)))
        return false;
    *numbers = (exint_channel_numbers){is_input(operand) ? (const float *)m->tail->data[i] : NULL, operand->number};
    return true;
}

static void match_residual(matching *m, exint_tail_activation *found) {
    const exint_term *add = reached(m, EXINT_FN_ADD);
    const exint_loop_axis *axes = m->tail->loop.axes;
    for (size_t side = 0; add && side < 2 && !found->residual; side++) {
        const exint_term *dq = term_of(m, &add->operands[side]);
        if (!dq || dq->kind != EXINT_TERM_DEQUANTIZE || dq->count > 2 || dq->flip) continue;
        const size_t i = (size_t)dq->operands[0].place + 1;
        if (dq->operands[1].place != EXINT_NO_PLACE || axes[0].strides[i] < 0 || axes[1].strides[i] != 1) continue;
        found->residual = (const uint8_t *)m->tail->data[i];
        found->residual_pitch = (size_t)axes[0].strides[i];
        found->activation.residual_scale = dq->operands[1].number;
        found->activation.residual_zero = dq->codes.zero;
        m->terms_left--;
        pass_to(m, &add->operands[!side]);
    }
}

static void match_gains(matching *m, exint_activation *a) {
    const exint_term *mul = reached(m, EXINT_FN_MUL);
    a->gains.number = 1;
    if (mul && read_channels(m, &mul->operands[1], &a->gains))
        pass_to(m, &mul->operands[0]);
    else if (mul && read_channels(m, &mul->operands[0], &a->gains))
        pass_to(m, &mul->operands[1]);
}

static void match_function(matching *m, exint_activation *a) {
    const exint_term *term = term_of(m, m->at);
    a->function = EXINT_FN_IDENTITY;
    if (reached(m, EXINT_FN_HARD_SWISH) || (reached(m, EXINT_FN_SWISH) && term->coefficients.alpha == 1))
        a->function = term->function;
    else if (reached(m, EXINT_FN_LEAKY_RELU))
        a->function = EXINT_FN_PRELU, a->slopes.number = term->coefficients.alpha;
    else if (reached(m, EXINT_FN_PRELU) && read_channels(m, &term->operands[1], &a->slopes))
        a->function = EXINT_FN_PRELU;
    if (a->function != EXINT_FN_IDENTITY) pass_to(m, term->operands);
}

bool exint_match_activation(exint_isa isa, const exint_tail *tail, exint_tail_activation *found) {
    if (!tail->narrows || tail->row != exint_formula_row) return false;
    const exint_formula *formula = tail->params;
    const exint_term *q = &formula->terms[formula->count - 1];
    assert(q->kind == EXINT_TERM_QUANTIZE);
    matching m = {.tail = tail, .formula = formula, .at = q->operands, .terms_left = formula->count - 1};
    *found = (exint_tail_activation){.kernels = exint_activation_kernels_for(isa), .activation.codes = q->codes};
    exint_channel_numbers zeros = {0};
    if (!read_channels(&m, &q->operands[1], &found->activation.scales)) return false;
    if (q->count > 2 && !read_channels(&m, &q->operands[2], &zeros)) return false;
    found->activation.zeros = (const int32_t *)(const void *)zeros.array;
    match_residual(&m, found);
    match_gains(&m, &found->activation);
    match_function(&m, &found->activation);
    return m.terms_left == 0 && is_input(m.at) && !tail->data[m.at->place + 1];
}
