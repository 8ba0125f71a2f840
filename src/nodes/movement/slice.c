/* Slice and Split, which only make new views. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/convert.h"

#include <inttypes.h>

/* An index that counts from the end if negative, held within low and high. */
static int64_t clamped_index(int64_t index, int64_t size, int64_t low, int64_t high) {
    if (index < 0) index += size;
    if (index < low) index = low;
    return index > high ? high : index;
}

static exint_view slice_axis(const exint_view *view, int axis, int64_t start, int64_t end, int64_t step) {
    int64_t size = view->shape.dims[axis], last = step > 0 ? size : size - 1;
    start = clamped_index(start, size, 0, last);
    end = clamped_index(end, size, step > 0 ? 0 : -1, last);
    int64_t count = 0;
    if (step > 0 && end > start) count = (end - start - 1) / step + 1;
    if (step < 0 && end < start) count = (end - start + 1) / step + 1;
    return exint_view_slice(view, axis, start, count, step);
}

static exint_status prepare_slice(exint_call *call) {
    exint_shape starts, ends;
    EXINT_TRY(exint_read_list(call, &call->in[1], &starts));
    EXINT_TRY(exint_read_list(call, &call->in[2], &ends));
    exint_shape axes = {starts.rank, {0, 1, 2, 3, 4, 5, 6, 7}}, steps = {starts.rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    int rank = call->in->shape.rank;
    unsigned mask;
    if (exint_given(call, 3)) EXINT_TRY(exint_read_axes(call, &call->in[3], rank, &axes, &mask));
    if (exint_given(call, 4)) EXINT_TRY(exint_read_list(call, &call->in[4], &steps));
    if (ends.rank != starts.rank || axes.rank != starts.rank || steps.rank != starts.rank || starts.rank > rank)
        return exint_fail(call->error, EXINT_INVALID,
                          "starts, ends, axes and steps must have one length, of at most the input's %d axes", rank);
    *call->out = *call->in;
    for (int i = 0; i < starts.rank; i++) {
        if (!steps.dims[i]) return exint_fail(call->error, EXINT_INVALID, "a step is 0");
        *call->out = slice_axis(call->out, (int)axes.dims[i], starts.dims[i], ends.dims[i], steps.dims[i]);
    }
    return EXINT_OK;
}

static exint_status prepare_split(exint_call *call) {
    int axis;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), call->in->shape.rank, &axis, call->error));
    int64_t size = call->in->shape.dims[axis], parts = (int64_t)call->out_count, done = 0;
    const int64_t *sizes = NULL;
    bool fits = exint_int_attribute(call->node, "num_outputs", parts) == parts;
    if (exint_given(call, 1) && exint_view_count(&call->in[1])) {
        EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&sizes));
        fits &= exint_view_count(&call->in[1]) == call->out_count;
    }
    for (int64_t i = 0; fits && i < parts; i++) {
        int64_t part = (size + parts - 1) / parts;
        if (sizes || part > size - done) part = sizes ? sizes[i] : size - done;
        fits = part >= 0 && part <= size - done;
        if (!fits) break;
        call->out[i] = exint_view_slice(call->in, axis, done, part, 1);
        done += part;
    }
    if (fits && done == size) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "the sizes of its %" PRId64 " parts do not add up to axis %d of %s",
                      parts, axis, exint_shape_text(&call->in->shape).text);
}

const exint_node_kind exint_slice_kind = {.prepare = prepare_slice, .takes_stored_forms = true};
const exint_node_kind exint_split_kind = {.prepare = prepare_split, .takes_stored_forms = true};
