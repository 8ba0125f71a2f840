#include "api/session.h"

#include "api/overrides.h"
#include "base/float_mode.h"

static exint_heap *heap_of(const exint_session *session) { return &session->build.context->heap; }

exint_status exint_session_create(exint_model *model, exint_session **session, exint_error *error) {
    if (!session) return exint_fail(error, EXINT_INVALID, "session is NULL");
    *session = NULL;
    if (!model) return exint_fail(error, EXINT_INVALID, "model is NULL");
    size_t defaults = model->graph.default_count, inputs = model->graph.input_count + defaults;
    size_t outputs = model->graph.output_count;
    exint_session *made;
    size_t bytes = sizeof *made + (inputs + 2 * outputs) * sizeof(exint_binding) +
                   inputs * (sizeof(exint_shape) + sizeof(void *)) + defaults * sizeof(size_t);
    EXINT_TRY(exint_allocate_zeroed(&model->build.context->heap, 1, bytes, (void *)&made, error));
    atomic_fetch_add(&model->references, 1);
    made->model = model;
    made->graph = &model->graph;
    made->build = model->build;
    made->build.caches = &made->caches;
    exint_queue_init(&made->queue, made->build.context);
    if (made->queue.backend) made->build.queue = &made->queue;
    made->inputs = (exint_binding *)(made + 1);
    made->outputs = made->inputs + inputs;
    made->targets = made->outputs + outputs;
    made->shapes = (exint_shape *)(made->targets + outputs);
    made->contents = (const void **)(made->shapes + inputs);
    made->overridden = (size_t *)(made->contents + inputs);
    *session = made;
    return EXINT_OK;
}

static void drop_plans_from(exint_session *session, size_t first) {
    for (size_t i = first; i < EXINT_MAX_PLANS; i++) {
        exint_plan_destroy(session->plans[i]);
        session->plans[i] = NULL;
    }
}

void exint_session_forget_plans(exint_session *session) {
    drop_plans_from(session, 0);
    session->is_planned = session->has_run = false;
}

bool exint_session_give_way(exint_session *session) {
    exint_session_forget_plans(session);
    exint_free(heap_of(session), session->memory.data);
    session->memory = (exint_growing_buffer){0};
    return exint_store_trim(session->build.store);
}

void exint_session_release(exint_session *session) {
    if (!session) return;
    exint_model *model = session->model;
    exint_heap *heap = heap_of(session);
    exint_session_forget_plans(session);
    for (size_t i = 0; i < model->graph.input_count + session->overridden_count; i++)
        exint_free(heap, session->inputs[i].staging.data);
    exint_queue_free(&session->queue);
    exint_free(heap, session->memory.data);
    exint_free(heap, session->sequences.data);
    exint_free(heap, session);
    exint_model_release(model);
}

static bool is_plan_for(const exint_plan *plan, const exint_session *session, const void *const *contents) {
    return plan->graph == session->graph && exint_plan_fits(plan, session->shapes, contents);
}

/* A plan is charged with all that making and running it allocated and kept. That may include weights that it was the
 * first to pack for the model, so at worst it is dropped early, once. */
static void bound_spare_plans(exint_session *session) {
    size_t kept = 1, bytes = 0;
    for (; kept < EXINT_MAX_PLANS && session->plans[kept]; kept++) {
        bytes += session->plans[kept]->held_bytes;
        if (bytes > EXINT_MAX_PLAN_BYTES) break;
    }
    drop_plans_from(session, kept);
}

/* Brings the plan for the inputs' shapes to the front. */
static exint_status choose_plan(exint_session *session, const void *const *contents, exint_error *error) {
    const exint_graph *graph = session->graph;
    session->is_planned = session->has_run = false;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (!session->inputs[i].is_set)
            return exint_fail(error, EXINT_INVALID, "input '%s' is missing", graph->inputs[i].info.name);
        session->shapes[i] = session->inputs[i].tensor.shape;
    }
    exint_plan **plans = session->plans;
    size_t at = 0;
    while (at + 1 < EXINT_MAX_PLANS && plans[at] && !is_plan_for(plans[at], session, contents)) at++;
    if (!plans[at] || !is_plan_for(plans[at], session, contents)) {
        exint_plan_destroy(plans[at]);
        plans[at] = NULL;
        size_t before = exint_thread_balance();
        EXINT_TRY(exint_plan_create_after(plans, graph, &session->build, session->shapes, contents, &plans[at], error));
        plans[at]->held_bytes += exint_thread_balance() - before;
    }
    exint_plan *chosen = plans[at];
    for (size_t i = at; i > 0; i--) plans[i] = plans[i - 1];
    plans[0] = chosen;
    if (at > 0) bound_spare_plans(session);
    EXINT_TRY(exint_model_check_plan(session->model, chosen, error));
    session->is_planned = true;
    return EXINT_OK;
}

