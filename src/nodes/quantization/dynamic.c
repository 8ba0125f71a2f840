/* DynamicQuantizeLinear. */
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

const exint_node_kind exint_dynamic_quantize_kind = {.prepare = prepare_dynamic};
