/* Operators whose result depends on an element's place along an axis: CumSum and its kin, and Trilu. */
#include "ops/scan.h"

#include "nodes/kinds.h"
#include "ops/functions.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

static exint_status run_scan(const exint_step *step, const exint_run *run) {
    exint_cumulate(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

/* `function` is ADD, MUL or, if the node is never exclusive, any other of two inputs. */
static exint_status cumulate(exint_call *call, exint_function function, int64_t given_axis) {
    static const exint_step_class class = {.operation = EXINT_STEP_CUMULATE, .run = run_scan};
    exint_view *x = call->in, *y = call->out, neutral;
    int axis, rank = x->shape.rank;
    EXINT_TRY(exint_axis_resolve(given_axis, rank, &axis, call->error));
    y->form = exint_plain(exint_wide_type(x->form.type));
    EXINT_TRY(exint_convert(call, x, y->form));
    EXINT_TRY(exint_arrange(call, x, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &x->shape, exint_row_major(), y));
    exint_scan s = {.outer = exint_shape_span(&x->shape, 0, axis),
                    .length = (size_t)x->shape.dims[axis],
                    .inner = exint_shape_span(&x->shape, axis + 1, rank),
                    .element_size = exint_type_size(y->form.type),
                    .exclusive = exint_int_attribute(call->node, "exclusive", 0),
                    .reverse = exint_int_attribute(call->node, "reverse", 0),
                    .add = exint_joiner_for(call->builder->options.context, function, y->form.type)};
    EXINT_TRY(exint_scalar_view(call, y->form.type, function == EXINT_FN_MUL, &neutral));
    memcpy(s.neutral, exint_view_data(&neutral), s.element_size);
    exint_step step = {.class = &class, .params = &s, .in = x, .out = y, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof s);
}

static exint_status prepare_cumulative(exint_call *call) {
    const int64_t *axis;
    EXINT_TRY(exint_make_scalar(call, &call->in[1], "axis"));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&axis));
    return cumulate(call, call->node->op == EXINT_OP_CUM_PROD ? EXINT_FN_MUL : EXINT_FN_ADD, *axis);
}

/* In float64, or terms far below the sum so far would all be lost. */
static exint_status prepare_log_cum_sum_exp(exint_call *call) {
    EXINT_TRY(exint_convert(call, call->in, exint_plain(EXINT_FLOAT64)));
    return cumulate(call, EXINT_FN_LOG_ADD_EXP, exint_int_attribute(call->node, "axis", 0));
}

/* The mask has one element for each diagonal, and strides that spread it over the matrix. */
static exint_status prepare_trilu(exint_call *call) {
    exint_view x = *call->in, k, mask, zero;
    int rank = x.shape.rank;
    if (rank < 2)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected two axes or more",
                          exint_shape_text(&x.shape).text);
    EXINT_TRY(exint_scalar_view(call, EXINT_INT64, 0, &k));
    if (exint_given(call, 1)) k = call->in[1];
    EXINT_TRY(exint_make_scalar(call, &k, "k"));
    *call->out = x;
    if (!exint_view_count(&x)) return EXINT_OK;

    int64_t rows = x.shape.dims[rank - 2], columns = x.shape.dims[rank - 1];
    EXINT_TRY(exint_counting_view(call, -rows, rows + columns, &mask));
    bool is_upper = exint_int_attribute(call->node, "upper", 1);
    EXINT_TRY(exint_compute(call, is_upper ? EXINT_FN_GREATER_OR_EQUAL : EXINT_FN_LESS_OR_EQUAL, &mask, &k, &mask));
    mask = (exint_view){.form = mask.form,
                        .shape = {2, {rows, columns}},
                        .strides = {-1, 1},
                        .buffer = mask.buffer,
                        .offset = mask.offset + rows};
    EXINT_TRY(exint_scalar_view(call, x.form.type, 0, &zero));
    return exint_choose(call, &mask, &x, &zero, call->out);
}

const exint_node_kind exint_cum_sum_kind = {.prepare = prepare_cumulative};
const exint_node_kind exint_log_cum_sum_exp_kind = {.prepare = prepare_log_cum_sum_exp};
const exint_node_kind exint_trilu_kind = {.prepare = prepare_trilu};
