/* Q(x / scale), whose own scale is 1, where scale = Max(ReduceMax(x) / (255 - zero), least, ReduceMin(x) / -zero) over
 * x's last axes -> QuantizeRows, which writes the codes and that scale. With a zero point of 0 the last term is absent.
 */
#include "ops/dynamic.h"
#include "passes/match.h"

/* If a term is that reduction of x's last axes over the divisor: how many those are. Else 0. */
static int64_t span_of(const exint_operand *term, exint_op op, const exint_value *x, int32_t divisor) {
    const exint_node *ratio = exint_writer(term, EXINT_OP_DIV);
    const exint_node *extreme =
        ratio && exint_is_equal_to(&ratio->inputs[1], (float)divisor) ? exint_writer(ratio->inputs, op) : NULL;
    const exint_constant *axes = extreme ? exint_constant_input(extreme, 1) : NULL;
    if (!axes || axes->shape.rank != 1 || extreme->inputs->value != x || extreme->inputs->quant ||
        !exint_int_attribute(extreme, "keepdims", 1))
        return 0;
    int64_t span = axes->shape.dims[0];
    for (int64_t i = 0; i < span; i++)
        if (exint_integer_at(axes->type, axes->data, i) != i - span) return 0;
    return span;
}

exint_status exint_fuse_row_scales(exint_pass *pass, exint_node *node) {
    const exint_quant *quant = node->op == EXINT_OP_DIV ? node->outputs->quant : NULL; /* it has absorbed the Q */
    if (!exint_is_uniform(quant) || quant->type != EXINT_UINT8 || quant->scales[0] != 1 || exint_quant_clamps(quant))
        return EXINT_OK;
    exint_node *scale = node->inputs->quant ? NULL : exint_writer(&node->inputs[1], EXINT_OP_MAX);
    int32_t zero = quant->zeros[0];
    if (!scale || scale->input_count != (zero ? 3 : 2) ||
        !exint_is_equal_to(&scale->inputs[1], EXINT_LEAST_ROW_SCALE) || zero == UINT8_MAX)
        return EXINT_OK;
    exint_value *x = node->inputs->value, *scales = scale->outputs->value, *codes = node->outputs->value;
    int64_t span = span_of(scale->inputs, EXINT_OP_REDUCE_MAX, x, UINT8_MAX - zero);
    if (!span || (zero && span_of(&scale->inputs[2], EXINT_OP_REDUCE_MIN, x, -zero) != span)) return EXINT_OK;

    exint_graph *graph = pass->graph;
    exint_node *fused;
    EXINT_TRY(exint_node_create(graph, EXINT_OP_QUANTIZE_ROWS, node->name, 1, 2, scale, &fused, pass->error));
    EXINT_TRY(exint_int_attribute_set(&graph->arena, fused, "span", span, pass->error));
    EXINT_TRY(exint_int_attribute_set(&graph->arena, fused, "zero", zero, pass->error));
    exint_operand_set(fused->inputs, x, NULL);
    exint_output_set(fused, 0, codes, NULL);
    exint_output_set(fused, 1, scales, NULL);
    exint_node_remove(graph, scale, fused);
    exint_node_remove(graph, node, fused);
    return EXINT_OK;
}
