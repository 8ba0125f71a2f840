/* ReverseSequence. */
#include "ops/reverse.h"

#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

static exint_status run_reversal(const exint_step *step, const exint_run *run) {
    return exint_reverse_sequences(run->context, step->params, exint_view_data(&step->in[0]),
                                   exint_view_data(&step->in[1]), exint_view_data(step->out), run->error);
}

static exint_status prepare_reversal(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_REVERSE, .run = run_reversal};
    exint_view *x = &call->in[0], *lengths = &call->in[1];
    const exint_shape shape = x->shape;
    int64_t batch = exint_int_attribute(call->node, "batch_axis", 1),
            time = exint_int_attribute(call->node, "time_axis", 0);
    if ((batch != 0 && batch != 1) || time != 1 - batch)
        return exint_fail(call->error, EXINT_INVALID, "batch_axis and time_axis must be 0 and 1, in either order");
    if (shape.rank < 2 || !exint_shape_equal(&lengths->shape, &(exint_shape){1, {shape.dims[batch]}}))
        return exint_fail(call->error, EXINT_INVALID, "lengths of shape %s do not fit sequences of shape %s",
                          exint_shape_text(&lengths->shape).text, exint_shape_text(&shape).text);
    EXINT_TRY(exint_arrange(call, x, exint_row_major()));
    EXINT_TRY(exint_convert(call, lengths, exint_plain(EXINT_INT64)));
    EXINT_TRY(exint_arrange(call, lengths, exint_row_major()));
    call->out->form = x->form;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), call->out));
    size_t item_bytes = exint_shape_span(&shape, 2, shape.rank) * exint_type_size(x->form.type);
    size_t strides[] = {(size_t)shape.dims[1] * item_bytes, item_bytes};
    exint_reversal r = {.sequences = (size_t)shape.dims[batch],
                        .times = (size_t)shape.dims[time],
                        .sequence_stride = strides[batch],
                        .time_stride = strides[time],
                        .item_bytes = item_bytes};
    exint_step step = {.class = &class, .params = &r, .in = call->in, .out = call->out, .in_count = 2, .out_count = 1};
    return exint_add_step(call, &step, sizeof r);
}

const exint_node_kind exint_reversal_kind = {.prepare = prepare_reversal, .takes_stored_forms = true};
