#include "steps/rotation.h"

#include "steps/copy.h"

static exint_status run_rotation(const exint_step *step, const exint_run *run) {
    float *data[EXINT_ROTATION_OPERANDS] = {[EXINT_ROTATED] = exint_view_data(step->out)};
    for (size_t slot = 0; slot < EXINT_ROTATED; slot++) data[slot] = exint_slot_data(step, slot);
    exint_rotate(run->context, step->params, data);
    return EXINT_OK;
}

exint_status exint_add_rotation(exint_call *call, exint_rotation rotation, exint_view views[EXINT_ROTATION_OPERANDS]) {
    static const exint_step_class class = {.operation = EXINT_STEP_ROTATE, .run = run_rotation};
    for (exint_view *view = views; view < views + EXINT_ROTATED; view++)
        if (view->strides[view->shape.rank - 1] != 1) EXINT_TRY(exint_arrange(call, view, exint_row_major()));
    exint_view *y = &views[EXINT_ROTATED];
    const exint_shape shape = views->shape;
    int last = shape.rank - 1, missing = EXINT_ROTATION_AXES - last;

    /* The rows are walked, and a new result is laid out, in x's order. */
    exint_order given = exint_order_of(views), order = exint_row_major();
    for (int i = 0, count = 0; i <= last; i++)
        if (given.axes[i] != last) order.axes[count++] = given.axes[i];
    y->form = views->form;
    if (!y->buffer) EXINT_TRY(exint_new_view(call, &shape, order, y));
    rotation.columns = (size_t)shape.dims[last];
    for (int i = 0; i < EXINT_ROTATION_AXES; i++)
        rotation.sizes[i] = i < missing ? 1 : (size_t)shape.dims[order.axes[i - missing]];
    for (int operand = 0; operand < EXINT_ROTATION_OPERANDS; operand++) {
        exint_shape rows = shape;
        rows.dims[last] = views[operand].shape.dims[views[operand].shape.rank - 1];
        exint_view whole = exint_view_broadcast(&views[operand], &rows);
        for (int i = missing; i < EXINT_ROTATION_AXES; i++)
            rotation.strides[operand][i] = whole.strides[order.axes[i - missing]];
    }
    exint_step step = {
        .class = &class, .params = &rotation, .in = views, .out = y, .in_count = EXINT_ROTATED, .out_count = 1};
    return exint_add_step(call, &step, sizeof rotation);
}