/* A result of the last run, fed back, lies in memory that the next one overwrites or frees. */
static bool is_fed_back(const exint_session *session, const char *data) {
    if ((uintptr_t)data - (uintptr_t)session->memory.data < session->memory.bytes) return true;
    for (size_t i = 0; session->has_run && i < session->model->graph.output_count; i++) {
        const exint_buffer *buffer = exint_plan_output(session->plans[0], i)->buffer;
        bool is_callers = session->targets[i].is_set && session->targets[i].tensor.data == buffer->data;
        if (!is_callers && (uintptr_t)data - (uintptr_t)buffer->data < buffer->bytes) return true;
    }
    return false;
}

/* Comes before the choice of a plan, which may free the last one. */
static exint_status stage_inputs(exint_session *session, exint_error *error) {
    for (size_t i = 0; i < session->graph->input_count; i++) {
        exint_binding *input = &session->inputs[i];
        const exint_checked_tensor *tensor = &input->tensor;
        input->is_staged = false;
        if (!input->is_set || input->is_filled) continue;
        if (!tensor->data && tensor->bytes)
            return exint_fail(error, EXINT_INVALID, "input '%s' has no data", session->graph->inputs[i].info.name);
        input->is_staged =
            tensor->on_device || !tensor->is_dense || !tensor->data || is_fed_back(session, tensor->data);
        if (!input->is_staged) continue;
        EXINT_TRY(exint_grow(heap_of(session), &input->staging, tensor->bytes, error));
        if (!tensor->on_device) exint_checked_tensor_gather(session->build.context, tensor, input->staging.data);
    }
    return EXINT_OK;
}

static void feed_inputs(const exint_session *session, const exint_plan *plan) {
    for (size_t i = 0; i < plan->graph->input_count; i++) {
        const exint_binding *input = &session->inputs[i];
        if (exint_is_known(&plan->inputs[i])) continue;
        plan->inputs[i].buffer->data = input->is_staged ? input->staging.data : input->tensor.data;
    }
}

static bool uses_callers_stream(const exint_session *session) {
    const exint_graph *graph = session->graph;
    bool uses = session->allocate_output != NULL;
    for (size_t i = 0; i < graph->input_count; i++) uses |= exint_is_on_device(&session->inputs[i]);
    for (size_t i = 0; i < graph->output_count; i++) uses |= exint_is_on_device(&session->outputs[i]);
    return uses;
}

static exint_status run_plan(exint_session *session, exint_plan *plan, exint_error *error) {
    size_t before = exint_thread_balance();
    exint_status status = exint_plan_run(plan, &session->memory, session->timed, error);
    plan->held_bytes += exint_thread_balance() - before; /* for what depends on the data */
    EXINT_TRY(status);
    if (plan->deferred) EXINT_TRY(exint_model_check_plan(session->model, plan, error));
    return exint_deliver_outputs(session, plan, error);
}

static exint_status run_plan_on_device(exint_session *session, exint_plan *plan, exint_error *error) {
    EXINT_TRY(exint_device_plan_begin(plan, uses_callers_stream(session) ? &session->stream : NULL, error));
    for (size_t i = 0; i < plan->graph->input_count; i++) {
        if (!exint_is_on_device(&session->inputs[i])) continue;
        exint_strided tensor = exint_checked_tensor_words(&session->inputs[i].tensor);
        EXINT_TRY(exint_device_plan_feed(plan, i, &tensor, error));
    }
    return run_plan(session, plan, error);
}

