#include "quantizer/probe.h"

#include "graph/copy.h"
#include "passes/passes.h"

exint_status exint_probe_open(exint_probe *probe, exint_context *context, const exint_graph *original, size_t spare,
                              exint_error *error) {
    probe->build.context = context;
    return exint_graph_copy(original, &context->heap, spare, &probe->graph, &probe->values, error);
}

static void drop_plan(exint_probe *probe) {
    exint_plan_destroy(probe->plan);
    exint_free(probe->graph.arena.heap, probe->memory.data);
    probe->plan = NULL;
    probe->memory = (exint_growing_buffer){0};
}

void exint_probe_close(exint_probe *probe) {
    if (!probe->build.context) return;
    drop_plan(probe);
    exint_store_destroy(probe->build.store);
    exint_graph_free(&probe->graph);
    *probe = (exint_probe){0};
}

size_t exint_probe_watch(exint_probe *probe, const exint_value *value) {
    exint_port *port = &probe->graph.outputs[probe->graph.output_count];
    port->info = (exint_value_info){.name = value->name, .type = value->type, .rank = -1};
    exint_operand_set(&port->operand, exint_value_copy(probe->values, value), NULL);
    return probe->graph.output_count++;
}

static exint_status lower(exint_probe *probe, exint_error *error) {
    if (!probe->values) return exint_fail(error, EXINT_INVALID, "an earlier failure has left this unusable");
    probe->values = NULL;
    EXINT_TRY(exint_lower(&(exint_pass){.context = probe->build.context, .graph = &probe->graph, .error = error}));
    return exint_store_create(probe->build.context, &probe->build.store, error);
}

static exint_status plan(exint_probe *probe, const exint_constant *inputs, exint_error *error) {
    exint_heap *heap = probe->graph.arena.heap;
    exint_shape *shapes;
    drop_plan(probe);
    EXINT_TRY(exint_allocate(heap, probe->graph.input_count, sizeof *shapes, (void *)&shapes, error));
    for (size_t i = 0; i < probe->graph.input_count; i++) shapes[i] = inputs[i].shape;
    exint_status status = exint_plan_create(&probe->graph, &probe->build, shapes, NULL, &probe->plan, error);
    exint_free(heap, shapes);
    EXINT_TRY(status);
    return exint_grow(heap, &probe->memory, probe->plan->memory_bytes, error);
}

exint_status exint_probe_run(exint_probe *probe, const exint_constant *inputs, exint_error *error) {
    if (!probe->build.store) EXINT_TRY(lower(probe, error));
    bool is_planned = probe->memory.data;
    for (size_t i = 0; is_planned && i < probe->graph.input_count; i++)
        is_planned = exint_shape_equal(&probe->plan->inputs[i].shape, &inputs[i].shape);
    if (!is_planned) EXINT_TRY(plan(probe, inputs, error));
    for (size_t i = 0; i < probe->graph.input_count; i++) probe->plan->inputs[i].buffer->data = (char *)inputs[i].data;
    exint_plan_bind(probe->plan, probe->memory.data);
    return exint_plan_run(probe->plan, &probe->memory, false, error);
}

exint_constant exint_probe_output(const exint_probe *probe, size_t index) {
    const exint_view *view = exint_plan_output(probe->plan, index);
    return (exint_constant){.type = view->form.type, .shape = view->shape, .data = exint_view_data(view)};
}

exint_status exint_find_branches(const exint_graph *graph, exint_arena *arena, bool **in_branch, exint_error *error) {
    EXINT_TRY(exint_arena_take(arena, graph->value_count, sizeof **in_branch, (void *)in_branch, error));
    for (const exint_node *node = graph->first; node; node = node->next) {
        /* An If or a Loop lies where its first input does: the condition, or the token of the region around it. */
        const exint_node *start = node->op == EXINT_OP_LOOP ? exint_turn_of(node) : node;
        bool is_inside = node->op == EXINT_OP_GATE || node->op == EXINT_OP_TURN;
        for (size_t i = 0; i < (node->op == EXINT_OP_IF || node->op == EXINT_OP_LOOP ? 1 : node->input_count); i++)
            is_inside |= exint_input(start, i) && (*in_branch)[start->inputs[i].value->id];
        for (size_t i = 0; i < node->output_count; i++) (*in_branch)[node->outputs[i].value->id] = is_inside;
    }
    for (const exint_node *node = graph->first; node; node = node->next)
        for (size_t i = 0; i < node->output_count; i++)
            (*in_branch)[node->outputs[i].value->id] |= node->outputs[i].value->is_sequence;
    return EXINT_OK;
}
