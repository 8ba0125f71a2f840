/* Making a base: finding the nodes that vary, and planning the others. */
#include "runtime/base.h"

#include "base/size.h"
#include "runtime/planner.h"

#include <string.h>

/* Tensors that pass between a base and its plans have memory to themselves. Where they are larger than this, a run
 * takes far longer than a whole plan does. */
enum { MOST_PASSING_BYTES = 4 << 20 };

static size_t bytes_of(const exint_view *view) { return exint_view_count(view) * exint_type_size(view->form.type); }

static bool is_short_list(const exint_view *view) {
    return view->buffer->data && bytes_of(view) <= EXINT_SMALL_BUFFER_BYTES &&
           exint_view_is_packed(view, exint_row_major());
}

bool exint_is_steady(const exint_view *a, const exint_view *b) {
    if (exint_is_untaken(a) || a->form.type != b->form.type || a->form.shifted != b->form.shifted ||
        !exint_shape_equal(&a->shape, &b->shape) || exint_is_known(a) != exint_is_known(b))
        return false;
    return !exint_is_known(a) ||
           (is_short_list(a) && is_short_list(b) && memcmp(exint_view_data(a), exint_view_data(b), bytes_of(a)) == 0);
}

static bool is_whole(const exint_plan *plan, const exint_graph *graph, const void *const *contents) {
    return plan && plan->graph == graph && !plan->base && !plan->deferred && !plan->builder.options.queue &&
           exint_plan_fits_contents(plan, contents);
}

bool exint_plans_foretell(const exint_plan *last, const exint_plan *earlier, const exint_graph *graph,
                          const exint_shape *inputs, const void *const *contents) {
    if (!is_whole(last, graph, contents) || !is_whole(earlier, graph, contents)) return false;
    bool some_stay = false;
    for (size_t i = 0; i < last->graph->input_count; i++) {
        bool stays = exint_shape_equal(&last->inputs[i].shape, &inputs[i]);
        if (stays != exint_shape_equal(&last->inputs[i].shape, &earlier->inputs[i].shape)) return false;
        some_stay |= stays;
    }
    return some_stay;
}

bool exint_base_fits(const exint_base *base, const exint_shape *inputs, const void *const *contents) {
    for (size_t i = 0; i < base->plan->graph->input_count; i++)
        if (!base->input_varies[i] && !exint_shape_equal(&base->plan->inputs[i].shape, &inputs[i])) return false;
    return exint_plan_fits_contents(base->plan, contents);
}

typedef struct {
    exint_base *base;
    const exint_plan *last, *earlier;
    bool *varies; /* by id */
    size_t passing_bytes;
    exint_error *error;
} making;

static exint_status take(const making *m, size_t count, size_t size, void *result) {
    return exint_arena_take(&m->base->plan->builder.arena, count, size, result, m->error);
}

static bool node_varies(const making *m, const exint_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_input(node, i) && m->varies[node->inputs[i].value->id]) return true;
    return false;
}

static exint_status find_varying_inputs(making *m) {
    const exint_graph *graph = m->last->graph;
    exint_base *base = m->base;
    EXINT_TRY(take(m, graph->value_count, sizeof *m->varies, (void *)&m->varies));
    EXINT_TRY(take(m, graph->input_count, sizeof *base->input_varies, (void *)&base->input_varies));
    for (size_t i = 0; i < graph->input_count; i++)
        m->varies[graph->inputs[i].operand.value->id] = base->input_varies[i] =
            !exint_shape_equal(&m->last->inputs[i].shape, &m->earlier->inputs[i].shape);
    return EXINT_OK;
}

