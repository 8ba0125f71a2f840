/* The nodes that the user means by a name or an operator of the file, in a graph that has since been rewritten. */
#include "quantizer/quantizer.h"

#include <string.h>

exint_status exint_remember_operator(exint_calibrator *c, const exint_node *node, exint_op op, exint_error *error) {
    exint_former_operator *former;
    EXINT_TRY(exint_arena_take(&c->graph.arena, 1, sizeof *former, (void *)&former, error));
    *former = (exint_former_operator){.node = node, .op = op, .earlier = c->former_operators};
    c->former_operators = former;
    return EXINT_OK;
}

const char *exint_operator_in_file(const exint_calibrator *c, const exint_node *node) {
    exint_op op = node->op;
    for (const exint_former_operator *former = c->former_operators; former; former = former->earlier)
        if (former->node == node) op = former->op;
    return exint_operator_of(op)->name;
}

/* A function's nodes are named "call/node", and the call itself leaves only an Identity. But "conv1" does not mean
 * "conv1/dw" too, if it is a layer of its own. */
static bool lies_in(const exint_calibrator *c, const char *node_name, const char *scope) {
    size_t length = strlen(scope);
    if (!length || strncmp(node_name, scope, length) != 0 || node_name[length] != '/') return false;
    for (const exint_node *node = c->graph.first; node; node = node->next)
        if (node->op != EXINT_OP_IDENTITY && strcmp(node->name, scope) == 0) return false;
    return true;
}

/* A node also goes by the names of those that were folded into it. */
static bool goes_by(const exint_calibrator *c, const exint_node *node, const char *name) {
    if (strcmp(exint_operator_in_file(c, node), name) == 0) return true;
    for (const exint_node *part = node; part; part = part->next_fused)
        if (strcmp(part->name, name) == 0) return true;
    return lies_in(c, node->name, name);
}

bool exint_is_named_to_exclude(const exint_calibrator *c, const exint_node *node) {
    for (size_t i = 0; i < c->options.exclude_count; i++)
        if (goes_by(c, node, c->options.exclude[i])) return true;
    return false;
}

static void leave_in_float(const exint_calibrator *c, const exint_node *node) {
    exint_site_of(c, node)->is_excluded = true;
    for (size_t i = 0; i < node->output_count; i++) c->sites[node->outputs[i].value->id].role = EXINT_ROLE_FLOAT;
}

/* The branches of an If, or the body of a Loop, are what depends on its gates and its Turn, which bear its name. An
 * inner If or Loop lies where its first input does. `is_inside` is scratch, by id. */
static void leave_regions_in_float(const exint_calibrator *c, const exint_node *owner, bool *is_inside) {
    memset(is_inside, 0, c->graph.value_count * sizeof *is_inside);
    for (const exint_node *node = c->graph.first; node != owner; node = node->next) {
        bool belongs = (node->op == EXINT_OP_GATE || node->op == EXINT_OP_TURN) && strcmp(node->name, owner->name) == 0;
        const exint_node *start = node->op == EXINT_OP_LOOP ? exint_turn_of(node) : node;
        size_t inputs = node->op == EXINT_OP_IF || node->op == EXINT_OP_LOOP ? 1 : node->input_count;
        for (size_t i = 0; i < inputs; i++) belongs |= exint_input(start, i) && is_inside[start->inputs[i].value->id];
        if (!belongs) continue;
        for (size_t i = 0; i < node->output_count; i++) is_inside[node->outputs[i].value->id] = true;
        leave_in_float(c, node);
    }
}

exint_status exint_exclude(exint_calibrator *c, const char *name, exint_error *error) {
    bool is_found = false, *scratch;
    EXINT_TRY(exint_arena_take(&c->results, c->graph.value_count, sizeof *scratch, (void *)&scratch, error));
    for (const exint_node *node = c->graph.first; node; node = node->next) {
        if (!goes_by(c, node, name)) continue;
        is_found = true;
        leave_in_float(c, node);
        if (node->op == EXINT_OP_IF || node->op == EXINT_OP_LOOP) leave_regions_in_float(c, node, scratch);
    }
    if (is_found) return EXINT_OK;
    return exint_fail(
        error, EXINT_INVALID,
        "cannot exclude '%.200s': no node has that name or operator, once constants and BatchNormalization are folded",
        name);
}
