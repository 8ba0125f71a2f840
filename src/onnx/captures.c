/* The names that a node's nested graphs read from outside. The node must come after whatever computes them. */
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/reader.h"

/* What one nested graph defines, which hides any outer tensor of the same name. */
typedef struct own_names {
    exint_map names;
    const struct own_names *outer;
    int depth;
} own_names;

static exint_status define(exint_reader *reader, own_names *own, exint_bytes name) {
    if (!name.count || exint_map_find(&own->names, name.data, name.count)) return EXINT_OK;
    return exint_map_add(&own->names, name.data, name.count, own, reader->error);
}

static exint_status define_all(exint_reader *reader, own_names *own, exint_bytes graph) {
    for (exint_wire wire = {.rest = graph}; exint_wire_next(&wire);) {
        if (wire.field == GRAPH_INPUT) EXINT_TRY(define(reader, own, exint_wire_bytes(wire.bytes, VALUE_NAME)));
        if (wire.field == GRAPH_INITIALIZER) EXINT_TRY(define(reader, own, exint_wire_bytes(wire.bytes, TENSOR_NAME)));
        if (wire.field != GRAPH_NODE) continue;
        for (exint_wire output = {.rest = wire.bytes}; exint_wire_seek(&output, NODE_OUTPUT, EXINT_WIRE_BYTES);)
            EXINT_TRY(define(reader, own, output.bytes));
    }
    return EXINT_OK;
}

static exint_status note_use(exint_reader *reader, const own_names *own, exint_bytes name, exint_capture **list) {
    if (!name.count) return EXINT_OK;
    for (; own; own = own->outer)
        if (exint_map_find(&own->names, name.data, name.count)) return EXINT_OK;
    exint_capture *capture;
    EXINT_TRY(exint_arena_take(reader->scratch, 1, sizeof *capture, (void *)&capture, reader->error));
    *capture = (exint_capture){.name = name, .next = *list};
    *list = capture;
    return EXINT_OK;
}

/* Faults, too deep a nesting among them, are reported when the graphs are read. */
static exint_status search(exint_reader *reader, const own_names *outer, exint_bytes node, exint_capture **list) {
    int depth = outer ? outer->depth + 1 : 1;
    if (depth > EXINT_MAX_NESTING) return EXINT_OK;
    for (exint_wire attribute = {.rest = node}; exint_wire_seek(&attribute, NODE_ATTRIBUTE, EXINT_WIRE_BYTES);) {
        exint_bytes graph = exint_wire_bytes(attribute.bytes, ATTRIBUTE_GRAPH);
        own_names own = {.names = {.arena = reader->scratch}, .outer = outer, .depth = depth};
        EXINT_TRY(define_all(reader, &own, graph));
        for (exint_wire wire = {.rest = graph}; exint_wire_next(&wire);) {
            if (wire.field == GRAPH_OUTPUT)
                EXINT_TRY(note_use(reader, &own, exint_wire_bytes(wire.bytes, VALUE_NAME), list));
            if (wire.field != GRAPH_NODE) continue;
            for (exint_wire input = {.rest = wire.bytes}; exint_wire_seek(&input, NODE_INPUT, EXINT_WIRE_BYTES);)
                EXINT_TRY(note_use(reader, &own, input.bytes, list));
            EXINT_TRY(search(reader, &own, wire.bytes, list));
        }
    }
    return EXINT_OK;
}

exint_status exint_list_captures(exint_reader *reader, exint_bytes node, exint_capture **list) {
    *list = NULL;
    return search(reader, NULL, node, list);
}
