/* Making a plan. The nodes are prepared in the graph's order: each is given the views of its input values, adds its
 * steps, and leaves views of its outputs in `values`. Then the steps are fused, those that remain pack their weights,
 * and the buffers get their places in memory.
 *
 * A late plan prepares only the nodes that the early one deferred. It sees the early plan's values as known, so each of
 * its steps runs as it is added, and there is nothing to fuse or to lay out. */
#include "runtime/plan.h"

#include "fuse/fusion.h"
#include "nodes/prepare.h"
#include "plan/backend.h"
#include "runtime/device.h"

static exint_status take(exint_plan *plan, size_t count, size_t size, void *result, exint_error *error) {
    return exint_arena_take(&plan->builder.arena, count, size, result, error);
}

/* Sets *view to a value's, or its buffer to NULL for a constant. Sets *missing if it is deferred. */
static exint_status find_value(exint_plan *plan, const exint_value *value, exint_view *view, bool *missing,
                               exint_error *error) {
    if (value->constant) return EXINT_OK;
    const exint_view *own = plan->values[value->id], *early = plan->early ? plan->early->values[value->id] : NULL;
    *missing |= !own && !early;
    if (own || early) *view = own ? *own : *early;
    if (own || !early) return EXINT_OK;
    /* The early plan has run, so all that it holds is known. */
    const exint_buffer *source = early->buffer;
    exint_buffer_kind kind = source->kind == EXINT_BUFFER_LASTING ? source->kind : EXINT_BUFFER_KNOWN;
    EXINT_TRY(exint_builder_add_buffer(&plan->builder, kind, source->data, source->bytes, &view->buffer, error));
    view->buffer->borrowed = source->borrowed;
    return EXINT_OK;
}

static void set_value(exint_plan *plan, const exint_value *value, exint_view *view) {
    plan->values[value->id] = view;
    view->buffer->uses_left += value->use_count;
}

/* Appends the node to the deferred ones, and keeps its inputs for the late plan. */
static exint_status defer(exint_plan *plan, const exint_node *node, exint_node_link ***end, exint_error *error) {
    EXINT_TRY(take(plan, 1, sizeof ***end, (void *)*end, error));
    (**end)->node = node;
    *end = &(**end)->next;
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_view *view = exint_input(node, i) ? plan->values[node->inputs[i].value->id] : NULL;
        if (view) view->buffer->outlives_run = true;
    }
    return EXINT_OK;
}

/* Known tensors are freed as soon as their last reader has been prepared, unless a step will read them. */
static void collect(exint_plan *plan, const exint_node *node, const exint_buffer *older) {
    for (exint_buffer *buffer = plan->builder.buffers; buffer != older; buffer = buffer->next)
        exint_builder_collect(&plan->builder, buffer);
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_view *view = exint_input(node, i) ? plan->values[node->inputs[i].value->id] : NULL;
        if (!view) continue;
        view->buffer->uses_left--;
        exint_builder_collect(&plan->builder, view->buffer);
    }
}

/* A part of a constant that was picked by shapes or by data may be another in each plan. If it counted as lasting, the
 * model would keep a converted or packed copy of every one. */
static exint_status limit_to_plan(exint_plan *plan, const exint_view *in, size_t count, exint_view *out,
                                  exint_error *error) {
    const exint_buffer *whole = out->buffer;
    if (whole->kind != EXINT_BUFFER_LASTING || !count || exint_view_count(out) >= exint_view_count(in)) return EXINT_OK;
    for (size_t i = 1; i < count; i++)
        if (in[i].buffer && in[i].buffer->kind != EXINT_BUFFER_LASTING)
            return exint_builder_add_buffer(&plan->builder, EXINT_BUFFER_KNOWN, whole->data, whole->bytes, &out->buffer,
                                            error);
    return EXINT_OK;
}

static exint_status add_node(exint_plan *plan, const exint_node *node, exint_node_link ***deferred_end,
                             exint_error *error) {
    const exint_buffer *older = plan->builder.buffers;
    exint_view *in;
    EXINT_TRY(take(plan, node->input_count + node->output_count, sizeof *in, (void *)&in, error));
    exint_view *out = in + node->input_count;
    bool deferred = false;
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_input(node, i)) EXINT_TRY(find_value(plan, node->inputs[i].value, &in[i], &deferred, error));
    if (!deferred) EXINT_TRY(exint_prepare_node(&plan->builder, node, in, out, &deferred, error));
    if (deferred) return defer(plan, node, deferred_end, error);
    for (size_t i = 0; i < node->output_count; i++) {
        EXINT_TRY(limit_to_plan(plan, in, node->input_count, &out[i], error));
        set_value(plan, node->outputs[i].value, &out[i]);
    }
    collect(plan, node, older);
    return EXINT_OK;
}

