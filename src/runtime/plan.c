/* Making a plan. The nodes are prepared in the graph's order: each is given the views of its input values, adds its
 * steps, and leaves views of its outputs in `values`. Then the steps are fused, those that remain pack their weights,
 * and the buffers get their places in memory. A later stage is made in the same way, from the nodes that are left. */
#include "runtime/planner.h"

#include "base/size.h"
#include "fuse/fusion.h"
#include "nodes/prepare.h"
#include "plan/backend.h"
#include "runtime/base.h"
#include "runtime/device.h"

#include <string.h>

static exint_status take(exint_plan *plan, size_t count, size_t size, void *result, exint_error *error) {
    return exint_arena_take(&plan->builder.arena, count, size, result, error);
}

/* Sets *view to a value's. It has no buffer for a constant, or if `value` is NULL. */
static exint_status find_value(exint_planner *planner, const exint_value *value, exint_view *view) {
    if (!value || value->constant) {
        *view = (exint_view){0};
        return EXINT_OK;
    }
    exint_view **known = &planner->plan->values[value->id].view;
    if (!*known) EXINT_TRY(exint_import(planner, value, known));
    *view = **known;
    return EXINT_OK;
}

static void set_value(exint_plan *plan, const exint_value *value, exint_view *view) {
    plan->values[value->id].view = view;
    view->buffer->uses_left += value->use_count;
}

/* Known tensors are freed as soon as their last reader has been prepared, unless a step will read them. */
static void collect(exint_plan *plan, const exint_node *node, const exint_buffer *older) {
    for (exint_buffer *buffer = plan->builder.buffers; buffer != older; buffer = buffer->next)
        exint_builder_collect(&plan->builder, buffer);
    for (size_t i = 0; i < node->input_count; i++) {
        exint_planned_value *entry = exint_input(node, i) ? &plan->values[node->inputs[i].value->id] : NULL;
        if (!entry || !entry->view) continue;
        entry->reads++;
        entry->view->buffer->uses_left--;
        exint_builder_collect(&plan->builder, entry->view->buffer);
    }
}

static bool is_broadcast(const exint_view *view) {
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] > 1 && view->strides[axis] == 0) return true;
    return false;
}

static bool is_picked(const exint_view *in, size_t count, const exint_view *out) {
    if (!count || exint_view_count(out) >= exint_view_count(in)) return false;
    for (size_t i = 1; i < count; i++)
        if (in[i].buffer && in[i].buffer->kind != EXINT_BUFFER_LASTING) return true;
    return false;
}

/* A broadcast constant, or a part of one that was picked by shapes or by data, may be another in each plan. If it
 * counted as lasting, the model would keep a converted or packed copy of every one. */
static exint_status limit_to_plan(exint_plan *plan, const exint_view *in, size_t count, exint_view *out,
                                  exint_error *error) {
    const exint_buffer *whole = out->buffer;
    if (whole->kind != EXINT_BUFFER_LASTING || !(is_broadcast(out) || is_picked(in, count, out))) return EXINT_OK;
    return exint_builder_add_buffer(&plan->builder, EXINT_BUFFER_KNOWN, whole->data, whole->bytes, &out->buffer, error);
}

static exint_status prepare_node(exint_planner *planner, const exint_node *node, exint_view *in) {
    exint_plan *plan = planner->plan;
    exint_error *error = planner->error;
    const exint_buffer *older = plan->builder.buffers;
    bool is_put_off, is_pinned;
    exint_view *out;
    EXINT_TRY(take(plan, node->output_count, sizeof *out, (void *)&out, error));
    for (size_t i = 0; i < node->input_count; i++) EXINT_TRY(find_value(planner, node->inputs[i].value, &in[i]));
    EXINT_TRY(exint_prepare_node(&plan->builder, node, in, out, &is_put_off, error));
    if (is_put_off) {
        if (planner->defers_nothing) return EXINT_UNSUPPORTED;
        EXINT_TRY(exint_meet_need(planner, node, &is_pinned));
        return is_pinned ? prepare_node(planner, node, in) : EXINT_OK;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        EXINT_TRY(limit_to_plan(plan, in, node->input_count, &out[i], error));
        set_value(plan, node->outputs[i].value, &out[i]);
    }
    collect(plan, node, older);
    return EXINT_OK;
}

