/* A size that a Reshape has fixed, such as a head's, becomes a constant where the graph asks for it again, and so does
 * the arithmetic on it. Exact: the size is that in every run that does not fail. */
#include "passes/match.h"
#include "passes/sizes.h"

static bool reads_only_short_constants(const exint_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_constant *constant = exint_constant_input(node, i);
        if (exint_input(node, i) && (!constant || exint_shape_count(&constant->shape) > EXINT_MAX_RANK)) return false;
    }
    return true;
}

/* The shape of a node's result, if that is a part of some tensor's shape and the part is known. */
static bool tells_sizes(const exint_graph *graph, const exint_node *node, exint_sizes *list, exint_shape *shape) {
    bool is_part = node->op == EXINT_OP_GATHER || node->op == EXINT_OP_SLICE;
    const exint_node *whole = is_part ? exint_writer(node->inputs, EXINT_OP_SHAPE) : node;
    if (!whole || whole->op != EXINT_OP_SHAPE || !exint_list_sizes(graph, node->outputs, list) || !list->count)
        return false;
    for (int i = 0; i < list->count; i++)
        if (list->items[i].of) return false;
    *shape = node->op == EXINT_OP_GATHER ? exint_constant_input(node, 1)->shape : (exint_shape){1, {list->count}};
    return true;
}

static bool reads_only_constants_beside(const exint_node *node, const exint_value *value) {
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_input(node, i) && node->inputs[i].value != value && !node->inputs[i].value->constant) return false;
    return true;
}

/* A node that is left with only constants no longer belongs to its branch, and must not fail while that is not taken.
 * So it may do arithmetic on the size, but not index or reshape a constant by it. */
/* NOLINTNEXTLINE(misc-no-recursion): `visits` bounds it */
static bool may_become_constant(const exint_value *value, int *visits) {
    enum { MOST_VISITS = 64 };
    for (const exint_operand *use = value->uses; use; use = use->next_use) {
        const exint_node *node = use->node;
        if (!node || !reads_only_constants_beside(node, value)) continue;
        bool is_harmless = exint_op_is(node->op, EXINT_TRAIT_ELEMENTWISE) || node->op == EXINT_OP_CONCAT ||
                           node->op == EXINT_OP_SHAPE || node->op == EXINT_OP_CONSTANT_OF_SHAPE ||
                           (exint_op_is(node->op, EXINT_TRAIT_MOVES) && use == node->inputs);
        if (!is_harmless || ++*visits > MOST_VISITS || !may_become_constant(node->outputs->value, visits)) return false;
    }
    return true;
}

exint_status exint_fold_sizes(exint_pass *pass, exint_node *node) {
    if (reads_only_short_constants(node)) return exint_fold_constants(pass, node);
    exint_sizes list;
    exint_shape shape;
    if (!tells_sizes(pass->graph, node, &list, &shape) || !may_become_constant(node->outputs->value, &(int){0}))
        return EXINT_OK;
    exint_value *known;
    int64_t *numbers;
    EXINT_TRY(exint_constant_allocate(pass->graph, EXINT_INT64, &shape, &known, (void *)&numbers, pass->error));
    for (int i = 0; i < list.count; i++) numbers[i] = list.items[i].times;
    node->outputs->value->constant = known->constant;
    exint_node_remove(pass->graph, node, NULL);
    return EXINT_OK;
}
