/* GridSample of images and volumes. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/sample.h"

static exint_status prepare_grid_sample(exint_call *call) {
    const exint_view *x = &call->in[0], *grid = &call->in[1];
    int mode, padding, rank = x->shape.rank;
    EXINT_TRY(exint_read_choice(call, "mode", "linear nearest cubic", &mode));
    EXINT_TRY(exint_read_choice(call, "padding_mode", "zeros border reflection", &padding));
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    bool is_supported = rank == 4 || rank == 5;
    if (!is_supported || grid->shape.rank != rank || grid->shape.dims[0] != x->shape.dims[0] ||
        grid->shape.dims[rank - 1] != rank - 2)
        return exint_fail(
            call->error, is_supported ? EXINT_INVALID : EXINT_UNSUPPORTED,
            "its inputs have shapes %s and %s; exint supports [N,C,H,W] and [N,h,w,2], or their like for volumes",
            exint_shape_text(&x->shape).text, exint_shape_text(&grid->shape).text);
    exint_sampling how = {.mode = (exint_grid_mode)mode,
                          .padding = (exint_grid_padding)padding,
                          .aligns_corners = exint_int_attribute(call->node, "align_corners", 0)};
    return exint_add_sampling(call, how, *x, *grid, call->out);
}

const exint_node_kind exint_grid_sample_kind = {.prepare = prepare_grid_sample};
