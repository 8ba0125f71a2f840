/* Applies the operator table's signatures to a node. */
#include "graph/graph.h"

#include <inttypes.h>
#include <string.h>

/* The letter for operand `index`, or 0 if the signature has no such operand. */
static char letter_at(const char *signature, size_t index, bool *optional) {
    *optional = false;
    for (const char *at = signature; *at; at++) {
        if (*at == '+') return at[-1];
        if (*at == '?')
            *optional = true;
        else if (index-- == 0)
            return *at;
    }
    return 0;
}

static exint_status check_count(const char *signature, size_t count, const char *what, exint_error *error) {
    size_t least = strcspn(signature, "?+"), most = strlen(signature) - (signature[least] != 0);
    if (count < least) return exint_fail(error, EXINT_INVALID, "it has %zu %s; expected %zu", count, what, least);
    if (count <= most || strchr(signature, '+')) return EXINT_OK;
    return exint_fail(error, EXINT_UNSUPPORTED, "it has %zu %s; exint supports at most %zu", count, what, most);
}

/* NULL if the type is one that the letter allows, or else what it allows. */
static const char *expectation(char letter, exint_type type) {
    switch (letter) {
    case 'N': return type != EXINT_BOOL && !exint_is_packed(type) ? NULL : "a number of 8 bits or more";
    case 'F':
    case 'f': return exint_is_float(type) ? NULL : "a float type";
    case 'i': return type == EXINT_INT32 || type == EXINT_INT64 ? NULL : "int32 or int64";
    case 'b': return type == EXINT_BOOL ? NULL : "bool";
    case '8': return exint_is_byte(type) ? NULL : "int8 or uint8";
    case 'q': return exint_is_code(type) ? NULL : "an integer type of 16 bits at most";
    default: return NULL;
    }
}

static exint_status check_container(const exint_value *value, size_t index, char letter, exint_error *error) {
    if (letter == 'A' || (!value->optional && value->is_sequence == (letter == 'S'))) return EXINT_OK;
    const char *given = value->is_sequence ? "a sequence" : "a tensor";
    return exint_fail(error, EXINT_INVALID, "input %zu ('%s') is %s; expected a %s", index, value->name,
                      value->optional ? "an optional" : given, letter == 'S' ? "sequence" : "tensor");
}

static exint_status check_inputs(const exint_node *node, const char *signature, exint_type *shared,
                                 exint_error *error) {
    EXINT_TRY(check_count(signature, node->input_count, "inputs", error));
    for (size_t i = 0; i < node->input_count; i++) {
        bool optional;
        char letter = letter_at(signature, i, &optional);
        if (!exint_input(node, i) && optional) continue;
        if (!exint_input(node, i)) return exint_fail(error, EXINT_INVALID, "input %zu is missing", i);
        EXINT_TRY(check_container(node->inputs[i].value, i, letter, error));
        exint_type type = exint_operand_type(&node->inputs[i]);
        const char *expected = expectation(letter, type);
        if (exint_op_is(node->op, EXINT_TRAIT_ALONE) && exint_is_packed(type)) expected = "a type of 8 bits or more";
        if (!expected && strchr("TNFS", letter)) {
            if (*shared && *shared != type) expected = exint_type_name(*shared);
            *shared = type;
        }
        if (expected)
            return exint_fail(error, EXINT_INVALID, "input %zu ('%s') is %s; expected %s", i,
                              node->inputs[i].value->name, exint_type_name(type), expected);
    }
    return EXINT_OK;
}

static exint_status named_type(const exint_node *node, const char *attribute, exint_type fallback, exint_type *type,
                               exint_error *error) {
    int64_t number = exint_int_attribute(node, attribute, 0);
    if (number == 0) number = fallback;
    if (number < 0 || number > UINT8_MAX || !exint_type_name((exint_type)number))
        return exint_fail(error, EXINT_UNSUPPORTED, "'%s' is ONNX data type %" PRId64 ", which exint does not support",
                          attribute, number);
    *type = (exint_type)number;
    return EXINT_OK;
}

static exint_status computed_type(const exint_node *node, const char *attribute, exint_type fallback, exint_type *type,
                                  exint_error *error) {
    EXINT_TRY(named_type(node, attribute, fallback, type, error));
    if (!exint_is_packed(*type)) return EXINT_OK;
    return exint_fail(error, EXINT_UNSUPPORTED, "exint does not implement it for %s", exint_type_name(*type));
}

static exint_status quantized_type(const exint_node *node, exint_type *type, exint_error *error) {
    exint_type of_zero = exint_input(node, 2) ? node->inputs[2].value->type : EXINT_NO_TYPE;
    EXINT_TRY(named_type(node, "output_dtype", of_zero ? of_zero : EXINT_UINT8, type, error));
    if (exint_is_code(*type) && (!of_zero || of_zero == *type)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "output_dtype is %s; expected the zero point's type, of 16 bits at most",
                      exint_type_name(*type));
}

static exint_status dequantized_type(const exint_node *node, exint_type codes, exint_type *type, exint_error *error) {
    if (!exint_is_code(codes) && codes != EXINT_INT32)
        return exint_fail(error, EXINT_INVALID, "its input is %s; expected integer codes", exint_type_name(codes));
    EXINT_TRY(named_type(node, "output_dtype", exint_operand_type(&node->inputs[1]), type, error));
    if (exint_is_float(*type)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "output_dtype is %s; expected a float type", exint_type_name(*type));
}

static exint_status output_type(const exint_node *node, char letter, exint_type shared, exint_type *type,
                                exint_error *error) {
    const exint_attribute *value = exint_attribute_find(node, "value");
    switch (letter) {
    case 'C': return named_type(node, "to", EXINT_NO_TYPE, type, error);
    case 'S':
    case 'Y': return computed_type(node, "dtype", shared ? shared : EXINT_FLOAT32, type, error);
    case 'W': return computed_type(node, "dtype", EXINT_INT32, type, error);
    case 'O': return computed_type(node, "output_datatype", EXINT_FLOAT32, type, error);
    case 'Q': return quantized_type(node, type, error);
    case 'D': return dequantized_type(node, shared, type, error);
    case 'V': *type = value ? value->tensor->type : EXINT_FLOAT32; break;
    case 'b': *type = EXINT_BOOL; break;
    case 'l': *type = EXINT_INT64; break;
    case 'w': *type = EXINT_INT32; break;
    case 's': *type = EXINT_FLOAT32; break;
    case 'u': *type = EXINT_UINT8; break;
    default: *type = shared;
    }
    return EXINT_OK;
}

exint_status exint_node_infer_types(exint_node *node, exint_error *error) {
    const exint_operator *row = exint_operator_of(node->op);
    exint_type shared = EXINT_NO_TYPE;
    EXINT_TRY(check_inputs(node, row->inputs, &shared, error));
    EXINT_TRY(check_count(row->outputs, node->output_count, "outputs", error));
    for (size_t i = 0; i < node->output_count; i++) {
        bool optional;
        char letter = letter_at(row->outputs, i, &optional);
        exint_value *output = node->outputs[i].value;
        output->is_sequence = letter == 'S';
        if (letter == 'I' || letter == 'A') {
            const exint_operand *like = &node->inputs[letter == 'I' ? i + 1 : 0];
            shared = exint_operand_type(like);
            output->is_sequence = like->value->is_sequence;
            output->optional = like->value->optional;
        }
        EXINT_TRY(output_type(node, letter, shared, &output->type, error));
    }
    return EXINT_OK;
}
