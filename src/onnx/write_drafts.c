/* NodeProto and AttributeProto. */
#include "onnx/fields.h"
#include "onnx/writer.h"

#include <string.h>

void exint_put_attribute(exint_writer *writer, exint_message *node, const exint_attribute *attribute) {
    exint_encoder *encoder = writer->encoder;
    exint_message message = {0};
    char kind = attribute->kind;
    exint_put_text(encoder, &message, ATTRIBUTE_NAME, attribute->name);
    for (size_t i = 0; i < attribute->count; i++)
        if (kind == 'i' || kind == 'I')
            exint_put_int(encoder, &message, kind == 'i' ? ATTRIBUTE_INT : ATTRIBUTE_INTS, attribute->ints[i]);
        else if (kind == 'f' || kind == 'F')
            exint_put_float(encoder, &message, kind == 'f' ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS, attribute->floats[i]);
        else if (kind == 'S')
            exint_put_text(encoder, &message, ATTRIBUTE_STRINGS, attribute->strings[i]);
    if (kind == 's') exint_put_text(encoder, &message, ATTRIBUTE_STRING, attribute->string);
    if (kind == 't')
        exint_put_message(encoder, &message, ATTRIBUTE_TENSOR,
                          exint_encode_tensor(encoder, attribute->tensor, attribute->tensor->type, NULL));
    static const char kinds[] = ATTRIBUTE_KINDS;
    exint_put_int(encoder, &message, ATTRIBUTE_TYPE, strchr(kinds, kind) - kinds);
    exint_put_message(encoder, node, NODE_ATTRIBUTE, message);
}

void exint_put_int_attribute(exint_writer *writer, exint_message *node, const char *name, int64_t value) {
    exint_put_attribute(writer, node, &(exint_attribute){.name = name, .kind = 'i', .count = 1, .ints = &value});
}

const char *exint_write_draft(exint_writer *writer, exint_draft draft) {
    exint_encoder *encoder = writer->encoder;
    exint_message *node = &draft.fields;
    while (draft.input_count && !*draft.inputs[draft.input_count - 1]) draft.input_count--;
    for (size_t i = 0; i < draft.input_count; i++) exint_put_text(encoder, node, NODE_INPUT, draft.inputs[i]);
    for (size_t i = 0; i < draft.output_count; i++) exint_put_text(encoder, node, NODE_OUTPUT, draft.outputs[i]);
    const char *name = exint_unique_name(writer, &writer->node_names, draft.name ? draft.name : draft.op);
    exint_put_text(encoder, node, NODE_NAME, name);
    exint_put_text(encoder, node, NODE_OP, draft.op);
    exint_put_message(encoder, writer->nodes, GRAPH_NODE, *node);
    return name;
}

const char *exint_write_simple(exint_writer *writer, const char *op, const char *const *inputs, size_t count,
                               exint_message fields, const char *output) {
    if (!output) output = exint_unique_name(writer, &writer->tensors, op);
    exint_write_draft(
        writer,
        (exint_draft){
            .op = op, .inputs = inputs, .outputs = &output, .input_count = count, .output_count = 1, .fields = fields});
    return output;
}
