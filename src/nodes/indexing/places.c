/* Operators that read or write at places which a tensor lists, and those that turn places into tensors and back. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

static exint_status run_gather(const exint_step *step, const exint_run *run) {
    return exint_gather_places(run->context, step->params, exint_slot_data(step, EXINT_INDEXED_DATA),
                               exint_slot_data(step, EXINT_INDEXED_INDICES), exint_view_data(step->out), run->error);
}

static exint_status run_scatter(const exint_step *step, const exint_run *run) {
    return exint_scatter_places(step->params, exint_slot_data(step, EXINT_INDEXED_DATA),
                                exint_slot_data(step, EXINT_INDEXED_INDICES),
                                exint_slot_data(step, EXINT_INDEXED_UPDATES), exint_view_data(step->out), run->error);
}

static exint_status fail_indices(const exint_call *call) {
    return exint_fail(call->error, EXINT_INVALID, "indices of shape %s do not fit data of shape %s",
                      exint_shape_text(&call->in[1].shape).text, exint_shape_text(&call->in->shape).text);
}

/* These two also give the shape of all the named slices together. */
static exint_status address_elements(exint_call *call, exint_addressing *a, exint_shape *slices) {
    const exint_shape *data = &call->in->shape;
    *slices = call->in[1].shape;
    *a = (exint_addressing){.data = *data, .entries = *slices, .listed = 1, .rank = data->rank};
    if (slices->rank != data->rank) return fail_indices(call);
    return exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), data->rank, &a->first_listed, call->error);
}

static exint_status address_slices(exint_call *call, exint_addressing *a, exint_shape *slices) {
    const exint_shape *data = &call->in->shape;
    int64_t batch = exint_int_attribute(call->node, "batch_dims", 0);
    *slices = call->in[1].shape;
    slices->rank--;
    if (batch < 0 || batch > slices->rank || slices->dims[slices->rank] > data->rank - batch) return fail_indices(call);
    for (int axis = 0; axis < batch; axis++)
        if (slices->dims[axis] != data->dims[axis]) return fail_indices(call);
    int listed = (int)slices->dims[slices->rank], rank = (int)batch + listed;
    *a = (exint_addressing){
        .data = *data, .entries = *slices, .first_listed = (int)batch, .listed = listed, .rank = rank};
    EXINT_TRY(exint_rank_check(slices->rank + data->rank - rank, call->error));
    for (int axis = rank; axis < data->rank; axis++) slices->dims[slices->rank++] = data->dims[axis];
    return EXINT_OK;
}

static exint_status address(exint_call *call, exint_addressing *a, exint_shape *slices) {
    bool by_slices = call->node->op == EXINT_OP_GATHER_ND || call->node->op == EXINT_OP_SCATTER_ND;
    EXINT_TRY((by_slices ? address_slices : address_elements)(call, a, slices));
    EXINT_TRY(exint_convert(call, &call->in[1], exint_plain(EXINT_INT64)));
    bool takes_any_strides = !by_slices && call->in_count <= EXINT_INDEXED_UPDATES;
    for (size_t i = takes_any_strides; i < call->in_count; i++)
        EXINT_TRY(exint_arrange(call, &call->in[i], exint_row_major()));
    memcpy(a->strides, call->in->strides, sizeof a->strides);
    a->element_size = exint_type_size(call->in->form.type);
    call->out->form = call->in->form;
    return EXINT_OK;
}

static exint_status prepare_gather(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_GATHER_PLACES, .run = run_gather};
    exint_addressing a;
    exint_shape shape;
    EXINT_TRY(address(call, &a, &shape));
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), call->out));
    exint_step step = {.class = &class, .params = &a, .in = call->in, .out = call->out, .in_count = 2, .out_count = 1};
    return exint_add_step(call, &step, sizeof a);
}

static exint_status add_scatter(exint_call *call, exint_addressing *a, exint_view in[3]) {
    static const exint_step_class class = {.operation = EXINT_STEP_SCATTER_PLACES, .run = run_scatter};
    EXINT_TRY(exint_new_view(call, &in->shape, exint_row_major(), call->out));
    exint_step step = {.class = &class,
                       .params = a,
                       .in = in,
                       .out = call->out,
                       .in_count = 3,
                       .out_count = 1,
                       .in_place = 1U << EXINT_INDEXED_DATA};
    return exint_add_step(call, &step, sizeof *a);
}

static exint_status prepare_scatter(exint_call *call) {
    static const exint_function reductions[] = {EXINT_FN_NONE, EXINT_FN_ADD, EXINT_FN_MUL, EXINT_FN_MAX, EXINT_FN_MIN};
    exint_view *in = call->in;
    exint_type given = in->form.type;
    int reduction;
    EXINT_TRY(exint_read_choice(call, "reduction", "none add mul max min", &reduction));
    for (int i = 0; reduction && i < 3; i += 2)
        EXINT_TRY(exint_convert(call, &in[i], exint_plain(exint_wide_type(given))));
    exint_addressing a;
    exint_shape shape;
    EXINT_TRY(address(call, &a, &shape));
    if (!exint_shape_equal(&shape, &in[2].shape))
        return exint_fail(call->error, EXINT_INVALID, "updates has shape %s; expected %s",
                          exint_shape_text(&in[2].shape).text, exint_shape_text(&shape).text);
    a.joiner = exint_joiner_for(call->builder->options.context, reductions[reduction], in->form.type);
    if (reduction && !a.joiner.row) return exint_fail_type(call, given);
    return add_scatter(call, &a, in);
}

