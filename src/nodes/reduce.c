/* Operators along whole axes: reductions, ArgMax and ArgMin, and Softmax. */
#include "ops/reduce.h"

#include "nodes/kinds.h"
#include "nodes/pooling.h"
#include "ops/functions.h"

exint_matrix exint_matrix_of(const exint_call *call, const exint_view *x, unsigned mask) {
    exint_matrix m = {exint_row_major(), 1, 1, {0}};
    bool keeps = exint_int_attribute(call->node, "keepdims", 1);
    int kept = 0, joined = x->shape.rank - __builtin_popcount(mask);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool is_reduced = mask >> axis & 1;
        m.order.axes[is_reduced ? joined++ : kept++] = axis;
        *(is_reduced ? &m.columns : &m.rows) *= (size_t)x->shape.dims[axis];
        if (!is_reduced || keeps) m.reduced.dims[m.reduced.rank++] = is_reduced ? 1 : x->shape.dims[axis];
    }
    return m;
}

static exint_status read_reduced_axes(exint_call *call, unsigned *mask) {
    exint_shape list = {0};
    int rank = call->in->shape.rank;
    if (exint_given(call, 1)) EXINT_TRY(exint_read_axes(call, &call->in[1], rank, &list, mask));
    if (!list.rank) *mask = exint_int_attribute(call->node, "noop_with_empty_axes", 0) ? 0 : (1U << rank) - 1;
    return EXINT_OK;
}

static exint_status run_reduce(const exint_step *step, const exint_run *run) {
    exint_reduce(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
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
    static const exint_step_class class = {.run = run_reduce};
    exint_view in = *x;
    exint_matrix m = exint_matrix_of(call, x, mask);
    exint_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (mask >> axis & 1) shape.dims[axis] = 1;
    if (!m.columns) {
        EXINT_TRY(exint_scalar_view(call, in.form.type, neutral_element(function, in.form.type), result));
        *result = exint_view_broadcast(result, &shape);
        return EXINT_OK;
    }
    exint_form wide = exint_plain(exint_wide_type(in.form.type));
    exint_reduction reduction = {m.rows, m.columns, exint_type_size(wide.type),
                                 exint_function_row(call->builder->options.context, function, wide.type)};
    if (!reduction.combine) return exint_fail_type(call, in.form.type);
    EXINT_TRY(exint_arrange(call, &in, m.order));
    EXINT_TRY(exint_convert(call, &in, wide));
    result->form = wide;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), result));
    return exint_add_step(call, &(exint_step){&class, &reduction, &in, result, 1, .out_count = 1}, sizeof reduction);
}

static exint_status mean_of_axes(exint_call *call, const exint_view *x, unsigned mask, exint_view *result) {
    size_t columns = exint_matrix_of(call, x, mask).columns;
    exint_view count;
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, x, mask, result));
    EXINT_TRY(exint_scalar_view(call, result->form.type, (double)columns, &count));
    return exint_compute(call, EXINT_FN_DIV, result, &count, result);
}

/* The largest term is taken out first, unless it is infinite. */
static exint_status log_sum_exp(exint_call *call, exint_view *x, unsigned mask, exint_view *y) {
    exint_view most, size, infinity, zero;
    EXINT_TRY(exint_scalar_view(call, x->form.type, INFINITY, &infinity));
    EXINT_TRY(exint_scalar_view(call, x->form.type, 0, &zero));
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_MAX, x, mask, &most));
    EXINT_TRY(exint_compute(call, EXINT_FN_ABS, &most, NULL, &size));
    EXINT_TRY(exint_compute(call, EXINT_FN_LESS, &size, &infinity, &size));
    EXINT_TRY(exint_choose(call, &size, &most, &zero, &most));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, x, &most, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_EXP, y, NULL, y));
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, y, mask, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_LOG, y, NULL, y));
    return exint_compute(call, EXINT_FN_ADD, y, &most, y);
}

