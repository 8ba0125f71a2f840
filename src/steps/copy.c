#include "steps/copy.h"

#include "ops/copy.h"
#include "plan/derived.h"

static exint_status run_copy(const exint_step *step, const exint_run *run) {
    exint_copy(run->context, step->params, exint_view_data(step->out), exint_view_data(step->in));
    return EXINT_OK;
}

exint_status exint_copy_into(exint_call *call, const exint_view *from, const exint_view *to) {
    static const exint_step_class class = {.operation = EXINT_STEP_COPY, .run = run_copy};
    exint_loop loop = exint_loop_over(to, from, 1);
    exint_view in = *from, out = *to;
    exint_step step = {
        .class = &class, .params = &loop, .in = &in, .out = &out, .in_count = 1, .out_count = 1, .op = "Copy"};
    return exint_add_step(call, &step, sizeof loop);
}

exint_status exint_arrange(exint_call *call, exint_view *view, exint_order order) {
    if (exint_view_is_packed(view, order)) {
        exint_view_pack(view, order);
        return EXINT_OK;
    }
    exint_view from = *view;
    from.form.quant = NULL;
    const exint_view *earlier = exint_recall(&from, from.form, &order);
    exint_view to = earlier ? *earlier : from;
    if (!earlier) {
        EXINT_TRY(exint_new_view(call, &from.shape, order, &to));
        EXINT_TRY(exint_copy_into(call, &from, &to));
        EXINT_TRY(exint_remember(call, &from, &to));
    }
    to.form = view->form;
    *view = to;
    return EXINT_OK;
}

exint_status exint_arrange_pixels(exint_call *call, exint_view *view, int channel_axis, size_t *pitch) {
    if (exint_view_pitch(view, channel_axis) < 0)
        EXINT_TRY(exint_arrange(call, view, exint_order_with_last(view->shape.rank, channel_axis)));
    *pitch = (size_t)exint_view_pitch(view, channel_axis);
    return EXINT_OK;
}

exint_status exint_reshape(exint_call *call, exint_view *view, const exint_shape *shape) {
    if (exint_view_reshape(view, shape)) return EXINT_OK;
    EXINT_TRY(exint_arrange(call, view, exint_row_major()));
    view->shape = *shape;
    exint_view_pack(view, exint_row_major());
    return EXINT_OK;
}
