#include "onnx/fields.h"
#include "onnx/reader.h"
#include "onnx/tensor.h"

#include <string.h>

static exint_status read_strings(exint_arena *arena, exint_bytes message, exint_attribute *attribute,
                                 exint_error *error) {
    const char **strings;
    EXINT_TRY(exint_arena_take(arena, exint_wire_count(message, ATTRIBUTE_STRINGS), sizeof *strings, (void *)&strings,
                               error));
    attribute->strings = strings;
    for (exint_wire wire = {.rest = message}; exint_wire_seek(&wire, ATTRIBUTE_STRINGS, EXINT_WIRE_BYTES);)
        EXINT_TRY(exint_bytes_string(arena, wire.bytes, &strings[attribute->count++], error));
    return EXINT_OK;
}

static exint_status read_contents(exint_reader *reader, exint_bytes message, exint_attribute *attribute) {
    exint_arena *arena = &reader->graph->arena;
    exint_error *error = reader->error;
    exint_constant *tensor;
    switch (attribute->kind) {
    case 'i':
    case 'I':
        return exint_wire_array(arena, message, attribute->kind == 'i' ? ATTRIBUTE_INT : ATTRIBUTE_INTS,
                                EXINT_WIRE_VARINT, sizeof(int64_t), (void *)&attribute->ints, &attribute->count, error);
    case 'f':
    case 'F':
        return exint_wire_array(arena, message, attribute->kind == 'f' ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS,
                                EXINT_WIRE_32, sizeof(float), (void *)&attribute->floats, &attribute->count, error);
    case 's': return exint_bytes_string(arena, exint_wire_bytes(message, ATTRIBUTE_STRING), &attribute->string, error);
    case 'S': return read_strings(arena, message, attribute, error);
    case 't':
        EXINT_TRY(exint_arena_take(arena, 1, sizeof *tensor, (void *)&tensor, error));
        attribute->tensor = tensor;
        return exint_onnx_read_tensor(arena, &reader->external, exint_wire_bytes(message, ATTRIBUTE_TENSOR), tensor,
                                      error);
    case 'p': return exint_wire_message(message, ATTRIBUTE_TYPE_PROTO, &attribute->graph, error);
    default: return exint_wire_message(message, ATTRIBUTE_GRAPH, &attribute->graph, error);
    }
}

static exint_status read_attribute(exint_reader *reader, exint_bytes message, const char *allowed, exint_node *node) {
    static const char kinds[] = ATTRIBUTE_KINDS;
    static const char *const words[] = {"",        "a float", "an int", "a string", "a tensor",
                                        "a graph", "floats",  "ints",   "strings",  [13] = "a type"};
    exint_arena *arena = &reader->graph->arena;
    exint_error *error = reader->error;
    exint_attribute *attribute;
    exint_bytes name = exint_wire_bytes(message, ATTRIBUTE_NAME), written = message;
    EXINT_TRY(exint_wire_check(written, error));
    message = exint_attribute_meant(reader->scope->call, written);
    if (!message.data) return EXINT_OK;
    EXINT_TRY(exint_wire_check(message, error));
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *attribute, (void *)&attribute, error));
    EXINT_TRY(exint_bytes_string(arena, name, &attribute->name, error));
    attribute->kind = exint_attribute_kind(allowed, attribute->name);
    if (!attribute->kind)
        return exint_fail(error, EXINT_UNSUPPORTED, "exint does not know the attribute '%s'", attribute->name);
    if (attribute->kind == 'g' && message.data != written.data)
        return exint_fail(error, EXINT_UNSUPPORTED, "exint does not support a graph as a function's attribute");
    if (exint_attribute_find(node, attribute->name))
        return exint_fail(error, EXINT_INVALID, "the attribute '%s' is given twice", attribute->name);
    int64_t type = strchr(kinds, attribute->kind) - kinds;
    if (exint_wire_int(message, ATTRIBUTE_TYPE, type) != type)
        return exint_fail(error, EXINT_INVALID, "the attribute '%s' must be %s", attribute->name, words[type]);
    exint_status status = read_contents(reader, message, attribute);
    if (status != EXINT_OK) return exint_fail_in(error, status, "attribute '%s'", attribute->name);

    /* A writer may leave a zero out. */
    static const int64_t zero = 0;
    static const float float_zero = 0;
    if (attribute->kind == 'i') attribute->ints = attribute->count ? &attribute->ints[attribute->count - 1] : &zero;
    if (attribute->kind == 'f')
        attribute->floats = attribute->count ? &attribute->floats[attribute->count - 1] : &float_zero;
    if (attribute->kind == 'i' || attribute->kind == 'f') attribute->count = 1;
    attribute->next = node->attributes;
    node->attributes = attribute;
    return EXINT_OK;
}

exint_status exint_read_attributes(exint_reader *reader, exint_bytes message, const char *allowed, exint_node *node) {
    for (exint_wire wire = {.rest = message}; exint_wire_seek(&wire, NODE_ATTRIBUTE, EXINT_WIRE_BYTES);)
        EXINT_TRY(read_attribute(reader, wire.bytes, allowed, node));
    return EXINT_OK;
}
