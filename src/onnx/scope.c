/* Resolves a graph's names, and imports its nodes so that each comes after those that it reads. */
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/reader.h"
#include "onnx/tensor.h"

#include <string.h>

typedef struct pending_node {
    exint_bytes message;
    const exint_importer *importer;
    enum { WAITING, OPEN, IMPORTED } state;
    exint_wire inputs;           /* how far the search of its inputs has come */
    exint_capture *captures;     /* ... and then that of the names which its branches read */
    struct pending_node *reader; /* the open node that waits for it */
} pending_node;

typedef struct {
    exint_value *value;      /* NULL until it is needed */
    exint_bytes initializer; /* where it comes from: this, */
    pending_node *producer;  /* or this */
} symbol;

static symbol *find(const exint_scope *scope, exint_bytes name) {
    return name.count ? exint_map_find(&scope->symbols, name.data, name.count) : NULL;
}

bool exint_scope_has(const exint_scope *scope, exint_bytes name) { return find(scope, name); }

bool exint_scope_has_initializer(const exint_scope *scope, exint_bytes name) {
    return find(scope, name) && find(scope, name)->initializer.data;
}

void exint_scope_override(exint_scope *scope, exint_bytes name, exint_value *value) {
    if (find(scope, name)) *find(scope, name) = (symbol){.value = value};
}

static exint_status define(exint_reader *reader, exint_scope *scope, exint_bytes name, symbol meaning) {
    if (!name.count) return exint_fail(reader->error, EXINT_INVALID, "an input or initializer has no name");
    if (find(scope, name))
        return exint_fail(reader->error, EXINT_INVALID, "the tensor '%.*s' is defined twice", EXINT_SHOW(name));
    symbol *made;
    EXINT_TRY(exint_arena_take(reader->scratch, 1, sizeof *made, (void *)&made, reader->error));
    *made = meaning;
    return exint_map_add(&scope->symbols, name.data, name.count, made, reader->error);
}

exint_status exint_scope_define(exint_reader *reader, exint_scope *scope, exint_bytes name, exint_value *value) {
    return define(reader, scope, name, (symbol){.value = value});
}

exint_status exint_scope_add_initializers(exint_reader *reader, exint_scope *scope, exint_bytes graph) {
    if (exint_wire_count(graph, GRAPH_SPARSE_INITIALIZER))
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint does not support sparse initializers");
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, GRAPH_INITIALIZER, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        EXINT_TRY(
            define(reader, scope, exint_wire_bytes(wire.bytes, TENSOR_NAME), (symbol){.initializer = wire.bytes}));
    }
    return EXINT_OK;
}

static exint_status create_value(exint_reader *reader, const exint_scope *scope, exint_bytes name,
                                 exint_value **value) {
    const char *copy;
    EXINT_TRY(exint_scoped_name(reader, scope, name, &copy));
    return exint_value_create(reader->graph, copy, EXINT_NO_TYPE, value, reader->error);
}

static exint_status read_initializer(exint_reader *reader, const exint_scope *scope, exint_bytes name,
                                     symbol *meaning) {
    exint_arena *arena = &reader->graph->arena;
    exint_constant *constant;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *constant, (void *)&constant, reader->error));
    exint_status status =
        exint_onnx_read_tensor(arena, &reader->external, meaning->initializer, constant, reader->error);
    if (status != EXINT_OK) return exint_fail_in(reader->error, status, "tensor '%.*s'", EXINT_SHOW(name));
    EXINT_TRY(create_value(reader, scope, name, &meaning->value));
    meaning->value->type = constant->type;
    meaning->value->constant = constant;
    meaning->value->float8 = constant->float8;
    return EXINT_OK;
}

static bool is_absent(const exint_scope *scope, exint_bytes name) {
    const symbol *meaning = NULL;
    for (; scope && !meaning; scope = scope->outer) meaning = find(scope, name);
    return !name.count || (meaning && !meaning->value && !meaning->producer && !meaning->initializer.data);
}

exint_status exint_scope_value(exint_reader *reader, exint_scope *scope, exint_bytes name, exint_value **value) {
    symbol *meaning = find(scope, name);
    if (!meaning && scope->outer) {
        EXINT_TRY(exint_scope_value(reader, scope->outer, name, value));
        EXINT_TRY(exint_region_enter(reader, scope, value));
        return exint_scope_define(reader, scope, name, *value);
    }
    if (!meaning || is_absent(scope, name))
        return exint_fail(reader->error, EXINT_INVALID, "the model has no tensor named '%.*s'", EXINT_SHOW(name));
    if (meaning->producer && meaning->producer->state != IMPORTED)
        return exint_fail(reader->error, EXINT_INVALID,
                          "a branch or a loop reads '%.*s', which must be computed before it", EXINT_SHOW(name));
    if (!meaning->value) EXINT_TRY(read_initializer(reader, scope, name, meaning));
    if (!meaning->value->type)
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint does not compute the optional output '%.*s'",
                          EXINT_SHOW(name));
    *value = meaning->value;
    return EXINT_OK;
}

/* A node without a name goes by that of its first output. */
static exint_bytes label(exint_bytes message) {
    exint_bytes name = exint_wire_bytes(message, NODE_NAME);
    exint_wire outputs = {.rest = message};
    return !name.count && exint_wire_seek(&outputs, NODE_OUTPUT, EXINT_WIRE_BYTES) ? outputs.bytes : name;
}

