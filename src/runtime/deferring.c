#include "runtime/deferring.h"

#include <string.h>

static exint_status take(const exint_planner *planner, size_t bytes, void *result) {
    return exint_arena_take(&planner->plan->builder.arena, 1, bytes, result, planner->error);
}

static exint_planned_value *entry_of(const exint_planner *planner, const exint_value *value) {
    return &planner->plan->values[value->id];
}

static void set_origins(const exint_planner *planner, const exint_node *node, unsigned origin) {
    for (size_t i = 0; i < node->output_count; i++) entry_of(planner, node->outputs[i].value)->origin = origin;
}

/* A set of bits: the origins of those inputs that neither this stage's steps nor earlier stages give. */
static unsigned lacking_origins(const exint_planner *planner, const exint_node *node) {
    unsigned origins = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_value *value = node->inputs[i].value;
        if (!value || value->constant || entry_of(planner, value)->view) continue;
        if (!planner->stages || !planner->stages->shelves[value->id].parcel)
            origins |= 1U << entry_of(planner, value)->origin;
    }
    return origins;
}

static exint_status link_to(exint_planner *planner, const exint_node *node, exint_node_link **link) {
    EXINT_TRY(take(planner, sizeof **link, (void *)link));
    (*link)->node = node;
    planner->put_off++;
    return EXINT_OK;
}

static exint_status keep_waiting(exint_planner *planner, const exint_node *node) {
    exint_node_link *link;
    EXINT_TRY(link_to(planner, node, &link));
    *planner->waiting_end = link;
    planner->waiting_end = &link->next;
    return EXINT_OK;
}

static exint_status leave_alone(exint_planner *planner, const exint_node *node, exint_node_link *body) {
    exint_lone_node *lone;
    planner->put_off++;
    EXINT_TRY(take(planner, sizeof *lone, (void *)&lone));
    *lone = (exint_lone_node){.node = node, .body = body};
    *planner->lone_end = lone;
    planner->lone_end = &lone->next;
    set_origins(planner, node, EXINT_VALUE_LONE);
    return EXINT_OK;
}

/* A loop runs after this stage if all that it reads is there by then. Otherwise all its nodes wait. */
static exint_status close_loop(exint_planner *planner, const exint_node *loop) {
    const exint_node *turn = planner->turn;
    planner->turn = NULL;
    if (!planner->loop_waits) return leave_alone(planner, loop, planner->body);
    EXINT_TRY(keep_waiting(planner, turn));
    *planner->waiting_end = planner->body;
    if (planner->body) planner->waiting_end = planner->body_end;
    return keep_waiting(planner, loop);
}

static exint_status add_to_loop(exint_planner *planner, const exint_node *node, bool waits) {
    if (!planner->turn) {
        planner->turn = node;
        planner->body = NULL;
        planner->body_end = &planner->body;
        planner->loop_waits = false;
    }
    planner->loop_waits |= waits;
    if (node->op == EXINT_OP_LOOP && exint_turn_of(node) == planner->turn) return close_loop(planner, node);
    set_origins(planner, node, EXINT_VALUE_IN_BODY);
    if (node == planner->turn) return EXINT_OK;
    EXINT_TRY(link_to(planner, node, planner->body_end));
    planner->body_end = &(*planner->body_end)->next;
    return EXINT_OK;
}

exint_status exint_put_off(exint_planner *planner, const exint_node *node, bool *is_taken) {
    unsigned lacking = lacking_origins(planner, node);
    bool waits = lacking & 1U << EXINT_VALUE_ELSEWHERE, is_lone = exint_op_is(node->op, EXINT_TRAIT_ALONE);
    *is_taken = lacking || is_lone;
    if (node->op == EXINT_OP_TURN || lacking & 1U << EXINT_VALUE_IN_BODY) return add_to_loop(planner, node, waits);
    if (is_lone && !waits) return leave_alone(planner, node, NULL);
    return lacking ? keep_waiting(planner, node) : EXINT_OK;
}

