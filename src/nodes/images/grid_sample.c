/* GridSample of images. */
#include "ops/grid_sample.h"

#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

static exint_status run_sampling(const exint_step *step, const exint_run *run) {
    exint_grid_sample(run->context, step->params, exint_slot_data(step, EXINT_SAMPLED_IMAGES),
                      exint_slot_data(step, EXINT_SAMPLED_GRID), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status prepare_grid_sample(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_GRID_SAMPLE, .run = run_sampling};
    exint_view *x = &call->in[EXINT_SAMPLED_IMAGES], *grid = &call->in[EXINT_SAMPLED_GRID];
    int is_nearest, padding;
    EXINT_TRY(exint_read_choice(call, "mode", "linear nearest", &is_nearest));
    EXINT_TRY(exint_read_choice(call, "padding_mode", "zeros border reflection", &padding));
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    const int64_t *dims = grid->shape.dims;
    if (x->shape.rank != 4 ||
        !exint_shape_equal(&grid->shape, &(exint_shape){4, {x->shape.dims[0], dims[1], dims[2], 2}}))
        return exint_fail(call->error, x->shape.rank != 4 ? EXINT_UNSUPPORTED : EXINT_INVALID,
                          "its inputs have shapes %s and %s; exint supports [N,C,H,W] and [N,h,w,2]",
                          exint_shape_text(&x->shape).text, exint_shape_text(&grid->shape).text);
    exint_shape shape = {4, {dims[0], x->shape.dims[1], dims[1], dims[2]}};
    exint_sampling s = {.batch = (size_t)dims[0],
                        .channels = (size_t)x->shape.dims[1],
                        .height = (size_t)x->shape.dims[2],
                        .width = (size_t)x->shape.dims[3],
                        .points = (size_t)(dims[1] * dims[2]),
                        .padding = (exint_grid_padding)padding,
                        .is_nearest = is_nearest,
                        .aligns_corners = exint_int_attribute(call->node, "align_corners", 0)};
    EXINT_TRY(exint_arrange_pixels(call, x, 1, &s.pitch));
    EXINT_TRY(exint_convert(call, grid, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_arrange(call, grid, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &shape, exint_order_with_last(4, 1), call->out));
    exint_step step = {.class = &class,
                       .params = &s,
                       .in = call->in,
                       .out = call->out,
                       .in_count = EXINT_SAMPLED_SLOTS,
                       .out_count = 1};
    return exint_add_step(call, &step, sizeof s);
}

const exint_node_kind exint_grid_sample_kind = {.prepare = prepare_grid_sample};
