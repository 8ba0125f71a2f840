/* AffineGrid: the homogeneous coordinates of all pixels, times each image's matrix. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/copy.h"
#include "steps/matmul.h"

#include <assert.h>

/* A row of x, y, perhaps z, and 1 for each pixel. x runs along the last axis of `size`. */
static void list_pixels(const exint_shape *size, bool aligns_corners, float *row) {
    size_t pixels = exint_shape_span(size, 2, size->rank);
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        size_t left = pixel;
        for (int axis = size->rank - 1; axis >= 2; axis--) {
            size_t length = (size_t)size->dims[axis], span = length - aligns_corners;
            assert(length);
            *row++ = span ? (float)((double)(2 * (left % length) + !aligns_corners) / (double)span - 1) : -1;
            left /= length;
        }
        *row++ = 1;
    }
}

static exint_status prepare_affine_grid(exint_call *call) {
    exint_view *theta = call->in, pixels;
    exint_shape size;
    if (theta->form.type != EXINT_FLOAT32) return exint_fail_type(call, theta->form.type);
    EXINT_TRY(exint_read_list(call, &call->in[1], &size));
    EXINT_TRY(exint_shape_check(&size, call->error));
    int64_t axes = size.rank - 2;
    if ((axes != 2 && axes != 3) ||
        !exint_shape_equal(&theta->shape, &(exint_shape){3, {size.dims[0], axes, axes + 1}}))
        return exint_fail(call->error, EXINT_INVALID, "theta of shape %s does not fit the size %s",
                          exint_shape_text(&theta->shape).text, exint_shape_text(&size).text);
    exint_shape rows = {2, {(int64_t)exint_shape_span(&size, 2, size.rank), axes + 1}};
    EXINT_TRY(exint_known_view(call, EXINT_FLOAT32, &rows, NULL, &pixels));
    list_pixels(&size, exint_int_attribute(call->node, "align_corners", 0), exint_view_data(&pixels));
    *theta = exint_view_permute(theta, exint_order_with_last(3, 1));
    EXINT_TRY(exint_multiply_matrices(call, &pixels, theta, NULL, call->out));
    for (int axis = 1; axis < size.rank; axis++) size.dims[axis] = axis <= axes ? size.dims[axis + 1] : axes;
    return exint_reshape(call, call->out, &size);
}

const exint_node_kind exint_affine_grid_kind = {.prepare = prepare_affine_grid};
