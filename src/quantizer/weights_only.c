/* Products that the scheme cannot take as a whole. Their weights become int8 all the same, and are dequantized once. An
 * LSTM also has a form that multiplies in integers: ONNX Runtime's DynamicQuantizeLSTM. */
#include "passes/channels.h"
#include "quantizer/rewriter.h"

enum { LSTM_W = 1, LSTM_R, LSTM_W_SCALES = 8, LSTM_INPUTS = 12 };

/* Of the output channels, or -1 for one scale. The two directions of a recurrent layer share their scales. */
static int axis_of(const exint_node *node) {
    if (exint_is_recurrent(node) || node->op == EXINT_OP_CONV_TRANSPOSE || node->op == EXINT_OP_SELF_ATTENTION)
        return 1;
    return node->op == EXINT_OP_DEFORM_CONV ? 0 : exint_weight_axis(node);
}

bool exint_is_dynamic_lstm(const exint_calibrator *c, const exint_node *node) {
    return node->op == EXINT_OP_LSTM && !exint_has_blocks(&c->options) && !exint_int_attribute(node, "layout", 0) &&
           exint_has_weights_at(node, LSTM_W) && exint_has_weights_at(node, LSTM_R) &&
           exint_constant_input(node, LSTM_W)->shape.rank == 3 && exint_constant_input(node, LSTM_R)->shape.rank == 3;
}

/* From [directions, gates, depth] with a quant, to [directions, depth, gates] with its parameters as further inputs. */
static exint_status spell_out(exint_rewriter *r, exint_node *node, size_t input, exint_rounded *weights) {
    exint_graph *graph = r->pass.graph;
    exint_error *error = r->pass.error;
    const exint_quant *quant = node->inputs[input].quant;
    exint_value *codes = node->inputs[input].value, *scales, *zeros;
    const int64_t *dims = codes->constant->shape.dims;
    const exint_shape shape = {quant->count == 1 ? 1 : 2, {dims[0], dims[1]}};
    float *numbers;
    void *unused;
    EXINT_TRY(exint_constant_allocate(graph, EXINT_FLOAT32, &shape, &scales, (void *)&numbers, error));
    EXINT_TRY(exint_constant_allocate(graph, EXINT_INT8, &shape, &zeros, (void *)&unused, error));
    for (size_t i = 0; i < exint_shape_count(&shape); i++) numbers[i] = quant->scales[i % quant->count];
    exint_operand *parameters = &node->inputs[LSTM_W_SCALES + 2 * (input - LSTM_W)];
    exint_operand_set(&parameters[0], scales, NULL);
    exint_operand_set(&parameters[1], zeros, NULL);

    exint_value **transposed = &weights->transposed;
    if (!*transposed) {
        exint_attribute perm = {.name = "perm", .kind = 'I', .count = 3, .ints = (int64_t[]){0, 2, 1}};
        EXINT_TRY(EXINT_ADD_NODE(r, node, TRANSPOSE, "_weights", codes->type, transposed, codes));
        EXINT_TRY(exint_attribute_set(&graph->arena, (*transposed)->source->node, perm, error));
        EXINT_TRY(exint_fold_constants(&r->pass, (*transposed)->source->node));
    }
    exint_operand_set(&node->inputs[input], *transposed, NULL);
    return EXINT_OK;
}

exint_status exint_round_weights_only(exint_rewriter *r, exint_node *node) {
    bool is_dynamic = exint_is_dynamic_lstm(r->c, node);
    int axis = axis_of(node);
    exint_weight_scheme how = {
        .type = EXINT_INT8, .axis = axis < 0 ? 0 : axis, .per_tensor = axis < 0 || r->c->options.per_tensor};
    if (is_dynamic) {
        int64_t size = exint_constant_input(node, LSTM_R)->shape.dims[2];
        EXINT_TRY(exint_node_resize(r->pass.graph, node, LSTM_INPUTS, r->pass.error));
        EXINT_TRY(exint_int_attribute_set(&r->pass.graph->arena, node, "hidden_size", size, r->pass.error));
        exint_attribute_remove(node, "layout");
    }
    for (size_t input = 0; input < node->input_count; input++) {
        if (!exint_has_weights_at(node, input)) continue;
        exint_rounded *weights;
        EXINT_TRY(exint_share_rounded(r, node, input, &how, &weights));
        if (is_dynamic) EXINT_TRY(spell_out(r, node, input, weights));
    }
    if (is_dynamic) node->op = EXINT_OP_DYNAMIC_LSTM;
    return EXINT_OK;
}
