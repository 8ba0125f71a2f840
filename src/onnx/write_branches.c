/* Nests the flat form of If, which branches.c describes. A value belongs to the innermost branch whose gates it depends
 * on; what depends on none is written in the main graph, where any branch can read it. */
#include "onnx/fields.h"
#include "onnx/writer.h"

#include <string.h>

typedef struct branch {
    exint_message graph;
    int64_t depth;
    struct choice *owner;
} branch;

/* An If. Its gates have its name, the very pointer. */
typedef struct choice {
    const char *name;
    branch branches[2]; /* by the condition's value */
    branch *outer;      /* NULL for the main graph */
} choice;

static branch *inner_of(branch *a, branch *b) { return !a || (b && b->depth > a->depth) ? b : a; }

static choice *choice_of(exint_writer *writer, exint_map *choices, const exint_node *node) {
    exint_encoder *encoder = writer->encoder;
    choice *found = exint_map_find(choices, (const void *)&node->name, sizeof node->name);
    if (found) return found;
    found = exint_encoder_take(encoder, 1, sizeof *found);
    if (!found) return NULL;
    *found = (choice){.name = node->name, .branches = {{.owner = found}, {.owner = found}}};
    encoder->status = exint_map_add(choices, (const void *)&found->name, sizeof found->name, found, encoder->error);
    return found;
}

static const char *write_copy(exint_writer *writer, const exint_operand *input, const char *output) {
    const char *name = exint_write_value(writer, input->value);
    if (input->quant) return exint_write_dequantize(writer, name, input->quant, output);
    return exint_write_simple(writer, "Identity", &name, 1, (exint_message){0}, output);
}

static void put_branch(exint_writer *writer, const exint_node *node, bool when, branch *part, exint_message *fields) {
    const char *name = when ? "then_branch" : "else_branch";
    writer->nodes = &part->graph;
    for (size_t i = 0; i < node->output_count; i++) {
        const exint_operand *result = &node->inputs[1 + i + (when ? 0 : node->output_count)];
        exint_value_info info = {
            .name = write_copy(writer, result, NULL), .type = exint_operand_type(result), .rank = -1};
        exint_put_info(writer, &part->graph, GRAPH_OUTPUT, &info);
    }
    exint_message attribute = {0};
    exint_put_text(writer->encoder, &part->graph, GRAPH_NAME, name);
    exint_put_text(writer->encoder, &attribute, ATTRIBUTE_NAME, name);
    exint_put_message(writer->encoder, &attribute, ATTRIBUTE_GRAPH, part->graph);
    exint_put_int(writer->encoder, &attribute, ATTRIBUTE_TYPE, (int64_t)strcspn(ATTRIBUTE_KINDS, "g"));
    exint_put_message(writer->encoder, fields, NODE_ATTRIBUTE, attribute);
}

void exint_write_nodes(exint_writer *writer, const exint_graph *graph) {
    exint_map choices = {.arena = &writer->encoder->arena};
    branch **homes = (branch **)exint_encoder_take(writer->encoder, graph->value_count, sizeof(branch *));
    for (const exint_node *node = graph->first; node && writer->encoder->status == EXINT_OK; node = node->next) {
        bool is_if = node->op == EXINT_OP_IF, is_gate = node->op == EXINT_OP_GATE;
        choice *owner = is_if || is_gate ? choice_of(writer, &choices, node) : NULL;
        branch *home = owner ? owner->outer : NULL;
        for (size_t i = 0; i < node->input_count; i++) {
            branch *source = exint_input(node, i) ? homes[node->inputs[i].value->id] : NULL;
            if (source && source->owner != owner) home = inner_of(home, source);
        }
        if (owner && is_gate) {
            owner->outer = home;
            home = &owner->branches[exint_int_attribute(node, "when", 0)];
            home->depth = exint_int_attribute(node, "depth", 0);
        }
        for (size_t i = 0; i < node->output_count; i++) homes[node->outputs[i].value->id] = home;
        exint_message fields = {0};
        for (int when = 0; owner && is_if && when < 2; when++)
            put_branch(writer, node, when, &owner->branches[when], &fields);
        writer->nodes = home ? &home->graph : writer->main;
        if (owner)
            exint_write_stand_in(writer, node, is_if ? "If" : "Identity", fields);
        else
            exint_write_node(writer, node);
    }
    writer->nodes = writer->main;
}