/* A base of less than half the nodes is not worth the fusions that it may cost. */
static exint_status find_varying_nodes(making *m) {
    const exint_graph *graph = m->last->graph;
    exint_base *base = m->base;
    size_t most = graph->node_count / 2;
    EXINT_TRY(take(m, most, sizeof(exint_node *), (void *)&base->nodes));
    for (const exint_node *node = graph->first; node; node = node->next) {
        if (!node_varies(m, node)) continue;
        if (base->node_count == most) return EXINT_UNSUPPORTED;
        base->nodes[base->node_count++] = node;
        for (size_t i = 0; i < node->output_count; i++) {
            size_t id = node->outputs[i].value->id;
            m->varies[id] = !exint_is_steady(m->last->values[id].view, m->earlier->values[id].view);
        }
    }
    return EXINT_OK;
}

static bool is_handed_over(const making *m, const exint_value *value) {
    for (const exint_operand *use = value->uses; use && !m->varies[value->id]; use = use->next_use)
        if (use->node && !node_varies(m, use->node)) return true;
    return false;
}

/* To the base it is an input, or a constant. */
static exint_status add_handover(making *m, const exint_value *value) {
    exint_plan *plan = m->base->plan;
    const exint_view *model = m->last->values[value->id].view;
    exint_handover *handover = &m->base->handovers[m->base->handover_count++];
    *handover = (exint_handover){.value = value, .view = {.form = model->form, .shape = model->shape}};
    exint_view_pack(&handover->view, exint_order_of(model));
    bool is_known = exint_is_known(model);
    size_t bytes = bytes_of(model);
    m->passing_bytes += bytes;
    if (m->passing_bytes > MOST_PASSING_BYTES) return EXINT_UNSUPPORTED;
    char *memory;
    EXINT_TRY(take(m, 1, bytes, (void *)&memory));
    if (is_known) memcpy(memory, exint_view_data(model), bytes);
    EXINT_TRY(exint_builder_add_buffer(&plan->builder, is_known ? EXINT_BUFFER_KNOWN : EXINT_BUFFER_INPUT, memory,
                                       bytes, &handover->view.buffer, m->error));
    handover->view.buffer->outlives_run = true;
    plan->values[value->id].view = &handover->view;
    return EXINT_OK;
}

static exint_status add_handovers(making *m) {
    const exint_graph *graph = m->last->graph;
    exint_base *base = m->base;
    size_t count = 0;
    EXINT_TRY(take(m, graph->value_count, sizeof *base->is_from_base, (void *)&base->is_from_base));
    for (size_t id = 0; id < graph->value_count; id++) base->is_from_base[id] = !m->varies[id];
    for (size_t n = 0; n < base->node_count; n++)
        for (size_t i = 0; i < base->nodes[n]->output_count; i++) {
            base->is_from_base[base->nodes[n]->outputs[i].value->id] = false;
            count += is_handed_over(m, base->nodes[n]->outputs[i].value);
        }
    EXINT_TRY(take(m, count, sizeof *base->handovers, (void *)&base->handovers));
    for (size_t n = 0; n < base->node_count; n++)
        for (size_t i = 0; i < base->nodes[n]->output_count; i++)
            if (is_handed_over(m, base->nodes[n]->outputs[i].value))
                EXINT_TRY(add_handover(m, base->nodes[n]->outputs[i].value));
    return EXINT_OK;
}

/* With the contents of those that the whole plans were made for. */
static exint_status add_inputs(const making *m, exint_planner *planner) {
    exint_plan *plan = planner->plan;
    EXINT_TRY(take(m, plan->graph->input_count, sizeof *plan->inputs, (void *)&plan->inputs));
    for (size_t i = 0; i < plan->graph->input_count; i++) {
        const exint_view *model = &m->last->inputs[i];
        EXINT_TRY(exint_plan_add_input(planner, i, &model->shape));
        if (!exint_is_known(model)) continue;
        exint_buffer *buffer = plan->inputs[i].buffer;
        EXINT_TRY(take(m, 1, buffer->bytes, (void *)&buffer->data));
        memcpy(buffer->data, model->buffer->data, buffer->bytes);
        buffer->kind = EXINT_BUFFER_KNOWN;
    }
    return EXINT_OK;
}

