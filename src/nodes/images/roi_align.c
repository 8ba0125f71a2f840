/* RoiAlign. */
#include "ops/roi_align.h"

#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

/* Models use 1 or 2. The work grows with its square, and no tensor's size bounds it. */
enum { MOST_SAMPLES = 64 };

static exint_status run_roi_align(const exint_step *step, const exint_run *run) {
    return exint_roi_align(run->context, step->params, exint_slot_data(step, EXINT_ROI_IMAGES),
                           exint_slot_data(step, EXINT_ROI_BOXES), exint_slot_data(step, EXINT_ROI_OWNERS),
                           exint_view_data(step->out), run->error);
}

static exint_status prepare_roi_align(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_ROI_ALIGN, .run = run_roi_align};
    exint_view *x = &call->in[EXINT_ROI_IMAGES], *boxes = &call->in[EXINT_ROI_BOXES],
               *owners = &call->in[EXINT_ROI_OWNERS];
    int64_t rows = exint_int_attribute(call->node, "output_height", 1);
    int64_t columns = exint_int_attribute(call->node, "output_width", 1);
    int64_t samples = exint_int_attribute(call->node, "sampling_ratio", 0), regions = (int64_t)exint_view_count(owners);
    int takes_max, is_unshifted;
    EXINT_TRY(exint_read_choice(call, "mode", "avg max", &takes_max));
    EXINT_TRY(exint_read_choice(call, "coordinate_transformation_mode", "half_pixel output_half_pixel", &is_unshifted));
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    if (samples < 0 || samples > MOST_SAMPLES)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint implements a sampling_ratio of 0 to %d", MOST_SAMPLES);
    if (x->shape.rank != 4 || !exint_shape_span(&x->shape, 2, 4) || owners->shape.rank != 1 ||
        !exint_shape_equal(&boxes->shape, &(exint_shape){2, {regions, 4}}))
        return exint_fail(call->error, EXINT_INVALID,
                          "its inputs have shapes %s, %s and %s; expected [N,C,H,W], [R,4] and [R]",
                          exint_shape_text(&x->shape).text, exint_shape_text(&boxes->shape).text,
                          exint_shape_text(&owners->shape).text);
    const int64_t *dims = x->shape.dims;
    exint_roi_pooling p = {.batch = (size_t)dims[0],
                           .channels = (size_t)dims[1],
                           .height = (size_t)dims[2],
                           .width = (size_t)dims[3],
                           .regions = (size_t)regions,
                           .rows = (size_t)rows,
                           .columns = (size_t)columns,
                           .samples = (size_t)samples,
                           .scale = exint_float_attribute(call->node, "spatial_scale", 1),
                           .is_half_pixel = !is_unshifted,
                           .takes_max = takes_max};
    exint_shape shape = {4, {regions, dims[1], rows, columns}};
    EXINT_TRY(exint_new_view(call, &shape, exint_order_with_last(4, 1), call->out));
    EXINT_TRY(exint_arrange_pixels(call, x, 1, &p.pitch));
    EXINT_TRY(exint_arrange(call, boxes, exint_row_major()));
    EXINT_TRY(exint_convert(call, owners, exint_plain(EXINT_INT64)));
    EXINT_TRY(exint_arrange(call, owners, exint_row_major()));
    exint_step step = {
        .class = &class, .params = &p, .in = call->in, .out = call->out, .in_count = EXINT_ROI_SLOTS, .out_count = 1};
    return exint_add_step(call, &step, sizeof p);
}

const exint_node_kind exint_roi_align_kind = {.prepare = prepare_roi_align};
