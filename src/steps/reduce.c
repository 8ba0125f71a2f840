#include "steps/reduce.h"

#include "ops/functions.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

exint_matrix exint_matrix_of(const exint_view *x, unsigned mask, bool keeps_axes) {
    exint_matrix m = {.order = exint_row_major(), .rows = 1, .columns = 1};
    int kept = 0, joined = x->shape.rank - __builtin_popcount(mask);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool is_reduced = mask >> axis & 1;
        m.order.axes[is_reduced ? joined++ : kept++] = axis;
        *(is_reduced ? &m.columns : &m.rows) *= (size_t)x->shape.dims[axis];
        if (!is_reduced || keeps_axes) m.reduced.dims[m.reduced.rank++] = is_reduced ? 1 : x->shape.dims[axis];
    }
    return m;
}

bool exint_split_in_order(const exint_view *x, unsigned mask, exint_order order, exint_axis_split *split) {
    *split = (exint_axis_split){1, 1, 1};
    for (int i = 0, previous = -1; i < x->shape.rank; i++) {
        int axis = order.axes[i];
        size_t size = (size_t)x->shape.dims[axis];
        if (size == 1) continue;
        if (!(mask >> axis & 1)) {
            *(previous < 0 ? &split->outer : &split->inner) *= size;
            continue;
        }
        if (split->inner != 1 || axis < previous) return false;
        split->length *= size;
        previous = axis;
    }
    return exint_view_is_packed(x, order);
}

/* Leaves x where it lies if it can. A device takes only rows. `result` has a form, and becomes a new view. */
static exint_status split_at(exint_call *call, exint_view *x, unsigned mask, exint_axis_split *split,
                             exint_view *result) {
    exint_matrix m = exint_matrix_of(x, mask, true);
    exint_order order = exint_order_of(x);
    if (call->builder->options.context->backend || !exint_split_in_order(x, mask, order, split)) {
        order = m.order;
        *split = (exint_axis_split){m.rows, m.columns, 1};
    }
    EXINT_TRY(exint_arrange(call, x, order));
    return exint_new_view(call, &m.reduced, order, result);
}

static exint_status run_reduce(const exint_step *step, const exint_run *run) {
    exint_reduce(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status reduce_neighbours(exint_call *call, exint_function function, unsigned mask, exint_view *x) {
    static const exint_step_class class = {.operation = EXINT_STEP_REDUCE, .run = run_reduce};
    exint_view in = *x;
    exint_reduction r = {.function = function, .type = x->form.type};
    EXINT_TRY(split_at(call, &in, mask, &r.split, x));
    exint_step step = {.class = &class, .params = &r, .in = &in, .out = x, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof r);
}

/* What reducing nothing gives. */
static double neutral_element(exint_function function, exint_type type) {
    if (function != EXINT_FN_MIN && function != EXINT_FN_MAX) return function == EXINT_FN_MUL;
    bool is_min = function == EXINT_FN_MIN;
    if (type == EXINT_BOOL || (!is_min && (type == EXINT_UINT32 || type == EXINT_UINT64))) return is_min;
    if (exint_is_code(type) || type == EXINT_INT32)
        return is_min ? exint_type_codes(type).high : exint_type_codes(type).low;
    return is_min ? INFINITY : -INFINITY;
}

exint_status exint_reduce_axes(exint_call *call, exint_function function, const exint_view *x, unsigned mask,
                               exint_view *result) {
    const exint_context *context = call->builder->options.context;
    exint_view in = *x;
    exint_matrix m = exint_matrix_of(x, mask, true);
    if (!m.columns) {
        EXINT_TRY(exint_scalar_view(call, in.form.type, neutral_element(function, in.form.type), result));
        *result = exint_view_broadcast(result, &m.reduced);
        return EXINT_OK;
    }
    bool selects = function == EXINT_FN_MIN || function == EXINT_FN_MAX;
    exint_type type = exint_form_type(in.form);
    if (!selects || !exint_function_row(context, function, type)) type = exint_wide_type(type);
    if (!exint_function_row(context, function, type)) return exint_fail_type(call, in.form.type);
    EXINT_TRY(exint_convert(call, &in, exint_plain(type)));
    for (int axis = in.shape.rank - 1; axis >= 0; axis--) {
        unsigned run = 0;
        for (; axis >= 0 && mask >> axis & 1; axis--) run |= 1U << axis;
        if (exint_matrix_of(&in, run, true).columns > 1) EXINT_TRY(reduce_neighbours(call, function, run, &in));
    }
    *result = in;
    return EXINT_OK;
}

exint_status exint_mean_of_axes(exint_call *call, const exint_view *x, unsigned mask, exint_view *result) {
    double count = (double)exint_matrix_of(x, mask, true).columns;
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, x, mask, result));
    return exint_compute_with(call, EXINT_FN_DIV, result, count, result);
}

static exint_status run_search(const exint_step *step, const exint_run *run) {
    exint_find_extremes(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

exint_status exint_find_along_axes(exint_call *call, exint_preference preference, const exint_view *x, unsigned mask,
                                   exint_view *result) {
    static const exint_step_class class = {.operation = EXINT_STEP_ARG_EXTREME, .run = run_search};
    exint_view in = *x;
    if (in.form.type == EXINT_UINT64) return exint_fail_type(call, in.form.type);
    if (exint_type_size(in.form.type) <= 2) { /* float32 holds these exactly, and has kernels */
        in.form = exint_plain(in.form.type);
        EXINT_TRY(exint_convert(call, &in, exint_plain(EXINT_FLOAT32)));
    }
    exint_search s = {.type = in.form.type, .preference = preference};
    result->form = exint_plain(EXINT_INT64);
    EXINT_TRY(split_at(call, &in, mask, &s.split, result));
    exint_step step = {.class = &class, .params = &s, .in = &in, .out = result, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof s);
}

exint_status exint_softmax_rows(exint_call *call, exint_view *x, exint_softmax_axes axes, exint_matrix *rows,
                                exint_view *result) {
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    int axis, rank = x->shape.rank;
    EXINT_TRY(exint_axis_resolve(axes.first, rank, &axis, call->error));
    *rows = exint_matrix_of(x, axes.to_last ? (1U << rank) - (1U << axis) : 1U << axis, true);
    EXINT_TRY(exint_arrange(call, x, rows->order));
    result->form = x->form;
    return exint_new_view(call, &x->shape, rows->order, result);
}

static exint_status run_softmax(const exint_step *step, const exint_run *run) {
    const exint_matrix *m = step->params;
    exint_softmax(run->context, m->rows, m->columns, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

exint_status exint_add_softmax(exint_call *call, const exint_view *x, exint_softmax_axes axes, exint_view *result) {
    static const exint_step_class class = {.operation = EXINT_STEP_SOFTMAX, .run = run_softmax};
    exint_view in = *x;
    exint_matrix m;
    EXINT_TRY(exint_softmax_rows(call, &in, axes, &m, result));
    exint_step step = {
        .class = &class, .params = &m, .in = &in, .out = result, .in_count = 1, .out_count = 1, .in_place = 1};
    return exint_add_step(call, &step, sizeof m);
}
