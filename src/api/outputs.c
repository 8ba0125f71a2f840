/* From a plan's results to the caller's tensors. */
#include "api/session.h"

/* Outputs that depend on the data have no shape until the plan has run. */
static exint_status check_shapes(const exint_binding *outputs, const exint_plan *plan, bool has_run,
                                 exint_error *error) {
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        if (!outputs[i].is_set || !(has_run || plan->outputs[i].buffer)) continue;
        const exint_shape *given = &outputs[i].tensor.shape, *shape = &exint_plan_output(plan, i)->shape;
        if (!exint_shape_equal(given, shape))
            return exint_fail(error, EXINT_INVALID, "output '%s': it has shape %s; expected %s",
                              plan->graph->outputs[i].info.name, exint_shape_text(given).text,
                              exint_shape_text(shape).text);
    }
    return EXINT_OK;
}

static bool overlaps(const exint_checked_tensor *tensor, const char *data, size_t bytes) {
    return (uintptr_t)tensor->data - (uintptr_t)data < bytes ||
           (uintptr_t)data - (uintptr_t)tensor->data < tensor->bytes;
}

/* Whether the steps can write an output straight into the caller's tensor: nothing else may live in either, but for the
 * input `past`, if there is one. */
static bool can_write_in_place(const exint_session *session, const exint_plan *plan, size_t index,
                               const exint_view *past) {
    enum { FEWEST_BYTES = 16 << 10 }; /* fewer are copied sooner than this is found out */
    const exint_checked_tensor *tensor = &session->targets[index].tensor;
    const exint_buffer *buffer = plan->outputs[index].buffer;
    if (!session->targets[index].is_set || tensor->on_device || !tensor->is_dense ||
        (tensor->bytes < FEWEST_BYTES && !past) || plan->deferred || buffer->bytes != tensor->bytes ||
        overlaps(tensor, session->memory.data, session->memory.bytes))
        return false;
    for (size_t i = 0; i < plan->graph->input_count; i++)
        if (&plan->inputs[i] != past && overlaps(tensor, plan->inputs[i].buffer->data, plan->inputs[i].buffer->bytes))
            return false;
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        const exint_binding *other = &session->targets[i];
        bool may_share =
            other->is_set && (!other->tensor.is_dense || overlaps(tensor, other->tensor.data, other->tensor.bytes));
        if (i != index && (may_share || plan->outputs[i].buffer == buffer)) return false;
    }
    return true;
}

/* The place of a view that is one of these, as it is; else `count`. */
static size_t find_view(const exint_view *view, const exint_view *views, size_t count) {
    size_t at = 0;
    while (at < count && (views[at].buffer != view->buffer || !exint_same_layout(&views[at], view))) at++;
    return at;
}

static bool is_read_only_by(const exint_value *value, const exint_node *node) {
    size_t readers = 0;
    for (const exint_operand *use = value->uses; use; use = use->next_use)
        if (!exint_only_measures(use)) readers += use->node == node ? 1 : 2;
    return readers == 1;
}

/* Whether an attention's two presents are bound to the memory of its two pasts, which it then only appends to. */
static bool can_append_in_place(const exint_session *session, const exint_plan *plan, const exint_step *step) {
    const exint_graph *graph = plan->graph;
    if (!exint_step_is(step, EXINT_STEP_ATTENTION) || step->out_count != 3 || step->in_count <= EXINT_PAST_VALUES)
        return false;
    for (size_t part = 0; part < 2; part++) {
        const exint_view *past = &step->in[EXINT_PAST_KEYS + part], *present = &step->out[1 + part];
        if (!exint_same_layout(past, present)) return false;
        size_t input = find_view(past, plan->inputs, graph->input_count);
        size_t output = find_view(present, plan->outputs, graph->output_count);
        if (input == graph->input_count || output == graph->output_count ||
            session->targets[output].tensor.data != exint_view_data(past) ||
            !is_read_only_by(graph->inputs[input].operand.value, step->node) ||
            !can_write_in_place(session, plan, output, &plan->inputs[input]))
            return false;
    }
    return true;
}

