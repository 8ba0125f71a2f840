/* The dynamic scheme: each run finds the range of a product's input. */
#include "quantizer/rewriter.h"

static exint_status quantize_dynamically(exint_rewriter *r, exint_operand *input, exint_node **node) {
    static const char *const suffixes[] = {"_codes", "_scale", "_zero_point"};
    exint_pass *pass = &r->pass;
    const char *name;
    EXINT_TRY(exint_name_after(pass, input->value, "_quantize", &name));
    EXINT_TRY(exint_node_create(pass->graph, EXINT_OP_DYNAMIC_QUANTIZE, name, 1, 3, input->node, node, pass->error));
    exint_operand_set((*node)->inputs, input->value, NULL);
    for (size_t i = 0; i < 3; i++) {
        exint_value *output;
        EXINT_TRY(exint_name_after(pass, input->value, suffixes[i], &name));
        EXINT_TRY(exint_value_create(pass->graph, name, i == 1 ? EXINT_FLOAT32 : EXINT_UINT8, &output, pass->error));
        exint_output_set(*node, i, output, NULL);
    }
    return EXINT_OK;
}

/* Cast(integer product) * (the input's scale * the weights') + bias, which runtimes fuse again. */
exint_status exint_make_dynamic(exint_rewriter *r, exint_node *node, const exint_weight_scheme *given) {
    exint_pass *pass = &r->pass;
    bool is_tied = r->values[node->inputs[1].value->id].is_tied;
    exint_weight_scheme how = *given;
    if (node->op == EXINT_OP_CONV) how.type = EXINT_UINT8; /* many runtimes have ConvInteger for no other type */
    exint_rounded *weights;
    EXINT_TRY(exint_share_rounded(r, node, 1, &how, &weights));
    exint_node **input = &r->values[node->inputs->value->id].dynamic;
    if (!*input) EXINT_TRY(quantize_dynamically(r, node->inputs, input));
    const exint_operand *x = (*input)->outputs, *w = &node->inputs[1];
    bool is_conv = node->op == EXINT_OP_CONV;
    int after = is_conv ? w->value->constant->shape.rank - 2 : 0;
    exint_value *codes = w->value, *zero, *scales, *y;
    if (exint_int_attribute(node, "transB", 0)) {
        if (!weights->transposed) {
            EXINT_TRY(EXINT_ADD_NODE(r, node, TRANSPOSE, "_weights", codes->type, &weights->transposed, codes));
            if (!is_tied) EXINT_TRY(exint_fold_constants(pass, weights->transposed->source->node));
        }
        codes = weights->transposed;
    }
    EXINT_TRY(exint_constant_create(pass->graph, codes->type, &(exint_shape){0}, w->quant->zeros, &zero, pass->error));
    EXINT_TRY(EXINT_ADD_NODE(r, node, MATMUL_INTEGER, "_sums", EXINT_INT32, &y, x[0].value, codes, x[2].value, zero));
    exint_node *product = y->source->node;
    product->name = node->name;
    if (is_conv) product->op = EXINT_OP_CONV_INTEGER, product->attributes = node->attributes;
    EXINT_TRY(exint_add_scales(r, w, after, &scales));
    EXINT_TRY(EXINT_ADD_NODE(r, node, MUL, "_scales", EXINT_FLOAT32, &scales, x[1].value, scales));
    EXINT_TRY(EXINT_ADD_NODE(r, node, CAST, "_steps", EXINT_FLOAT32, &y, y));
    EXINT_TRY(EXINT_ADD_NODE(r, node, MUL, "_scaled", EXINT_FLOAT32, &y, y, scales));
    const exint_constant *bias = exint_constant_input(node, 2);
    if (bias) {
        exint_value *terms;
        exint_shape shape = {1 + after, {bias->shape.dims[0], 1, 1, 1, 1, 1, 1, 1}};
        EXINT_TRY(exint_constant_create(pass->graph, EXINT_FLOAT32, &shape, bias->data, &terms, pass->error));
        terms->name = node->inputs[2].value->name;
        EXINT_TRY(EXINT_ADD_NODE(r, node, ADD, "_biased", EXINT_FLOAT32, &y, y, terms));
    }
    exint_replace_node(r, node, y);
    return EXINT_OK;
}
