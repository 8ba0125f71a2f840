/* Loop. Its body lies flat in the graph, as regions.c describes, between two nodes:
 *
 *     number, carried values           = Turn(token, trip count, condition, initial values)
 *     last values, stacked scan outputs = Loop(number, condition, carried values, scan outputs)
 *
 * The token is that of the region around the loop, if any. So a loop belongs to that region even if all else that it
 * reads is constant. */
#include "onnx/fields.h"
#include "onnx/nested.h"

#include <string.h>

static exint_status create_values(exint_reader *reader, const exint_file_node *node, size_t count,
                                  exint_value ***values) {
    EXINT_TRY(exint_take_values(reader, count, values));
    for (size_t i = 0; i < count; i++)
        EXINT_TRY(exint_value_create(reader->graph, node->node.name, EXINT_NO_TYPE, &(*values)[i], reader->error));
    return EXINT_OK;
}

static void make_like(exint_value *value, const exint_value *like) {
    value->type = like->type;
    value->is_sequence = like->is_sequence;
    value->optional = like->optional;
    value->float8 = like->float8;
}

static exint_status create_truth(exint_reader *reader, int rank, exint_value **value) {
    return exint_constant_create(reader->graph, EXINT_BOOL, &(exint_shape){rank, {1}}, &(uint8_t){true}, value,
                                 reader->error);
}

exint_status exint_loop_open(exint_reader *reader, exint_scope *outer, exint_loop_draft *loop) {
    exint_file_node turn = {.node = {.name = loop->node->node.name},
                            .input_count = EXINT_TURN_INITIAL + loop->carried,
                            .output_count = EXINT_TURN_CARRIED + loop->carried};
    EXINT_TRY(exint_region_open(reader, outer, loop->node, &loop->body));
    EXINT_TRY(exint_take_values(reader, turn.input_count, &turn.inputs));
    EXINT_TRY(create_values(reader, loop->node, turn.output_count, &turn.outputs));
    EXINT_TRY(exint_region_token(reader, outer->region, &turn.inputs[EXINT_TURN_TOKEN]));
    turn.inputs[EXINT_TURN_COUNT] = loop->count;
    turn.inputs[EXINT_TURN_CONDITION] = loop->condition;
    if (!loop->condition) EXINT_TRY(create_truth(reader, 0, &turn.inputs[EXINT_TURN_CONDITION]));
    for (size_t i = 0; i < loop->carried; i++) {
        if (!loop->initial[i]) return exint_fail(reader->error, EXINT_INVALID, "initial value %zu is missing", i);
        turn.inputs[EXINT_TURN_INITIAL + i] = loop->initial[i];
    }
    EXINT_TRY(exint_import_as(reader, EXINT_OP_TURN, &turn));
    EXINT_TRY(exint_set_on_last(reader, "depth", loop->body.depth));
    loop->body.is_body = loop->body.is_in_loop = true;
    loop->body.token = loop->number = turn.outputs[EXINT_TURN_NUMBER];
    loop->current = turn.outputs + EXINT_TURN_CARRIED;
    for (size_t i = 0; i < loop->carried; i++) make_like(loop->current[i], loop->initial[i]);
    return exint_take_values(reader, 1 + loop->carried + loop->scanned, &loop->results);
}

/* The attribute `declared` has each scan output's rank, or -1, and then its sizes. */
static exint_status declare_shapes(exint_reader *reader, size_t scanned, exint_bytes graph) {
    int64_t *numbers;
    size_t count = 0, left = exint_wire_count(graph, GRAPH_OUTPUT);
    EXINT_TRY(
        exint_arena_take(reader->scratch, scanned, EXINT_MAX_RANK * sizeof *numbers, (void *)&numbers, reader->error));
    for (; !graph.count && count < scanned; count++) numbers[count] = -1;
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, GRAPH_OUTPUT, EXINT_WIRE_BYTES); left--) {
        exint_value_info info = {0};
        if (left > scanned) continue;
        EXINT_TRY(exint_read_info(reader, wire.bytes, &info));
        EXINT_TRY(exint_rank_check(info.rank + 1, reader->error));
        numbers[count++] = info.rank;
        for (int axis = 0; axis < info.rank; axis++) numbers[count++] = info.shape[axis];
    }
    exint_attribute declared = {.name = "declared", .kind = 'I', .count = count, .ints = numbers};
    return exint_attribute_set(&reader->graph->arena, reader->graph->last, declared, reader->error);
}

