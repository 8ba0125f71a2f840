/* A row's scale comes with each run, but its zero point is fixed: MatMulInteger has only one in ONNX Runtime. So it is
 * chosen from what the graph says of a tensor's sign. A wrong guess of LEANING costs precision, but clips nothing. */
#include "passes/match.h"
#include "quantizer/rewriter.h"

enum {
    NEVER_NEGATIVE = 0,
    LEANING = 32, /* GELU and its kin, which dip a little below 0 */
    CENTRED = 128,
    MOST_VISITS = 64
};

static bool is_at_least_zero(const exint_operand *use) {
    float number;
    return use && exint_is_number(use, &number) && number >= 0;
}

static const exint_value *before_factors(const exint_value *value) {
    while (value->source && value->source->node->op == EXINT_OP_MUL) {
        const exint_operand *inputs = value->source->node->inputs;
        if (!is_at_least_zero(&inputs[0]) && !is_at_least_zero(&inputs[1])) break;
        value = inputs[is_at_least_zero(inputs)].value;
    }
    return value;
}

/* Whether `gate` is SiLU's sigmoid of x, or GELU's 1 + erf or 1 + tanh. */
static bool is_gate_of(const exint_value *gate, const exint_value *x) {
    const exint_node *node = gate->source ? gate->source->node : NULL;
    if (node && (node->op == EXINT_OP_SIGMOID || node->op == EXINT_OP_HARD_SIGMOID))
        return before_factors(node->inputs->value) == x;
    for (size_t side = 0; node && node->op == EXINT_OP_ADD && side < 2; side++) {
        const exint_operand *curve = &node->inputs[side];
        const exint_node *inner = exint_writer(curve, EXINT_OP_ERF);
        if (!inner) inner = exint_writer(curve, EXINT_OP_TANH);
        if (inner && is_at_least_zero(&node->inputs[1 - side]))
            return x->use_count > 1; /* x also leads to the curve, unless this is a gated unit */
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): `visits` counts down */
static int32_t zero_for(const exint_value *value, int *visits) {
    value = before_factors(value);
    const exint_node *node = value->source ? value->source->node : NULL;
    if (!node || (*visits)-- <= 0) return CENTRED;
    size_t passed = exint_op_is(node->op, EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS); /* how many inputs it takes after */
    switch (node->op) {
    case EXINT_OP_RELU:
    case EXINT_OP_SIGMOID:
    case EXINT_OP_HARD_SIGMOID:
    case EXINT_OP_SOFTMAX: return NEVER_NEGATIVE;
    case EXINT_OP_CLIP:
        return is_at_least_zero(exint_input(node, 1)) && (!exint_input(node, 2) || is_at_least_zero(&node->inputs[2]))
                   ? NEVER_NEGATIVE
                   : CENTRED;
    case EXINT_OP_GELU:
    case EXINT_OP_SWISH:
    case EXINT_OP_HARD_SWISH:
    case EXINT_OP_MISH: return LEANING;
    case EXINT_OP_MUL: {
        const exint_value *a = before_factors(node->inputs[0].value), *b = before_factors(node->inputs[1].value);
        if (is_gate_of(a, b) || is_gate_of(b, a)) return LEANING;
        int32_t left = zero_for(a, visits), right = zero_for(b, visits);
        return left == NEVER_NEGATIVE ? right : right == NEVER_NEGATIVE ? left : CENTRED;
    }
    case EXINT_OP_AVERAGE_POOL:
    case EXINT_OP_GLOBAL_AVERAGE_POOL: passed = 1; break;
    case EXINT_OP_CONCAT: passed = node->input_count; break;
    default: break;
    }
    int32_t zero = passed ? NEVER_NEGATIVE : CENTRED;
    for (size_t i = 0; i < passed; i++) {
        int32_t own = zero_for(node->inputs[i].value, visits);
        if (own > zero) zero = own;
    }
    return zero;
}

int32_t exint_zero_for_rows(const exint_value *value) { return zero_for(value, &(int){MOST_VISITS}); }