/* For the others, the contents mostly change while the shapes of the results do not. */
static bool is_shaped_by_contents(exint_op op) {
    switch (op) {
    case EXINT_OP_SLICE:
    case EXINT_OP_PIECE:
    case EXINT_OP_RANGE:
    case EXINT_OP_PAD:
    case EXINT_OP_NON_ZERO:
    case EXINT_OP_COMPRESS:
    case EXINT_OP_UNIQUE: return false;
    default: return !exint_op_is(op, EXINT_TRAIT_PRODUCT);
    }
}

static bool is_worth_pinning(const exint_planner *planner, const exint_node *node, const exint_buffer *needed) {
    if (!is_shaped_by_contents(node->op) || needed->bytes > EXINT_MAX_RANK * sizeof(int64_t)) return false;
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_view *view = exint_input(node, i) ? entry_of(planner, node->inputs[i].value)->view : NULL;
        if (view && view->buffer == needed)
            return view->form.type == EXINT_BOOL || view->form.type == EXINT_INT32 || view->form.type == EXINT_INT64;
    }
    return false;
}

/* While a plan is made, the buffers that come from outside and that can be pinned have their data. */
exint_status exint_meet_need(exint_planner *planner, const exint_node *node, bool *is_pinned) {
    exint_buffer *needed = planner->plan->builder.needed;
    bool is_import = planner->stages && needed->kind == EXINT_BUFFER_INPUT;
    *is_pinned = false;
    if (!is_worth_pinning(planner, node, needed) || (is_import && !needed->data))
        return leave_alone(planner, node, NULL);
    if (!needed->data) return keep_waiting(planner, node);
    char *copy;
    EXINT_TRY(take(planner, needed->bytes, (void *)&copy));
    needed->data = memcpy(copy, needed->data, needed->bytes);
    needed->kind = EXINT_BUFFER_KNOWN;
    *is_pinned = true;
    return EXINT_OK;
}

static exint_status add_crossing(exint_planner *planner, exint_crossing crossing, exint_crossing **list) {
    crossing.next = *list;
    EXINT_TRY(take(planner, sizeof crossing, (void *)list));
    **list = crossing;
    return EXINT_OK;
}

/* One that is not fixed starts at its first element, so that the plan serves wherever in its buffer that lies. */
exint_status exint_import(exint_planner *planner, const exint_value *value, exint_view **result) {
    exint_plan *plan = planner->plan;
    const exint_shelf *shelf = &planner->stages->shelves[value->id];
    const exint_buffer *source = &shelf->parcel->buffer;
    exint_view *view;
    EXINT_TRY(take(planner, sizeof *view, (void *)&view));
    *view = shelf->parcel->view;
    EXINT_TRY(exint_builder_add_buffer(&plan->builder, source->kind, source->data, source->bytes, &view->buffer,
                                       planner->error));
    if (!shelf->is_fixed) {
        exint_buffer *buffer = view->buffer;
        buffer->data = exint_view_is_packed(view, exint_order_of(view)) ? exint_view_data(view) : NULL;
        buffer->bytes = exint_is_untaken(view) ? 0 : exint_view_count(view) * exint_type_size(view->form.type);
        buffer->kind = EXINT_BUFFER_INPUT;
        buffer->borrowed = true;
        view->offset = 0;
    }
    *result = view;
    return add_crossing(planner, (exint_crossing){.value = value, .view = view, .is_fixed = shelf->is_fixed},
                        &plan->imports);
}

exint_status exint_export(exint_planner *planner, const exint_value *value) {
    const exint_planned_value *entry = entry_of(planner, value);
    if (!entry->view || entry->reads == value->use_count) return EXINT_OK;
    exint_buffer *buffer = entry->view->buffer;
    exint_crossing export = {.value = value,
                             .view = entry->view,
                             .uses = value->use_count - entry->reads,
                             .is_fixed = exint_is_known(entry->view),
                             .is_written = buffer->kind == EXINT_BUFFER_PLANNED && !buffer->outlives_run};
    buffer->outlives_run = true;
    return add_crossing(planner, export, &planner->plan->exports);
}
