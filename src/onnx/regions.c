/* The nodes of a branch or a loop's body join the one list of nodes, where the passes lower them like any others.
 * Whatever a region reads from outside, constants aside, passes through a Gate. So a node belongs to a region if it
 * depends on one of that region's gates, or on its Turn. */
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/nested.h"

/* Weights, and what a few nodes make of them, need no gate: so passes see them as they do outside a region. */
static bool is_fixed(const exint_value *value) {
    enum { MOST_VISITS = 32 };
    const exint_value *pending[MOST_VISITS] = {value};
    for (size_t done = 0, count = 1; done < count; done++) {
        if (pending[done]->constant) continue;
        const exint_node *node = pending[done]->source ? pending[done]->source->node : NULL;
        if (!node || node->op == EXINT_OP_GATE || exint_op_is(node->op, EXINT_TRAIT_ALONE) ||
            node->input_count > MOST_VISITS - count)
            return false;
        for (size_t i = 0; i < node->input_count; i++)
            if (exint_input(node, i)) pending[count++] = node->inputs[i].value;
    }
    return true;
}

/* A loop's gate is always open. A branch's gives nothing unless the condition is its attribute `when`. */
static exint_status add_gate(exint_reader *reader, const exint_scope *region, exint_value **value) {
    exint_value *outside = *value;
    EXINT_TRY(exint_value_create(reader->graph, outside->name, EXINT_NO_TYPE, value, reader->error));
    if (region->is_body) return EXINT_IMPORT(reader, region->owner, GATE, value, outside, region->token);
    EXINT_TRY(EXINT_IMPORT(reader, region->owner, GATE, value, outside, region->owner->inputs[0]));
    EXINT_TRY(exint_set_on_last(reader, "when", region->when));
    return exint_set_on_last(reader, "depth", region->depth);
}

exint_status exint_region_enter(exint_reader *reader, const exint_scope *region, exint_value **value) {
    return is_fixed(*value) ? EXINT_OK : add_gate(reader, region, value);
}

exint_status exint_region_token(exint_reader *reader, exint_scope *region, exint_value **token) {
    *token = region ? region->token : NULL;
    if (!region || *token) return EXINT_OK;
    EXINT_TRY(exint_region_token(reader, region->outer->region, token));
    if (!*token) *token = region->owner->inputs[0];
    EXINT_TRY(add_gate(reader, region, token));
    region->token = *token;
    return EXINT_OK;
}

/* One that has no input becomes its twin that takes its shape from one. */
exint_status exint_import_random(exint_reader *reader, exint_op op, exint_file_node *node) {
    exint_scope *region = reader->scope->region;
    const exint_attribute *shape = exint_attribute_find(&node->node, "shape");
    exint_value *token, *input = exint_file_input(node, 0), *gated = NULL, *like = NULL;
    if (!region || !region->is_in_loop || node->input_count != !shape) return exint_import_as(reader, op, node);
    EXINT_TRY(exint_region_token(reader, region, &token));
    if (shape)
        EXINT_TRY(exint_constant_create(reader->graph, EXINT_INT64, &(exint_shape){1, {(int64_t)shape->count}},
                                        shape->ints, &input, reader->error));
    EXINT_TRY(EXINT_IMPORT(reader, node, GATE, &gated, input, token));
    if (shape) {
        EXINT_TRY(EXINT_IMPORT(reader, node, CONSTANT_OF_SHAPE, &like, gated));
        exint_attribute_remove(&node->node, "shape");
        op = op == EXINT_OP_RANDOM_NORMAL ? EXINT_OP_RANDOM_NORMAL_LIKE : EXINT_OP_RANDOM_UNIFORM_LIKE;
    }
    exint_file_node inside = *node;
    inside.inputs = shape ? &like : &gated;
    inside.input_count = 1;
    return exint_import_as(reader, op, &inside);
}

exint_status exint_region_open(exint_reader *reader, exint_scope *outer, const exint_file_node *owner,
                               exint_scope *region) {
    *region = (exint_scope){.symbols = {.arena = reader->scratch},
                            .call = outer->call,
                            .nesting = outer->nesting + 1,
                            .region = region,
                            .outer = outer,
                            .owner = owner,
                            .is_in_loop = outer->region && outer->region->is_in_loop,
                            .depth = outer->region ? outer->region->depth + 1 : 1};
    if (region->nesting <= EXINT_MAX_NESTING) return EXINT_OK;
    return exint_fail(reader->error, EXINT_LIMIT, "branches and loops are nested more than %d deep", EXINT_MAX_NESTING);
}

/* Old files list their initializers among the inputs too. */
exint_status exint_region_read(exint_reader *reader, exint_scope *region, const char *attribute,
                               exint_value *const *inputs, size_t input_count, exint_value **results,
                               size_t result_count) {
    const exint_attribute *found = exint_attribute_find(&region->owner->node, attribute);
    if (!found) return exint_fail(reader->error, EXINT_INVALID, "%s is missing", attribute);
    exint_bytes graph = found->graph;
    size_t listed = 0;
    EXINT_TRY(exint_scope_add_initializers(reader, region, graph));
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, GRAPH_INPUT, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        exint_bytes name = exint_wire_bytes(wire.bytes, VALUE_NAME);
        if (listed < input_count) EXINT_TRY(exint_scope_define(reader, region, name, inputs[listed]));
        listed += listed < input_count || !exint_scope_has(region, name);
    }
    if (listed != input_count || exint_wire_count(graph, GRAPH_OUTPUT) != result_count)
        return exint_fail(reader->error, EXINT_INVALID, "%s must have %zu input(s) and %zu output(s)", attribute,
                          input_count, result_count);
    EXINT_TRY(exint_scope_read_nodes(reader, region, graph, GRAPH_NODE));
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, GRAPH_OUTPUT, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        EXINT_TRY(exint_scope_value(reader, region, exint_wire_bytes(wire.bytes, VALUE_NAME), results++));
    }
    return EXINT_OK;
}

static const char *container_of(const exint_value *value) {
    if (value->optional) return value->optional == EXINT_OPTIONAL_TENSOR ? "an optional " : "an optional sequence of ";
    return value->is_sequence ? "a sequence of " : "";
}

exint_status exint_check_alike(exint_reader *reader, const char *what, const exint_value *a, const exint_value *b) {
    if (a->type == b->type && a->is_sequence == b->is_sequence && a->optional == b->optional) return EXINT_OK;
    return exint_fail(reader->error, EXINT_INVALID, "%s %s%s and %s%s for one output", what, container_of(a),
                      exint_type_name(a->type), container_of(b), exint_type_name(b->type));
}
