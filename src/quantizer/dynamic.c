/* The dynamic scheme: each run finds the range of each row or image of a product's input, or of the whole. */
#include "ops/dynamic.h"

#include "quantizer/rewriter.h"

static exint_status quantize_whole(exint_rewriter *r, exint_operand *input, exint_dynamic_input *x) {
    static const char *const suffixes[] = {"_codes", "_scale", "_zero_point"};
    exint_value **outputs[] = {&x->codes, &x->scale, &x->zero};
    exint_pass *pass = &r->pass;
    const char *name;
    exint_node *node;
    EXINT_TRY(exint_name_after(pass, input->value, "_quantize", &name));
    EXINT_TRY(exint_node_create(pass->graph, EXINT_OP_DYNAMIC_QUANTIZE, name, 1, 3, input->node, &node, pass->error));
    exint_operand_set(node->inputs, input->value, NULL);
    for (size_t i = 0; i < 3; i++) {
        EXINT_TRY(exint_name_after(pass, input->value, suffixes[i], &name));
        EXINT_TRY(exint_value_create(pass->graph, name, i == 1 ? EXINT_FLOAT32 : EXINT_UINT8, outputs[i], pass->error));
        exint_output_set(node, i, *outputs[i], NULL);
    }
    return EXINT_OK;
}

static exint_status add_number(exint_rewriter *r, float number, exint_value **value) {
    return exint_constant_create(r->pass.graph, EXINT_FLOAT32, &(exint_shape){0}, &number, value, r->pass.error);
}

/* The scale at which each row's maximum, or minimum, is that many steps from zero. */
static exint_status scale_for_extreme(exint_rewriter *r, exint_operand *input, exint_value *axes, int32_t steps,
                                      exint_value **scale) {
    exint_value *extreme, *divisor;
    EXINT_TRY(exint_add_node(r, input->node, steps > 0 ? EXINT_OP_REDUCE_MAX : EXINT_OP_REDUCE_MIN,
                             steps > 0 ? "_max" : "_min", (exint_value *const[4]){input->value, axes}, EXINT_FLOAT32,
                             &extreme));
    EXINT_TRY(add_number(r, (float)steps, &divisor));
    return EXINT_ADD_NODE(r, input->node, DIV, steps > 0 ? "_above" : "_below", EXINT_FLOAT32, scale, extreme, divisor);
}

/* The nodes that passes/fuse_row_scales.c looks for. A row is the last `span` axes. */
static exint_status quantize_rows(exint_rewriter *r, exint_operand *input, int span, exint_dynamic_input *x) {
    exint_graph *graph = r->pass.graph;
    exint_error *error = r->pass.error;
    const uint8_t zero = (uint8_t)exint_zero_for_rows(r->c->sites[input->value->id].value);
    exint_value *axes, *above, *below = NULL, *least, *steps;
    const exint_quant *quant;
    int64_t *numbers;
    EXINT_TRY(exint_constant_allocate(graph, EXINT_INT64, &(exint_shape){1, {span}}, &axes, (void *)&numbers, error));
    for (int i = 0; i < span; i++) numbers[i] = i - span;
    EXINT_TRY(scale_for_extreme(r, input, axes, UINT8_MAX - zero, &above));
    if (zero) EXINT_TRY(scale_for_extreme(r, input, axes, -zero, &below));
    EXINT_TRY(add_number(r, EXINT_LEAST_ROW_SCALE, &least));
    EXINT_TRY(EXINT_ADD_NODE(r, input->node, MAX, "_row_scale", EXINT_FLOAT32, &x->scale, above, least, below));
    EXINT_TRY(EXINT_ADD_NODE(r, input->node, DIV, "_input", EXINT_FLOAT32, &steps, input->value, x->scale));
    EXINT_TRY(EXINT_ADD_NODE(r, input->node, CONVERT, "_codes", EXINT_UINT8, &x->codes, steps));
    EXINT_TRY(exint_quant_create(&graph->arena, x->codes->name, EXINT_UINT8, 1, zero, &quant, error));
    x->codes->source->quant = quant;
    return exint_constant_create(graph, EXINT_UINT8, &(exint_shape){0}, &zero, &x->zero, error);
}

/* Cast(integer product) * the input's scales * the weights' + bias. One scale for the whole input is multiplied by the
 * weights' first, as other runtimes expect. */
exint_status exint_make_dynamic(exint_rewriter *r, exint_node *node, const exint_weight_scheme *given) {
    exint_pass *pass = &r->pass;
    bool is_tied = r->values[node->inputs[1].value->id].is_tied;
    exint_weight_scheme how = *given;
    if (node->op == EXINT_OP_CONV) how.type = EXINT_UINT8; /* many runtimes have ConvInteger for no other type */
    exint_rounded *weights;
    EXINT_TRY(exint_share_rounded(r, node, 1, &how, &weights));
    const exint_operand *w = &node->inputs[1];
    bool is_conv = node->op == EXINT_OP_CONV, is_whole = r->c->options.per_tensor_activations;
    int after = is_conv ? w->value->constant->shape.rank - 2 : 0;
    exint_dynamic_input *x = &r->values[node->inputs->value->id].dynamic[is_conv && !is_whole];
    if (!x->codes)
        EXINT_TRY(is_whole ? quantize_whole(r, node->inputs, x) : quantize_rows(r, node->inputs, 1 + after, x));
    exint_value *codes = w->value, *zero, *scales, *y;
    if (exint_int_attribute(node, "transB", 0)) {
        if (!weights->transposed) {
            EXINT_TRY(EXINT_ADD_NODE(r, node, TRANSPOSE, "_weights", codes->type, &weights->transposed, codes));
            if (!is_tied) EXINT_TRY(exint_fold_constants(pass, weights->transposed->source->node));
        }
        codes = weights->transposed;
    }
    EXINT_TRY(exint_constant_create(pass->graph, codes->type, &(exint_shape){0}, w->quant->zeros, &zero, pass->error));
    EXINT_TRY(EXINT_ADD_NODE(r, node, MATMUL_INTEGER, "_sums", EXINT_INT32, &y, x->codes, codes, x->zero, zero));
    exint_node *product = y->source->node;
    product->name = node->name;
    if (is_conv) product->op = EXINT_OP_CONV_INTEGER, product->attributes = node->attributes;
    EXINT_TRY(exint_add_scales(r, w, after, &scales));
    EXINT_TRY(EXINT_ADD_NODE(r, node, CAST, "_steps", EXINT_FLOAT32, &y, y));
    if (is_whole)
        EXINT_TRY(EXINT_ADD_NODE(r, node, MUL, "_scales", EXINT_FLOAT32, &scales, x->scale, scales));
    else
        EXINT_TRY(EXINT_ADD_NODE(r, node, MUL, "_rows", EXINT_FLOAT32, &y, y, x->scale));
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
