/* A model's own functions. Each call is replaced by the function's nodes, so the passes see through it. */
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/reader.h"

#include <string.h>

typedef struct {
    exint_importer importer; /* first, so that a pointer to it is one to the whole */
    exint_bytes message;
} local_function;

struct exint_call_site {
    exint_bytes node, function;
    const char *name;             /* of the calling node */
    const exint_call_site *outer; /* the call of the function in which that node lies, if any */
};

/* Copies the parts into one array, with a separator between each and the next. */
static exint_status join(exint_arena *arena, const exint_bytes *parts, size_t count, char separator, exint_bytes *whole,
                         exint_error *error) {
    size_t length = count - 1;
    for (size_t i = 0; i < count; i++) length += parts[i].count;
    uint8_t *end;
    EXINT_TRY(exint_arena_take(arena, length, 1, (void *)&end, error));
    *whole = (exint_bytes){.data = end, .count = length};
    for (size_t i = 0; i < count; i++) {
        if (parts[i].count) memcpy(end, parts[i].data, parts[i].count);
        end += parts[i].count;
        if (i + 1 < count) *end++ = (uint8_t)separator;
    }
    return EXINT_OK;
}

exint_status exint_scoped_name(exint_reader *reader, const exint_scope *scope, exint_bytes name, const char **copy) {
    enum { LONGEST_PREFIX = 200 }; /* or else nested calls would make names grow without bound */
    exint_arena *arena = &reader->graph->arena;
    size_t length = scope->call ? strnlen(scope->call->name, LONGEST_PREFIX + 1) : 0;
    if (length && length <= LONGEST_PREFIX) {
        const exint_bytes parts[] = {{.data = (const uint8_t *)scope->call->name, .count = length}, name};
        EXINT_TRY(join(reader->scratch, parts, 2, '/', &name, reader->error));
    }
    return exint_bytes_string(arena, name, copy, reader->error);
}

static exint_bytes attribute_named(exint_bytes message, unsigned field, exint_bytes name) {
    for (exint_wire wire = {.rest = message}; exint_wire_seek(&wire, field, EXINT_WIRE_BYTES);) {
        exint_bytes own = exint_wire_bytes(wire.bytes, ATTRIBUTE_NAME);
        if (own.count == name.count && memcmp(own.data, name.data, name.count) == 0) return wire.bytes;
    }
    return (exint_bytes){0};
}

exint_bytes exint_attribute_meant(const exint_call_site *call, exint_bytes attribute) {
    exint_bytes name = exint_wire_bytes(attribute, ATTRIBUTE_REFERENCE);
    if (!call || !name.count) return attribute;
    exint_bytes given = exint_attribute_meant(call->outer, attribute_named(call->node, NODE_ATTRIBUTE, name));
    return given.data ? given : attribute_named(call->function, FUNCTION_DEFAULT, name);
}

static exint_status bind_inputs(exint_reader *reader, exint_scope *scope, const exint_file_node *node) {
    exint_wire wire = {.rest = scope->call->function};
    for (size_t i = 0; exint_wire_seek(&wire, FUNCTION_INPUT, EXINT_WIRE_BYTES); i++)
        EXINT_TRY(exint_scope_define(reader, scope, wire.bytes, exint_file_input(node, i)));
    return EXINT_OK;
}

static exint_status bind_outputs(exint_reader *reader, exint_scope *scope, const exint_file_node *node) {
    exint_wire wire = {.rest = scope->call->function};
    for (size_t i = 0; i < node->output_count && exint_wire_seek(&wire, FUNCTION_OUTPUT, EXINT_WIRE_BYTES); i++) {
        exint_value *result;
        EXINT_TRY(exint_scope_value(reader, scope, wire.bytes, &result));
        EXINT_TRY(exint_import_part(reader, EXINT_OP_IDENTITY, node, &result, 1, NULL, &node->outputs[i]));
    }
    return EXINT_OK;
}

exint_bytes exint_function_message(const exint_importer *function) {
    return ((const local_function *)function)->message;
}

static exint_status import_call(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_bytes function = exint_function_message(importer);
    size_t inputs = exint_wire_count(function, FUNCTION_INPUT), outputs = exint_wire_count(function, FUNCTION_OUTPUT);
    if (node->input_count > inputs || node->output_count > outputs)
        return exint_fail(reader->error, EXINT_INVALID, "the function has only %zu input(s) and %zu output(s)", inputs,
                          outputs);
    const exint_scope *caller = reader->scope;
    const exint_call_site call = {
        .node = node->message, .function = function, .name = node->node.name, .outer = caller->call};
    exint_scope scope = {
        .symbols = {.arena = reader->scratch}, .call = &call, .region = caller->region, .nesting = caller->nesting + 1};
    if (scope.nesting > EXINT_MAX_NESTING)
        return exint_fail(reader->error, EXINT_LIMIT, "functions are nested more than %d deep", EXINT_MAX_NESTING);
    int64_t callers_opset = reader->opset;
    EXINT_TRY(exint_read_opset(function, FUNCTION_OPSET, &reader->opset, reader->error));
    EXINT_TRY(bind_inputs(reader, &scope, node));
    EXINT_TRY(exint_scope_read_nodes(reader, &scope, function, FUNCTION_NODE));
    reader->opset = callers_opset;
    return bind_outputs(reader, &scope, node);
}

/* A function is known by its domain, its name and its overload, which lie in these fields of the message. */
static exint_status key_of(exint_reader *reader, exint_bytes message, const unsigned fields[3], exint_bytes *key) {
    exint_bytes parts[3];
    for (size_t i = 0; i < 3; i++) parts[i] = exint_wire_bytes(message, fields[i]);
    return join(reader->scratch, parts, 3, '\0', key, reader->error);
}

exint_status exint_functions_index(exint_reader *reader, exint_bytes file) {
    static const unsigned fields[] = {FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD};
    for (exint_wire wire = {.rest = file}; exint_wire_seek(&wire, MODEL_FUNCTION, EXINT_WIRE_BYTES);) {
        exint_bytes key, name = exint_wire_bytes(wire.bytes, FUNCTION_NAME);
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        EXINT_TRY(key_of(reader, wire.bytes, fields, &key));
        if (exint_map_find(&reader->functions, key.data, key.count))
            return exint_fail(reader->error, EXINT_INVALID, "the function '%.*s' is defined twice", EXINT_SHOW(name));
        local_function *function;
        EXINT_TRY(exint_arena_take(reader->scratch, 1, sizeof *function, (void *)&function, reader->error));
        *function =
            (local_function){.importer = {.import = import_call, .op = EXINT_OP_IDENTITY}, .message = wire.bytes};
        EXINT_TRY(exint_bytes_string(reader->scratch, name, &function->importer.name, reader->error));
        EXINT_TRY(exint_map_add(&reader->functions, key.data, key.count, function, reader->error));
    }
    return EXINT_OK;
}

exint_status exint_function_find(exint_reader *reader, exint_bytes node, const exint_importer **importer) {
    static const unsigned fields[] = {NODE_DOMAIN, NODE_OP, NODE_OVERLOAD};
    exint_bytes key;
    EXINT_TRY(key_of(reader, node, fields, &key));
    *importer = exint_map_find(&reader->functions, key.data, key.count);
    return EXINT_OK;
}
