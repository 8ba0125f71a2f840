/* Running stages: finding the plan for each, and moving values between the plans and the shelves. */
#include "runtime/stages.h"

#include "base/limits.h"
#include "runtime/device.h"

#include <string.h>

static void put_on_shelf(exint_stages *stages, const exint_value *value, exint_parcel *parcel, size_t uses,
                         bool is_fixed) {
    stages->shelves[value->id] =
        (exint_shelf){.parcel = parcel, .uses_left = (uint32_t)uses, .depth = stages->depth, .is_fixed = is_fixed};
}

void exint_shelve(exint_stages *stages, const exint_value *value, exint_parcel *parcel) {
    put_on_shelf(stages, value, parcel, value->use_count, false);
    exint_use_up(stages, value, 0);
}

void exint_use_up(exint_stages *stages, const exint_value *value, size_t uses) {
    exint_shelf *shelf = &stages->shelves[value->id];
    if (!shelf->parcel || shelf->depth != stages->depth) return;
    shelf->uses_left -= (uint32_t)uses;
    if (shelf->uses_left) return;
    exint_parcel_release(exint_heap_of(stages), shelf->parcel);
    shelf->parcel = NULL;
}

exint_status exint_fetch(exint_stages *stages, const exint_operand *input, exint_parcel **parcel) {
    const exint_value *value = input->value;
    *parcel = NULL;
    if (!value) return EXINT_OK;
    if (!value->constant) {
        *parcel = exint_parcel_retain(stages->shelves[value->id].parcel);
        exint_use_up(stages, value, 1);
        return EXINT_OK;
    }
    const exint_constant *constant = value->constant;
    exint_buffer buffer = {
        .data = (char *)constant->data, .bytes = exint_constant_bytes(constant), .kind = EXINT_BUFFER_LASTING};
    exint_view view = {.form = exint_plain(constant->type), .shape = constant->shape, .buffer = &buffer};
    exint_view_pack(&view, exint_row_major());
    return exint_parcel_over(exint_heap_of(stages), &view, parcel, stages->error);
}

static bool fits(const exint_stages *stages, const exint_plan *plan) {
    for (const exint_crossing *import = plan->imports; import; import = import->next) {
        const exint_view *planned = import->view, *given = &stages->shelves[import->value->id].parcel->view;
        if (import->is_fixed) continue;
        if (planned->form.type != given->form.type || planned->form.shifted != given->form.shifted ||
            !exint_same_layout(planned, given))
            return false;
        if (exint_is_known(planned) &&
            memcmp(planned->buffer->data, exint_view_data(given), planned->buffer->bytes) != 0)
            return false;
    }
    return true;
}

static void drop_list(exint_plan **plans) {
    while (*plans) {
        exint_plan *plan = *plans;
        *plans = plan->sibling;
        exint_plan_destroy(plan);
    }
}

/* A plan that is running is the first of its list. */
static void drop_spare_plans(exint_plan *plan) {
    for (; plan; plan = plan->late) {
        drop_list(&plan->sibling);
        for (exint_lone_node *lone = plan->lone; lone; lone = lone->next) drop_spare_plans(lone->plans);
    }
}

/* Spare plans make room when a list is full, when they hold too much, and before planning fails at the memory cap. */
static exint_status make_plan(exint_stages *stages, exint_node_link *nodes, exint_plan **plans, exint_plan **made) {
    if (stages->spare_bytes > EXINT_MAX_PLAN_BYTES) {
        drop_spare_plans(stages->first);
        stages->spare_bytes = 0;
    }
    size_t before = exint_thread_balance();
    exint_plan **surplus = plans;
    for (int kept = 1; kept < EXINT_MAX_PLANS && *surplus; kept++) surplus = &(*surplus)->sibling;
    drop_list(surplus);
    exint_status status = exint_plan_create_late(stages, nodes, made);
    if (status == EXINT_LIMIT && exint_heap_of(stages)->limit) {
        drop_list(plans);
        drop_spare_plans(stages->first);
        status = exint_plan_create_late(stages, nodes, made);
    }
    ptrdiff_t spare_bytes = (ptrdiff_t)(stages->spare_bytes + exint_thread_balance() - before);
    stages->spare_bytes = spare_bytes > 0 ? (size_t)spare_bytes : 0;
    return status;
}

