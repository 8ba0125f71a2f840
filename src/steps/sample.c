#include "steps/sample.h"

#include "steps/convert.h"
#include "steps/copy.h"

static exint_status run_sampling(const exint_step *step, const exint_run *run) {
    exint_grid_sample(run->context, step->params, exint_slot_data(step, EXINT_SAMPLED_IMAGES),
                      exint_slot_data(step, EXINT_SAMPLED_GRID), exint_view_data(step->out));
    return EXINT_OK;
}

exint_status exint_add_sampling(exint_call *call, exint_sampling how, exint_view x, exint_view grid,
                                exint_view *result) {
    static const exint_step_class class = {.operation = EXINT_STEP_GRID_SAMPLE, .run = run_sampling};
    exint_shape shape = x.shape;
    how.batch = (size_t)shape.dims[0], how.channels = (size_t)shape.dims[1];
    how.axes = (size_t)shape.rank - 2;
    how.points = exint_shape_span(&grid.shape, 1, shape.rank - 1);
    for (int axis = 2; axis < shape.rank; axis++) {
        how.sizes[shape.rank - 1 - axis] = (size_t)shape.dims[axis];
        shape.dims[axis] = grid.shape.dims[axis - 1];
    }
    EXINT_TRY(exint_arrange_pixels(call, &x, 1, &how.pitch));
    EXINT_TRY(exint_convert(call, &grid, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_arrange(call, &grid, exint_row_major()));
    result->form = x.form;
    EXINT_TRY(exint_new_view(call, &shape, exint_order_with_last(shape.rank, 1), result));
    exint_view in[] = {[EXINT_SAMPLED_IMAGES] = x, [EXINT_SAMPLED_GRID] = grid};
    exint_step step = {
        .class = &class, .params = &how, .in = in, .out = result, .in_count = EXINT_SAMPLED_SLOTS, .out_count = 1};
    return exint_add_step(call, &step, sizeof how);
}
