/* ReduceSum and its kin, and LpNormalization. */
#include "steps/reduce.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/functions.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/pooling.h"

static exint_matrix matrix_for_node(const exint_call *call, const exint_view *x, unsigned mask) {
    return exint_matrix_of(x, mask, exint_int_attribute(call->node, "keepdims", 1));
}

static exint_status read_reduced_axes(exint_call *call, unsigned *mask) {
    exint_shape list = {0};
    int rank = call->in->shape.rank;
    if (exint_given(call, 1)) EXINT_TRY(exint_read_axes(call, &call->in[1], rank, &list, mask));
    if (!list.rank) *mask = exint_int_attribute(call->node, "noop_with_empty_axes", 0) ? 0 : (1U << rank) - 1;
    return EXINT_OK;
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
    [EXINT_OP_REDUCE_L1] = {.first = EXINT_FN_ABS, .combine = EXINT_FN_ADD},
    [EXINT_OP_REDUCE_L2] = {.first = EXINT_FN_MUL, .combine = EXINT_FN_ADD, .last = EXINT_FN_SQRT},
    [EXINT_OP_REDUCE_SUM_SQUARE] = {.first = EXINT_FN_MUL, .combine = EXINT_FN_ADD},
    [EXINT_OP_REDUCE_LOG_SUM] = {.combine = EXINT_FN_ADD, .last = EXINT_FN_LOG},
};

static exint_status reduce_as(exint_call *call, exint_op op, unsigned mask, exint_view *y) {
    *y = *call->in;
    if ((recipes[op].last || op == EXINT_OP_REDUCE_LOG_SUM_EXP) && !exint_is_float(y->form.type))
        EXINT_TRY(exint_convert(call, y, exint_plain(EXINT_FLOAT64)));
    if (op == EXINT_OP_REDUCE_MEAN) return exint_mean_of_axes(call, y, mask, y);
    if (op == EXINT_OP_REDUCE_LOG_SUM_EXP) return log_sum_exp(call, y, mask, y);
    exint_function first = recipes[op].first;
    if (first) EXINT_TRY(exint_compute(call, first, y, first == EXINT_FN_MUL ? y : NULL, y));
    EXINT_TRY(exint_reduce_axes(call, recipes[op].combine, y, mask, y));
    return recipes[op].last ? exint_compute(call, recipes[op].last, y, NULL, y) : EXINT_OK;
}

static exint_status prepare_reduce(exint_call *call) {
    unsigned mask = 0;
    EXINT_TRY(read_reduced_axes(call, &mask));
    exint_matrix m = matrix_for_node(call, call->in, mask);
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
    exint_matrix m = matrix_for_node(call, x, mask);
    if (!exint_view_count(x) || !exint_per_tensor(x->form.quant))
        return exint_decline(call, "its input is empty, or not quantized with one scale");
    int64_t batch = x->shape.rank && !(mask & 1) ? x->shape.dims[0] : 1;
    *x = exint_view_permute(x, m.order);
    EXINT_TRY(exint_reshape(call, x, &(exint_shape){3, {batch, (int64_t)m.rows / batch, (int64_t)m.columns}}));
    exint_geometry geometry;
    exint_pooling pooling = {0};
    EXINT_TRY(exint_average_codes(call, x, call->out->form, &pooling));
    EXINT_TRY(exint_whole_image(call, &x->shape, &geometry));
    EXINT_TRY(exint_add_pooling(call, EXINT_STEP_AVERAGE_POOL, &geometry, pooling, x, call->out));
    return exint_reshape(call, call->out, &m.reduced);
}

const exint_node_kind exint_reduce_kind = {.prepare = prepare_reduce};
const exint_node_kind exint_reduce_mean_kind = {.prepare = prepare_reduce, .prepare_codes = prepare_mean_codes};
const exint_node_kind exint_lp_norm_kind = {.prepare = prepare_lp_norm};
