#include "graph/copy.h"

exint_value *exint_value_copy(exint_value *values, const exint_value *value) {
    if (!value) return NULL;
    exint_value *copy = &values[value->id];
    if (!copy->name)
        *copy = (exint_value){.name = value->name,
                              .id = value->id,
                              .type = value->type,
                              .is_sequence = value->is_sequence,
                              .constant = value->constant,
                              .precision = value->precision};
    return copy;
}

static exint_status copy_node(exint_graph *graph, exint_value *values, const exint_node *node, exint_error *error) {
    exint_node *copy;
    EXINT_TRY(
        exint_node_create(graph, node->op, node->name, node->input_count, node->output_count, NULL, &copy, error));
    for (size_t i = 0; i < node->input_count; i++)
        exint_operand_set(&copy->inputs[i], exint_value_copy(values, node->inputs[i].value), node->inputs[i].quant);
    for (size_t i = 0; i < node->output_count; i++)
        exint_output_set(copy, i, exint_value_copy(values, node->outputs[i].value), node->outputs[i].quant);
    for (const exint_attribute *attribute = node->attributes; attribute; attribute = attribute->next)
        EXINT_TRY(exint_attribute_set(&graph->arena, copy, *attribute, error));
    return EXINT_OK;
}

exint_status exint_graph_copy(const exint_graph *original, exint_heap *heap, size_t spare, exint_graph *copy,
                              exint_value **values, exint_error *error) {
    exint_arena *arena = &copy->arena;
    *copy = (exint_graph){.arena = {.heap = heap}, .value_count = original->value_count, .opset = original->opset};
    EXINT_TRY(exint_arena_take(arena, copy->value_count, sizeof **values, (void *)values, error));
    EXINT_TRY(exint_arena_take(arena, original->input_count + spare, sizeof(exint_port), (void *)&copy->inputs, error));
    EXINT_TRY(
        exint_arena_take(arena, original->output_count + spare, sizeof(exint_port), (void *)&copy->outputs, error));
    for (const exint_port *port = original->inputs; copy->input_count < original->input_count; port++) {
        exint_port *own = &copy->inputs[copy->input_count++];
        *own = *port;
        own->operand = (exint_operand){.value = exint_value_copy(*values, port->operand.value)};
    }
    for (const exint_node *node = original->first; node; node = node->next)
        EXINT_TRY(copy_node(copy, *values, node, error));
    for (const exint_port *port = original->outputs; copy->output_count < original->output_count; port++) {
        exint_port *own = &copy->outputs[copy->output_count++];
        own->info = port->info;
        exint_operand_set(&own->operand, exint_value_copy(*values, port->operand.value), port->operand.quant);
    }
    return EXINT_OK;
}
