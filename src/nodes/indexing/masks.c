/* Operators that make or apply a mask: EyeLike, Hardmax and Compress. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/reduce.h"

/* Each element's row-major index among the axes of `mask`. The view has size 1 along the others. */
static exint_status count_along(exint_call *call, exint_shape shape, unsigned mask, exint_view *indices) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(mask >> axis & 1)) shape.dims[axis] = 1;
    EXINT_TRY(exint_counting_view(call, 0, (int64_t)exint_shape_count(&shape), indices));
    return exint_reshape(call, indices, &shape);
}

static exint_status prepare_eye(exint_call *call) {
    const exint_shape *shape = &call->in->shape;
    exint_view rows, columns;
    if (shape->rank != 2)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected a matrix",
                          exint_shape_text(shape).text);
    if (!exint_shape_count(shape)) return exint_new_view(call, shape, exint_row_major(), call->out);
    EXINT_TRY(count_along(call, *shape, 1U << 0, &rows));
    EXINT_TRY(count_along(call, *shape, 1U << 1, &columns));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_ADD, &rows, (double)exint_int_attribute(call->node, "k", 0), &rows));
    return exint_compute(call, EXINT_FN_EQUAL, &rows, &columns, call->out);
}

static exint_status prepare_hardmax(exint_call *call) {
    const exint_softmax_axes axes = exint_softmax_axes_of(call->node);
    exint_view *x = call->in, *y = call->out, indices;
    int axis;
    EXINT_TRY(exint_axis_resolve(axes.first, x->shape.rank, &axis, call->error));
    if (!exint_view_count(x)) return exint_new_view(call, &x->shape, exint_row_major(), y);
    unsigned mask = axes.to_last ? (1U << x->shape.rank) - (1U << axis) : 1U << axis;
    EXINT_TRY(count_along(call, x->shape, mask, &indices));
    EXINT_TRY(exint_find_along_axes(call, (exint_preference){0}, x, mask, y));
    return exint_compute(call, EXINT_FN_EQUAL, &indices, y, y);
}

/* A Gather of the places that NonZero finds, which reads this node's `axis`. */
static exint_status prepare_compress(exint_call *call) {
    exint_view *x = &call->in[0], *condition = &call->in[1];
    if (condition->shape.rank != 1)
        return exint_fail(call->error, EXINT_INVALID, "condition has shape %s; expected a list",
                          exint_shape_text(&condition->shape).text);
    EXINT_TRY(exint_prepare_part(call, &exint_non_zero_kind, condition, 1, condition));
    EXINT_TRY(exint_reshape(call, condition, &(exint_shape){1, {condition->shape.dims[1]}}));
    if (!exint_attribute_find(call->node, "axis"))
        EXINT_TRY(exint_reshape(call, x, &(exint_shape){1, {(int64_t)exint_view_count(x)}}));
    return exint_prepare_part(call, &exint_gather_kind, call->in, 2, call->out);
}

const exint_node_kind exint_eye_kind = {.prepare = prepare_eye, .takes_stored_forms = true};
const exint_node_kind exint_hardmax_kind = {.prepare = prepare_hardmax};
const exint_node_kind exint_compress_kind = {.prepare = prepare_compress, .takes_stored_forms = true};
