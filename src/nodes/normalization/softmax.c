/* Softmax and LogSoftmax. */
#include "nodes/kinds.h"
#include "steps/reduce.h"

static exint_status run_log_softmax(const exint_step *step, const exint_run *run) {
    const exint_matrix *m = step->params;
    exint_log_softmax(run->context, m->rows, m->columns, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status prepare_log_softmax(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_LOG_SOFTMAX, .run = run_log_softmax};
    exint_matrix m;
    EXINT_TRY(exint_softmax_rows(call, call->in, exint_softmax_axes_of(call->node), &m, call->out));
    exint_step step = {
        .class = &class, .params = &m, .in = call->in, .out = call->out, .in_count = 1, .out_count = 1, .in_place = 1};
    return exint_add_step(call, &step, sizeof m);
}

static exint_status prepare_softmax(exint_call *call) {
    return exint_add_softmax(call, call->in, exint_softmax_axes_of(call->node), call->out);
}

const exint_node_kind exint_softmax_kind = {.prepare = prepare_softmax};
const exint_node_kind exint_log_softmax_kind = {.prepare = prepare_log_softmax};
