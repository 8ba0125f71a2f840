/* Pairs that no attention appends to. A state has its part of the last present, and a batch's parts are joined to make
 * the past, each at the end of the length axis. */
#include "api/advance.h"

static exint_status view_dense(exint_type type, const exint_shape *shape, char *data, exint_checked_tensor *view,
                               exint_error *error) {
    exint_tensor tensor = {.size = sizeof tensor};
    EXINT_TRY(exint_tensor_describe(&tensor, type, shape, data, error));
    return exint_checked_tensor_read(NULL, &tensor, view, error);
}

static void narrow(exint_checked_tensor *view, int axis, int64_t start, int64_t count) {
    if (axis < 0) return;
    if (view->bytes) view->data += start * view->strides[axis];
    view->shape.dims[axis] = count;
    view->bytes = exint_shape_count(&view->shape) * exint_type_size(view->type);
}

/* What the batch's tensor has of one state, which is `shorter` than the longest. */
static exint_checked_tensor part_of(const exint_checked_tensor *whole, const exint_pair *pair, size_t entry,
                                    int64_t shorter) {
    exint_checked_tensor part = *whole;
    narrow(&part, pair->batch_axis, (int64_t)entry, 1);
    if (shorter) narrow(&part, pair->length_axis, shorter, whole->shape.dims[pair->length_axis] - shorter);
    return part;
}

static int64_t shortfall(const exint_advance *a, const exint_pair *pair, size_t entry) {
    return exint_pair_grows(pair) ? (int64_t)(a->longest - a->states[entry]->length) : 0;
}

static exint_status shape_first_past(const exint_advance *a, const exint_pair *pair, exint_shape *shape) {
    const exint_value_info *info = &a->graph->inputs[pair->input].info;
    bool is_known = info->rank >= 0;
    *shape = (exint_shape){.rank = info->rank};
    for (int axis = 0; axis < info->rank; axis++) {
        shape->dims[axis] = axis == pair->length_axis ? 0 : axis == pair->batch_axis ? 1 : info->shape[axis];
        is_known &= shape->dims[axis] >= 0;
    }
    if (is_known) return EXINT_OK;
    return exint_fail(
        a->error, EXINT_UNSUPPORTED,
        "input '%s' must be given in the first run, as the file leaves more than its batch and its length open",
        info->name);
}

static exint_status join_pasts(const exint_advance *a, size_t index, exint_shape shape) {
    const exint_pair *pair = &a->decoder->pairs[index];
    const exint_value_info *info = &a->graph->inputs[pair->input].info;
    if (pair->batch_axis >= 0) shape.dims[pair->batch_axis] = (int64_t)a->count;
    char *data;
    exint_checked_tensor whole;
    EXINT_TRY(exint_feed_zeros(a, pair->input, &shape, &data));
    EXINT_TRY(view_dense(info->type, &shape, data, &whole, a->error));
    for (size_t i = 0; i < a->count; i++) {
        const exint_holding *own = &a->states[i]->holdings[index];
        if (!a->states[i]->length) continue;
        const exint_checked_tensor part = part_of(&whole, pair, i, shortfall(a, pair, i));
        if (!exint_shape_equal(&part.shape, &own->shape))
            return exint_fail(a->error, EXINT_INVALID,
                              "state %zu has '%s' in shape %s, which does not fit the batch's %s", i, info->name,
                              exint_shape_text(&own->shape).text, exint_shape_text(&shape).text);
        if (part.bytes) exint_checked_tensor_scatter(a->session->build.context, &part, own->data);
    }
    return EXINT_OK;
}

exint_status exint_feed_past(const exint_advance *a, size_t index) {
    const exint_pair *pair = &a->decoder->pairs[index];
    const exint_value_info *info = &a->graph->inputs[pair->input].info;
    if (a->count > 1 && pair->batch_axis < 0)
        return exint_fail(a->error, EXINT_UNSUPPORTED, "input '%s' has no axis for a batch", info->name);
    size_t longest = 0;
    while (a->states[longest]->length != a->longest) longest++;
    const exint_holding *holding = &a->states[longest]->holdings[index];
    exint_shape shape = holding->shape;
    if (!a->longest) EXINT_TRY(shape_first_past(a, pair, &shape));
    if (!a->longest || a->count > 1) return join_pasts(a, index, shape);
    exint_binding *binding = &a->session->inputs[pair->input];
    binding->is_set = binding->is_filled = true;
    return view_dense(info->type, &shape, holding->data, &binding->tensor, a->error);
}

static exint_status view_present(const exint_advance *a, const exint_pair *pair, exint_checked_tensor *present) {
    const exint_value_info *past = &a->graph->inputs[pair->input].info;
    exint_tensor tensor = {.size = sizeof tensor};
    EXINT_TRY(exint_session_output(a->session, pair->output, &tensor, a->error));
    EXINT_TRY(exint_checked_tensor_read(NULL, &tensor, present, a->error));
    const int64_t *dims = present->shape.dims;
    bool fits = past->rank < 0 || present->shape.rank == past->rank;
    for (int axis = 0; fits && axis < past->rank; axis++)
        fits = past->shape[axis] < 0 || past->shape[axis] == dims[axis];
    if (pair->batch_axis >= 0)
        fits = fits && (size_t)dims[pair->batch_axis] == a->count;
    else
        fits = fits && a->count == 1;
    for (size_t i = 0; fits && i < a->count; i++)
        fits = !shortfall(a, pair, i) || (size_t)dims[pair->length_axis] == a->longest + a->added;
    if (fits) return EXINT_OK;
    return exint_fail(
        a->error, EXINT_INVALID, "output '%s' has shape %s, which input '%s' cannot take for %zu state(s)",
        a->graph->outputs[pair->output].info.name, exint_shape_text(&present->shape).text, past->name, a->count);
}

/* The second time, for which the first has made room, nothing can fail. */
static exint_status keep(const exint_advance *a, bool has_room) {
    for (size_t index = 0; index < a->decoder->pair_count; index++) {
        const exint_pair *pair = &a->decoder->pairs[index];
        if (exint_pair_has_rows(pair) || (pair->kind == EXINT_PAIR_FIXED && a->longest)) continue;
        exint_checked_tensor present;
        EXINT_TRY(view_present(a, pair, &present));
        for (size_t i = 0; i < a->count; i++) {
            const exint_checked_tensor part = part_of(&present, pair, i, shortfall(a, pair, i));
            exint_holding *holding = &a->states[i]->holdings[index];
            EXINT_TRY(exint_reserve_copy(a->states[i], index, part.bytes, a->error));
            if (!has_room) continue;
            if (part.bytes) exint_checked_tensor_gather(a->session->build.context, &part, holding->data);
            holding->shape = part.shape;
        }
    }
    return EXINT_OK;
}

exint_status exint_keep_presents(const exint_advance *a) {
    EXINT_TRY(keep(a, false));
    return keep(a, true);
}