exint_status exint_plan_add_node(exint_planner *planner, const exint_node *node) {
    bool is_put_off = false;
    if (!planner->defers_nothing) EXINT_TRY(exint_put_off(planner, node, &is_put_off));
    if (is_put_off) return EXINT_OK;
    exint_view few[16], *in = few; /* no step keeps them, so all nodes use the same cache lines */
    if (node->input_count > EXINT_COUNT(few))
        EXINT_TRY(take(planner->plan, node->input_count, sizeof *in, (void *)&in, planner->error));
    return prepare_node(planner, node, in);
}

exint_status exint_plan_add_output(exint_planner *planner, size_t index) {
    exint_plan *plan = planner->plan;
    const exint_port *port = &plan->graph->outputs[index];
    exint_view *view = &plan->outputs[index];
    EXINT_TRY(find_value(planner, port->operand.value, view));
    plan->values[port->operand.value->id].reads++;
    exint_status status = exint_prepare_delivery(&plan->builder, &port->operand, view, planner->error);
    if (status != EXINT_OK) return exint_fail_in(planner->error, status, "output '%s'", port->info.name);
    view->buffer->outlives_run = true;
    return EXINT_OK;
}

/* The last stage delivers them all. */
static exint_status add_outputs(exint_planner *planner) {
    exint_plan *plan = planner->plan;
    size_t count = plan->graph->output_count;
    if (!plan->deferred || !planner->stages)
        EXINT_TRY(take(plan, count, sizeof *plan->outputs, (void *)&plan->outputs, planner->error));
    for (size_t i = 0; !plan->deferred && i < count; i++) EXINT_TRY(exint_plan_add_output(planner, i));
    return EXINT_OK;
}

static bool may_be_condition(const exint_view *input) {
    return input->form.type == EXINT_BOOL && exint_view_count(input) == 1;
}

exint_status exint_plan_add_input(exint_planner *planner, size_t index, const exint_shape *shape) {
    exint_plan *plan = planner->plan;
    const exint_value *value = plan->graph->inputs[index].operand.value;
    exint_view *view = &plan->inputs[index];
    *view = (exint_view){.form = exint_plain(value->type), .shape = *shape};
    exint_view_pack(view, exint_row_major());
    size_t bytes = exint_view_count(view) * exint_type_size(value->type);
    EXINT_TRY(exint_builder_add_buffer(&plan->builder, EXINT_BUFFER_INPUT, NULL, bytes, &view->buffer, planner->error));
    view->buffer->borrowed = true;
    set_value(plan, value, view);
    return EXINT_OK;
}

static exint_status add_inputs(exint_planner *planner, const exint_shape *shapes, const void *const *contents) {
    exint_plan *plan = planner->plan;
    EXINT_TRY(take(plan, plan->graph->input_count, sizeof *plan->inputs, (void *)&plan->inputs, planner->error));
    for (size_t i = 0; i < plan->graph->input_count; i++) {
        EXINT_TRY(exint_plan_add_input(planner, i, &shapes[i]));
        if (!may_be_condition(&plan->inputs[i])) continue;
        plan->inputs[i].buffer->data = contents ? (char *)contents[i] : NULL;
        plan->is_provisional |= !contents;
    }
    return EXINT_OK;
}

static exint_status export_outputs(exint_planner *planner, const exint_node *node) {
    for (size_t i = 0; i < node->output_count; i++) EXINT_TRY(exint_export(planner, node->outputs[i].value));
    return EXINT_OK;
}

static exint_status list_steps(exint_plan *plan, exint_error *error) {
    for (const exint_step *step = plan->builder.first; step; step = step->next) plan->step_count++;
    EXINT_TRY(take(plan, plan->step_count, sizeof(exint_step *), (void *)&plan->steps, error));
    exint_step **next = plan->steps;
    for (exint_step *step = plan->builder.first; step; step = step->next) *next++ = step;
    return EXINT_OK;
}

exint_status exint_plan_finish(exint_plan *plan, exint_error *error) {
    exint_builder *builder = &plan->builder;
    const exint_context *context = builder->options.context;
    EXINT_TRY(exint_fuse_steps(builder, error));
    EXINT_TRY(list_steps(plan, error));
    for (size_t i = 0; i < plan->step_count; i++) {
        exint_step *step = plan->steps[i];
        bool offloads = builder->options.queue && context->backend->steps->supports(step);
        if (!step->class->finish && !offloads) continue;
        EXINT_TRY(exint_report_progress(context, "packing weights", i, plan->step_count, error));
        exint_status status = (offloads ? context->backend->steps->prepare : step->class->finish)(step, builder, error);
        if (status != EXINT_OK) return step->node ? exint_fail_at(step->node, error, status) : status;
    }
    /* On the host an export lies in a parcel, and needs no place. */
    for (const exint_crossing *export = plan->exports; export && !builder->options.queue; export = export->next)
        if (export->is_written) export->view->buffer->kind = EXINT_BUFFER_INPUT;
    exint_plan_lay_out(plan);
    return builder->options.queue ? exint_device_plan_create(plan, error) : EXINT_OK;
}

