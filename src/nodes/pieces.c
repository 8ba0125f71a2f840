#include "nodes/pieces.h"

#include "steps/convert.h"

#include <inttypes.h>

static exint_status read_sizes(exint_call *call, exint_view *split, int64_t length, exint_cutting *cutting) {
    const int64_t *sizes;
    if (split->shape.rank > 1)
        return exint_fail(call->error, EXINT_INVALID, "split has shape %s; expected a number or a list",
                          exint_shape_text(&split->shape).text);
    EXINT_TRY(exint_read_array(call, split, EXINT_INT64, (void *)&sizes));
    if (split->shape.rank == 0) {
        if (*sizes < 1)
            return exint_fail(call->error, EXINT_INVALID, "split is %" PRId64 "; expected 1 or more", *sizes);
        cutting->size = *sizes;
        cutting->count = length / *sizes + (length % *sizes != 0);
        return EXINT_OK;
    }
    cutting->sizes = sizes;
    cutting->count = split->shape.dims[0];
    int64_t left = length;
    for (int64_t i = 0; i < cutting->count && left >= 0; i++) left = sizes[i] < 0 ? -1 : left - sizes[i];
    if (left == 0) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "the sizes of its %" PRId64 " parts do not add up to axis %d of %s",
                      cutting->count, cutting->axis, exint_shape_text(&cutting->whole.shape).text);
}

exint_status exint_begin_cutting(exint_call *call, exint_cutting *cutting) {
    const exint_shape *shape = &call->in->shape;
    *cutting = (exint_cutting){.whole = *call->in, .size = 1};
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), shape->rank, &cutting->axis, call->error));
    cutting->count = shape->dims[cutting->axis];
    if (exint_given(call, 1)) return read_sizes(call, &call->in[1], cutting->count, cutting);
    cutting->drops_axis = !exint_int_attribute(call->node, "keepdims", 1);
    return EXINT_OK;
}

exint_view exint_next_piece(exint_cutting *cutting) {
    int64_t left = cutting->whole.shape.dims[cutting->axis] - cutting->start;
    int64_t size = cutting->sizes ? cutting->sizes[cutting->index] : cutting->size;
    if (size > left) size = left;
    exint_view piece = exint_view_slice(&cutting->whole, cutting->axis, cutting->start, size, 1);
    cutting->index++;
    cutting->start += size;
    if (!cutting->drops_axis) return piece;
    piece = exint_view_permute(&piece, exint_order_with_last(piece.shape.rank, cutting->axis));
    piece.shape.rank--;
    return piece;
}

exint_status exint_resolve_position(int64_t given, size_t count, bool may_be_end, size_t *position,
                                    exint_error *error) {
    if (given < -(int64_t)count || given >= (int64_t)(count + may_be_end))
        return exint_fail(error, EXINT_INVALID, "position %" PRId64 " lies outside a sequence of %zu tensor(s)", given,
                          count);
    *position = (size_t)(given < 0 ? given + (int64_t)count : given);
    return EXINT_OK;
}
