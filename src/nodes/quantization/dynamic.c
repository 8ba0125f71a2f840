/* DynamicQuantizeLinear, and QuantizeRows, which passes/fuse_row_scales.c makes. */
#include "ops/dynamic.h"

#include "nodes/kinds.h"
#include "steps/copy.h"

static exint_status run_dynamic(const exint_step *step, const exint_run *run) {
    exint_quantize_dynamically(run->context, exint_view_count(step->in), exint_view_data(step->in),
                               exint_view_data(&step->out[0]), exint_view_data(&step->out[1]),
                               exint_view_data(&step->out[2]));
    return EXINT_OK;
}

static exint_status prepare_dynamic(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_QUANTIZE_DYNAMIC, .run = run_dynamic};
    exint_view *x = call->in, *out = call->out;
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    exint_order order = exint_order_of(x);
    EXINT_TRY(exint_arrange(call, x, order));
    EXINT_TRY(exint_new_view(call, &x->shape, order, out));
    for (int i = 1; i < 3; i++) EXINT_TRY(exint_new_view(call, &(exint_shape){0}, order, &out[i]));
    exint_step step = {.class = &class, .in = x, .out = out, .in_count = 1, .out_count = 3};
    return exint_add_step(call, &step, 0);
}

static exint_status run_rows(const exint_step *step, const exint_run *run) {
    exint_quantize_rows_dynamically(run->context, step->params, exint_view_data(step->in),
                                    exint_view_data(&step->out[0]), exint_view_data(&step->out[1]));
    return EXINT_OK;
}

/* A row is the last `span` axes. The first of those goes last in memory, as a convolution wants its channels. */
static exint_status prepare_rows(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_QUANTIZE_ROWS, .run = run_rows};
    exint_view *x = call->in, *out = call->out;
    exint_shape scales = x->shape;
    int first;
    EXINT_TRY(exint_axis_resolve(-exint_int_attribute(call->node, "span", 1), scales.rank, &first, call->error));
    exint_row_coding coding = {.rows = exint_shape_span(&scales, 0, first),
                               .length = exint_shape_span(&scales, first, scales.rank),
                               .zero = (int32_t)exint_int_attribute(call->node, "zero", 0)};
    for (int axis = first; axis < scales.rank; axis++) scales.dims[axis] = 1;
    exint_order order = exint_order_with_last(scales.rank, first);
    EXINT_TRY(exint_arrange(call, x, order));
    EXINT_TRY(exint_new_view(call, &x->shape, order, &out[0]));
    EXINT_TRY(exint_new_view(call, &scales, exint_row_major(), &out[1]));
    exint_step step = {.class = &class, .params = &coding, .in = x, .out = out, .in_count = 1, .out_count = 2};
    return exint_add_step(call, &step, sizeof coding);
}

const exint_node_kind exint_quantize_rows_kind = {.prepare = prepare_rows};
const exint_node_kind exint_dynamic_quantize_kind = {.prepare = prepare_dynamic};
