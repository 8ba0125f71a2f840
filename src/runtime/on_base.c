/* Making a plan on a base, and choosing between that and a whole plan. */
#include "base/size.h"
#include "runtime/base.h"
#include "runtime/planner.h"
#include "steps/copy.h"

_Static_assert(EXINT_MAX_PLANS >= 2, "a base is made from the last two plans");

static exint_status take(const exint_planner *planner, size_t bytes, void *result) {
    return exint_arena_take_raw(&planner->plan->builder.arena, bytes, result, planner->error);
}

/* What the base's buffers say of steps and copies belongs to another builder. */
static void forget_origins(const exint_base *base) {
    for (size_t i = 0; i < base->shared_count; i++) {
        exint_buffer *buffer = base->shared[i];
        buffer->writer = NULL;
        buffer->derived = NULL;
        buffer->cases = NULL;
    }
}

/* A run has pushed the graph out of the caches. Fetching for all nodes at once lets the misses overlap. */
static void fetch_operands(const exint_base *base) {
    for (size_t n = 0; n < base->node_count; n++) {
        const exint_node *node = base->nodes[n];
        __builtin_prefetch(node->attributes);
        __builtin_prefetch(node->outputs->value);
        for (size_t i = 0; i < node->input_count; i++) __builtin_prefetch(node->inputs[i].value);
    }
}

static exint_status add_inputs(exint_planner *planner, const exint_shape *shapes) {
    exint_plan *plan = planner->plan;
    EXINT_TRY(take(planner, plan->graph->input_count * sizeof *plan->inputs, (void *)&plan->inputs));
    for (size_t i = 0; i < plan->graph->input_count; i++)
        if (plan->base->input_varies[i])
            EXINT_TRY(exint_plan_add_input(planner, i, &shapes[i]));
        else
            plan->inputs[i] = plan->base->plan->inputs[i];
    return EXINT_OK;
}

static exint_status hand_over(exint_planner *planner, const exint_node *node, const exint_handover *handover) {
    const exint_view *view = planner->plan->values[handover->value->id].view;
    if (!exint_is_steady(view, &handover->view)) return EXINT_UNSUPPORTED;
    exint_call call = {.builder = &planner->plan->builder, .node = node, .error = planner->error};
    return exint_is_known(view) ? EXINT_OK : exint_copy_into(&call, view, &handover->view);
}

static exint_status add_nodes(exint_planner *planner) {
    const exint_base *base = planner->plan->base;
    const exint_context *context = planner->plan->builder.options.context;
    const exint_handover *next = base->handovers, *end = next + base->handover_count;
    for (size_t n = 0; n < base->node_count; n++) {
        const exint_node *node = base->nodes[n];
        if (context->progress)
            EXINT_TRY(exint_report_progress(context, "planning", n, base->node_count, planner->error));
        EXINT_TRY(exint_plan_add_node(planner, node));
        for (; next < end && next->value->source->node == node; next++) EXINT_TRY(hand_over(planner, node, next));
    }
    return EXINT_OK;
}

static exint_status add_outputs(exint_planner *planner) {
    exint_plan *plan = planner->plan;
    EXINT_TRY(take(planner, plan->graph->output_count * sizeof *plan->outputs, (void *)&plan->outputs));
    for (size_t i = 0; i < plan->graph->output_count; i++)
        if (plan->base->is_from_base[plan->graph->outputs[i].operand.value->id])
            plan->outputs[i] = plan->base->plan->outputs[i];
        else
            EXINT_TRY(exint_plan_add_output(planner, i));
    return EXINT_OK;
}