static exint_status add_outputs(exint_plan *plan, exint_error *error) {
    const exint_graph *graph = plan->graph;
    EXINT_TRY(take(plan, graph->output_count, sizeof *plan->outputs, (void *)&plan->outputs, error));
    for (size_t i = 0; i < graph->output_count; i++) {
        const exint_port *port = &graph->outputs[i];
        bool elsewhere = plan->early && plan->early->outputs[i].buffer;
        if (!elsewhere) EXINT_TRY(find_value(plan, port->operand.value, &plan->outputs[i], &elsewhere, error));
        if (elsewhere) continue;
        exint_status status = exint_prepare_delivery(&plan->builder, &port->operand, &plan->outputs[i], error);
        if (status != EXINT_OK) return exint_fail_in(error, status, "output '%s'", port->info.name);
        plan->outputs[i].buffer->outlives_run = true;
    }
    return EXINT_OK;
}

static exint_status add_inputs(exint_plan *plan, const exint_shape *shapes, exint_error *error) {
    const exint_graph *graph = plan->graph;
    EXINT_TRY(take(plan, graph->input_count, sizeof *plan->inputs, (void *)&plan->inputs, error));
    for (size_t i = 0; i < graph->input_count; i++) {
        const exint_value *value = graph->inputs[i].operand.value;
        exint_view *view = &plan->inputs[i];
        *view = (exint_view){.form = exint_plain(value->type), .shape = shapes[i]};
        exint_view_pack(view, exint_row_major());
        size_t bytes = exint_view_count(view) * exint_type_size(value->type);
        EXINT_TRY(exint_builder_add_buffer(&plan->builder, EXINT_BUFFER_INPUT, NULL, bytes, &view->buffer, error));
        view->buffer->borrowed = true;
        set_value(plan, value, view);
    }
    return EXINT_OK;
}

static exint_status list_steps(exint_plan *plan, exint_error *error) {
    for (const exint_step *step = plan->builder.first; step; step = step->next) plan->step_count++;
    EXINT_TRY(take(plan, plan->step_count, sizeof(exint_step *), (void *)&plan->steps, error));
    exint_step **next = plan->steps;
    for (exint_step *step = plan->builder.first; step; step = step->next) *next++ = step;
    plan->info_count = plan->step_count;
    for (const exint_node_link *link = plan->deferred; link; link = link->next) plan->info_count++;
    return EXINT_OK;
}

static exint_status build(exint_plan *plan, const exint_shape *inputs, exint_error *error) {
    exint_builder *builder = &plan->builder;
    const exint_context *context = builder->options.context;
    exint_node_link **deferred_end = &plan->deferred;
    EXINT_TRY(add_inputs(plan, inputs, error));
    size_t done = 0;
    for (const exint_node *node = plan->graph->first; node; node = node->next) {
        EXINT_TRY(exint_report_progress(context, "planning", done++, plan->graph->node_count, error));
        EXINT_TRY(add_node(plan, node, &deferred_end, error));
    }
    EXINT_TRY(add_outputs(plan, error));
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
    exint_plan_lay_out(plan);
    return builder->options.queue ? exint_device_plan_create(plan, error) : EXINT_OK;
}

static exint_status build_late(exint_plan *plan, exint_error *error) {
    const exint_plan *early = plan->early;
    exint_node_link **deferred_end = &plan->deferred;
    size_t done = early->step_count;
    plan->builder.lists_known_steps = true;
    for (const exint_node_link *link = early->deferred; link; link = link->next) {
        EXINT_TRY(exint_report_progress(plan->builder.options.context, "running", done++, early->info_count, error));
        EXINT_TRY(add_node(plan, link->node, &deferred_end, error));
    }
    EXINT_TRY(add_outputs(plan, error));
    return list_steps(plan, error);
}

static exint_status create(const exint_graph *graph, const exint_build_options *options, const exint_shape *inputs,
                           const exint_plan *early, exint_plan **result, exint_error *error) {
    exint_plan *plan;
    EXINT_TRY(exint_allocate_zeroed(&options->context->heap, 1, sizeof *plan, (void *)&plan, error));
    exint_builder_init(&plan->builder, options);
    plan->graph = graph;
    plan->early = early;
    exint_status status = take(plan, graph->value_count, sizeof(exint_view *), (void *)&plan->values, error);
    if (status == EXINT_OK) status = early ? build_late(plan, error) : build(plan, inputs, error);
    if (status == EXINT_OK)
        *result = plan;
    else
        exint_plan_destroy(plan);
    return status;
}

exint_status exint_plan_create(const exint_graph *graph, const exint_build_options *options, const exint_shape *inputs,
                               exint_plan **plan, exint_error *error) {
    return create(graph, options, inputs, NULL, plan, error);
}

exint_status exint_plan_create_late(exint_plan *early, exint_error *error) {
    return create(early->graph, &early->builder.options, NULL, early, &early->late, error);
}

void exint_plan_destroy(exint_plan *plan) {
    while (plan) {
        exint_plan *late = plan->late;
        if (plan->builder.options.queue) exint_device_plan_destroy(plan);
        exint_builder_free(&plan->builder);
        exint_free(&plan->builder.options.context->heap, plan);
        plan = late;
    }
}
