/* If. Both branches join the one list of nodes, where the passes lower them like any others. Whatever a branch reads
 * from outside, constants aside, passes through a Gate(value, condition), which gives nothing unless the condition is
 * its attribute `when`; a node that reads nothing gives nothing in turn. The inputs of the If itself are the condition,
 * the results of then_branch, and those of else_branch. */
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/reader.h"

/* Weights, and what a few nodes make of them, need no gate: so passes see them as they do outside a branch. */
static bool is_fixed(const exint_value *value) {
    enum { MOST_VISITS = 32 };
    const exint_value *pending[MOST_VISITS] = {value};
    for (size_t done = 0, count = 1; done < count; done++) {
        if (pending[done]->constant) continue;
        const exint_node *node = pending[done]->source ? pending[done]->source->node : NULL;
        if (!node || node->input_count > MOST_VISITS - count) return false;
        for (size_t i = 0; i < node->input_count; i++)
            if (exint_input(node, i)) pending[count++] = node->inputs[i].value;
    }
    return true;
}

exint_status exint_branch_enter(exint_reader *reader, const exint_scope *branch, exint_value **value) {
    if (is_fixed(*value)) return EXINT_OK;
    exint_node holder = {0};
    exint_value *inputs[] = {*value, branch->owner->inputs[0]};
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &holder, "when", branch->when, reader->error));
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &holder, "depth", branch->depth, reader->error));
    *value = NULL;
    return exint_import_part(reader, EXINT_OP_GATE, branch->owner, inputs, 2, holder.attributes, value);
}

static exint_status read_branch(exint_reader *reader, exint_scope *outer, const exint_file_node *node, bool when,
                                exint_value **results) {
    const char *name = when ? "then_branch" : "else_branch";
    const exint_attribute *attribute = exint_attribute_find(&node->node, name);
    if (!attribute) return exint_fail(reader->error, EXINT_INVALID, "%s is missing", name);
    exint_bytes graph = attribute->graph;
    if (exint_wire_count(graph, GRAPH_INPUT) || exint_wire_count(graph, GRAPH_OUTPUT) != node->output_count)
        return exint_fail(reader->error, EXINT_INVALID, "%s must have no input, and %zu output(s)", name,
                          node->output_count);
    exint_scope scope = {.symbols = {.arena = reader->scratch},
                         .outer = outer,
                         .call = outer->call,
                         .nesting = outer->nesting + 1,
                         .owner = node,
                         .when = when,
                         .depth = outer->depth + 1};
    if (scope.nesting > EXINT_MAX_NESTING)
        return exint_fail(reader->error, EXINT_LIMIT, "branches are nested more than %d deep", EXINT_MAX_NESTING);
    EXINT_TRY(exint_scope_add_initializers(reader, &scope, graph));
    EXINT_TRY(exint_scope_read_nodes(reader, &scope, graph, GRAPH_NODE));
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, GRAPH_OUTPUT, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        EXINT_TRY(exint_scope_value(reader, &scope, exint_wire_bytes(wire.bytes, VALUE_NAME), results++));
    }
    return EXINT_OK;
}

exint_status exint_import_if(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (node->input_count != 1 || node->inputs[0]->type != EXINT_BOOL)
        return exint_fail(reader->error, EXINT_INVALID, "expected one input, of type bool");
    exint_scope *scope = reader->scope;
    size_t count = node->output_count;
    exint_file_node flat = {.node = {.name = node->node.name},
                            .outputs = node->outputs,
                            .input_count = 1 + 2 * count,
                            .output_count = count};
    EXINT_TRY(exint_arena_take(reader->scratch, flat.input_count, sizeof(exint_value *), (void *)&flat.inputs,
                               reader->error));
    flat.inputs[0] = node->inputs[0];
    EXINT_TRY(read_branch(reader, scope, node, true, flat.inputs + 1));
    EXINT_TRY(read_branch(reader, scope, node, false, flat.inputs + 1 + count));
    for (size_t i = 1; i <= count; i++)
        if (flat.inputs[i]->type != flat.inputs[i + count]->type)
            return exint_fail(reader->error, EXINT_INVALID, "its branches give %s and %s for one output",
                              exint_type_name(flat.inputs[i]->type), exint_type_name(flat.inputs[i + count]->type));
    return exint_import_as(reader, importer->op, &flat);
}
