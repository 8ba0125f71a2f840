/* Concat(a, b, c) -> Concat(Concat(a, b), c), where the graph has the inner one already, as DenseNet does. Its parts
 * are then converted once, and not again for each longer Concat. Exact: both write the same codes for them, which the
 * outer one only copies. */
#include "passes/passes.h"

static bool begins_with(const exint_node *concat, const exint_node *start) {
    if (start->op != EXINT_OP_CONCAT || start->input_count < 2 || start->input_count >= concat->input_count ||
        exint_int_attribute(start, "axis", 0) != exint_int_attribute(concat, "axis", 0) ||
        start->outputs->value->type != concat->outputs->value->type ||
        !exint_quant_equal(start->outputs->quant, concat->outputs->quant))
        return false;
    for (size_t i = 0; i < start->input_count; i++) {
        const exint_operand *a = &start->inputs[i], *b = &concat->inputs[i];
        if (a->value != b->value || !exint_quant_equal(a->quant, b->quant)) return false;
    }
    return true;
}

/* It goes backwards, so that earlier Concats still list all their parts. */
exint_status exint_extend_concat(exint_pass *pass, exint_node *node) {
    enum { FARTHEST = 32 }; /* keeps the pass linear */
    if (node->op != EXINT_OP_CONCAT) return EXINT_OK;
    const exint_quant *quant = node->outputs->quant;
    const exint_type type = node->outputs->value->type;
    if (type != EXINT_FLOAT32 && !exint_is_byte(type)) return EXINT_OK; /* a shape is left for fuse_sizes */
    if (quant && !(exint_is_uniform(quant) && exint_quant_keeps_codes(quant, quant))) return EXINT_OK;
    const exint_node *start = node->previous;
    for (int i = 0; start && !begins_with(node, start); i++) start = i < FARTHEST ? start->previous : NULL;
    if (!start) return EXINT_OK;

    const size_t spared = start->input_count - 1;
    exint_operand_set(&node->inputs[0], start->outputs->value, quant);
    for (size_t i = 1; i + spared < node->input_count; i++)
        exint_operand_set(&node->inputs[i], node->inputs[i + spared].value, node->inputs[i + spared].quant);
    return exint_node_resize(pass->graph, node, node->input_count - spared, pass->error);
}
