/* Any node of the table: DequantizeLinear on its inputs, the operator, QuantizeLinear on its outputs. */
#include "base/text.h"
#include "onnx/fields.h"
#include "onnx/metadata.h"
#include "onnx/writer.h"

#include <string.h>

static void refuse(exint_writer *writer, const exint_node *node, const char *what) {
    if (writer->encoder->status != EXINT_OK) return;
    exint_set_message(writer->encoder->error, "exint cannot write %s in ONNX", what);
    writer->encoder->status = exint_fail_at(node, writer->encoder->error, EXINT_UNSUPPORTED);
}

/* A pass may give these the attribute that only Gemm has. */
static bool needs_transpose(const exint_node *node) {
    return (node->op == EXINT_OP_MATMUL || node->op == EXINT_OP_MATMUL_INTEGER) &&
           exint_int_attribute(node, "transB", 0);
}

/* Attributes that the latest opsets lack, and whose meaning is either written another way or the default. */
static bool is_left_out(const exint_node *node, const exint_attribute *attribute) {
    const char *name = attribute->name;
    if (strcmp(name, "channels_last") == 0) return attribute->ints[0] == 0;
    if (strcmp(name, "spatial") == 0) return attribute->ints[0] == 1;
    if (strcmp(name, "transB") == 0) return needs_transpose(node);
    return strcmp(name, "flatten") == 0 || strcmp(name, "opset") == 0;
}

exint_message exint_encode_attributes(exint_writer *writer, const exint_node *node) {
    exint_message fields = {0};
    const exint_operator *row = exint_operator_of(node->op);
    for (const exint_attribute *attribute = node->attributes; attribute; attribute = attribute->next) {
        if (is_left_out(node, attribute)) continue;
        if (attribute->kind == 'g' || !exint_attribute_kind(row->attributes, attribute->name))
            refuse(writer, node, attribute->name);
        exint_put_attribute(writer, &fields, attribute);
    }
    if (node->op == EXINT_OP_SPLIT && !exint_input(node, 1) && !exint_attribute_find(node, "num_outputs"))
        exint_put_int_attribute(writer, &fields, "num_outputs", (int64_t)node->output_count);
    /* Before opset 23 a scale of 16 bits divides in float32, and a later node may yet raise the file's opset. */
    if (node->op == EXINT_OP_QUANTIZE && exint_is_half(node->inputs[1].value->type) &&
        !exint_attribute_find(node, "precision")) {
        exint_need_opset(writer, 23);
        exint_put_int_attribute(writer, &fields, "precision", EXINT_FLOAT32);
    }
    if (row->traits & EXINT_TRAIT_MICROSOFT_ONLY) {
        exint_put_text(writer->encoder, &fields, NODE_DOMAIN, "com.microsoft");
        writer->uses_microsoft = true;
    }
    return fields;
}

/* Softmax and its kin, over all axes from one on. */
static void write_flattened(exint_writer *writer, const exint_node *node, const char *op, const char *input,
                            const char *output) {
    const exint_message none = {0};
    exint_message axis = {0}, keep_zeros = {0};
    exint_put_int_attribute(writer, &axis, "axis", exint_int_attribute(node, "axis", 1));
    exint_put_int_attribute(writer, &keep_zeros, "allowzero", 1);
    const char *rows = exint_write_simple(writer, "Flatten", &input, 1, axis, NULL), *parts[2];
    parts[0] = exint_write_simple(writer, op, &rows, 1, none, NULL);
    parts[1] = exint_write_simple(writer, "Shape", &input, 1, none, NULL);
    exint_write_simple(writer, "Reshape", parts, 2, keep_zeros, output);
}

/* The reader also makes these from older forms, or from operators of ONNX Runtime's, in files of any opset. */
static int64_t first_opset(exint_op op) {
    switch (op) {
    case EXINT_OP_QUANTIZE:
    case EXINT_OP_DEQUANTIZE:
    case EXINT_OP_GROUP_NORMALIZATION: return 21;
    case EXINT_OP_RMS_NORMALIZATION: return 23;
    case EXINT_OP_SWISH: return 24;
    default: return 0;
    }
}

/* `name` is the node's in the file, where no two are alike. */
static void record_if_spared(exint_writer *writer, const exint_node *node, const char *name) {
    const exint_write_options *options = writer->options;
    if (!exint_op_is(node->op, EXINT_TRAIT_PRODUCT) || !options->is_spared || !options->is_spared(options->user, node))
        return;
    size_t size = sizeof EXINT_SPARED_KEY + strlen(name);
    char *key = exint_encoder_take(writer->encoder, size, 1);
    if (!key) return;
    exint_append(key, size, EXINT_SPARED_KEY "%s", name);
    exint_put_entry(writer->encoder, &writer->metadata, MODEL_METADATA, key, exint_operator_of(node->op)->name);
}

static void write_operator(exint_writer *writer, const exint_node *node, const char **inputs, const char **outputs) {
    const char *op = exint_operator_of(node->op)->name;
    exint_need_opset(writer, first_opset(node->op));
    if (node->op == EXINT_OP_GROUP_NORMALIZATION && writer->source_opset < 21) refuse(writer, node, "scales by group");
    if (exint_int_attribute(node, "flatten", 0)) {
        write_flattened(writer, node, op, inputs[0], outputs[0]);
        return;
    }
    if (needs_transpose(node)) {
        exint_message perm = {0};
        exint_put_attribute(writer, &perm,
                            &(exint_attribute){.name = "perm", .kind = 'I', .count = 2, .ints = (int64_t[]){1, 0}});
        inputs[1] = exint_write_simple(writer, "Transpose", &inputs[1], 1, perm, NULL);
    }
    exint_draft draft = {.op = op,
                         .inputs = inputs,
                         .outputs = outputs,
                         .input_count = node->input_count,
                         .output_count = node->output_count,
                         .fields = exint_encode_attributes(writer, node),
                         .name = node->name};
    bool adds_bias = node->op == EXINT_OP_MATMUL && exint_input(node, 2);
    if (adds_bias) {
        const char *terms[] = {exint_unique_name(writer, &writer->tensors, op), inputs[2]};
        draft.input_count = 2;
        draft.outputs = terms;
        record_if_spared(writer, node, exint_write_draft(writer, draft));
        exint_write_simple(writer, "Add", terms, 2, (exint_message){0}, outputs[0]);
    } else {
        record_if_spared(writer, node, exint_write_draft(writer, draft));
    }
}