/* Operands that are absent at the end of the list do not count. */
static exint_status read_operands(exint_reader *reader, exint_scope *scope, exint_bytes message, unsigned field,
                                  exint_value ***values, size_t *count) {
    size_t listed = exint_wire_count(message, field);
    EXINT_TRY(exint_arena_take(reader->scratch, listed, sizeof(exint_value *), (void *)values, reader->error));
    exint_wire wire = {.rest = message};
    for (size_t i = 0; exint_wire_seek(&wire, field, EXINT_WIRE_BYTES); i++) {
        exint_value **value = &(*values)[i];
        bool is_given = field == NODE_OUTPUT ? wire.bytes.count != 0 : !is_absent(scope, wire.bytes);
        if (is_given) *count = i + 1;
        if (field == NODE_OUTPUT) {
            EXINT_TRY(create_value(reader, scope, wire.bytes, value));
            if (is_given) find(scope, wire.bytes)->value = *value;
        } else if (is_given) {
            EXINT_TRY(exint_scope_value(reader, scope, wire.bytes, value));
        }
    }
    return EXINT_OK;
}

static exint_status import_node(exint_reader *reader, exint_scope *scope, const pending_node *pending) {
    exint_bytes message = pending->message;
    exint_file_node node = {.message = message};
    EXINT_TRY(exint_scoped_name(reader, scope, label(message), &node.node.name));
    EXINT_TRY(read_operands(reader, scope, message, NODE_INPUT, &node.inputs, &node.input_count));
    EXINT_TRY(read_operands(reader, scope, message, NODE_OUTPUT, &node.outputs, &node.output_count));
    if (!node.output_count) return exint_fail(reader->error, EXINT_INVALID, "it has no output");
    /* The number of outputs says into how many parts a Split cuts, whether or not they have names. */
    if (strchr(exint_operator_of(pending->importer->op)->outputs, '+'))
        node.output_count = exint_wire_count(message, NODE_OUTPUT);
    reader->scope = scope;
    if (pending->importer->attributes)
        EXINT_TRY(exint_read_attributes(reader, message, pending->importer->attributes, &node.node));
    return pending->importer->import(reader, pending->importer, &node);
}

/* Moves on to the next name that the node reads. False if there is none. */
static bool next_name(pending_node *node, exint_bytes *name) {
    if (exint_wire_seek(&node->inputs, NODE_INPUT, EXINT_WIRE_BYTES)) {
        *name = node->inputs.bytes;
        return true;
    }
    if (!node->captures) return false;
    *name = node->captures->name;
    node->captures = node->captures->next;
    return true;
}

/* A depth-first search, whose stack is the chain of `reader` links. A sorted file keeps its order. */
static exint_status import_with_inputs(exint_reader *reader, exint_scope *scope, pending_node *node) {
    while (node && node->state != IMPORTED) {
        node->state = OPEN;
        exint_status status = EXINT_OK;
        pending_node *next = node;
        exint_bytes read;
        if (next_name(node, &read)) {
            const symbol *input = find(scope, read);
            if (!input || !input->producer || input->producer->state == IMPORTED) continue;
            if (input->producer->state == OPEN)
                status = exint_fail(reader->error, EXINT_INVALID,
                                    "the graph has a cycle: the input '%.*s' depends on this node's own result",
                                    EXINT_SHOW(read));
            next = input->producer;
            next->reader = node;
        } else {
            EXINT_TRY(exint_report_progress(reader->context, "reading", reader->nodes_read++, reader->node_count,
                                            reader->error));
            status = import_node(reader, scope, node);
            node->state = IMPORTED;
            next = node->reader;
        }
        exint_bytes name = status == EXINT_OK ? (exint_bytes){0} : label(node->message);
        if (status != EXINT_OK)
            return exint_fail_in(reader->error, status, "%s '%.*s'", node->importer->name, EXINT_SHOW(name));
        node = next;
    }
    return EXINT_OK;
}

static exint_status list_nodes(exint_reader *reader, exint_scope *scope, exint_bytes graph, unsigned field,
                               pending_node *node) {
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, field, EXINT_WIRE_BYTES); node++) {
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        exint_bytes domain = exint_wire_bytes(wire.bytes, NODE_DOMAIN), name = exint_wire_bytes(wire.bytes, NODE_OP);
        if (!name.count) return exint_fail(reader->error, EXINT_INVALID, "a node names no operator");
        *node = (pending_node){wire.bytes, exint_importer_find(reader, domain, name), .inputs = {.rest = wire.bytes}};
        EXINT_TRY(exint_list_captures(reader, wire.bytes, &node->captures));
        if (!node->importer) EXINT_TRY(exint_function_find(reader, wire.bytes, &node->importer));
        if (!node->importer) return exint_fail_missing(reader, wire.bytes);
        for (exint_wire output = {.rest = wire.bytes}; exint_wire_seek(&output, NODE_OUTPUT, EXINT_WIRE_BYTES);)
            if (output.bytes.count) EXINT_TRY(define(reader, scope, output.bytes, (symbol){.producer = node}));
    }
    return EXINT_OK;
}

exint_status exint_scope_read_nodes(exint_reader *reader, exint_scope *scope, exint_bytes graph, unsigned field) {
    size_t count = exint_wire_count(graph, field);
    reader->node_count += count;
    if (reader->node_count > EXINT_MAX_NODES)
        return exint_fail(reader->error, EXINT_LIMIT, "the model has at least %zu nodes; the limit is %d",
                          reader->node_count, EXINT_MAX_NODES);
    pending_node *nodes;
    EXINT_TRY(exint_arena_take(reader->scratch, count, sizeof *nodes, (void *)&nodes, reader->error));
    EXINT_TRY(list_nodes(reader, scope, graph, field, nodes));
    for (size_t i = 0; i < count; i++) EXINT_TRY(import_with_inputs(reader, scope, &nodes[i]));
    return EXINT_OK;
}