/* Each of the plan's own steps comes as soon as the base has written what it reads. */
static exint_status merge_steps(const exint_planner *planner) {
    exint_plan *plan = planner->plan;
    const exint_plan *base = plan->base->plan;
    exint_step **merged;
    size_t done = 0;
    EXINT_TRY(take(planner, (base->step_count + plan->step_count) * sizeof(exint_step *), (void *)&merged));
    for (size_t own = 0; own < plan->step_count; own++) {
        exint_step *step = plan->steps[own];
        for (size_t i = 0; i < step->in_count; i++)
            for (; step->in[i].buffer && done < step->in[i].buffer->last_written_by; done++)
                merged[done + own] = base->steps[done];
        for (size_t i = 0; i < step->out_count; i++)
            if (step->out[i].buffer->first_read_by && step->out[i].buffer->first_read_by <= done)
                return EXINT_UNSUPPORTED;
        merged[done + own] = step;
    }
    for (; done < base->step_count; done++) merged[done + plan->step_count] = base->steps[done];
    plan->steps = merged;
    plan->step_count += base->step_count;
    return EXINT_OK;
}

static exint_status build(exint_plan *plan, const exint_shape *inputs, exint_error *error) {
    const exint_plan *base = plan->base->plan;
    exint_planner planner = exint_planner_of(plan, NULL, error);
    planner.defers_nothing = true;
    plan->values = base->values; /* those that vary are set before they are read */
    plan->held_bytes = base->held_bytes;
    plan->builder.weight_bytes = base->builder.weight_bytes;
    fetch_operands(plan->base);
    forget_origins(plan->base);
    EXINT_TRY(add_inputs(&planner, inputs));
    EXINT_TRY(add_nodes(&planner));
    EXINT_TRY(add_outputs(&planner));
    plan->values = NULL;
    plan->memory_bytes = base->scratch_offset;
    EXINT_TRY(exint_plan_finish(plan, error));
    size_t base_scratch = base->memory_bytes - base->scratch_offset;
    plan->memory_bytes = exint_max(plan->memory_bytes, exint_checked_add(plan->scratch_offset, base_scratch));
    return merge_steps(&planner);
}

exint_status exint_plan_create_on(exint_base *base, const exint_shape *inputs, exint_plan **plan, exint_error *error) {
    exint_plan *made;
    EXINT_TRY(exint_plan_begin(base->plan->graph, &base->plan->builder.options, &made, error));
    made->base = base;
    base->users++;
    return exint_plan_conclude(made, build(made, inputs, error), plan);
}

static exint_status create_on_new_base(exint_plan *const *recent, const exint_shape *inputs, exint_plan **plan,
                                       exint_error *error) {
    exint_base *base;
    EXINT_TRY(exint_base_create(recent[0], recent[1], &base, error));
    exint_status status = exint_plan_create_on(base, inputs, plan, error);
    exint_base_release(base);
    return status;
}

exint_status exint_plan_create_after(exint_plan *const recent[EXINT_MAX_PLANS], const exint_graph *graph,
                                     const exint_build_options *options, const exint_shape *inputs,
                                     const void *const *contents, exint_plan **plan, exint_error *error) {
    enum { PAUSE = 16 }; /* whole plans between a base that came to nothing and the next try */
    exint_status status = EXINT_UNSUPPORTED;
    for (size_t i = 0; i < EXINT_MAX_PLANS && recent[i]; i++) {
        if (recent[i]->graph != graph || !recent[i]->base || !exint_base_fits(recent[i]->base, inputs, contents))
            continue;
        status = exint_plan_create_on(recent[i]->base, inputs, plan, error);
        break;
    }
    if (status != EXINT_UNSUPPORTED) return status;

    unsigned pause = recent[0] && recent[0]->pause ? recent[0]->pause - 1 : 0;
    if (!pause && exint_plans_foretell(recent[0], recent[1], graph, inputs, contents)) {
        status = create_on_new_base(recent, inputs, plan, error);
        if (status != EXINT_UNSUPPORTED) return status;
        pause = PAUSE;
    }
    EXINT_TRY(exint_plan_create(graph, options, inputs, contents, plan, error));
    (*plan)->pause = pause;
    return EXINT_OK;
}
