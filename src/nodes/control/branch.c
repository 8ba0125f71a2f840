/* If, whose branches lie flat in the graph; onnx/branches.c describes the form. */
#include "nodes/kinds.h"
#include "steps/convert.h"

static exint_status read_condition(exint_call *call, exint_view *view, bool *holds) {
    const uint8_t *condition;
    EXINT_TRY(exint_make_scalar(call, view, "the condition"));
    EXINT_TRY(exint_read_array(call, view, EXINT_BOOL, (void *)&condition));
    *holds = *condition;
    return EXINT_OK;
}

static exint_status leave_untaken(exint_call *call, exint_view *view) {
    EXINT_TRY(exint_scalar_view(call, EXINT_BOOL, 0, view));
    view->form = exint_plain(EXINT_NO_TYPE);
    return EXINT_OK;
}

static exint_status prepare_gate(exint_call *call) {
    bool holds;
    *call->out = *call->in;
    if (!exint_attribute_find(call->node, "when")) return EXINT_OK;
    EXINT_TRY(read_condition(call, &call->in[1], &holds));
    return holds == exint_int_attribute(call->node, "when", 0) ? EXINT_OK : leave_untaken(call, call->out);
}

/* Inside a branch that is not taken, a constant condition may choose results that are not there. */
static exint_status prepare_if(exint_call *call) {
    bool holds;
    EXINT_TRY(read_condition(call, call->in, &holds));
    for (size_t i = 0; i < call->out_count; i++) {
        call->out[i] = call->in[1 + i + (holds ? 0 : call->out_count)];
        if (!call->out[i].buffer) EXINT_TRY(leave_untaken(call, &call->out[i]));
    }
    return EXINT_OK;
}

const exint_node_kind exint_gate_kind = {
    .prepare = prepare_gate, .prepare_codes = prepare_gate, .takes_stored_forms = true};
const exint_node_kind exint_if_kind = {.prepare = prepare_if, .prepare_codes = prepare_if, .takes_stored_forms = true};
const exint_node_kind exint_alone_kind = {0};
