/* Gather. With one known index it is only a new view. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/indexing.h"
#include "steps/copy.h"

static exint_status run_gather(const exint_step *step, const exint_run *run) {
    return exint_gather(run->context, step->params, exint_slot_data(step, EXINT_INDEXED_DATA),
                        exint_slot_data(step, EXINT_INDEXED_INDICES), exint_view_data(step->out), run->error);
}

static exint_status prepare_gather(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_GATHER, .run = run_gather};
    exint_view *data = &call->in[0], *indices = &call->in[1];
    int axis, rank = data->shape.rank;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), rank, &axis, call->error));
    exint_shape shape = data->shape;
    EXINT_TRY(exint_ready_indices(call, indices, axis, &shape));

    int64_t size = data->shape.dims[axis];
    if (exint_is_known(indices) && exint_view_count(indices) == 1) {
        int64_t index = *(const int64_t *)exint_view_data(indices);
        if (index >= -size && index < size) {
            *call->out = exint_view_slice(data, axis, index < 0 ? index + size : index, 1, 1);
            return exint_reshape(call, call->out, &shape);
        }
    }
    /* One slice is taken from the data in the order that it has, as a loop does that in each turn. */
    bool takes_one = exint_view_count(indices) == 1;
    exint_order order = takes_one ? exint_order_of(data) : exint_row_major();
    exint_shape slice = data->shape;
    slice.dims[axis] = 1;
    EXINT_TRY(exint_arrange(call, data, order));
    call->out->form = data->form;
    EXINT_TRY(exint_new_view(call, takes_one ? &slice : &shape, order, call->out));
    const exint_shape stored = exint_view_permute(data, order).shape;
    int place = 0;
    while (order.axes[place] != axis) place++;
    exint_gathering g = {.outer = exint_shape_span(&stored, 0, place),
                         .size = (size_t)size,
                         .inner = exint_shape_span(&stored, place + 1, rank),
                         .count = exint_view_count(indices),
                         .element_size = exint_type_size(data->form.type)};
    exint_step step = {.class = &class, .params = &g, .in = call->in, .out = call->out, .in_count = 2, .out_count = 1};
    EXINT_TRY(exint_add_step(call, &step, sizeof g));
    return exint_reshape(call, call->out, &shape);
}

const exint_node_kind exint_gather_kind = {.prepare = prepare_gather, .takes_stored_forms = true};
