/* From a graph of float16 or bfloat16 to one of float32. The roundings between its nodes go: they are far finer than
 * those that quantizing adds. */
#include "quantizer/forms.h"

#include "base/size.h"
#include "quantizer/quantizer.h"

/* A BitCast needs its sizes to stay. */
static bool is_worth_widening(const exint_graph *graph) {
    bool has_product = false;
    for (const exint_node *node = graph->first; node; node = node->next) {
        bool gives_half = exint_is_half(node->outputs->value->type);
        if (node->op == EXINT_OP_BIT_CAST && (gives_half || exint_is_half(node->inputs->value->type))) return false;
        has_product |= gives_half && exint_multiplies(node);
    }
    return has_product;
}

static exint_status widen_constant(exint_pass *pass, const exint_constant *half, exint_value **wide) {
    float *numbers;
    EXINT_TRY(exint_constant_allocate(pass->graph, EXINT_FLOAT32, &half->shape, wide, (void *)&numbers, pass->error));
    for (size_t i = 0, count = exint_shape_count(&half->shape); i < count; i++)
        numbers[i] = (float)exint_number_at(half->type, half->data, (ptrdiff_t)i);
    return EXINT_OK;
}

/* Has an operand read a new Cast of its value. */
static exint_status cast(exint_pass *pass, exint_operand *use, exint_type type) {
    exint_value *result;
    exint_node *node;
    EXINT_TRY(exint_value_create(pass->graph, use->value->name, type, &result, pass->error));
    EXINT_TRY(exint_node_create(pass->graph, EXINT_OP_CAST, result->name, 1, 1, use->node, &node, pass->error));
    exint_operand_set(node->inputs, use->value, NULL);
    exint_output_set(node, 0, result, NULL);
    exint_operand_set(use, result, NULL);
    return exint_int_attribute_set(&pass->graph->arena, node, "to", type, pass->error);
}

/* Of a constant or an input of the graph. */
static exint_status widen_input(exint_pass *pass, exint_operand *input) {
    exint_value *half = input->value;
    if (!half->widened && half->constant) {
        EXINT_TRY(widen_constant(pass, half->constant, &half->widened));
        half->widened->name = half->name;
    } else if (!half->widened) {
        EXINT_TRY(cast(pass, input, EXINT_FLOAT32));
        half->widened = input->value;
    }
    exint_operand_set(input, half->widened, NULL);
    return EXINT_OK;
}

static exint_status widen_attributes(exint_pass *pass, exint_node *node) {
    static const char *const types[] = {"to", "dtype", "output_datatype"};
    for (size_t i = 0; i < EXINT_COUNT(types); i++)
        if (exint_is_half((exint_type)exint_int_attribute(node, types[i], 0)))
            EXINT_TRY(exint_int_attribute_set(&pass->graph->arena, node, types[i], EXINT_FLOAT32, pass->error));
    const exint_attribute *filler = exint_attribute_find(node, "value");
    if (!filler || !exint_is_half(filler->tensor->type)) return EXINT_OK;
    exint_attribute widened = *filler;
    exint_value *wide;
    EXINT_TRY(widen_constant(pass, filler->tensor, &wide));
    widened.tensor = wide->constant;
    return exint_attribute_set(&pass->graph->arena, node, widened, pass->error);
}

exint_status exint_widen_graph(exint_pass *pass) {
    exint_graph *graph = pass->graph;
    if (!is_worth_widening(graph)) return EXINT_OK;
    for (exint_node *node = graph->first; node; node = node->next) {
        for (exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++)
            if (input->value && exint_is_half(input->value->type)) EXINT_TRY(widen_input(pass, input));
        for (exint_operand *output = node->outputs; output < node->outputs + node->output_count; output++)
            if (exint_is_half(output->value->type)) output->value->type = EXINT_FLOAT32;
        EXINT_TRY(widen_attributes(pass, node));
    }
    for (exint_port *port = graph->outputs; port < graph->outputs + graph->output_count; port++)
        if (exint_is_half(port->info.type) && port->operand.value->type == EXINT_FLOAT32)
            EXINT_TRY(cast(pass, &port->operand, port->info.type));
    return EXINT_OK;
}
