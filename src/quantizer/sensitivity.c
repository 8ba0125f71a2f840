/* Two kinds of matrix cost a transformer several times more for each rounded weight than the others do. Nothing
 * averages out the errors of its head. And attention's values are small beside the input that they are made from, whose
 * few large channels their weights have learnt to ignore. */
#include "quantizer/matrices.h"

enum { LONGEST_PATH = 12 };

/* The use that takes a value's elements, if there is just one. */
static const exint_operand *sole_use(const exint_value *value) {
    const exint_operand *sole = NULL;
    for (const exint_operand *use = value->uses; use; use = use->next_use) {
        if (exint_only_measures(use)) continue;
        if (sole) return NULL;
        sole = use;
    }
    return sole;
}

static bool has_other_floats(const exint_operand *use) {
    const exint_node *node = use->node;
    for (const exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++)
        if (input != use && input->value && !input->value->constant && exint_is_float(input->value->type)) return true;
    return false;
}

bool exint_makes_output(const exint_node *product) {
    const exint_value *value = product->outputs->value;
    for (int step = 0; step < LONGEST_PATH; step++) {
        const exint_operand *use = sole_use(value);
        if (!use) return false;
        const exint_node *node = use->node;
        if (!node) return true;
        if (node->op == EXINT_OP_IF && use != node->inputs) {
            value = node->outputs[(size_t)(use - node->inputs - 1) % node->output_count].value;
            continue;
        }
        if (exint_op_is(node->op, EXINT_TRAIT_PRODUCT) || has_other_floats(use)) return false;
        value = node->outputs->value;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than `depth` */
static bool follows_softmax(const exint_value *value, int depth) {
    const exint_node *node = value && value->source ? value->source->node : NULL;
    if (!node || !depth || exint_op_is(node->op, EXINT_TRAIT_PRODUCT)) return false;
    bool follows = node->op == EXINT_OP_SOFTMAX;
    for (size_t i = 0; i < exint_min(node->input_count, 3); i++)
        follows |= follows_softmax(node->inputs[i].value, depth - 1);
    return follows;
}

static bool takes_values(const exint_operand *use) {
    const exint_node *node = use->node;
    if (node->op == EXINT_OP_ATTENTION || node->op == EXINT_OP_MULTI_HEAD_ATTENTION) return use == &node->inputs[2];
    return node->op == EXINT_OP_MATMUL && use == &node->inputs[1] && follows_softmax(node->inputs->value, 4);
}

/* A part of a matrix that also makes queries and keys is not worth the whole. */
static bool passes_whole(const exint_operand *use) {
    exint_op op = use->node->op;
    if (op == EXINT_OP_CONCAT) return true;
    if (op == EXINT_OP_ADD) return !has_other_floats(use);
    return exint_op_is(op, EXINT_TRAIT_MOVES) && op != EXINT_OP_SPLIT && op != EXINT_OP_SLICE &&
           op != EXINT_OP_GATHER && op != EXINT_OP_PIECE;
}

/* NOLINTNEXTLINE(misc-no-recursion): `visits` counts down */
static bool becomes_values(const exint_value *value, int *visits) {
    for (const exint_operand *use = value->uses; use && (*visits)-- > 0; use = use->next_use)
        if (use->node &&
            (takes_values(use) || (passes_whole(use) && becomes_values(use->node->outputs->value, visits))))
            return true;
    return false;
}

bool exint_makes_values(const exint_node *product) {
    return becomes_values(product->outputs->value, &(int){8 * LONGEST_PATH});
}
