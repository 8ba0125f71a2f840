/* AffineGrid: each image's matrix, times the homogeneous coordinates of all pixels. Each coordinate depends on one
 * axis, so the product is a sum of small tensors that broadcast. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"

/* The pixels' coordinates along one axis of a grid of that shape, from -1 to 1. */
static exint_status list_coordinates(exint_call *call, exint_shape shape, int axis, exint_view *coordinates) {
    bool aligns_corners = exint_int_attribute(call->node, "align_corners", 0);
    size_t length = (size_t)shape.dims[axis], span = length - aligns_corners;
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = i == axis ? shape.dims[i] : 1;
    EXINT_TRY(exint_known_view(call, EXINT_FLOAT32, &shape, NULL, coordinates));
    float *to = exint_view_data(coordinates);
    for (size_t i = 0; i < length; i++)
        to[i] = span ? (float)((double)(2 * i + !aligns_corners) / (double)span - 1) : -1;
    return EXINT_OK;
}

/* A column of each matrix, to broadcast over a grid of that shape. */
static exint_status take_column(exint_call *call, exint_shape shape, int64_t index, exint_view *column) {
    *column = exint_view_slice(call->in, 2, index, 1, 1);
    for (int axis = 1; axis < shape.rank - 1; axis++) shape.dims[axis] = 1;
    EXINT_TRY(exint_arrange(call, column, exint_row_major()));
    return exint_reshape(call, column, &shape);
}

static exint_status prepare_affine_grid(exint_call *call) {
    exint_view *theta = call->in, *y = call->out;
    exint_shape size;
    if (theta->form.type != EXINT_FLOAT32) return exint_fail_type(call, theta->form.type);
    EXINT_TRY(exint_read_list(call, &call->in[1], &size));
    EXINT_TRY(exint_shape_check(&size, call->error));
    int64_t axes = size.rank - 2;
    if ((axes != 2 && axes != 3) ||
        !exint_shape_equal(&theta->shape, &(exint_shape){3, {size.dims[0], axes, axes + 1}}))
        return exint_fail(call->error, EXINT_INVALID, "theta of shape %s does not fit the size %s",
                          exint_shape_text(&theta->shape).text, exint_shape_text(&size).text);
    for (int axis = 1; axis < size.rank; axis++) size.dims[axis] = axis <= axes ? size.dims[axis + 1] : axes;
    EXINT_TRY(take_column(call, size, axes, y));
    for (int axis = 1; axis <= axes; axis++) { /* the first column is for the last axis */
        exint_view term, column;
        EXINT_TRY(list_coordinates(call, size, axis, &term));
        EXINT_TRY(take_column(call, size, axes - axis, &column));
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &term, &column, &term));
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, y, &term, y));
    }
    return EXINT_OK;
}

const exint_node_kind exint_affine_grid_kind = {.prepare = prepare_affine_grid};