void exint_reset_targets(const exint_session *session) {
    for (size_t i = 0; i < session->model->graph.output_count; i++) session->targets[i] = session->outputs[i];
}

/* Asks at most once for each output in a run, even if that is tried again. */
static exint_status ask_allocator(const exint_session *session, const exint_plan *plan, size_t index,
                                  exint_error *error) {
    exint_binding *target = &session->targets[index];
    if (!session->allocate_output || target->is_set || target->was_asked) return EXINT_OK;
    target->was_asked = true;
    const exint_view *view = exint_plan_output(plan, index);
    exint_tensor tensor = {.size = sizeof tensor};
    EXINT_TRY(exint_tensor_describe(&tensor, view->form.type, &view->shape, NULL, error));
    if (!session->allocate_output(session->allocator_user, index, &tensor))
        return exint_fail(error, EXINT_NO_MEMORY, "output '%s': the allocator failed",
                          plan->graph->outputs[index].info.name);
    if (!tensor.data && tensor.device == EXINT_DEVICE_CPU) return EXINT_OK;
    return exint_bind(session, false, index, &tensor, target, error);
}

exint_status exint_place_outputs(const exint_session *session, const exint_plan *plan, exint_error *error) {
    /* With a device, the allocator is called later, so that its time passes while that works. */
    for (size_t i = 0; !session->build.queue && !plan->deferred && i < plan->graph->output_count; i++)
        EXINT_TRY(ask_allocator(session, plan, i, error));
    EXINT_TRY(check_shapes(session->targets, plan, false, error));
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        exint_buffer *buffer = plan->outputs[i].buffer;
        if (!buffer || buffer->kind != EXINT_BUFFER_PLANNED) continue;
        bool is_direct = can_write_in_place(session, plan, i, NULL) ||
                         (can_append_in_place(session, plan, buffer->writer) && buffer != buffer->writer->out->buffer);
        buffer->data = is_direct ? session->targets[i].tensor.data : plan->memory + buffer->offset;
    }
    return EXINT_OK;
}

static exint_status deliver_from_device(const exint_session *session, const exint_plan *plan, exint_error *error) {
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        bool stays = exint_is_on_device(&session->targets[i]);
        exint_strided tensor = stays ? exint_checked_tensor_words(&session->targets[i].tensor) : (exint_strided){0};
        EXINT_TRY(exint_device_plan_deliver(plan, i, stays ? &tensor : NULL, error));
    }
    return exint_device_plan_fetch(plan, error);
}

exint_status exint_deliver_outputs(const exint_session *session, const exint_plan *plan, exint_error *error) {
    const exint_binding *targets = session->targets;
    for (size_t i = 0; i < plan->graph->output_count; i++) EXINT_TRY(ask_allocator(session, plan, i, error));
    EXINT_TRY(check_shapes(targets, plan, true, error));
    if (session->build.queue) EXINT_TRY(deliver_from_device(session, plan, error));
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        const void *result = exint_view_data(exint_plan_output(plan, i));
        if (targets[i].is_set && !targets[i].tensor.on_device && targets[i].tensor.data != result)
            exint_checked_tensor_scatter(session->build.context, &targets[i].tensor, result);
    }
    return EXINT_OK;
}

exint_status exint_session_output(const exint_session *session, size_t index, exint_tensor *tensor,
                                  exint_error *error) {
    if (!session || !session->has_run)
        return exint_fail(error, EXINT_INVALID, "there are no outputs until a run has succeeded");
    size_t count = session->model->graph.output_count;
    if (index >= count)
        return exint_fail(error, EXINT_INVALID, "there is no output %zu; the model has %zu", index, count);
    const exint_view *view = exint_plan_output(session->plans[0], index);
    EXINT_TRY(exint_tensor_describe(tensor, view->form.type, &view->shape, exint_view_data(view), error));
    const exint_binding *target = &session->targets[index];
    if (!exint_is_on_device(target)) return EXINT_OK;
    tensor->data = target->tensor.data;
    tensor->device = session->build.context->device;
    tensor->strides = target->tensor.is_dense ? NULL : target->tensor.strides;
    return EXINT_OK;
}
