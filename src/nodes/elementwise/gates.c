/* Activations that are composed of others: GeGLU, SwiGLU and Shrink. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"

static exint_status prepare_geglu(exint_call *call) {
    EXINT_TRY(exint_prepare_part(call, &exint_gelu_kind, call->in, 1, call->out));
    return exint_compute(call, EXINT_FN_MUL, call->out, &call->in[1], call->out);
}

static exint_status prepare_swiglu(exint_call *call) {
    exint_view *gate = call->in, *y = call->out;
    EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, gate, exint_float_attribute(call->node, "alpha", 1), y));
    EXINT_TRY(exint_compute(call, EXINT_FN_SIGMOID, y, NULL, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, gate, y, y));
    return exint_compute(call, EXINT_FN_MUL, y, &call->in[1], y);
}

/* Where `comparison` holds between x and the limit, y becomes x + shift. */
static exint_status shift_beyond(exint_call *call, exint_function comparison, double limit, double shift) {
    exint_view is_beyond, shifted;
    EXINT_TRY(exint_compute_with(call, comparison, call->in, limit, &is_beyond));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_ADD, call->in, shift, &shifted));
    return exint_choose(call, &is_beyond, &shifted, call->out, call->out);
}

static exint_status prepare_shrink(exint_call *call) {
    double bias = exint_float_attribute(call->node, "bias", 0),
           limit = exint_float_attribute(call->node, "lambd", 0.5F);
    if (!exint_is_float(call->in->form.type)) EXINT_TRY(exint_convert(call, call->in, exint_plain(EXINT_FLOAT64)));
    EXINT_TRY(exint_scalar_view(call, call->in->form.type, 0, call->out));
    EXINT_TRY(shift_beyond(call, EXINT_FN_GREATER, limit, -bias));
    return shift_beyond(call, EXINT_FN_LESS, -limit, bias);
}

const exint_node_kind exint_geglu_kind = {.prepare = prepare_geglu};
const exint_node_kind exint_swiglu_kind = {.prepare = prepare_swiglu};
const exint_node_kind exint_shrink_kind = {.prepare = prepare_shrink};
