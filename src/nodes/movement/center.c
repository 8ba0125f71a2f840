/* CenterCropPad, as a Pad whose pads may be negative. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"

static exint_status prepare_center(exint_call *call) {
    exint_shape sizes, axes;
    const exint_shape *shape = &call->in->shape, all = {shape->rank, {0, 1, 2, 3, 4, 5, 6, 7}};
    unsigned mask;
    EXINT_TRY(exint_read_axes_attribute(call, shape->rank, &all, &axes, &mask));
    EXINT_TRY(exint_read_list(call, &call->in[1], &sizes));
    EXINT_TRY(exint_shape_check(&sizes, call->error));
    if (sizes.rank != axes.rank)
        return exint_fail(call->error, EXINT_INVALID, "shape has %d entries; expected %d", sizes.rank, axes.rank);
    int64_t pads[2 * EXINT_MAX_RANK] = {0};
    for (int i = 0; i < axes.rank; i++) {
        int64_t axis = axes.dims[i], growth = sizes.dims[i] - shape->dims[axis];
        pads[axis] = growth / 2;
        pads[shape->rank + axis] = growth - growth / 2;
    }
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){1, {2 * (int64_t)shape->rank}}, pads, &call->in[1]));
    return exint_prepare_part(call, &exint_pad_kind, call->in, 2, call->out);
}

const exint_node_kind exint_center_kind = {.prepare = prepare_center, .takes_stored_forms = true};
