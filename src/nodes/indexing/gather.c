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
    EXINT_TRY(exint_arrange(call, data, exint_row_major()));
    call->out->form = data->form;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), call->out));
    exint_gathering g = {.outer = exint_shape_span(&data->shape, 0, axis),
                         .size = (size_t)size,
                         .inner = exint_shape_span(&data->shape, axis + 1, rank),
                         .count = exint_view_count(indices),
                         .element_size = exint_type_size(data->form.type)};
    exint_step step = {.class = &class, .params = &g, .in = call->in, .out = call->out, .in_count = 2, .out_count = 1};
    return exint_add_step(call, &step, sizeof g);
}

const exint_node_kind exint_gather_kind = {.prepare = prepare_gather, .takes_stored_forms = true};
