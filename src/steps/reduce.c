#include "steps/reduce.h"

#include "ops/functions.h"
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

static exint_status run_reduce(const exint_step *step, const exint_run *run) {
    const exint_reduce_step *p = step->params;
    exint_reduce(run->context, &p->reduction, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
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
    static const exint_step_class class = {.operation = EXINT_STEP_REDUCE, .run = run_reduce};
    exint_view in = *x;
    exint_matrix m = exint_matrix_of(x, mask, true);
    if (!m.columns) {
        EXINT_TRY(exint_scalar_view(call, in.form.type, neutral_element(function, in.form.type), result));
        *result = exint_view_broadcast(result, &m.reduced);
        return EXINT_OK;
    }
    exint_element_form wide = exint_plain(exint_wide_type(in.form.type));
    exint_reduce_step p = {
        .function = function,
        .reduction = {.rows = m.rows,
                      .columns = m.columns,
                      .element_size = exint_type_size(wide.type),
                      .combine = exint_function_row(call->builder->options.context, function, wide.type)}};
    if (!p.reduction.combine) return exint_fail_type(call, in.form.type);
    EXINT_TRY(exint_arrange(call, &in, m.order));
    EXINT_TRY(exint_convert(call, &in, wide));
    result->form = wide;
    EXINT_TRY(exint_new_view(call, &m.reduced, exint_row_major(), result));
    exint_step step = {.class = &class, .params = &p, .in = &in, .out = result, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof p);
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
