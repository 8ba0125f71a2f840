/* Optionals, as sequences. One that holds nothing is empty. One that holds a tensor is a sequence of that tensor, and
 * one that holds a sequence has a further tensor in front. */
#include "onnx/fields.h"
#include "onnx/nested.h"
#include "onnx/tensor.h"

static exint_status wrap(exint_reader *reader, const exint_file_node *node, exint_value *value, exint_value **result) {
    exint_value *front, *marker;
    void *zero;
    if (!value->is_sequence) {
        EXINT_TRY(EXINT_IMPORT(reader, node, SEQUENCE_CONSTRUCT, result, value));
        (*result)->optional = EXINT_OPTIONAL_TENSOR;
        return EXINT_OK;
    }
    EXINT_TRY(exint_import_number(reader, 0, 0, &front));
    EXINT_TRY(
        exint_constant_allocate(reader->graph, value->type, &(exint_shape){0}, &marker, (void *)&zero, reader->error));
    EXINT_TRY(EXINT_IMPORT(reader, node, SEQUENCE_INSERT, result, value, marker, front));
    (*result)->optional = EXINT_OPTIONAL_SEQUENCE;
    return EXINT_OK;
}

static exint_status as_sequence(exint_reader *reader, const exint_file_node *node, exint_value *optional,
                                exint_value **sequence) {
    EXINT_TRY(EXINT_IMPORT(reader, node, IDENTITY, sequence, optional));
    (*sequence)->optional = EXINT_NOT_OPTIONAL;
    return EXINT_OK;
}

static exint_status unwrap(exint_reader *reader, const exint_file_node *node, exint_value *optional,
                           exint_value **result) {
    exint_value *sequence = NULL, *front;
    EXINT_TRY(as_sequence(reader, node, optional, &sequence));
    EXINT_TRY(exint_import_number(reader, 0, 0, &front));
    if (optional->optional == EXINT_OPTIONAL_TENSOR)
        return EXINT_IMPORT(reader, node, SEQUENCE_AT, result, sequence, front);
    return EXINT_IMPORT(reader, node, SEQUENCE_ERASE, result, sequence, front);
}

exint_status exint_set_optional(exint_reader *reader, const exint_file_node *node, bool is_optional,
                                exint_value **value) {
    exint_value *given = *value;
    if (is_optional == (given->optional != EXINT_NOT_OPTIONAL)) return EXINT_OK;
    *value = NULL;
    return (is_optional ? wrap : unwrap)(reader, node, given, value);
}

static exint_status check_operands(exint_reader *reader, const exint_file_node *node, size_t fewest_inputs) {
    if (node->input_count >= fewest_inputs && node->input_count <= 1 && node->output_count == 1) return EXINT_OK;
    return exint_fail(reader->error, EXINT_INVALID, "expected one input and one output");
}

exint_status exint_import_optional(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    EXINT_TRY(check_operands(reader, node, 0));
    if (node->input_count) return wrap(reader, node, node->inputs[0], node->outputs);
    const exint_attribute *declared = exint_attribute_find(&node->node, "type");
    exint_bytes type = declared ? declared->graph : (exint_bytes){0}, sequence = exint_wire_bytes(type, TYPE_SEQUENCE);
    if (sequence.data) type = exint_wire_bytes(sequence, TYPE_ELEMENT);
    int64_t element = exint_wire_int(exint_wire_bytes(type, TYPE_TENSOR), TYPE_ELEMENT, 0);
    exint_type known;
    if (!element)
        return exint_fail(reader->error, EXINT_INVALID, "it needs an input, or the type of a tensor or of a sequence");
    EXINT_TRY(exint_onnx_type(element, &known, reader->error));
    exint_attribute_remove(&node->node, "type");
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &node->node, "dtype", known, reader->error));
    EXINT_TRY(exint_import_as(reader, importer->op, node));
    node->outputs[0]->optional = sequence.data ? EXINT_OPTIONAL_SEQUENCE : EXINT_OPTIONAL_TENSOR;
    return EXINT_OK;
}

/* From opset 18 on, this and the next also take what is no optional. */
exint_status exint_import_has_element(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    exint_value *input = exint_file_input(node, 0), *sequence = NULL, *count = NULL;
    EXINT_TRY(check_operands(reader, node, 0));
    if (input && input->optional) {
        EXINT_TRY(as_sequence(reader, node, input, &sequence));
        EXINT_TRY(EXINT_IMPORT(reader, node, SEQUENCE_LENGTH, &count, sequence));
    } else {
        EXINT_TRY(exint_import_number(reader, 0, input != NULL, &count));
    }
    return exint_import_cast(reader, node, count, EXINT_BOOL, node->outputs);
}

exint_status exint_import_get_element(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    EXINT_TRY(check_operands(reader, node, 1));
    if (node->inputs[0]->optional) return unwrap(reader, node, node->inputs[0], node->outputs);
    return exint_import_as(reader, EXINT_OP_IDENTITY, node);
}