/* They are kept to the end of a run, so that a plan's steps may come wherever their inputs are ready. */
static exint_status share_buffers(making *m) {
    exint_base *base = m->base;
    size_t most = 0;
    for (size_t n = 0; n < base->node_count; n++) most += base->nodes[n]->input_count;
    EXINT_TRY(take(m, most, sizeof(exint_buffer *), (void *)&base->shared));
    for (size_t n = 0; n < base->node_count; n++)
        for (size_t i = 0; i < base->nodes[n]->input_count; i++) {
            const exint_value *value = base->nodes[n]->inputs[i].value;
            if (!value || value->constant || !base->is_from_base[value->id]) continue;
            exint_buffer *buffer = base->shared[base->shared_count++] = base->plan->values[value->id].view->buffer;
            if (buffer->kind == EXINT_BUFFER_PLANNED) {
                if (!buffer->outlives_run) m->passing_bytes += buffer->bytes;
                buffer->borrowed = true; /* so no plan has it as an output, which the session may point elsewhere */
            }
            buffer->held = buffer->outlives_run = true;
        }
    return m->passing_bytes > MOST_PASSING_BYTES ? EXINT_UNSUPPORTED : EXINT_OK;
}

static void mark_places(const exint_plan *plan) {
    for (size_t index = 0; index < plan->step_count; index++) {
        const exint_step *step = plan->steps[index];
        for (size_t i = 0; i < step->in_count; i++)
            if (step->in[i].buffer && !step->in[i].buffer->first_read_by) step->in[i].buffer->first_read_by = index + 1;
        for (size_t i = 0; i < step->out_count; i++) step->out[i].buffer->last_written_by = index + 1;
    }
}

static exint_status build(making *m) {
    exint_plan *plan = m->base->plan;
    const exint_graph *graph = plan->graph;
    exint_planner planner = exint_planner_of(plan, NULL, m->error);
    planner.defers_nothing = true;
    EXINT_TRY(find_varying_inputs(m));
    EXINT_TRY(find_varying_nodes(m));
    EXINT_TRY(take(m, graph->value_count, sizeof *plan->values, (void *)&plan->values));
    EXINT_TRY(add_inputs(m, &planner));
    EXINT_TRY(add_handovers(m));
    size_t done = 0;
    for (const exint_node *node = graph->first; node; node = node->next) {
        EXINT_TRY(
            exint_report_progress(plan->builder.options.context, "planning", done++, graph->node_count, m->error));
        if (!node_varies(m, node)) EXINT_TRY(exint_plan_add_node(&planner, node));
    }
    EXINT_TRY(take(m, graph->output_count, sizeof *plan->outputs, (void *)&plan->outputs));
    for (size_t i = 0; i < graph->output_count; i++)
        if (m->base->is_from_base[graph->outputs[i].operand.value->id]) EXINT_TRY(exint_plan_add_output(&planner, i));
    EXINT_TRY(share_buffers(m));
    EXINT_TRY(exint_plan_finish(plan, m->error));
    mark_places(plan);
    return EXINT_OK;
}

exint_status exint_base_create(const exint_plan *last, const exint_plan *earlier, exint_base **base,
                               exint_error *error) {
    size_t before = exint_thread_balance();
    exint_plan *plan;
    making m = {.last = last, .earlier = earlier, .error = error};
    EXINT_TRY(exint_plan_begin(last->graph, &last->builder.options, &plan, error));
    exint_status status = exint_arena_take(&plan->builder.arena, 1, sizeof *m.base, (void *)&m.base, error);
    if (status == EXINT_OK) {
        *m.base = (exint_base){.plan = plan, .users = 1};
        status = build(&m);
    }
    plan->held_bytes = exint_thread_balance() - before;
    if (status == EXINT_OK)
        *base = m.base;
    else
        exint_plan_destroy(plan);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): a base has no base */
void exint_base_release(exint_base *base) {
    if (base && --base->users == 0) exint_plan_destroy(base->plan);
}
