/* ArgMax, ArgMin, TopK and NonMaxSuppression. */
#include "ops/ranking.h"

#include "nodes/kinds.h"
#include "ops/functions.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"

#include <inttypes.h>

static exint_status prepare_search(exint_call *call) {
    exint_view *x = call->in, *y = call->out;
    if (x->form.quant && !exint_is_simple(x->form)) return exint_decline(call, "its input has more than one scale");
    int axis;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), x->shape.rank, &axis, call->error));
    exint_matrix m = exint_matrix_of(x, 1U << axis, exint_int_attribute(call->node, "keepdims", 1));
    if (!m.columns) return exint_fail(call->error, EXINT_INVALID, "axis %d is empty", axis);
    exint_preference preference = {.smallest = call->node->op == EXINT_OP_ARG_MIN,
                                   .prefers_last = exint_int_attribute(call->node, "select_last_index", 0)};
    EXINT_TRY(exint_find_along_axes(call, preference, x, 1U << axis, y));
    return exint_reshape(call, y, &m.reduced);
}

static exint_status run_top_k(const exint_step *step, const exint_run *run) {
    exint_top_k(run->context, step->params, exint_view_data(step->in), exint_view_data(&step->out[0]),
                exint_view_data(&step->out[1]), run->scratch);
    return EXINT_OK;
}

static exint_status prepare_top_k(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_TOP_K, .run = run_top_k};
    exint_view *x = call->in;
    exint_shape shape = x->shape;
    const int64_t *k;
    int axis;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", -1), shape.rank, &axis, call->error));
    EXINT_TRY(exint_make_scalar(call, &call->in[1], "k"));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&k));
    if (*k < 0 || *k > shape.dims[axis])
        return exint_fail(call->error, EXINT_INVALID, "k is %" PRId64 "; expected 0 to %" PRId64, *k, shape.dims[axis]);
    exint_matrix m = exint_matrix_of(x, 1U << axis, true);
    exint_selection s = {.rows = m.rows,
                         .columns = m.columns,
                         .k = (size_t)*k,
                         .type = exint_wide_type(x->form.type),
                         .smallest = !exint_int_attribute(call->node, "largest", 1)};
    shape.dims[axis] = *k;
    call->out->form = exint_plain(s.type);
    EXINT_TRY(exint_arrange(call, x, m.order));
    EXINT_TRY(exint_convert(call, x, call->out->form));
    for (int i = 0; i < 2; i++) EXINT_TRY(exint_new_view(call, &shape, m.order, &call->out[i]));
    exint_step step = {.class = &class,
                       .params = &s,
                       .in = x,
                       .out = call->out,
                       .in_count = 1,
                       .out_count = 2,
                       .scratch_bytes = exint_top_k_scratch_bytes(call->builder->options.context, &s)};
    return exint_add_step(call, &step, sizeof s);
}

static exint_status read_limits(exint_call *call, exint_suppression *s) {
    static const char *const names[] = {"max_output_boxes_per_class", "iou_threshold", "score_threshold"};
    double limits[3] = {0};
    for (size_t i = 0; i < 3; i++) {
        const double *given;
        if (!exint_given(call, i + 2)) continue;
        EXINT_TRY(exint_make_scalar(call, &call->in[i + 2], names[i]));
        EXINT_TRY(exint_read_array(call, &call->in[i + 2], EXINT_FLOAT64, (void *)&given));
        limits[i] = *given;
    }
    int64_t centred = exint_int_attribute(call->node, "center_point_box", 0);
    if (!(limits[1] >= 0 && limits[1] <= 1) || (centred != 0 && centred != 1))
        return exint_fail(call->error, EXINT_INVALID, "iou_threshold and center_point_box must be from 0 to 1");
    s->most = (size_t)fmax(0, fmin(limits[0], (double)s->count));
    s->overlap = (float)limits[1], s->least_score = (float)limits[2];
    s->has_least_score = exint_given(call, 4), s->is_centred = centred;
    return EXINT_OK;
}

static exint_status prepare_suppression(exint_call *call) {
    const exint_shape shape = call->in[1].shape;
    if (shape.rank != 3 || !exint_shape_equal(&call->in->shape, &(exint_shape){3, {shape.dims[0], shape.dims[2], 4}}))
        return exint_fail(call->error, EXINT_INVALID, "boxes of shape %s do not fit scores of shape %s",
                          exint_shape_text(&call->in->shape).text, exint_shape_text(&shape).text);
    const exint_context *context = call->builder->options.context;
    exint_suppression s = {
        .images = (size_t)shape.dims[0], .classes = (size_t)shape.dims[1], .count = (size_t)shape.dims[2]};
    const float *boxes, *scores;
    void *scratch;
    EXINT_TRY(read_limits(call, &s));
    EXINT_TRY(exint_read_array(call, &call->in[0], EXINT_FLOAT32, (void *)&boxes));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_FLOAT32, (void *)&scores));
    EXINT_TRY(exint_take(call, 1, exint_suppression_scratch_bytes(context, &s), (void *)&scratch));
    exint_shape most = {2, {shape.dims[0] * shape.dims[1] * (int64_t)s.most, 3}};
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &most, NULL, call->out));
    int64_t found = (int64_t)exint_suppress(context, &s, boxes, scores, exint_view_data(call->out), scratch);
    *call->out = exint_view_slice(call->out, 0, 0, found, 1);
    return EXINT_OK;
}

const exint_node_kind exint_arg_reduce_kind = {
    .prepare = prepare_search, .prepare_codes = prepare_search, .takes_stored_forms = true};
const exint_node_kind exint_top_k_kind = {.prepare = prepare_top_k};
const exint_node_kind exint_suppression_kind = {.prepare = prepare_suppression};
