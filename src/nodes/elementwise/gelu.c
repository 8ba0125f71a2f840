/* Gelu, in the steps in which exporters spell it out. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"

static exint_status prepare_gelu(exint_call *call) {
    int by_tanh;
    EXINT_TRY(exint_read_choice(call, "approximate", "none tanh", &by_tanh));
    exint_view *x = call->in, *y = call->out;
    if (by_tanh) {
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, x, x, y));
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, y, x, y));
        EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, y, 0.044715, y));
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, x, y, y));
        EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, y, M_2_SQRTPI * M_SQRT1_2, y));
        EXINT_TRY(exint_compute(call, EXINT_FN_TANH, y, NULL, y));
    } else {
        EXINT_TRY(exint_compute_with(call, EXINT_FN_DIV, x, M_SQRT2, y));
        EXINT_TRY(exint_compute(call, EXINT_FN_ERF, y, NULL, y));
    }
    EXINT_TRY(exint_compute_with(call, EXINT_FN_ADD, y, 1, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, x, y, y));
    return exint_compute_with(call, EXINT_FN_MUL, y, 0.5, y);
}

const exint_node_kind exint_gelu_kind = {.prepare = prepare_gelu};
