#include "steps/attention_parts.h"

#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/matmul.h"
#include "steps/reduce.h"

#include <string.h>

static exint_status join(exint_call *call, const exint_view *past, const exint_view *fresh, exint_view *present) {
    exint_shape shape = fresh->shape;
    int axis = shape.rank - 2;
    if (axis >= 0) shape.dims[axis] = past->shape.dims[axis];
    if (axis < 0 || !exint_shape_equal(&shape, &past->shape))
        return exint_fail(call->error, EXINT_INVALID, "a past of shape %s cannot be followed by new rows of shape %s",
                          exint_shape_text(&past->shape).text, exint_shape_text(&fresh->shape).text);
    shape.dims[axis] += fresh->shape.dims[axis];
    present->form = fresh->form;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), present));
    exint_share_output(call, present);
    exint_view before = exint_view_slice(present, axis, 0, past->shape.dims[axis], 1);
    exint_view after = exint_view_slice(present, axis, past->shape.dims[axis], fresh->shape.dims[axis], 1);
    EXINT_TRY(exint_copy_into(call, past, &before));
    return exint_copy_into(call, fresh, &after);
}

exint_status exint_join_past(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS]) {
    for (int part = 0; part < 2; part++) {
        exint_view *past = &views[EXINT_PAST_KEYS + part], *present = &views[EXINT_PRESENT_KEYS + part];
        *present = views[EXINT_KEYS + part];
        if (past->buffer) EXINT_TRY(join(call, past, &views[EXINT_KEYS + part], present));
        views[EXINT_KEYS + part] = *present;
        *past = (exint_view){0};
    }
    return EXINT_OK;
}

exint_status exint_repeat_heads(exint_call *call, const exint_widening sizes, exint_view *x) {
    const exint_shape own = x->shape;
    if (own.rank != 4)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "it repeats the heads of shape %s; exint supports 4 axes",
                          exint_shape_text(&own).text);
    exint_shape wide = {.rank = EXINT_WIDENED_AXES};
    memcpy(wide.dims, sizes, sizeof(exint_widening));
    EXINT_TRY(exint_reshape(call, x, &(exint_shape){5, {own.dims[0], own.dims[1], 1, own.dims[2], own.dims[3]}}));
    EXINT_TRY(exint_shape_broadcast(&x->shape, &wide, &wide, call->error));
    EXINT_TRY(exint_shape_check(&wide, call->error));
    *x = exint_view_broadcast(x, &wide);
    const int64_t *dims = wide.dims;
    return exint_reshape(call, x, &(exint_shape){4, {dims[0], dims[1] * dims[2], dims[3], dims[4]}});
}

/* On a copy of the call, so that the product's reason for being in float is not given for later steps too. */
static exint_status multiply_floats(const exint_call *call, const exint_view *a, const exint_view *b,
                                    exint_view *result) {
    exint_call part = *call;
    *result = (exint_view){.form = exint_plain(EXINT_FLOAT32)};
    return exint_multiply_matrices(&part, a, b, NULL, result);
}

static exint_status apply_unless_one(exint_call *call, exint_function function, float number, exint_view *x) {
    return number == 1 ? EXINT_OK : exint_compute_with(call, function, x, number, x);
}

static exint_status score(exint_call *call, const exint_view *views, const exint_scoring *s, exint_view *scores) {
    EXINT_TRY(apply_unless_one(call, EXINT_FN_MUL, s->factor, scores));
    EXINT_TRY(apply_unless_one(call, EXINT_FN_DIV, s->divisor, scores));
    if (s->softcap != 0) {
        EXINT_TRY(apply_unless_one(call, EXINT_FN_DIV, s->softcap, scores));
        EXINT_TRY(exint_compute(call, EXINT_FN_TANH, scores, NULL, scores));
        EXINT_TRY(apply_unless_one(call, EXINT_FN_MUL, s->softcap, scores));
    }
    if (views[EXINT_CONDITION].buffer) {
        exint_view fill;
        EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, s->fill, &fill));
        EXINT_TRY(exint_choose(call, &views[EXINT_CONDITION], s->fills_where ? &fill : scores,
                               s->fills_where ? scores : &fill, scores));
    }
    return views[EXINT_MASK].buffer ? exint_compute(call, EXINT_FN_ADD, scores, &views[EXINT_MASK], scores) : EXINT_OK;
}

exint_status exint_attend_in_parts(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                   const exint_attention_rules *rules) {
    exint_view queries = views[EXINT_QUERIES], keys = views[EXINT_KEYS], scores, is_number, zero;
    if (keys.shape.rank > 1)
        keys = exint_view_permute(&keys, exint_order_with_last(keys.shape.rank, keys.shape.rank - 2));
    EXINT_TRY(apply_unless_one(call, EXINT_FN_MUL, rules->query_factor, &queries));
    EXINT_TRY(apply_unless_one(call, EXINT_FN_MUL, rules->key_factor, &keys));
    EXINT_TRY(multiply_floats(call, &queries, &keys, &scores));
    EXINT_TRY(score(call, views, &rules->scoring, &scores));
    EXINT_TRY(exint_add_softmax(call, &scores, exint_softmax_axes_of(call->node), &scores));
    if (rules->scoring.zeroes_nan) {
        EXINT_TRY(exint_compute(call, EXINT_FN_EQUAL, &scores, &scores, &is_number));
        EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &zero));
        EXINT_TRY(exint_choose(call, &is_number, &scores, &zero, &scores));
    }
    return multiply_floats(call, &scores, &views[EXINT_VALUES], &views[EXINT_ATTENDED]);
}
