#include "steps/attention.h"

#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/matmul.h"
#include "steps/reduce.h"

#include <string.h>

static exint_status run_attention(const exint_step *step, const exint_run *run) {
    void *data[EXINT_ATTENTION_OPERANDS] = {[EXINT_ATTENDED] = exint_view_data(step->out)};
    for (size_t slot = 0; slot < EXINT_ATTENDED; slot++) data[slot] = exint_slot_data(step, slot);
    exint_attend(run->context, step->params, data, run->scratch);
    return EXINT_OK;
}

static int64_t size_from_end(const exint_view *view, int place) { return view->shape.dims[view->shape.rank - place]; }

static exint_shape with_matrix(exint_shape shape, int64_t rows, int64_t columns) {
    shape.dims[shape.rank - 2] = rows;
    shape.dims[shape.rank - 1] = columns;
    return shape;
}

/* Whether these are stacks of matrices that fit each other, with a Softmax along the keys. Gives the scores' shape. */
static bool is_regular(const exint_call *call, const exint_view *in, exint_shape *scores) {
    const exint_view *q = &in[EXINT_QUERIES], *k = &in[EXINT_KEYS], *v = &in[EXINT_VALUES];
    for (int i = 0; i <= EXINT_VALUES; i++)
        if (in[i].shape.rank < 2 || !exint_view_count(&in[i])) return false;
    int64_t rows = size_from_end(q, 2), keys = size_from_end(k, 1);
    if (size_from_end(q, 1) != size_from_end(k, 2) || size_from_end(v, 2) != keys) return false;
    *scores = with_matrix(q->shape, rows, keys);
    exint_shape others[] = {with_matrix(k->shape, 1, 1), in[EXINT_MASK].shape, in[EXINT_CONDITION].shape};
    for (int i = 0; i < 3; i++)
        if (exint_shape_broadcast(scores, &others[i], scores, NULL) != EXINT_OK) return false;
    int64_t axis = exint_softmax_axes_of(call->node).first;
    if (axis != -1 && axis != scores->rank - 1) return false;
    exint_shape stack = with_matrix(v->shape, 1, 1);
    return exint_shape_broadcast(scores, &stack, scores, NULL) == EXINT_OK &&
           exint_shape_check(scores, NULL) == EXINT_OK && exint_shape_count(scores) &&
           scores->dims[scores->rank - 2] == rows && scores->dims[scores->rank - 1] == keys;
}

/* Broadcasts to that shape, with a dense last axis; or for keys, either of the last two. */
static exint_status make_stack(exint_call *call, int operand, const exint_shape *shape, exint_view *view) {
    int last = shape->rank - 1;
    exint_view whole = exint_view_broadcast(view, shape);
    if (whole.strides[last] != 1 && shape->dims[last] > 1 && (operand != EXINT_KEYS || whole.strides[last - 1] != 1)) {
        exint_shape own = view->shape.rank ? view->shape : (exint_shape){.rank = 1};
        own.dims[own.rank - 1] = shape->dims[last];
        *view = exint_view_broadcast(view, &own);
        EXINT_TRY(exint_arrange(call, view, exint_row_major()));
    }
    *view = exint_view_broadcast(view, shape);
    return EXINT_OK;
}

static exint_status add_fused(exint_call *call, exint_view *in, const exint_shape *scores, exint_scoring scoring,
                              exint_view *result) {
    static const exint_step_class class = {.operation = EXINT_STEP_ATTENTION, .run = run_attention};
    int last = scores->rank - 1;
    int64_t rows = scores->dims[last - 1], keys = scores->dims[last];
    int64_t depth = size_from_end(&in[EXINT_QUERIES], 1), width = size_from_end(&in[EXINT_VALUES], 1);
    exint_attention attention = {.batch_rank = last - 1,
                                 .rows = (size_t)rows,
                                 .depth = (size_t)depth,
                                 .keys = (size_t)keys,
                                 .width = (size_t)width,
                                 .scoring = scoring};
    for (int axis = 0; axis < last - 1; axis++) attention.batch[axis] = (size_t)scores->dims[axis];

    const exint_shape shapes[] = {with_matrix(*scores, rows, depth),
                                  with_matrix(*scores, depth, keys),
                                  with_matrix(*scores, keys, width),
                                  *scores,
                                  *scores,
                                  with_matrix(*scores, rows, width)};
    for (int i = 0; i < EXINT_ATTENDED; i++) {
        if (!in[i].buffer) continue;
        EXINT_TRY(make_stack(call, i, &shapes[i], &in[i]));
        memcpy(attention.strides[i], in[i].strides, sizeof in[i].strides);
    }
    /* Heads lie side by side in each row, as they mostly do next, so that joining them moves nothing. */
    exint_order order = exint_row_major();
    if (last >= 3) order.axes[last - 2] = last - 1, order.axes[last - 1] = last - 2;
    result->form = exint_plain(EXINT_FLOAT32);
    EXINT_TRY(exint_new_view(call, &shapes[EXINT_ATTENDED], order, result));
    memcpy(attention.strides[EXINT_ATTENDED], result->strides, sizeof result->strides);
    exint_step step = {.class = &class,
                       .params = &attention,
                       .in = in,
                       .out = result,
                       .in_count = EXINT_ATTENDED,
                       .out_count = 1,
                       .algorithm = "fused",
                       .is_product = true};
    step.scratch_bytes = exint_attention_scratch_bytes(call->builder->options.context, &attention);
    step.multiply_adds = (uint64_t)exint_shape_count(scores) * (uint64_t)(depth + width);
    if (!call->why_float) call->why_float = "its inputs are not quantized";
    return exint_add_step(call, &step, sizeof attention);
}

/* On a copy of the call, so that the product's reason for being in float is not given for later steps too. */
static exint_status multiply_floats(const exint_call *call, const exint_view *a, const exint_view *b,
                                    exint_view *result) {
    exint_call part = *call;
    *result = (exint_view){.form = exint_plain(EXINT_FLOAT32)};
    return exint_multiply_matrices(&part, a, b, NULL, result);
}

/* The separate operators take any shapes, or say what is wrong with them. */
static exint_status add_separately(exint_call *call, exint_view *in, exint_scoring scoring, exint_view *result) {
    exint_view scores, fill;
    EXINT_TRY(multiply_floats(call, &in[EXINT_QUERIES], &in[EXINT_KEYS], &scores));
    if (scoring.factor != 1) EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, &scores, scoring.factor, &scores));
    if (scoring.divisor != 1) EXINT_TRY(exint_compute_with(call, EXINT_FN_DIV, &scores, scoring.divisor, &scores));
    if (in[EXINT_CONDITION].buffer) {
        EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, scoring.fill, &fill));
        EXINT_TRY(exint_choose(call, &in[EXINT_CONDITION], scoring.fills_where ? &fill : &scores,
                               scoring.fills_where ? &scores : &fill, &scores));
    }
    if (in[EXINT_MASK].buffer) EXINT_TRY(exint_compute(call, EXINT_FN_ADD, &scores, &in[EXINT_MASK], &scores));
    EXINT_TRY(exint_add_softmax(call, &scores, exint_softmax_axes_of(call->node), &scores));
    return multiply_floats(call, &scores, &in[EXINT_VALUES], result);
}

exint_status exint_add_attention(exint_call *call, exint_view in[EXINT_ATTENDED], exint_scoring scoring,
                                 exint_view *result) {
    exint_shape scores;
    return is_regular(call, in, &scores) ? add_fused(call, in, &scores, scoring, result)
                                         : add_separately(call, in, scoring, result);
}
