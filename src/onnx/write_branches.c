/* Nests the flat forms of If and Loop, which regions.c describes. A value belongs to the innermost region on which it
 * depends; what depends on none is written in the main graph, where any region can read it. */
#include "onnx/fields.h"
#include "onnx/writer.h"

#include <string.h>

typedef struct region {
    exint_message graph;
    int64_t depth;
    struct nest *owner;
} region;

/* An If or a Loop. The gates of an If have its name, the very pointer. */
typedef struct nest {
    const char *name;
    region regions[2]; /* an If's by the condition's value */
    region *outer;     /* NULL for the main graph */
} nest;

static region *inner_of(region *a, region *b) { return !a || (b && b->depth > a->depth) ? b : a; }

static nest *create_nest(exint_writer *writer, const exint_node *node) {
    nest *made = exint_encoder_take(writer->encoder, 1, sizeof *made);
    if (made) *made = (nest){.name = node->name, .regions = {{.owner = made}, {.owner = made}}};
    return made;
}

/* That of which a node is a part, if it opens or closes a region. */
static nest *nest_of(exint_writer *writer, exint_map *choices, region *const *homes, const exint_node *node) {
    exint_encoder *encoder = writer->encoder;
    if (node->op == EXINT_OP_TURN) return create_nest(writer, node);
    if (node->op == EXINT_OP_LOOP) return homes[node->inputs[EXINT_LOOP_TURN].value->id]->owner;
    if (node->op != EXINT_OP_IF && !(node->op == EXINT_OP_GATE && exint_attribute_find(node, "when"))) return NULL;
    nest *found = exint_map_find(choices, (const void *)&node->name, sizeof node->name);
    if (found) return found;
    found = create_nest(writer, node);
    if (found)
        encoder->status = exint_map_add(choices, (const void *)&found->name, sizeof found->name, found, encoder->error);
    return found;
}

static const char *write_copy(exint_writer *writer, const exint_operand *input) {
    const char *name = exint_write_value(writer, input->value);
    if (input->quant) return exint_write_dequantize(writer, name, input->quant, NULL);
    return exint_write_simple(writer, "Identity", &name, 1, (exint_message){0}, NULL);
}

/* `declared` is a rank and sizes, or NULL. */
static void put_result(exint_writer *writer, region *part, const exint_operand *result, const int64_t *declared) {
    writer->nodes = &part->graph;
    exint_value_info info = {
        .name = write_copy(writer, result), .type = exint_operand_type(result), .rank = declared ? (int)*declared : -1};
    for (int axis = 0; axis < info.rank; axis++) info.shape[axis] = declared[1 + axis];
    exint_put_info(writer, &part->graph, GRAPH_OUTPUT, &info, result->value->is_sequence);
}

static void put_graph(exint_writer *writer, const char *name, region *part, exint_message *fields) {
    exint_message attribute = {0};
    exint_put_text(writer->encoder, &part->graph, GRAPH_NAME, name);
    exint_put_text(writer->encoder, &attribute, ATTRIBUTE_NAME, name);
    exint_put_message(writer->encoder, &attribute, ATTRIBUTE_GRAPH, part->graph);
    exint_put_int(writer->encoder, &attribute, ATTRIBUTE_TYPE, (int64_t)strcspn(ATTRIBUTE_KINDS, "g"));
    exint_put_message(writer->encoder, fields, NODE_ATTRIBUTE, attribute);
}

static void write_if(exint_writer *writer, const exint_node *node, nest *choice) {
    exint_message fields = {0}, *place = writer->nodes;
    for (int when = 0; when < 2; when++) {
        for (size_t i = 0; i < node->output_count; i++)
            put_result(writer, &choice->regions[when], &node->inputs[1 + i + (when ? 0 : node->output_count)], NULL);
        put_graph(writer, when ? "then_branch" : "else_branch", &choice->regions[when], &fields);
    }
    writer->nodes = place;
    exint_write_stand_in(writer, node, "If", fields);
}

