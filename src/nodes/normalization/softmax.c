/* Softmax and LogSoftmax. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/reduce.h"

/* float64 has no kernels, and is composed. The logarithm counts the terms that are 1 apart, as the kernels do. */
static exint_status compose(exint_call *call, bool takes_logarithm) {
    const exint_softmax_axes axes = exint_softmax_axes_of(call->node);
    exint_view *x = call->in, terms, sum, ones;
    int axis;
    EXINT_TRY(exint_axis_resolve(axes.first, x->shape.rank, &axis, call->error));
    unsigned mask = axes.to_last ? (1U << x->shape.rank) - (1U << axis) : 1U << axis;
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_MAX, x, mask, &terms));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, x, &terms, x));
    EXINT_TRY(exint_compute(call, EXINT_FN_EXP, x, NULL, &terms));
    if (!takes_logarithm) {
        EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, &terms, mask, &sum));
        return exint_compute(call, EXINT_FN_DIV, &terms, &sum, call->out);
    }
    EXINT_TRY(exint_compute(call, EXINT_FN_FLOOR, &terms, NULL, &ones));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, &terms, &ones, &terms));
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, &terms, mask, &sum));
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, &ones, mask, &ones));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_SUB, &ones, 1, &ones));
    EXINT_TRY(exint_compute(call, EXINT_FN_ADD, &sum, &ones, &sum));
    EXINT_TRY(exint_compute(call, EXINT_FN_LOG1P, &sum, NULL, &sum));
    return exint_compute(call, EXINT_FN_SUB, x, &sum, call->out);
}

static exint_status run_log_softmax(const exint_step *step, const exint_run *run) {
    const exint_matrix *m = step->params;
    exint_log_softmax(run->context, m->rows, m->columns, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status prepare_log_softmax(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_LOG_SOFTMAX, .run = run_log_softmax};
    if (call->in->form.type == EXINT_FLOAT64) return compose(call, true);
    exint_matrix m;
    EXINT_TRY(exint_softmax_rows(call, call->in, exint_softmax_axes_of(call->node), &m, call->out));
    exint_step step = {
        .class = &class, .params = &m, .in = call->in, .out = call->out, .in_count = 1, .out_count = 1, .in_place = 1};
    return exint_add_step(call, &step, sizeof m);
}

static exint_status prepare_softmax(exint_call *call) {
    if (call->in->form.type == EXINT_FLOAT64) return compose(call, false);
    return exint_add_softmax(call, call->in, exint_softmax_axes_of(call->node), call->out);
}

const exint_node_kind exint_softmax_kind = {.prepare = prepare_softmax};
const exint_node_kind exint_log_softmax_kind = {.prepare = prepare_log_softmax};
