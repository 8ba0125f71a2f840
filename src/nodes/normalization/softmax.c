/* Softmax and LogSoftmax. */
#include "nodes/kinds.h"
#include "numerics/pow.h"
#include "ops/functions.h"
#include "ops/ranges.h"
#include "steps/reduce.h"

typedef struct {
    size_t rows, columns;
    exint_row_fn *exp;
} log_softmax;

/* The largest term, 1, stays out of the sum, so that the logarithm of a probability near 1 keeps its digits. */
static void log_softmax_rows(const void *job, size_t first, size_t count) {
    const exint_step *step = job;
    const log_softmax *p = step->params;
    for (size_t r = first; r < first + count; r++) {
        const float *x = (const float *)exint_view_data(step->in) + r * p->columns;
        float *y = (float *)exint_view_data(step->out) + r * p->columns;
        size_t best = 0;
        float most = x[0];
        for (size_t i = 1; i < p->columns; i++)
            if (x[i] > most) most = x[i], best = i;
        for (size_t i = 0; i < p->columns; i++) y[i] = x[i] - most;
        p->exp(p->columns, y, (const void *[]){y}, &(exint_coefficients){0});
        y[best] -= 1;
        double rest = 0;
        for (size_t i = 0; i < p->columns; i++) rest += y[i];
        float logarithm = (float)(rest < 0x1p-26 ? rest : exint_log_wide(1 + rest));
        for (size_t i = 0; i < p->columns; i++) y[i] = x[i] - most - logarithm;
    }
}

static exint_status run_log_softmax(const exint_step *step, const exint_run *run) {
    enum { PASSES = 8 };
    const log_softmax *p = step->params;
    exint_for_ranges(run->context, log_softmax_rows, step, p->rows, PASSES * p->columns * sizeof(float));
    return EXINT_OK;
}

static exint_status prepare_log_softmax(exint_call *call) {
    static const exint_step_class class = {.run = run_log_softmax};
    log_softmax p = {.exp = exint_function_row(call->builder->options.context, EXINT_FN_EXP, EXINT_FLOAT32)};
    exint_matrix m;
    EXINT_TRY(exint_softmax_rows(call, call->in, exint_softmax_axes_of(call->node), &m, call->out));
    p.rows = m.rows, p.columns = m.columns;
    exint_step step = {.class = &class, .params = &p, .in = call->in, .out = call->out, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof p);
}

static exint_status prepare_softmax(exint_call *call) {
    return exint_add_softmax(call, call->in, exint_softmax_axes_of(call->node), call->out);
}

const exint_node_kind exint_softmax_kind = {.prepare = prepare_softmax};
const exint_node_kind exint_log_softmax_kind = {.prepare = prepare_log_softmax};
