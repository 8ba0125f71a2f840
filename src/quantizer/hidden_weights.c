/* Weights that reach a product as a computed tensor: by way of a loop or a gate, or picked from a stack. */
#include "quantizer/forms.h"

static bool may_be_weights(const exint_value *value) {
    return value->constant && value->type == EXINT_FLOAT32 && value->constant->shape.rank >= 2;
}

/* A loop carries a number in place of a constant that no turn changes. */
static exint_status stop_carrying(exint_pass *pass, exint_node *loop) {
    exint_node *turn = exint_turn_of(loop);
    for (size_t i = 0; i + EXINT_TURN_CARRIED < turn->output_count; i++) {
        exint_operand *initial = &turn->inputs[EXINT_TURN_INITIAL + i], *result = &loop->inputs[EXINT_LOOP_RESULTS + i];
        exint_value *carried = turn->outputs[EXINT_TURN_CARRIED + i].value, *number;
        if (result->value != carried || !may_be_weights(initial->value)) continue;
        EXINT_TRY(
            exint_constant_create(pass->graph, EXINT_FLOAT32, &(exint_shape){0}, &(float){0}, &number, pass->error));
        exint_replace_uses(carried, initial->value);
        exint_replace_uses(loop->outputs[i].value, initial->value);
        exint_operand_set(result, carried, NULL);
        exint_operand_set(initial, number, NULL);
    }
    return EXINT_OK;
}

/* Only a random operator needs its constant to depend on the turn. */
static bool is_idle_gate(const exint_node *node) {
    if (node->op != EXINT_OP_GATE || !may_be_weights(node->inputs->value)) return false;
    for (const exint_operand *use = node->outputs->value->uses; use; use = use->next_use)
        if (use->node && exint_op_is(use->node->op, EXINT_TRAIT_RANDOM)) return false;
    return true;
}

static bool picks_weights(const exint_node *node) {
    if (node->op != EXINT_OP_GATHER || !may_be_weights(node->inputs->value) || exint_int_attribute(node, "axis", 0))
        return false;
    const exint_shape *stack = &node->inputs->value->constant->shape;
    const exint_operand *use = node->outputs->value->uses;
    while (use && !(use->node && exint_op_is(use->node->op, EXINT_TRAIT_PRODUCT))) use = use->next_use;
    return use && stack->rank == 3 && exint_shape_count(stack);
}

/* Picking a matrix is picking its rows from a table, which a scheme can round. A negative index still counts from the
 * end. */
static exint_status gather_rows(exint_sketch *s) {
    exint_value *stack = s->node->inputs->value, *rows, *index = s->node->inputs[1].value;
    const int64_t *dims = stack->constant->shape.dims;
    int64_t *places;
    EXINT_TRY(exint_constant_allocate(s->pass->graph, EXINT_INT64, &(exint_shape){1, {dims[1]}}, &rows, (void *)&places,
                                      s->pass->error));
    for (int64_t i = 0; i < dims[1]; i++) places[i] = i;
    exint_value *table = EXINT_SKETCH(s, FLATTEN, EXINT_WITH(EXINT_INT("axis", 2)), stack);
    index = EXINT_SKETCH(s, CAST, EXINT_WITH(EXINT_INT("to", EXINT_INT64)), index);
    index = EXINT_SKETCH(s, UNSQUEEZE, NULL, index, exint_sketch_number(s, -1));
    index = EXINT_SKETCH(s, MUL, NULL, index, exint_sketch_number(s, dims[1]));
    exint_value *picked = EXINT_SKETCH(s, GATHER, NULL, table, EXINT_SKETCH(s, ADD, NULL, index, rows));
    return exint_sketch_finish(s, &picked);
}

exint_status exint_expose_weights(exint_pass *pass) {
    exint_graph *graph = pass->graph;
    for (exint_node *node = graph->first; node; node = node->next)
        if (node->op == EXINT_OP_LOOP) EXINT_TRY(stop_carrying(pass, node));
    for (exint_node *node = graph->first; node; node = node->next)
        if (is_idle_gate(node))
            exint_node_bypass(graph, node);
        else if (picks_weights(node) && !node->inputs[1].value->constant)
            EXINT_TRY(gather_rows(&(exint_sketch){.pass = pass, .node = node}));
        else
            EXINT_TRY(exint_fold_constants(pass, node));
    return EXINT_OK;
}