/* Lowering has nodes move or select codes of types for which ONNX or its runtimes do not define them. */
static bool lacks_type(const exint_node *node, exint_type type) {
    switch (node->op) {
    case EXINT_OP_RESHAPE:
    case EXINT_OP_FLATTEN:
    case EXINT_OP_SQUEEZE:
    case EXINT_OP_UNSQUEEZE:
    case EXINT_OP_TRANSPOSE:
    case EXINT_OP_SLICE:
    case EXINT_OP_GATHER:
    case EXINT_OP_CONCAT: return exint_is_packed(type);
    case EXINT_OP_GLOBAL_MAX_POOL:
    case EXINT_OP_DEPTH_TO_SPACE:
    case EXINT_OP_SPACE_TO_DEPTH: return true;
    case EXINT_OP_CLIP:
    case EXINT_OP_PAD: return !exint_is_byte(type);
    default: return exint_op_is(node->op, EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS) && !exint_is_byte(type);
    }
}

/* The quant by which an operand is written. */
static const exint_quant *quant_of(exint_writer *writer, const exint_operand *operand) {
    exint_type type = operand->value->type;
    if (operand->value->is_sequence) return NULL;
    if (operand->quant || !exint_is_code(type) || !lacks_type(operand->node, type)) return operand->quant;
    return exint_unit_quant(writer, type);
}

/* ONNX Runtime fuses a DQ of weights with a MatMul of floats, and fails if those two lie in a branch or a loop and the
 * weights outside. */
static bool belongs_in_main_graph(const exint_operand *input) {
    const exint_quant *rows = input->node->inputs->quant;
    return input->value->constant && exint_op_is(input->node->op, EXINT_TRAIT_PRODUCT) &&
           !(rows && exint_is_byte(rows->type));
}

static const char *write_input(exint_writer *writer, const exint_operand *input) {
    if (!input->value) return "";
    const exint_quant *quant = quant_of(writer, input);
    const char *name = exint_write_value(writer, input->value);
    if (!quant) return name;
    exint_message *place = writer->nodes;
    if (belongs_in_main_graph(input)) writer->nodes = writer->main;
    name = exint_write_dequantize(writer, name, quant, NULL);
    writer->nodes = place;
    return name;
}

/* What the operator itself is to write. */
static const char *output_name(exint_writer *writer, const exint_operand *output) {
    if (!quant_of(writer, output)) return exint_write_value(writer, output->value);
    return exint_unique_name(writer, &writer->tensors, exint_operator_of(output->node->op)->name);
}

static void write_output(exint_writer *writer, const char *reals, const exint_operand *output) {
    if (output->quant) {
        const char *codes = exint_unclamped_name(writer, output);
        exint_write_bounds(writer, exint_write_quantize(writer, reals, output->quant, codes), output);
        return;
    }
    const exint_quant *unit = quant_of(writer, output);
    if (unit) exint_write_quantize(writer, reals, unit, exint_write_value(writer, output->value));
}

void exint_write_node(exint_writer *writer, const exint_node *node) {
    bool is_convert = node->op == EXINT_OP_CONVERT;
    bool is_grouped = exint_is_group_query_attention(node);
    if (!is_convert && !is_grouped && exint_op_is(node->op, EXINT_TRAIT_INTERNAL))
        refuse(writer, node, "this operator");
    const char **inputs =
        (const char **)exint_encoder_take(writer->encoder, node->input_count + node->output_count, sizeof *inputs);
    if (!inputs || exint_write_integer_node(writer, node)) return;
    const char **outputs = inputs + node->input_count;
    for (size_t i = 0; i < node->input_count; i++) inputs[i] = write_input(writer, &node->inputs[i]);
    if (is_convert && node->outputs->quant) {
        write_output(writer, inputs[0], node->outputs);
        return;
    }
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = output_name(writer, &node->outputs[i]);
    if (is_convert)
        exint_write_simple(writer, "Identity", inputs, 1, (exint_message){0}, outputs[0]);
    else if (is_grouped)
        exint_write_group_query_attention(writer, node, inputs, outputs);
    else
        write_operator(writer, node, inputs, outputs);
    for (size_t i = 0; i < node->output_count; i++) write_output(writer, outputs[i], &node->outputs[i]);
}

void exint_write_stand_in(exint_writer *writer, const exint_node *node, const char *op, exint_message fields) {
    const char **outputs = (const char **)exint_encoder_take(writer->encoder, node->output_count, sizeof *outputs);
    if (!outputs) return;
    const char *input = write_input(writer, node->inputs);
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = output_name(writer, &node->outputs[i]);
    exint_write_draft(writer, (exint_draft){.op = op,
                                            .inputs = &input,
                                            .outputs = outputs,
                                            .input_count = 1,
                                            .output_count = node->output_count,
                                            .fields = fields,
                                            .name = node->name});
    for (size_t i = 0; i < node->output_count; i++) write_output(writer, outputs[i], &node->outputs[i]);
}