/* What a reduction does to each element first (MUL squares it), between elements, and to the result. */
static const struct {
    exint_function first, combine, last;
} recipes[EXINT_OP_COUNT] = {
    [EXINT_OP_REDUCE_SUM] = {.combine = EXINT_FN_ADD},
    [EXINT_OP_REDUCE_PROD] = {.combine = EXINT_FN_MUL},
    [EXINT_OP_REDUCE_MAX] = {.combine = EXINT_FN_MAX},
    [EXINT_OP_REDUCE_MIN] = {.combine = EXINT_FN_MIN},
    [EXINT_OP_REDUCE_L1] = {EXINT_FN_ABS, EXINT_FN_ADD, EXINT_FN_NONE},
    [EXINT_OP_REDUCE_L2] = {EXINT_FN_MUL, EXINT_FN_ADD, EXINT_FN_SQRT},
    [EXINT_OP_REDUCE_SUM_SQUARE] = {EXINT_FN_MUL, EXINT_FN_ADD, EXINT_FN_NONE},
    [EXINT_OP_REDUCE_LOG_SUM] = {EXINT_FN_NONE, EXINT_FN_ADD, EXINT_FN_LOG},
};

static exint_status reduce_as(exint_call *call, exint_op op, unsigned mask, exint_view *y) {
    *y = *call->in;
    if ((recipes[op].last || op == EXINT_OP_REDUCE_LOG_SUM_EXP) && !exint_is_float(y->form.type))
        EXINT_TRY(exint_convert(call, y, exint_plain(EXINT_FLOAT64)));
    if (op == EXINT_OP_REDUCE_MEAN) return mean_of_axes(call, y, mask, y);
    if (op == EXINT_OP_REDUCE_LOG_SUM_EXP) return log_sum_exp(call, y, mask, y);
    exint_function first = recipes[op].first;
    if (first) EXINT_TRY(exint_compute(call, first, y, first == EXINT_FN_MUL ? y : NULL, y));
    EXINT_TRY(exint_reduce_axes(call, recipes[op].combine, y, mask, y));
    return recipes[op].last ? exint_compute(call, recipes[op].last, y, NULL, y) : EXINT_OK;
}

static exint_status prepare_reduce(exint_call *call) {
    unsigned mask = 0;
    EXINT_TRY(read_reduced_axes(call, &mask));
    exint_matrix m = exint_matrix_of(call, call->in, mask);
    EXINT_TRY(reduce_as(call, call->node->op, mask, call->out));
    return exint_reshape(call, call->out, &m.reduced);
}

/* Where the norm is 0, so is the result. */
static exint_status prepare_lp_norm(exint_call *call) {
    int64_t p = exint_int_attribute(call->node, "p", 2);
    int axis;
    exint_view norm, zero, is_zero;
    if (p != 1 && p != 2)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint implements it only for a p of 1 or 2");
    EXINT_TRY(
        exint_axis_resolve(exint_int_attribute(call->node, "axis", -1), call->in->shape.rank, &axis, call->error));
    EXINT_TRY(reduce_as(call, p == 1 ? EXINT_OP_REDUCE_L1 : EXINT_OP_REDUCE_L2, 1U << axis, &norm));
    EXINT_TRY(exint_scalar_view(call, norm.form.type, 0, &zero));
    EXINT_TRY(exint_compute(call, EXINT_FN_EQUAL, &norm, &zero, &is_zero));
    EXINT_TRY(exint_compute(call, EXINT_FN_DIV, call->in, &norm, call->out));
    return exint_choose(call, &is_zero, &zero, call->out, call->out);
}

/* As global pooling: the first axis that stays is the batch, and the others that stay are the channels. */
static exint_status prepare_mean_codes(exint_call *call) {
    exint_view *x = call->in;
    unsigned mask = 0;
    EXINT_TRY(read_reduced_axes(call, &mask));
    exint_matrix m = exint_matrix_of(call, x, mask);
    if (!exint_view_count(x) || !exint_per_tensor(x->form.quant))
        return exint_decline(call, "its input is empty, or not quantized with one scale");
    int64_t batch = x->shape.rank && !(mask & 1) ? x->shape.dims[0] : 1;
    *x = exint_view_permute(x, m.order);
    EXINT_TRY(exint_reshape(call, x, &(exint_shape){3, {batch, (int64_t)m.rows / batch, (int64_t)m.columns}}));
    EXINT_TRY(exint_prepare_global_average(call));
    return exint_reshape(call, call->out, &m.reduced);
}

