/* Cast(product(x, w)) * (x's scale * w's scales) + bias -> the integer product with those three as further inputs, and
 * a float output. x's scale is DynamicQuantizeLinear's, and the other two are constants. Likewise
 * Cast(product(x, w)) * the scales of x's rows * w's scales + bias, where QuantizeRows made x. */
#include "passes/channels.h"
#include "passes/match.h"

static bool is_dynamic_scale(const exint_operand *use) {
    const exint_node *quantize = exint_writer(use, EXINT_OP_DYNAMIC_QUANTIZE);
    return quantize && use->value == quantize->outputs[1].value;
}

static exint_status fuse_scales(exint_pass *pass, exint_node *node, size_t side) {
    const exint_node *cast = exint_sole_writer_of(&node->inputs[side], EXINT_OP_CAST);
    exint_node *product = cast ? exint_sole_integer_product(cast->inputs) : NULL;
    if (!product || exint_input(product, EXINT_INPUT_SCALE)) return EXINT_OK;
    const exint_operand *x_scale = NULL, *w_scales = &node->inputs[1 - side];
    const exint_node *scales = exint_writer(w_scales, EXINT_OP_MUL);
    if (scales) {
        size_t dynamic = is_dynamic_scale(&scales->inputs[1]);
        x_scale = &scales->inputs[dynamic];
        w_scales = &scales->inputs[1 - dynamic];
    }
    if (!x_scale || !is_dynamic_scale(x_scale) || !exint_goes_by_channel(product, w_scales)) return EXINT_OK;
    const exint_operand *inputs[] = {
        product->inputs, &product->inputs[1], exint_input(product, 2), exint_input(product, 3), x_scale, w_scales};
    exint_take_identity(node, product);
    return exint_node_become(pass, node, product->op, inputs, EXINT_WEIGHT_SCALES + 1);
}

static exint_status fuse_row_scales(exint_pass *pass, exint_node *node) {
    const exint_node *by_rows = exint_sole_writer_of(node->inputs, EXINT_OP_MUL);
    const exint_node *cast = by_rows ? exint_sole_writer_of(by_rows->inputs, EXINT_OP_CAST) : NULL;
    exint_node *product = cast ? exint_sole_integer_product(cast->inputs) : NULL;
    const exint_node *quantize = product ? exint_writer(product->inputs, EXINT_OP_QUANTIZE_ROWS) : NULL;
    if (!quantize || exint_writer(&by_rows->inputs[1], EXINT_OP_QUANTIZE_ROWS) != quantize ||
        !exint_goes_by_channel(product, &node->inputs[1]))
        return EXINT_OK;
    int span = product->op == EXINT_OP_CONV_INTEGER ? exint_constant_input(product, 1)->shape.rank - 1 : 1;
    if (exint_int_attribute(quantize, "span", 0) != span) return EXINT_OK;
    const exint_operand *inputs[] = {product->inputs,         &product->inputs[1], exint_input(product, 2),
                                     exint_input(product, 3), &by_rows->inputs[1], &node->inputs[1]};
    exint_take_identity(node, product);
    EXINT_TRY(exint_int_attribute_set(&pass->graph->arena, node, "by_row", 1, pass->error));
    return exint_node_become(pass, node, product->op, inputs, EXINT_WEIGHT_SCALES + 1);
}

static exint_status fuse_bias(exint_pass *pass, exint_node *node) {
    size_t side = node->inputs[0].value->constant != NULL;
    exint_node *product = exint_sole_integer_product(&node->inputs[side]);
    const exint_operand *bias = &node->inputs[1 - side];
    if (!product || product->input_count != EXINT_FLOAT_BIAS || !exint_goes_by_channel(product, bias)) return EXINT_OK;
    return exint_node_take_over(pass, product, EXINT_FLOAT_BIAS, bias, node);
}

exint_status exint_fuse_dynamic(exint_pass *pass, exint_node *node) {
    if (exint_operand_type(node->outputs) != EXINT_FLOAT32) return EXINT_OK;
    if (node->op == EXINT_OP_ADD) return fuse_bias(pass, node);
    if (node->op == EXINT_OP_MUL) EXINT_TRY(fuse_row_scales(pass, node));
    for (size_t side = 0; side < 2 && node->op == EXINT_OP_MUL; side++) EXINT_TRY(fuse_scales(pass, node, side));
    return EXINT_OK;
}
