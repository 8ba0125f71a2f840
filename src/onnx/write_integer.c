/* QLinearConv and QLinearMatMul, for the types and parameters that runtimes implement. */
#include "base/size.h"
#include "onnx/fields.h"
#include "onnx/writer.h"

static bool weights_fit(const exint_node *node) {
    const exint_quant *x = node->inputs[0].quant, *w = node->inputs[1].quant;
    if (!w || (w->type != EXINT_INT8 && w->type != x->type)) return false;
    if (exint_per_tensor(w)) return true;
    const exint_constant *weights = exint_constant_input(node, 1);
    bool is_conv = node->op == EXINT_OP_CONV;
    return weights && (is_conv || weights->shape.rank == 2) && exint_has_one_zero(w) &&
           exint_varies_only_along(w, is_conv ? 0 : 1, weights->shape.rank);
}

/* QLinearConv's bias is in the units of the sums. */
static bool bias_fits(const exint_node *node) {
    if (!exint_input(node, 2)) return true;
    const exint_quant *x = node->inputs[0].quant, *w = node->inputs[1].quant, *bias = node->inputs[2].quant;
    const exint_constant *codes = exint_constant_input(node, 2);
    if (node->op != EXINT_OP_CONV || !bias || bias->type != EXINT_INT32 || bias->block) return false;
    if (!codes || codes->shape.rank != 1 || (bias->count != w->count && bias->count != 1 && w->count != 1))
        return false;
    for (size_t c = 0; c < exint_max(bias->count, w->count); c++)
        if (bias->zeros[c % bias->count] != 0 ||
            bias->scales[c % bias->count] != x->scales[0] * w->scales[c % w->count])
            return false;
    return true;
}

/* The first `count` inputs each have a scale and a zero point; those of the output and then any bias follow. */
static void write_qlinear(exint_writer *writer, const exint_node *node, const char *op, size_t count,
                          exint_message fields) {
    const char *inputs[9], **next = inputs;
    for (size_t i = 0; i <= count; i++) {
        const exint_operand *operand = i < count ? &node->inputs[i] : node->outputs;
        if (i < count) *next++ = exint_write_value(writer, operand->value);
        exint_parameter_names names = exint_write_parameters(writer, operand->quant);
        *next++ = names.scale;
        *next++ = names.zero;
    }
    if (exint_input(node, count)) *next++ = exint_write_value(writer, node->inputs[count].value);
    const char *codes = exint_unclamped_name(writer, node->outputs);
    exint_write_draft(writer, (exint_draft){.op = op,
                                            .inputs = inputs,
                                            .outputs = &codes,
                                            .input_count = (size_t)(next - inputs),
                                            .output_count = 1,
                                            .fields = fields,
                                            .name = node->name});
    exint_write_bounds(writer, codes, node->outputs);
}

bool exint_write_integer_node(exint_writer *writer, const exint_node *node) {
    const exint_quant *x = node->input_count ? node->inputs->quant : NULL, *y = node->outputs->quant;
    if (!exint_per_tensor(x) || !exint_per_tensor(y) || !exint_is_byte(x->type) || y->type != x->type) return false;
    if (exint_int_attribute(node, "channels_last", 0)) { /* which only the operators that it came from can say */
        exint_message fields = {0};
        for (const exint_attribute *at = node->attributes; at; at = at->next) exint_put_attribute(writer, &fields, at);
        exint_put_text(writer->encoder, &fields, NODE_DOMAIN, "com.microsoft");
        writer->uses_microsoft = true;
        bool is_global = node->op == EXINT_OP_GLOBAL_AVERAGE_POOL;
        write_qlinear(writer, node, is_global ? "QLinearGlobalAveragePool" : "QLinearAveragePool", 1, fields);
        return true;
    }
    if (!writer->options->integer_operators || (node->op != EXINT_OP_CONV && node->op != EXINT_OP_MATMUL)) return false;
    if (exint_int_attribute(node, "transB", 0) || !weights_fit(node) || !bias_fits(node)) return false;
    write_qlinear(writer, node, node->op == EXINT_OP_CONV ? "QLinearConv" : "QLinearMatMul", 2,
                  exint_encode_attributes(writer, node));
    return true;
}