/* The row of the cache that each row of the update goes to, with the shape of the axes down to that one. */
static exint_status list_cache_rows(exint_call *call, const exint_shape *entries, exint_view *rows) {
    int axis = entries->rank - 1, is_circular;
    exint_view *starts = exint_given(call, 2);
    EXINT_TRY(exint_read_choice(call, "mode", "linear circular", &is_circular));
    EXINT_TRY(exint_counting_view(call, 0, entries->dims[axis], rows));
    if (starts) {
        if (exint_view_count(starts) != (size_t)entries->dims[0])
            return exint_fail(call->error, EXINT_INVALID, "write_indices must have one for each entry of the batch");
        EXINT_TRY(exint_convert(call, starts, rows->form));
        EXINT_TRY(exint_reshape(call, starts, &(exint_shape){entries->rank, {entries->dims[0], 1, 1, 1, 1, 1, 1, 1}}));
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, rows, starts, rows));
    }
    if (is_circular) EXINT_TRY(exint_compute_with(call, EXINT_FN_MOD, rows, (double)call->in->shape.dims[axis], rows));
    *rows = exint_view_broadcast(rows, entries);
    return EXINT_OK;
}

static exint_status prepare_tensor_scatter(exint_call *call) {
    exint_view in[] = {[EXINT_INDEXED_DATA] = call->in[0], [EXINT_INDEXED_UPDATES] = call->in[1]};
    const exint_shape cache = call->in[0].shape, update = call->in[1].shape;
    int axis;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", -2), cache.rank, &axis, call->error));
    exint_shape fitting = cache;
    fitting.dims[axis] = update.dims[axis];
    if (axis == 0 || !exint_shape_equal(&update, &fitting) || update.dims[axis] > cache.dims[axis])
        return exint_fail(call->error, EXINT_INVALID, "an update of shape %s does not fit a cache of %s along axis %d",
                          exint_shape_text(&update).text, exint_shape_text(&cache).text, axis);
    exint_addressing a = {.data = cache,
                          .entries = update,
                          .first_listed = axis,
                          .listed = 1,
                          .rank = axis + 1,
                          .element_size = exint_type_size(in->form.type)};
    a.entries.rank = a.rank;
    EXINT_TRY(list_cache_rows(call, &a.entries, &in[EXINT_INDEXED_INDICES]));
    for (size_t i = 0; i < 3; i++) EXINT_TRY(exint_arrange(call, &in[i], exint_row_major()));
    memcpy(a.strides, in->strides, sizeof a.strides);
    call->out->form = in->form;
    return add_scatter(call, &a, in);
}

static exint_status prepare_one_hot(exint_call *call) {
    exint_view *indices = call->in, *values = &call->in[2], hot[2], choices[2];
    const int64_t *depth;
    int axis, rank = indices->shape.rank + 1;
    EXINT_TRY(exint_rank_check(rank, call->error));
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", -1), rank, &axis, call->error));
    EXINT_TRY(exint_make_scalar(call, &call->in[1], "depth"));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&depth));
    if (*depth < 1 || !exint_shape_equal(&values->shape, &(exint_shape){1, {2}}))
        return exint_fail(call->error, EXINT_INVALID, "expected a positive depth, and a list of two values");
    exint_shape spread = {.rank = rank}, along = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        spread.dims[i] = i == axis ? 1 : indices->shape.dims[i - (i > axis)];
        along.dims[i] = i == axis ? *depth : 1;
    }
    EXINT_TRY(exint_convert(call, indices, exint_plain(EXINT_INT64)));
    EXINT_TRY(exint_reshape(call, indices, &spread));
    for (int i = 0; i < 2; i++) { /* an index may count from the end */
        EXINT_TRY(exint_counting_view(call, -i * *depth, *depth, &hot[i]));
        EXINT_TRY(exint_reshape(call, &hot[i], &along));
        EXINT_TRY(exint_compute(call, EXINT_FN_EQUAL, indices, &hot[i], &hot[i]));
        choices[i] = exint_view_slice(values, 0, i, 1, 1);
    }
    EXINT_TRY(exint_compute(call, EXINT_FN_OR, &hot[0], &hot[1], hot));
    return exint_choose(call, hot, &choices[1], &choices[0], call->out);
}

static exint_status prepare_non_zero(exint_call *call) {
    const exint_shape shape = call->in->shape;
    const uint8_t *is_set;
    EXINT_TRY(exint_read_array(call, call->in, EXINT_BOOL, (void *)&is_set));
    size_t found = exint_count_non_zero(exint_shape_count(&shape), is_set);
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){2, {shape.rank, (int64_t)found}}, NULL, call->out));
    exint_list_non_zero(&shape, is_set, found, exint_view_data(call->out));
    return EXINT_OK;
}

const exint_node_kind exint_gather_places_kind = {.prepare = prepare_gather, .takes_stored_forms = true};
const exint_node_kind exint_scatter_kind = {.prepare = prepare_scatter};
const exint_node_kind exint_tensor_scatter_kind = {.prepare = prepare_tensor_scatter};
const exint_node_kind exint_one_hot_kind = {.prepare = prepare_one_hot};
const exint_node_kind exint_non_zero_kind = {.prepare = prepare_non_zero};
