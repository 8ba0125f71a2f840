#include "quantizer/probe.h"

#include "graph/copy.h"
#include "passes/passes.h"

#include <string.h>

static const exint_constant nothing = {.type = EXINT_FLOAT32, .shape = {1, {0}}, .data = &(const float){0}};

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
    for (size_t i = 0; probe->sightings && i < probe->graph.output_count; i++)
        exint_free(probe->graph.arena.heap, probe->sightings[i].copy.data);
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

static void forget_sightings(const exint_probe *probe) {
    for (size_t i = 0; i < probe->graph.output_count; i++) probe->sightings[i].is_fresh = false;
}

static exint_status keep_sighting(void *user, size_t index, const exint_constant *tensor, exint_error *error) {
    const exint_probe *probe = user;
    exint_sighting *sighting = &probe->sightings[index];
    if (sighting->is_fresh && probe->after_turn) {
        EXINT_TRY(probe->after_turn(probe->user, error));
        forget_sightings(probe);
    }
    size_t bytes = exint_constant_bytes(tensor);
    EXINT_TRY(exint_grow(probe->graph.arena.heap, &sighting->copy, bytes, error));
    sighting->tensor = *tensor;
    sighting->tensor.data = memcpy(sighting->copy.data, tensor->data, bytes);
    sighting->is_fresh = true;
    return EXINT_OK;
}

/* Puts a Watch between an output's value and its readers, and leaves the output itself empty. */
static exint_status watch_inside(exint_probe *probe, size_t index, exint_value *substitute, exint_error *error) {
    exint_graph *graph = &probe->graph;
    exint_operand *port = &graph->outputs[index].operand;
    exint_value *value = port->value, *empty, *passed;
    exint_node *watch;
    EXINT_TRY(exint_constant_create(graph, nothing.type, &nothing.shape, NULL, &empty, error));
    exint_operand_set(port, empty, NULL);
    EXINT_TRY(exint_value_create(graph, value->name, value->type, &passed, error));
    EXINT_TRY(exint_node_create(graph, EXINT_OP_WATCH, value->name, 2, 1, value->source->node->next, &watch, error));
    exint_replace_uses(value, passed);
    exint_operand_set(&watch->inputs[0], value, NULL);
    exint_operand_set(&watch->inputs[1], substitute, NULL);
    exint_output_set(watch, 0, passed, NULL);
    return exint_int_attribute_set(&graph->arena, watch, "index", (int64_t)index, error);
}

exint_status exint_probe_substitute(exint_probe *probe, const exint_value *value, exint_value *substitute,
                                    exint_error *error) {
    return watch_inside(probe, exint_probe_watch(probe, value), substitute, error);
}

static exint_status add_watches(exint_probe *probe, exint_error *error) {
    exint_graph *graph = &probe->graph;
    exint_whereabouts *places;
    size_t placed = graph->value_count;
    EXINT_TRY(exint_find_whereabouts(graph, &graph->arena, &places, error));
    EXINT_TRY(exint_arena_take(&graph->arena, graph->output_count, sizeof *probe->sightings, (void *)&probe->sightings,
                               error));
    for (size_t i = 0; i < graph->output_count; i++) {
        size_t id = graph->outputs[i].operand.value->id;
        if (id >= placed || places[id]) EXINT_TRY(watch_inside(probe, i, NULL, error)); /* the first: watched twice */
    }
    for (const exint_node *node = graph->first; node; node = node->next)
        if (node->op == EXINT_OP_WATCH) probe->sightings[exint_int_attribute(node, "index", 0)].is_inside = true;
    probe->build.watch = keep_sighting;
    probe->build.user = probe;
    return EXINT_OK;
}

static exint_status lower(exint_probe *probe, exint_error *error) {
    if (!probe->values) return exint_fail(error, EXINT_INVALID, "an earlier failure has left this unusable");
    probe->values = NULL;
    EXINT_TRY(add_watches(probe, error));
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

static exint_status run(exint_probe *probe, const exint_constant *inputs, exint_error *error) {
    bool is_planned = probe->memory.data;
    for (size_t i = 0; is_planned && i < probe->graph.input_count; i++)
        is_planned = exint_shape_equal(&probe->plan->inputs[i].shape, &inputs[i].shape);
    if (!is_planned) EXINT_TRY(plan(probe, inputs, error));
    for (size_t i = 0; i < probe->graph.input_count; i++) probe->plan->inputs[i].buffer->data = (char *)inputs[i].data;
    exint_plan_bind(probe->plan, probe->memory.data);
    return exint_plan_run(probe->plan, &probe->memory, false, error);
}

exint_status exint_probe_run(exint_probe *probe, const exint_constant *inputs, exint_error *error) {
    if (!probe->build.store) EXINT_TRY(lower(probe, error));
    forget_sightings(probe);
    probe->is_running = true;
    exint_status status = run(probe, inputs, error);
    probe->is_running = false;
    return status;
}

bool exint_probe_has_output(const exint_probe *probe, size_t index) {
    const exint_sighting *sighting = &probe->sightings[index];
    return sighting->is_inside ? sighting->is_fresh : !probe->is_running;
}

exint_constant exint_probe_output(const exint_probe *probe, size_t index) {
    if (!exint_probe_has_output(probe, index)) return nothing;
    if (probe->sightings[index].is_inside) return probe->sightings[index].tensor;
    const exint_view *view = exint_plan_output(probe->plan, index);
    return (exint_constant){.type = view->form.type, .shape = view->shape, .data = exint_view_data(view)};
}

exint_status exint_find_whereabouts(const exint_graph *graph, exint_arena *arena, exint_whereabouts **places,
                                    exint_error *error) {
    EXINT_TRY(exint_arena_take(arena, graph->value_count, sizeof **places, (void *)places, error));
    for (const exint_node *node = graph->first; node; node = node->next) {
        /* An If or a Loop lies where its first input does: the condition, or the token of the region around it. */
        const exint_node *start = node->op == EXINT_OP_LOOP ? exint_turn_of(node) : node;
        exint_whereabouts place = node->op == EXINT_OP_TURN   ? EXINT_IN_LOOP
                                  : node->op == EXINT_OP_GATE ? EXINT_IN_BRANCH
                                                              : EXINT_IN_MAIN_GRAPH;
        for (size_t i = 0; i < (node->op == EXINT_OP_IF || node->op == EXINT_OP_LOOP ? 1 : node->input_count); i++)
            if (exint_input(start, i) && (*places)[start->inputs[i].value->id] > place)
                place = (*places)[start->inputs[i].value->id];
        for (size_t i = 0; i < node->output_count; i++) (*places)[node->outputs[i].value->id] = place;
    }
    return EXINT_OK;
}
