#include "passes/match.h"

#include <assert.h>

enum { MOST_INPUTS = 8, DEEPEST_PATTERN = 16 };

exint_node *exint_writer(const exint_operand *use, exint_op op) {
    const exint_operand *source = use && !use->quant ? use->value->source : NULL;
    return source && !source->quant && source->node->op == op ? source->node : NULL;
}

exint_node *exint_sole_writer_of(const exint_operand *use, exint_op op) {
    return use && use->value->use_count == 1 ? exint_writer(use, op) : NULL;
}

exint_node *exint_sole_integer_product(const exint_operand *use) {
    exint_node *product = exint_sole_writer_of(use, EXINT_OP_MATMUL_INTEGER);
    return product ? product : exint_sole_writer_of(use, EXINT_OP_CONV_INTEGER);
}

const exint_operand *exint_measured_tensor(const exint_operand *use) {
    const exint_node *shape = exint_writer(use, EXINT_OP_SHAPE);
    bool is_whole = shape && !exint_int_attribute(shape, "start", 0) && !exint_attribute_find(shape, "end");
    return is_whole ? shape->inputs : NULL;
}

void exint_take_identity(exint_node *node, exint_node *product) {
    const char *name = node->name;
    node->name = product->name;
    product->name = name;
    node->attributes = product->attributes;
}

bool exint_is_number(const exint_operand *use, float *number) {
    const exint_constant *constant = use->quant ? NULL : use->value->constant;
    if (!constant || constant->type != EXINT_FLOAT32 || constant->shape.rank > 1 ||
        exint_shape_count(&constant->shape) != 1)
        return false;
    *number = *(const float *)constant->data;
    return true;
}

bool exint_is_equal_to(const exint_operand *use, float wanted) {
    float number;
    return use && exint_is_number(use, &number) && number == wanted;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_PATTERN */
static void absorb_if_unused(exint_graph *graph, exint_node *heir, const exint_value *value, int depth) {
    exint_node *writer = value && value->source ? value->source->node : NULL;
    if (!writer || value->use_count || writer->output_count != 1 || writer->input_count > MOST_INPUTS ||
        depth == DEEPEST_PATTERN)
        return;
    const exint_value *read[MOST_INPUTS] = {0};
    for (size_t i = 0; i < writer->input_count; i++) read[i] = writer->inputs[i].value;
    exint_node_remove(graph, writer, heir);
    for (size_t i = 0; i < MOST_INPUTS; i++) absorb_if_unused(graph, heir, read[i], depth + 1);
}

exint_status exint_node_become(exint_pass *pass, exint_node *node, exint_op op, const exint_operand *const *inputs,
                               size_t count) {
    assert(count <= MOST_INPUTS && node->input_count <= MOST_INPUTS);
    exint_operand wanted[MOST_INPUTS] = {0};
    const exint_value *read[MOST_INPUTS] = {0};
    for (size_t i = 0; i < count; i++)
        if (inputs[i]) wanted[i] = *inputs[i];
    for (size_t i = 0; i < node->input_count; i++) read[i] = node->inputs[i].value;
    EXINT_TRY(exint_node_resize(pass->graph, node, count, pass->error));
    for (size_t i = 0; i < count; i++) exint_operand_set(&node->inputs[i], wanted[i].value, wanted[i].quant);
    node->op = op;
    for (size_t i = 0; i < MOST_INPUTS; i++) absorb_if_unused(pass->graph, node, read[i], 0);
    return EXINT_OK;
}

exint_status exint_node_take_over(exint_pass *pass, exint_node *producer, size_t index, const exint_operand *extra,
                                  exint_node *node) {
    if (producer->input_count <= index) EXINT_TRY(exint_node_resize(pass->graph, producer, index + 1, pass->error));
    exint_operand_set(&producer->inputs[index], extra->value, extra->quant);
    exint_output_set(producer, 0, node->outputs[0].value, node->outputs[0].quant);
    exint_node_remove(pass->graph, node, producer);
    return EXINT_OK;
}

exint_status exint_float_attribute_set(exint_pass *pass, exint_node *node, const char *name, float value) {
    exint_attribute attribute = {.name = name, .kind = 'f', .count = 1, .floats = &value};
    return exint_attribute_set(&pass->graph->arena, node, attribute, pass->error);
}
