#include "passes/specialize.h"

void exint_assume_condition(exint_graph *graph, const exint_value *condition, bool holds) {
    for (exint_node *node = graph->first; node; node = node->next) {
        if (node->op == EXINT_OP_GATE && node->inputs[1].value == condition &&
            exint_int_attribute(node, "when", 0) == holds)
            exint_node_bypass(graph, node);
        if (node->op != EXINT_OP_IF || node->inputs[0].value != condition) continue;
        const exint_operand *results = node->inputs + 1 + (holds ? 0 : node->output_count);
        bool are_plain = true;
        for (size_t i = 0; i < node->output_count; i++) are_plain &= !results[i].quant && !node->outputs[i].quant;
        for (size_t i = 0; are_plain && i < node->output_count; i++)
            exint_replace_uses(node->outputs[i].value, results[i].value);
    }
    exint_graph_sweep(graph);
}

/* Whether the value is the same for all positions, whatever the inputs' shapes. */
static bool is_alike_in_all_rows(const exint_value *value, int depth) {
    if (value->constant) {
        const exint_shape *shape = &value->constant->shape;
        return shape->rank < 2 || shape->dims[shape->rank - 2] == 1;
    }
    const exint_node *node = value->source ? value->source->node : NULL;
    if (!node || !depth) return false;
    if (node->op == EXINT_OP_DYNAMIC_QUANTIZE) return value != node->outputs[0].value;
    bool is_alike = exint_op_is(node->op, EXINT_TRAIT_ELEMENTWISE);
    for (size_t i = 0; is_alike && i < node->input_count; i++)
        is_alike = !exint_input(node, i) || is_alike_in_all_rows(node->inputs[i].value, depth - 1);
    return is_alike;
}

static bool multiplies_rows_by_weights(const exint_node *node) {
    const exint_constant *weights = exint_constant_input(node, 1);
    if (node->op == EXINT_OP_MATMUL_N_BITS || node->op == EXINT_OP_BLOCKED_MATMUL) return true;
    bool is_matrix_product = node->op == EXINT_OP_MATMUL || node->op == EXINT_OP_MATMUL_INTEGER;
    return is_matrix_product && weights && weights->shape.rank == 2 && !exint_attribute_find(node, "target");
}

/* The input of the QuantizeRows that serves this product alone; else NULL. */
static exint_operand *rows_before_quantizing(const exint_node *product) {
    const exint_node *quantize = exint_sole_producer(product->inputs->value);
    const exint_constant *zero = exint_constant_input(product, 2);
    bool is_alone = quantize && exint_sole_producer(product->inputs[EXINT_INPUT_SCALE].value) == quantize;
    return is_alone && zero && exint_shape_count(&zero->shape) == 1 ? quantize->inputs : NULL;
}

/* The one input whose last row alone makes the node's last row; NULL if there is none such, or no node. */
static exint_operand *row_input(const exint_node *node) {
    enum { DEPTH = 2 }; /* the product of a dynamic scale and the weights' */
    if (!node || node->output_count != 1 || (node->outputs->quant && !exint_is_uniform(node->outputs->quant)))
        return NULL;
    exint_operand *rows = NULL;
    if (multiplies_rows_by_weights(node) && exint_int_attribute(node, "by_row", 0)) {
        rows = rows_before_quantizing(node);
    } else if (multiplies_rows_by_weights(node)) {
        rows = node->inputs;
        for (size_t i = 2; node->op != EXINT_OP_MATMUL_N_BITS && i < node->input_count; i++) {
            const exint_constant *known = exint_constant_input(node, i);
            bool is_of_rows = node->op == EXINT_OP_MATMUL_INTEGER && (i == 2 || i == EXINT_INPUT_SCALE);
            if (is_of_rows && known && exint_shape_count(&known->shape) != 1) return NULL;
            if (exint_input(node, i) && !is_alike_in_all_rows(node->inputs[i].value, DEPTH)) return NULL;
        }
    } else if (exint_op_is(node->op, EXINT_TRAIT_ELEMENTWISE) || node->op == EXINT_OP_CONVERT) {
        for (size_t i = 0; i < node->input_count; i++) {
            if (!exint_input(node, i) || is_alike_in_all_rows(node->inputs[i].value, DEPTH)) continue;
            if (rows) return NULL;
            rows = &node->inputs[i];
        }
    }
    return rows && (!rows->quant || exint_is_uniform(rows->quant)) ? rows : NULL;
}

/* Has the operand read the last row of its value. */
static exint_status slice_last_row(exint_graph *graph, exint_operand *operand, exint_error *error) {
    static const int64_t start_end_and_axis[] = {-1, INT64_MAX, -2};
    exint_value *whole = operand->value, *row;
    exint_node *slice;
    EXINT_TRY(exint_node_create(graph, EXINT_OP_SLICE, "last position", 4, 1, operand->node, &slice, error));
    exint_operand_set(slice->inputs, whole, NULL);
    for (size_t i = 0; i < 3; i++) {
        exint_value *bound;
        EXINT_TRY(
            exint_constant_create(graph, EXINT_INT64, &(exint_shape){1, {1}}, &start_end_and_axis[i], &bound, error));
        exint_operand_set(&slice->inputs[1 + i], bound, NULL);
    }
    EXINT_TRY(exint_value_create(graph, whole->name, whole->type, &row, error));
    exint_output_set(slice, 0, row, NULL);
    exint_operand_set(operand, row, operand->quant);
    return EXINT_OK;
}

/* The cut moves up through the nodes that treat each row alone, and so ahead of a decoder's largest product. */
exint_status exint_keep_last_position(exint_graph *graph, exint_port *output, exint_error *error) {
    exint_operand *cut = &output->operand;
    for (;;) {
        exint_operand *earlier = row_input(exint_sole_producer(cut->value));
        if (!earlier) break;
        cut = earlier;
    }
    return slice_last_row(graph, cut, error);
}