static exint_status run_staged(exint_session *session, exint_error *error) {
    for (size_t i = 0; i < session->graph->input_count; i++) {
        const exint_binding *input = &session->inputs[i];
        const void *data = input->is_staged ? input->staging.data : input->tensor.data;
        session->contents[i] = input->tensor.on_device ? NULL : data;
    }
    EXINT_TRY(choose_plan(session, session->contents, error));
    exint_plan *plan = session->plans[0];
    feed_inputs(session, plan);
    EXINT_TRY(exint_grow(heap_of(session), &session->memory, plan->memory_bytes, error));
    exint_plan_bind(plan, session->memory.data);
    EXINT_TRY(exint_place_outputs(session, plan, error));
    exint_queue *queue = session->build.queue;
    EXINT_TRY(queue ? exint_queue_end(queue, run_plan_on_device(session, plan, error), error)
                    : run_plan(session, plan, error));
    session->has_run = true;
    return EXINT_OK;
}

/* Under a memory cap, what earlier calls left gives way before this one fails, and a failure leaves nothing behind. The
 * work can be done again: no output that overlaps an input is written before the last step has run, but for rows that
 * are appended to a past, where they count for nothing. */
static exint_status making_room(exint_status (*work)(exint_session *, exint_error *), exint_session *session,
                                exint_error *error) {
    bool had_plans = session->plans[0] != NULL;
    exint_status status = work(session, error);
    if (!exint_may_have_met_cap(session, status)) return status;
    if (exint_session_give_way(session) || had_plans) status = work(session, error);
    if (!exint_may_have_met_cap(session, status)) return status;
    exint_session_give_way(session);
    if (exint_store_drop_winograd(session->build.store)) status = work(session, error);
    if (!exint_may_have_met_cap(session, status)) return status;
    exint_session_give_way(session);
    exint_store_reopen(session->build.store); /* saving has not helped, so it must not slow the calls that do fit */
    return status;
}

bool exint_session_feeds_back(const exint_session *session) {
    for (size_t i = 0; i < session->model->graph.input_count + session->overridden_count; i++)
        if (session->inputs[i].is_set && is_fed_back(session, session->inputs[i].tensor.data)) return true;
    return false;
}

/* All that can go while an input may still lie in the results of the last run. */
static void make_room_before_run(exint_session *session) {
    if (exint_session_feeds_back(session))
        drop_plans_from(session, 1);
    else
        exint_session_give_way(session);
}

static exint_status plan_for_shapes(exint_session *session, exint_error *error) {
    return choose_plan(session, NULL, error);
}

static exint_status plan_ahead(exint_session *session, exint_error *error) {
    return making_room(plan_for_shapes, session, error);
}

static exint_status run(exint_session *session, exint_error *error) {
    exint_status staged = stage_inputs(session, error);
    if (exint_may_have_met_cap(session, staged)) {
        make_room_before_run(session);
        staged = stage_inputs(session, error);
    }
    session->has_run = false;
    EXINT_TRY(staged);
    exint_reset_targets(session);
    return making_room(run_staged, session, error);
}

static exint_status perform(exint_status (*work)(exint_session *, exint_error *), exint_session *session,
                            exint_error *error) {
    if (!session) return exint_fail(error, EXINT_INVALID, "session is NULL");
    exint_float_mode mode = exint_float_mode_enter();
    const exint_graph *graph = session->graph;
    exint_status status = exint_choose_variant(session, error);
    if (exint_may_have_met_cap(session, status)) {
        make_room_before_run(session);
        status = exint_choose_variant(session, error);
    }
    if (status == EXINT_OK)
        status = work(session, error);
    else
        session->is_planned = session->has_run = false;
    session->graph = graph;
    exint_float_mode_restore(mode);
    return status;
}

exint_status exint_session_plan(exint_session *session, exint_error *error) {
    return perform(plan_ahead, session, error);
}

exint_status exint_session_run(exint_session *session, exint_error *error) { return perform(run, session, error); }

exint_status exint_session_wait(exint_session *session, exint_error *error) {
    if (!session) return exint_fail(error, EXINT_INVALID, "session is NULL");
    return exint_queue_wait(&session->queue, error);
}

size_t exint_session_step_count(const exint_session *session) {
    if (!session || !session->is_planned || exint_plan_describe(session->plans[0], NULL) != EXINT_OK) return 0;
    return exint_plan_info_count(session->plans[0]);
}

const exint_step_info *exint_session_step(exint_session *session, size_t index) {
    return index < exint_session_step_count(session) ? exint_plan_info(session->plans[0], index) : NULL;
}

void exint_session_time_steps(exint_session *session, bool on) {
    if (session) session->timed = on;
}
