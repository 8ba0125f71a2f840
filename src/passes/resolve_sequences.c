/* Exporters write split, unbind, cat and stack with sequences whose tensors the graph itself names. Their readers take
 * those tensors directly, so the graph needs no further stage for them, and other passes see through. */
#include "passes/match.h"

static exint_status take_piece(exint_pass *pass, exint_node *node, const exint_node *split) {
    const exint_operand *inputs[] = {split->inputs, exint_input(split, 1), &node->inputs[1]};
    for (const exint_attribute *attribute = split->attributes; attribute; attribute = attribute->next)
        EXINT_TRY(exint_attribute_set(&pass->graph->arena, node, *attribute, pass->error));
    return exint_node_become(pass, node, EXINT_OP_PIECE, inputs, 3);
}

/* A position that lies outside is left for the run to report. */
static void take_item(exint_pass *pass, exint_node *node, const exint_node *construct) {
    const exint_constant *given = exint_constant_input(node, 1);
    if (!given || exint_shape_count(&given->shape) != 1) return;
    int64_t position = exint_integer_at(given->type, given->data, 0), count = (int64_t)construct->input_count;
    if (position < -count || position >= count) return;
    const exint_operand *item = &construct->inputs[position < 0 ? position + count : position];
    if (item->quant || node->outputs->quant) return;
    exint_replace_uses(node->outputs->value, item->value);
    exint_node_remove(pass->graph, node, NULL);
}

static bool is_append(const exint_node *node) {
    return node && node->op == EXINT_OP_SEQUENCE_INSERT && !exint_input(node, 2);
}

static exint_node *sole_append(const exint_operand *use) {
    exint_node *insert = exint_sole_writer_of(use, EXINT_OP_SEQUENCE_INSERT);
    return is_append(insert) ? insert : NULL;
}

/* The last of a chain of appends constructs the whole sequence. */
static exint_status join_appends(exint_pass *pass, exint_node *node) {
    const exint_value *result = node->outputs->value;
    if (!is_append(node) || (result->use_count == 1 && is_append(result->uses->node))) return EXINT_OK;
    const exint_node *first = node;
    size_t appended = 1;
    for (; sole_append(first->inputs); appended++) first = sole_append(first->inputs);
    const exint_node *start = exint_sole_writer_of(first->inputs, EXINT_OP_SEQUENCE_CONSTRUCT);
    if (!start) start = exint_writer(first->inputs, EXINT_OP_SEQUENCE_EMPTY);
    if (!start) return EXINT_OK;
    exint_node *whole;
    size_t count = start->input_count + appended;
    EXINT_TRY(
        exint_node_create(pass->graph, EXINT_OP_SEQUENCE_CONSTRUCT, node->name, count, 1, node, &whole, pass->error));
    for (const exint_node *append = node; append; append = sole_append(append->inputs))
        exint_operand_set(&whole->inputs[--count], append->inputs[1].value, append->inputs[1].quant);
    for (size_t i = 0; i < count; i++)
        exint_operand_set(&whole->inputs[i], start->inputs[i].value, start->inputs[i].quant);
    exint_output_set(whole, 0, node->outputs->value, NULL);
    exint_node_remove(pass->graph, node, NULL);
    return EXINT_OK;
}

static exint_status add_axis(exint_pass *pass, exint_node *before, exint_value *axis, exint_operand *item) {
    exint_node *unsqueeze;
    EXINT_TRY(exint_node_create(pass->graph, EXINT_OP_UNSQUEEZE, before->name, 2, 1, before, &unsqueeze, pass->error));
    exint_operand_set(&unsqueeze->inputs[0], item->value, item->quant);
    exint_operand_set(&unsqueeze->inputs[1], axis, NULL);
    EXINT_TRY(exint_value_create(pass->graph, before->name, exint_operand_type(item), &item->value, pass->error));
    exint_output_set(unsqueeze, 0, item->value, NULL);
    item->quant = NULL;
    return EXINT_OK;
}

static exint_status concatenate(exint_pass *pass, exint_node *node, const exint_node *construct) {
    exint_value *axis = NULL;
    if (exint_int_attribute(node, "new_axis", 0))
        EXINT_TRY(exint_constant_create(pass->graph, EXINT_INT64, &(exint_shape){1, {1}},
                                        &(int64_t){exint_int_attribute(node, "axis", 0)}, &axis, pass->error));
    exint_attribute_remove(node, "new_axis");
    EXINT_TRY(exint_node_resize(pass->graph, node, construct->input_count, pass->error));
    node->op = EXINT_OP_CONCAT;
    for (size_t i = 0; i < construct->input_count; i++) {
        exint_operand item = construct->inputs[i];
        if (axis) EXINT_TRY(add_axis(pass, node, axis, &item));
        exint_operand_set(&node->inputs[i], item.value, item.quant);
    }
    return EXINT_OK;
}

exint_status exint_resolve_sequences(exint_pass *pass, exint_node *node) {
    if (node->op == EXINT_OP_SEQUENCE_INSERT) return join_appends(pass, node);
    if (node->op == EXINT_OP_CONCAT_FROM_SEQUENCE) {
        const exint_node *construct = exint_sole_writer_of(node->inputs, EXINT_OP_SEQUENCE_CONSTRUCT);
        return construct ? concatenate(pass, node, construct) : EXINT_OK;
    }
    if (node->op != EXINT_OP_SEQUENCE_AT) return EXINT_OK;
    const exint_node *split = exint_writer(node->inputs, EXINT_OP_SPLIT_TO_SEQUENCE);
    const exint_node *construct = exint_writer(node->inputs, EXINT_OP_SEQUENCE_CONSTRUCT);
    if (construct) take_item(pass, node, construct);
    return split ? take_piece(pass, node, split) : EXINT_OK;
}