/* Brings the plan for what is on the shelves to the front of the list. */
static exint_status choose_plan(exint_stages *stages, exint_node_link *nodes, exint_plan **plans) {
    exint_plan **place = plans;
    while (*place && !fits(stages, *place)) place = &(*place)->sibling;
    exint_plan *chosen = *place;
    if (chosen)
        *place = chosen->sibling;
    else
        EXINT_TRY(make_plan(stages, nodes, plans, &chosen));
    chosen->sibling = *plans;
    *plans = chosen;
    return EXINT_OK;
}

static void feed_imports(const exint_stages *stages, const exint_plan *plan) {
    for (const exint_crossing *import = plan->imports; import; import = import->next) {
        exint_buffer *buffer = import->view->buffer;
        if (exint_is_known(import->view)) continue;
        buffer->parcel = stages->shelves[import->value->id].parcel;
        buffer->data = exint_view_data(&buffer->parcel->view);
    }
}

/* This comes before the steps, which write straight into the parcels. */
static exint_status shelve_exports(exint_stages *stages, const exint_plan *plan) {
    exint_heap *heap = exint_heap_of(stages);
    for (const exint_crossing *export = plan->exports; export; export = export->next) {
        exint_buffer *buffer = export->view->buffer;
        if (!export->is_written) continue;
        EXINT_TRY(exint_parcel_create(heap, export->view, buffer->bytes, &buffer->parcel, stages->error));
        buffer->data = buffer->parcel->buffer.data;
        put_on_shelf(stages, export->value, buffer->parcel, export->uses, false);
    }
    for (const exint_crossing *export = plan->exports; export; export = export->next) {
        exint_parcel *parcel;
        if (export->is_written) continue;
        EXINT_TRY(exint_parcel_over(heap, export->view, &parcel, stages->error));
        put_on_shelf(stages, export->value, parcel, export->uses, export->is_fixed);
    }
    return EXINT_OK;
}

static exint_status run_stage(exint_stages *stages, exint_plan *plan) {
    bool repeats = plan->last_run == stages->run;
    plan->last_run = stages->run;
    feed_imports(stages, plan);
    EXINT_TRY(shelve_exports(stages, plan));
    EXINT_TRY(exint_plan_run_steps(plan, stages->origin, repeats, stages->error));
    if (plan->on_device) EXINT_TRY(exint_device_plan_fetch(plan, stages->error));
    for (const exint_crossing *import = plan->imports; import; import = import->next)
        exint_use_up(stages, import->value, import->uses);
    for (exint_lone_node *lone = plan->lone; lone; lone = lone->next) {
        if (!repeats) lone->start_ns = lone->duration_ns = 0;
        EXINT_TRY(exint_run_lone_node(stages, lone));
    }
    return EXINT_OK;
}

exint_status exint_run_nodes(exint_stages *stages, exint_node_link *nodes, exint_plan **plans) {
    for (;;) {
        EXINT_TRY(choose_plan(stages, nodes, plans));
        exint_plan *plan = *plans;
        EXINT_TRY(exint_grow(exint_heap_of(stages), stages->memory, plan->memory_bytes, stages->error));
        exint_plan_bind(plan, stages->memory->data);
        EXINT_TRY(run_stage(stages, plan));
        if (!plan->deferred) return EXINT_OK;
        nodes = plan->waiting;
        plans = &plan->late;
    }
}

static exint_status run_all(exint_stages *stages) {
    exint_plan *first = stages->first;
    EXINT_TRY(run_stage(stages, first));
    EXINT_TRY(exint_run_nodes(stages, first->waiting, &first->late));
    for (stages->last = first; stages->last->deferred;) stages->last = stages->last->late;
    return EXINT_OK;
}

/* A run that succeeds uses up all that it shelves. */
exint_status exint_run_stages(exint_stages *stages) {
    stages->run++;
    stages->depth = 0;
    stages->last = NULL;
    stages->is_listed = false;
    exint_status status = run_all(stages);
    for (size_t id = 0; status != EXINT_OK && id < stages->first->graph->value_count; id++) {
        exint_parcel_release(exint_heap_of(stages), stages->shelves[id].parcel);
        stages->shelves[id].parcel = NULL;
    }
    return status;
}