static void put_body_inputs(exint_writer *writer, const exint_node *turn, region *body) {
    for (size_t i = 0; i < turn->output_count; i++) {
        const exint_value *value = turn->outputs[i].value;
        exint_value_info info = {.name = exint_write_value(writer, value), .type = value->type, .rank = i ? -1 : 0};
        exint_put_info(writer, &body->graph, GRAPH_INPUT, &info, value->is_sequence);
        if (i != EXINT_TURN_NUMBER) continue;
        info = (exint_value_info){.name = exint_unique_name(writer, &writer->tensors, "goes_on"), .type = EXINT_BOOL};
        exint_put_info(writer, &body->graph, GRAPH_INPUT, &info, false);
    }
}

/* The operands of a loop's two ends have no quants. */
static void write_loop(exint_writer *writer, const exint_node *node, region *body) {
    const exint_node *turn = exint_turn_of(node);
    const exint_attribute *shapes = exint_attribute_find(node, "declared");
    const int64_t *declared = shapes ? shapes->ints : NULL;
    exint_message *place = writer->nodes;
    exint_draft draft = {.op = "Loop",
                         .input_count = turn->input_count - EXINT_TURN_COUNT,
                         .output_count = node->output_count,
                         .name = node->name};
    const char **names =
        (const char **)exint_encoder_take(writer->encoder, draft.input_count + draft.output_count, sizeof *names);
    if (!names) return;
    put_body_inputs(writer, turn, body);
    for (size_t i = EXINT_LOOP_CONDITION; i < node->input_count; i++) {
        bool is_scanned = declared && i + EXINT_TURN_CARRIED >= EXINT_LOOP_RESULTS + turn->output_count;
        put_result(writer, body, &node->inputs[i], is_scanned ? declared : NULL);
        if (is_scanned) declared += *declared < 0 ? 1 : 1 + *declared;
    }
    put_graph(writer, "body", body, &draft.fields);
    for (size_t i = 0; i < draft.input_count; i++) {
        const exint_value *input = turn->inputs[EXINT_TURN_COUNT + i].value;
        names[i] = input ? exint_write_value(writer, input) : "";
    }
    for (size_t i = 0; i < draft.output_count; i++)
        names[draft.input_count + i] = exint_write_value(writer, node->outputs[i].value);
    draft.inputs = names;
    draft.outputs = names + draft.input_count;
    writer->nodes = place;
    exint_write_draft(writer, draft);
}

void exint_write_nodes(exint_writer *writer, const exint_graph *graph) {
    exint_map choices = {.arena = &writer->encoder->arena};
    region **homes = (region **)exint_encoder_take(writer->encoder, graph->value_count, sizeof(region *));
    for (const exint_node *node = graph->first; node && writer->encoder->status == EXINT_OK; node = node->next) {
        nest *owner = nest_of(writer, &choices, homes, node);
        region *home = owner ? owner->outer : NULL;
        for (size_t i = 0; i < node->input_count; i++) {
            region *source = exint_input(node, i) ? homes[node->inputs[i].value->id] : NULL;
            if (source && source->owner != owner) home = inner_of(home, source);
        }
        if (owner && (node->op == EXINT_OP_GATE || node->op == EXINT_OP_TURN)) {
            owner->outer = home;
            home = &owner->regions[exint_int_attribute(node, "when", 0)];
            home->depth = exint_int_attribute(node, "depth", 0);
        }
        for (size_t i = 0; i < node->output_count; i++) homes[node->outputs[i].value->id] = home;
        writer->nodes = home ? &home->graph : writer->main;
        if (node->op == EXINT_OP_GATE)
            exint_write_stand_in(writer, node, "Identity", (exint_message){0});
        else if (owner && node->op == EXINT_OP_IF)
            write_if(writer, node, owner);
        else if (owner && node->op == EXINT_OP_LOOP)
            write_loop(writer, node, owner->regions);
        else if (!owner)
            exint_write_node(writer, node);
    }
    writer->nodes = writer->main;
}