/* An optional that the body always fills comes out as what it holds. */
exint_status exint_loop_close(exint_reader *reader, exint_loop_draft *loop, exint_bytes declared) {
    exint_value **results = loop->results + 1;
    size_t count = loop->carried + loop->scanned;
    exint_file_node end = {
        .node = {.name = loop->node->node.name}, .input_count = EXINT_LOOP_RESULTS + count, .output_count = count};
    EXINT_TRY(exint_take_values(reader, end.input_count, &end.inputs));
    EXINT_TRY(create_values(reader, loop->node, count, &end.outputs));
    end.inputs[EXINT_LOOP_TURN] = loop->number;
    end.inputs[EXINT_LOOP_CONDITION] = loop->results[0];
    if (!loop->results[0]) EXINT_TRY(create_truth(reader, 0, &end.inputs[EXINT_LOOP_CONDITION]));
    exint_value **given = memcpy((void *)(end.inputs + EXINT_LOOP_RESULTS), (void *)results, count * sizeof(void *));
    for (size_t i = 0; i < loop->carried; i++) {
        EXINT_TRY(exint_set_optional(reader, loop->node, loop->current[i]->optional, &given[i]));
        EXINT_TRY(exint_check_alike(reader, "its input and its body give", loop->current[i], given[i]));
    }
    for (size_t i = loop->carried; i < count; i++)
        if (given[i]->is_sequence)
            return exint_fail(reader->error, EXINT_INVALID, "the scan output '%s' is no tensor", given[i]->name);
    EXINT_TRY(exint_import_as(reader, EXINT_OP_LOOP, &end));
    if (loop->scanned) EXINT_TRY(declare_shapes(reader, loop->scanned, declared));
    loop->outputs = end.outputs;
    for (size_t i = 0; i < count; i++) {
        make_like(loop->outputs[i], given[i]);
        if (!results[i]->optional) EXINT_TRY(exint_set_optional(reader, loop->node, false, &loop->outputs[i]));
    }
    return EXINT_OK;
}

exint_status exint_find_body(exint_reader *reader, const exint_file_node *node, size_t fewest, exint_bytes *body,
                             size_t *outputs) {
    const exint_attribute *found = exint_attribute_find(&node->node, "body");
    if (!found) return exint_fail(reader->error, EXINT_INVALID, "body is missing");
    *body = found->graph;
    *outputs = exint_wire_count(*body, GRAPH_OUTPUT);
    if (*outputs >= fewest) return EXINT_OK;
    return exint_fail(reader->error, EXINT_INVALID, "body has %zu output(s); expected at least %zu", *outputs, fewest);
}

exint_status exint_bind_outputs(exint_reader *reader, const exint_file_node *node, exint_value *const *values,
                                size_t count) {
    for (size_t i = 0; i < count && i < node->output_count; i++)
        EXINT_TRY(EXINT_IMPORT(reader, node, IDENTITY, &node->outputs[i], values[i]));
    return EXINT_OK;
}

/* The body sees the number and the condition as lists of one element if it declares them so. */
static exint_status make_first_inputs(exint_reader *reader, const exint_loop_draft *loop, exint_bytes body,
                                      exint_value **inputs) {
    exint_value_info number = {0}, condition = {0};
    exint_wire wire = {.rest = body};
    if (exint_wire_seek(&wire, GRAPH_INPUT, EXINT_WIRE_BYTES)) EXINT_TRY(exint_read_info(reader, wire.bytes, &number));
    if (exint_wire_seek(&wire, GRAPH_INPUT, EXINT_WIRE_BYTES))
        EXINT_TRY(exint_read_info(reader, wire.bytes, &condition));
    EXINT_TRY(create_truth(reader, condition.rank == 1, &inputs[1]));
    if (number.rank != 1) {
        inputs[0] = loop->number;
        return EXINT_OK;
    }
    exint_value *axis;
    EXINT_TRY(exint_import_number(reader, 1, 0, &axis));
    return EXINT_IMPORT(reader, loop->node, UNSQUEEZE, &inputs[0], loop->number, axis);
}

/* As in ONNX Runtime, the body's condition counts even if the node has none. */
exint_status exint_import_loop(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    enum { FIRST_CARRIED = 2 };
    size_t carried = node->input_count > FIRST_CARRIED ? node->input_count - FIRST_CARRIED : 0, results;
    exint_bytes body;
    EXINT_TRY(exint_find_body(reader, node, 1 + exint_max(carried, node->output_count), &body, &results));
    exint_loop_draft loop = {.node = node,
                             .count = exint_file_input(node, 0),
                             .condition = exint_file_input(node, 1),
                             .initial = carried ? node->inputs + FIRST_CARRIED : NULL,
                             .carried = carried,
                             .scanned = results - 1 - carried};
    exint_value **inputs;
    EXINT_TRY(exint_loop_open(reader, reader->scope, &loop));
    EXINT_TRY(exint_take_values(reader, FIRST_CARRIED + carried, &inputs));
    EXINT_TRY(make_first_inputs(reader, &loop, body, inputs));
    for (size_t i = 0; i < carried; i++) inputs[FIRST_CARRIED + i] = loop.current[i];
    EXINT_TRY(exint_region_read(reader, &loop.body, "body", inputs, FIRST_CARRIED + carried, loop.results, results));
    EXINT_TRY(exint_loop_close(reader, &loop, body));
    return exint_bind_outputs(reader, node, loop.outputs, results - 1);
}
