/* Unique. The sizes of its results depend on its input's contents, so it is computed while it is prepared. */
#include "ops/unique.h"

#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

enum { VALUES, FIRSTS, NUMBERS, COUNTS, OUTPUT_COUNT };

static exint_type compared_type(exint_type type) {
    if (exint_is_float(type)) return EXINT_FLOAT64;
    return type == EXINT_UINT64 ? type : EXINT_INT64;
}

static exint_status prepare_unique(exint_call *call) {
    exint_view *x = call->in, out[OUTPUT_COUNT];
    int axis;
    EXINT_TRY(exint_need(call, x));
    if (!exint_attribute_find(call->node, "axis"))
        EXINT_TRY(exint_reshape(call, x, &(exint_shape){1, {(int64_t)exint_view_count(x)}}));
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), x->shape.rank, &axis, call->error));
    exint_order axis_first = exint_row_major();
    for (int i = 0; i <= axis; i++) axis_first.axes[i] = i ? i - 1 : axis;
    exint_view slices = exint_view_permute(x, axis_first);
    exint_unique_rows rows = {.type = compared_type(x->form.type),
                              .rows = (size_t)slices.shape.dims[0],
                              .columns = exint_shape_span(&slices.shape, 1, slices.shape.rank),
                              .sorts = exint_int_attribute(call->node, "sorted", 1)};
    EXINT_TRY(exint_read_array(call, &slices, rows.type, (void *)&rows.data));
    for (int i = FIRSTS; i < OUTPUT_COUNT; i++)
        EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){1, {x->shape.dims[axis]}}, NULL, &out[i]));
    int64_t found = (int64_t)exint_find_unique(&rows, (exint_unique_lists){.firsts = exint_view_data(&out[FIRSTS]),
                                                                           .numbers = exint_view_data(&out[NUMBERS]),
                                                                           .counts = exint_view_data(&out[COUNTS])});
    out[FIRSTS] = exint_view_slice(&out[FIRSTS], 0, 0, found, 1);
    out[COUNTS] = exint_view_slice(&out[COUNTS], 0, 0, found, 1);
    /* Gather reads this node's `axis`. */
    EXINT_TRY(exint_prepare_part(call, &exint_gather_kind, (exint_view[]){*x, out[FIRSTS]}, 2, &out[VALUES]));
    for (size_t i = 0; i < call->out_count; i++) call->out[i] = out[i];
    return EXINT_OK;
}

const exint_node_kind exint_unique_kind = {.prepare = prepare_unique};