typedef struct {
    size_t rows, columns;
    bool is_max, prefers_last;
} search;

/* Positive if a is the greater. */
static int compare(exint_type type, const void *data, ptrdiff_t a, ptrdiff_t b) {
    if (type == EXINT_INT64)
        return (((const int64_t *)data)[a] > ((const int64_t *)data)[b]) -
               (((const int64_t *)data)[a] < ((const int64_t *)data)[b]);
    double x = exint_number_at(type, data, a), y = exint_number_at(type, data, b);
    return (x > y) - (x < y);
}

/* As in NumPy, a NaN wins. */
static exint_status run_search(const exint_step *step, const exint_run *run) {
    (void)run;
    const search *s = step->params;
    const void *data = exint_view_data(step->in);
    exint_type type = step->in->form.type;
    for (size_t r = 0; r < s->rows; r++) {
        ptrdiff_t first = (ptrdiff_t)(r * s->columns), best = -1;
        for (size_t c = 0; c < s->columns; c++) {
            ptrdiff_t at = first + (ptrdiff_t)(s->prefers_last ? s->columns - 1 - c : c);
            bool is_nan = isnan(exint_number_at(type, data, at));
            if (best < 0 || is_nan || compare(type, data, at, best) == (s->is_max ? 1 : -1)) best = at;
            if (is_nan) break;
        }
        ((int64_t *)exint_view_data(step->out))[r] = best - first;
    }
    return EXINT_OK;
}

static exint_status prepare_search(exint_call *call) {
    static const exint_step_class class = {.run = run_search};
    exint_view *x = call->in, *y = call->out;
    if (x->form.quant && !exint_is_simple(x->form)) return exint_decline(call, "its input has more than one scale");
    if (x->form.type == EXINT_UINT64) return exint_fail_type(call, x->form.type);
    int axis;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), x->shape.rank, &axis, call->error));
    exint_matrix m = exint_matrix_of(call, x, 1U << axis);
    if (!m.columns) return exint_fail(call->error, EXINT_INVALID, "axis %d is empty", axis);
    search s = {m.rows, m.columns, call->node->op == EXINT_OP_ARG_MAX,
                exint_int_attribute(call->node, "select_last_index", 0)};
    EXINT_TRY(exint_arrange(call, x, m.order));
    EXINT_TRY(exint_new_view(call, &m.reduced, exint_row_major(), y));
    return exint_add_step(call, &(exint_step){&class, &s, x, y, 1, .out_count = 1}, sizeof s);
}

static exint_status run_softmax(const exint_step *step, const exint_run *run) {
    const exint_matrix *m = step->params;
    exint_softmax(run->context, m->rows, m->columns, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

exint_status exint_softmax_rows(exint_call *call, size_t *rows, size_t *columns) {
    exint_view *x = call->in, *y = call->out;
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    bool flattens = exint_int_attribute(call->node, "flatten", 0);
    int axis, rank = x->shape.rank;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", flattens ? 1 : -1), rank, &axis, call->error));
    exint_matrix m = exint_matrix_of(call, x, flattens ? (1U << rank) - (1U << axis) : 1U << axis);
    EXINT_TRY(exint_arrange(call, x, m.order));
    *rows = m.rows, *columns = m.columns;
    return exint_new_view(call, &x->shape, m.order, y);
}

static exint_status prepare_softmax(exint_call *call) {
    static const exint_step_class class = {.run = run_softmax};
    exint_matrix m = {0};
    EXINT_TRY(exint_softmax_rows(call, &m.rows, &m.columns));
    return exint_add_step(call, &(exint_step){&class, &m, call->in, call->out, 1, 1, .in_place = 1}, sizeof m);
}

const exint_node_kind exint_reduce_kind = {.prepare = prepare_reduce};
const exint_node_kind exint_reduce_mean_kind = {prepare_reduce, prepare_mean_codes, false};
const exint_node_kind exint_lp_norm_kind = {.prepare = prepare_lp_norm};
const exint_node_kind exint_arg_reduce_kind = {prepare_search, prepare_search, true};
const exint_node_kind exint_softmax_kind = {.prepare = prepare_softmax};
