#include "graph/graph.h"

#include <string.h>

void exint_graph_free(exint_graph *graph) {
    for (const exint_mapped_file *file = graph->files; file; file = file->next)
        if (!file->is_alias) exint_file_unmap(file->bytes);
    for (const exint_mapped_file *copy = graph->aligned_copies; copy; copy = copy->next) exint_file_unmap(copy->bytes);
    exint_arena_free(&graph->arena);
    *graph = (exint_graph){.arena = graph->arena};
}

exint_status exint_value_create(exint_graph *graph, const char *name, exint_type type, exint_value **value,
                                exint_error *error) {
    EXINT_TRY(exint_arena_take(&graph->arena, 1, sizeof **value, (void *)value, error));
    **value = (exint_value){.name = name, .id = graph->value_count++, .type = type};
    return EXINT_OK;
}

exint_status exint_constant_allocate(exint_graph *graph, exint_type type, const exint_shape *shape, exint_value **value,
                                     void *data, exint_error *error) {
    exint_constant *constant;
    EXINT_TRY(exint_arena_take(&graph->arena, 1, sizeof *constant, (void *)&constant, error));
    *constant = (exint_constant){.type = type, .shape = *shape};
    EXINT_TRY(exint_arena_take(&graph->arena, 1, exint_constant_bytes(constant), (void *)&constant->data, error));
    memcpy(data, (const void *)&constant->data, sizeof constant->data);
    EXINT_TRY(exint_value_create(graph, "", type, value, error));
    (*value)->constant = constant;
    return EXINT_OK;
}

exint_status exint_constant_create(exint_graph *graph, exint_type type, const exint_shape *shape, const void *data,
                                   exint_value **value, exint_error *error) {
    void *copy;
    EXINT_TRY(exint_constant_allocate(graph, type, shape, value, (void *)&copy, error));
    size_t bytes = exint_constant_bytes((*value)->constant);
    if (bytes) memcpy(copy, data, bytes);
    return EXINT_OK;
}

static exint_status create_operands(exint_graph *graph, exint_node *node, size_t count, exint_operand **operands,
                                    exint_error *error) {
    EXINT_TRY(exint_arena_take(&graph->arena, count, sizeof **operands, (void *)operands, error));
    for (size_t i = 0; i < count; i++) (*operands)[i].node = node;
    return EXINT_OK;
}

exint_status exint_node_create(exint_graph *graph, exint_op op, const char *name, size_t inputs, size_t outputs,
                               exint_node *before, exint_node **node, exint_error *error) {
    exint_node *made;
    EXINT_TRY(exint_arena_take(&graph->arena, 1, sizeof *made, (void *)&made, error));
    *made = (exint_node){.op = op, .name = name, .input_count = inputs, .output_count = outputs, .last_fused = made};
    EXINT_TRY(create_operands(graph, made, inputs, &made->inputs, error));
    EXINT_TRY(create_operands(graph, made, outputs, &made->outputs, error));
    made->next = before;
    made->previous = before ? before->previous : graph->last;
    *(made->previous ? &made->previous->next : &graph->first) = made;
    *(before ? &before->previous : &graph->last) = made;
    graph->node_count++;
    *node = made;
    return EXINT_OK;
}

uint64_t exint_node_next_draw(const exint_node *node) { return ((exint_node *)node)->draws++; }

exint_status exint_node_resize(exint_graph *graph, exint_node *node, size_t inputs, exint_error *error) {
    exint_operand *operands = node->inputs;
    if (inputs > node->input_count) EXINT_TRY(create_operands(graph, node, inputs, &operands, error));
    for (size_t i = 0; i < node->input_count; i++) {
        exint_operand old = node->inputs[i];
        exint_operand_set(&node->inputs[i], NULL, NULL);
        if (i < inputs) exint_operand_set(&operands[i], old.value, old.quant);
    }
    node->inputs = operands;
    node->input_count = inputs;
    return EXINT_OK;
}

void exint_node_remove(exint_graph *graph, exint_node *node, exint_node *heir) {
    for (size_t i = 0; i < node->input_count; i++) exint_operand_set(&node->inputs[i], NULL, NULL);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i].value->source == &node->outputs[i]) node->outputs[i].value->source = NULL;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    graph->node_count--;
    if (!heir) return;
    heir->last_fused->next_fused = node;
    heir->last_fused = node->last_fused;
}

void exint_operand_set(exint_operand *operand, exint_value *value, const exint_quant *quant) {
    if (operand->value) {
        *(operand->previous_use ? &operand->previous_use->next_use : &operand->value->uses) = operand->next_use;
        if (operand->next_use) operand->next_use->previous_use = operand->previous_use;
        operand->value->use_count--;
    }
    *operand = (exint_operand){.value = value,
                               .quant = quant,
                               .node = operand->node,
                               .next_use = value ? value->uses : NULL,
                               .previous_use = NULL};
    if (!value) return;
    if (value->uses) value->uses->previous_use = operand;
    value->uses = operand;
    value->use_count++;
}

void exint_output_set(exint_node *node, size_t index, exint_value *value, const exint_quant *quant) {
    exint_operand *output = &node->outputs[index];
    if (output->value && output->value->source == output) output->value->source = NULL;
    output->value = value;
    output->quant = quant;
    value->source = output;
}

void exint_replace_uses(exint_value *old, exint_value *value) {
    while (old->uses) exint_operand_set(old->uses, value, old->uses->quant);
}

void exint_node_bypass(exint_graph *graph, exint_node *node) {
    exint_value *input = node->inputs[0].value;
    exint_replace_uses(node->outputs[0].value, input);
    exint_node_remove(graph, node, input->source ? input->source->node : NULL);
}

void exint_graph_sweep(exint_graph *graph) {
    for (exint_node *node = graph->last; node; node = node->previous) {
        size_t uses = 0;
        for (size_t i = 0; i < node->output_count; i++) uses += node->outputs[i].value->use_count;
        if (!uses) exint_node_remove(graph, node, NULL);
    }
}
