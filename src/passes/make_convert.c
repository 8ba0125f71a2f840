/* Q or DQ with constant float32 parameters -> Convert, whose output or input has them as its quant. */
#include "passes/passes.h"

/* Any other node stays as it is, and reports its own faults when it is prepared. */
static bool has_plain_parameters(const exint_node *node, const exint_operand *real) {
    const exint_constant *scales = exint_constant_input(node, 1), *zeros = exint_constant_input(node, 2);
    if (!scales || scales->type != EXINT_FLOAT32 || real->value->type != EXINT_FLOAT32) return false;
    size_t count = exint_shape_count(&scales->shape);
    if (!count || (exint_input(node, 2) && (!zeros || !exint_zeros_fit(exint_shape_count(&zeros->shape), count))))
        return false;
    for (size_t i = 0; i < count; i++)
        if (((const float *)scales->data)[i] <= 0) return false; /* it would not keep the order of the codes */
    if (exint_int_attribute(node, "block_size", 0) < 0) return false;
    int64_t precision = exint_int_attribute(node, "precision", 0);
    return precision == 0 || precision == EXINT_FLOAT32;
}

static exint_status make_quant(exint_pass *pass, const exint_node *node, exint_type type, exint_quant **quant) {
    const exint_constant *scales = exint_constant_input(node, 1), *given = exint_constant_input(node, 2);
    size_t count = exint_shape_count(&scales->shape);
    int32_t *zeros;
    EXINT_TRY(exint_arena_take(&pass->graph->arena, count, sizeof *zeros, (void *)&zeros, pass->error));
    size_t stride = given && exint_shape_count(&given->shape) != 1;
    for (size_t i = 0; given && i < count; i++)
        zeros[i] = (int32_t)exint_integer_at(given->type, given->data, (ptrdiff_t)(i * stride));
    EXINT_TRY(exint_arena_take(&pass->graph->arena, 1, sizeof **quant, (void *)quant, pass->error));
    **quant = (exint_quant){.type = type,
                            .count = count,
                            .scales = scales->data,
                            .zeros = zeros,
                            .shape = scales->shape,
                            .axis = exint_int_attribute(node, "axis", 1),
                            .block = exint_int_attribute(node, "block_size", 0),
                            .low = exint_type_codes(type).low,
                            .high = exint_type_codes(type).high};
    return EXINT_OK;
}

exint_status exint_make_convert(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_QUANTIZE && node->op != EXINT_OP_DEQUANTIZE) return EXINT_OK;
    const exint_constant *scales = exint_constant_input(node, 1);
    exint_status status = scales ? exint_scales_check(scales, pass->error) : EXINT_OK;
    if (status != EXINT_OK) return exint_fail_at(node, pass->error, status);
    bool is_q = node->op == EXINT_OP_QUANTIZE;
    if (!has_plain_parameters(node, is_q ? node->inputs : node->outputs)) return EXINT_OK;

    exint_operand *codes = is_q ? node->outputs : node->inputs;
    exint_quant *quant;
    EXINT_TRY(make_quant(pass, node, codes->value->type, &quant));
    /* Later passes take it that the scales of a constant fit it. */
    const exint_constant *data = exint_constant_input(node, 0);
    int axis;
    if (data) status = exint_scales_fit(&quant->shape, quant->axis, quant->block, &data->shape, &axis, pass->error);
    if (status != EXINT_OK) return exint_fail_at(node, pass->error, status);
    quant->origin = node->name;
    codes->quant = quant;
    node->op = EXINT_OP_CONVERT;
    node->attributes = NULL;
    return exint_node_resize(pass->graph, node, 1, pass->error);
}