static exint_status add_stages(exint_planner *planner) {
    exint_plan *plan = planner->plan;
    exint_error *error = planner->error;
    const exint_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->input_count; i++) EXINT_TRY(exint_export(planner, graph->inputs[i].operand.value));
    for (const exint_node *node = graph->first; node; node = node->next) EXINT_TRY(export_outputs(planner, node));
    EXINT_TRY(take(plan, 1, sizeof *plan->stages, (void *)&plan->stages, error));
    exint_stages *stages = plan->stages;
    *stages = (exint_stages){
        .first = plan, .options = plan->builder.options, .listing_arena = {.heap = plan->builder.arena.heap}};
    stages->options.queue = NULL;
    EXINT_TRY(take(plan, graph->value_count, sizeof *stages->shelves, (void *)&stages->shelves, error));
    return take(plan, graph->value_count, sizeof *stages->values, (void *)&stages->values, error);
}

/* The last run has pushed the graph out of the caches. Each link from a node to its constants is fetched one node
 * before it is followed. */
static void fetch_ahead(const exint_node *node) {
    const exint_node *first = node->next, *second = first ? first->next : NULL, *third = second ? second->next : NULL;
    if (!third || !third->next) return;
    __builtin_prefetch(third->next);
    __builtin_prefetch(&third->next->next);
    __builtin_prefetch(third->outputs);
    __builtin_prefetch(third->attributes);
    for (size_t i = 0; i < third->input_count; i++) __builtin_prefetch(&third->inputs[i]);
    __builtin_prefetch(second->outputs->value);
    for (size_t i = 0; i < second->input_count; i++)
        if (second->inputs[i].value) __builtin_prefetch(&second->inputs[i].value->constant);
    for (size_t i = 0; i < first->input_count; i++) {
        const exint_constant *constant = exint_constant_input(first, i);
        if (!constant) continue;
        __builtin_prefetch(constant);
        __builtin_prefetch(&constant->data);
    }
}

static exint_status build(exint_plan *plan, const exint_shape *inputs, const void *const *contents,
                          exint_error *error) {
    const exint_graph *graph = plan->graph;
    exint_planner planner = exint_planner_of(plan, NULL, error);
    EXINT_TRY(take(plan, graph->value_count, sizeof *plan->values, (void *)&plan->values, error));
    EXINT_TRY(add_inputs(&planner, inputs, contents));
    size_t done = 0;
    for (const exint_node *node = graph->first; node; node = node->next) {
        EXINT_TRY(exint_report_progress(plan->builder.options.context, "planning", done++, graph->node_count, error));
        fetch_ahead(node);
        EXINT_TRY(exint_plan_add_node(&planner, node));
    }
    plan->deferred = plan->waiting || plan->lone;
    plan->is_provisional &= plan->deferred;
    EXINT_TRY(add_outputs(&planner));
    if (plan->deferred) EXINT_TRY(add_stages(&planner));
    return exint_plan_finish(plan, error);
}

/* Leaves the shared `values` all zeros again. */
static void hand_values_back(exint_plan *plan, const exint_node_link *nodes, const exint_node_link *end) {
    for (exint_crossing *import = plan->imports; import; import = import->next) {
        import->uses = plan->values[import->value->id].reads;
        plan->values[import->value->id] = (exint_planned_value){0};
    }
    for (; nodes != end; nodes = nodes->next)
        for (size_t i = 0; i < nodes->node->output_count; i++)
            plan->values[nodes->node->outputs[i].value->id] = (exint_planned_value){0};
    plan->values = NULL;
}

/* Once it has put off so many nodes, a stage leaves the rest unseen. That keeps planning linear, however many stages
 * there are. */
