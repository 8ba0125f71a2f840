/* The operators on sequences. A sequence holds references to its tensors, so only joining them copies elements. */
#include "nodes/kinds.h"
#include "nodes/pieces.h"
#include "runtime/stages.h"

#include <string.h>

static exint_heap *heap_of(const exint_call *call) { return call->builder->arena.heap; }

static exint_status begin_sequence(const exint_call *call, exint_parcel **result) {
    return exint_parcel_sequence(heap_of(call), call->node->outputs->value->type, result, call->error);
}

static exint_status insert(const exint_call *call, exint_parcel *sequence, size_t position, exint_parcel **item) {
    EXINT_TRY(exint_parcel_secure(call->builder->options.context, item, call->error));
    return exint_parcel_insert(heap_of(call), sequence, position, *item, call->error);
}

static exint_status construct(const exint_call *call, exint_parcel **items, size_t count, exint_parcel **result) {
    EXINT_TRY(begin_sequence(call, result));
    for (size_t i = 0; i < count; i++) EXINT_TRY(insert(call, *result, i, &items[i]));
    return EXINT_OK;
}

/* A sequence that nobody else holds is changed in place, so a loop that appends takes linear time. */
static exint_status make_own(const exint_call *call, exint_parcel **sequence, exint_parcel **result) {
    if ((*sequence)->references > 1) return construct(call, (*sequence)->items, (*sequence)->count, result);
    *result = *sequence;
    *sequence = NULL;
    return EXINT_OK;
}

/* That in input `index`. Without one, the last that is allowed. */
static exint_status read_position(const exint_call *call, exint_parcel *const *in, size_t index, bool may_be_end,
                                  size_t *position) {
    int64_t given = may_be_end ? (int64_t)in[0]->count : -1;
    if (exint_input(call->node, index)) EXINT_TRY(exint_parcel_integer(in[index], "the position", &given, call->error));
    return exint_resolve_position(given, in[0]->count, may_be_end, position, call->error);
}

static void erase(exint_heap *heap, exint_parcel *sequence, size_t position) {
    exint_parcel **place = sequence->items + position;
    exint_parcel_release(heap, *place);
    memmove((void *)place, (void *)(place + 1), (--sequence->count - position) * sizeof(exint_parcel *));
}

static exint_status split(exint_call *call, exint_parcel **in, exint_parcel **result) {
    exint_cutting cutting;
    EXINT_TRY(exint_parcel_secure(call->builder->options.context, in, call->error));
    for (size_t i = 0; i < call->in_count; i++) EXINT_TRY(exint_view_of_parcel(call, in[i], &call->in[i]));
    EXINT_TRY(exint_begin_cutting(call, &cutting));
    EXINT_TRY(begin_sequence(call, result));
    while (cutting.index < cutting.count) {
        EXINT_TRY(exint_report_progress(call->builder->options.context, "running", (size_t)cutting.index,
                                        (size_t)cutting.count, call->error));
        exint_view view = exint_next_piece(&cutting);
        exint_parcel *piece;
        EXINT_TRY(exint_parcel_of_view(call, &view, &piece));
        exint_status status = insert(call, *result, (*result)->count, &piece);
        exint_parcel_release(heap_of(call), piece);
        EXINT_TRY(status);
    }
    return EXINT_OK;
}

static exint_status add_axis(const exint_call *call, exint_view *view) {
    int axis, rank = view->shape.rank + 1;
    EXINT_TRY(exint_rank_check(rank, call->error));
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), rank, &axis, call->error));
    for (int i = view->shape.rank++; i > axis; i--) {
        view->shape.dims[i] = view->shape.dims[i - 1];
        view->strides[i] = view->strides[i - 1];
    }
    view->shape.dims[axis] = 1;
    return EXINT_OK;
}

/* Concat reads this node's `axis`. */
static exint_status join(exint_call *call, const exint_parcel *sequence, exint_parcel **result) {
    if (!sequence->count) return exint_fail(call->error, EXINT_INVALID, "its sequence is empty");
    call->in_count = sequence->count;
    EXINT_TRY(exint_take(call, call->in_count, sizeof *call->in, (void *)&call->in));
    bool stacks = exint_int_attribute(call->node, "new_axis", 0);
    for (size_t i = 0; i < sequence->count; i++) {
        EXINT_TRY(exint_view_of_parcel(call, sequence->items[i], &call->in[i]));
        if (stacks) EXINT_TRY(add_axis(call, &call->in[i]));
    }
    call->out->form = sequence->view.form;
    EXINT_TRY(exint_concat_kind.prepare(call));
    return exint_parcel_of_view(call, call->out, result);
}

exint_status exint_run_on_sequences(exint_call *call, exint_parcel **in, exint_parcel **result) {
    size_t position;
    switch (call->node->op) {
    case EXINT_OP_SEQUENCE_INSERT:
        EXINT_TRY(read_position(call, in, 2, true, &position));
        EXINT_TRY(make_own(call, in, result));
        return insert(call, *result, position, &in[1]);
    case EXINT_OP_SEQUENCE_ERASE:
        EXINT_TRY(read_position(call, in, 1, false, &position));
        EXINT_TRY(make_own(call, in, result));
        erase(heap_of(call), *result, position);
        return EXINT_OK;
    case EXINT_OP_SEQUENCE_AT:
        EXINT_TRY(read_position(call, in, 1, false, &position));
        *result = exint_parcel_retain(in[0]->items[position]);
        return EXINT_OK;
    case EXINT_OP_SEQUENCE_LENGTH:
        return exint_parcel_number(heap_of(call), (int64_t)in[0]->count, result, call->error);
    case EXINT_OP_SPLIT_TO_SEQUENCE: return split(call, in, result);
    case EXINT_OP_CONCAT_FROM_SEQUENCE: return join(call, in[0], result);
    default: return construct(call, in, call->in_count, result);
    }
}