static exint_status build_late(exint_plan *plan, exint_stages *stages, exint_node_link *nodes) {
    enum { PATIENCE = 256 };
    const exint_context *context = stages->options.context;
    exint_planner planner = exint_planner_of(plan, stages, stages->error);
    exint_node_link *rest = nodes;
    plan->values = stages->values;
    for (size_t done = 0; rest && (planner.put_off < PATIENCE || planner.turn); rest = rest->next) {
        EXINT_TRY(exint_report_progress(context, "planning", done++, plan->graph->node_count, stages->error));
        EXINT_TRY(exint_plan_add_node(&planner, rest->node));
    }
    *planner.waiting_end = rest;
    bool is_body = stages->depth > 0;
    plan->deferred = plan->waiting || (plan->lone && !is_body);
    if (!is_body) EXINT_TRY(add_outputs(&planner));
    for (const exint_node_link *link = nodes; (plan->deferred || is_body) && link != rest; link = link->next)
        EXINT_TRY(export_outputs(&planner, link->node));
    hand_values_back(plan, nodes, rest);
    return exint_plan_finish(plan, stages->error);
}

exint_status exint_plan_begin(const exint_graph *graph, const exint_build_options *options, exint_plan **plan,
                              exint_error *error) {
    EXINT_TRY(exint_allocate_zeroed(&options->context->heap, 1, sizeof **plan, (void *)plan, error));
    exint_builder_init(&(*plan)->builder, options);
    (*plan)->graph = graph;
    return EXINT_OK;
}

exint_status exint_plan_conclude(exint_plan *made, exint_status status, exint_plan **plan) {
    if (status == EXINT_OK)
        *plan = made;
    else
        exint_plan_destroy(made);
    return status;
}

exint_status exint_plan_create(const exint_graph *graph, const exint_build_options *options, const exint_shape *inputs,
                               const void *const *contents, exint_plan **plan, exint_error *error) {
    exint_plan *made;
    EXINT_TRY(exint_plan_begin(graph, options, &made, error));
    return exint_plan_conclude(made, build(made, inputs, contents, error), plan);
}

exint_status exint_plan_create_late(exint_stages *stages, exint_node_link *nodes, exint_plan **plan) {
    const exint_graph *graph = stages->first->graph;
    exint_plan *made;
    EXINT_TRY(exint_plan_begin(graph, &stages->options, &made, stages->error));
    exint_status status = build_late(made, stages, nodes);
    if (made->values) memset(made->values, 0, graph->value_count * sizeof *made->values);
    return exint_plan_conclude(made, status, plan);
}

bool exint_plan_fits_contents(const exint_plan *plan, const void *const *contents) {
    for (size_t i = 0; i < plan->graph->input_count; i++) {
        const exint_buffer *buffer = plan->inputs[i].buffer;
        if (!exint_is_known(&plan->inputs[i])) continue;
        if (!contents || !contents[i] || memcmp(buffer->data, contents[i], buffer->bytes) != 0) return false;
    }
    return !contents || !plan->is_provisional;
}

bool exint_plan_fits(const exint_plan *plan, const exint_shape *inputs, const void *const *contents) {
    for (size_t i = 0; i < plan->graph->input_count; i++)
        if (!exint_shape_equal(&plan->inputs[i].shape, &inputs[i])) return false;
    return exint_plan_fits_contents(plan, contents);
}

/* Puts a list of plans before another. */
static exint_plan *joined(exint_plan *first, exint_plan *rest) {
    exint_plan **end = &first;
    while (*end) end = &(*end)->sibling;
    *end = rest;
    return first;
}

/* Stages may follow one another too deep for recursion. */
/* NOLINTNEXTLINE(misc-no-recursion): a base has no base */
void exint_plan_destroy(exint_plan *plan) {
    for (exint_plan *rest = NULL; plan; plan = rest, rest = rest ? rest->sibling : NULL) {
        rest = joined(plan->late, rest);
        for (const exint_lone_node *lone = plan->lone; lone; lone = lone->next) rest = joined(lone->plans, rest);
        if (plan->stages) exint_arena_free(&plan->stages->listing_arena);
        if (plan->builder.options.queue) exint_device_plan_destroy(plan);
        for (size_t i = 0; !plan->base && plan->steps && i < plan->step_count; i++) { /* an old plan is in no cache */
            __builtin_prefetch(plan->steps[i]);
            __builtin_prefetch(&plan->steps[i]->next);
        }
        exint_builder_free(&plan->builder);
        exint_base_release(plan->base);
        exint_free(&plan->builder.options.context->heap, plan);
    }
}
