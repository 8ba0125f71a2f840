/* MeanVarianceNormalization. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/reduce.h"

static exint_status prepare_mean_variance(exint_call *call) {
    exint_view *x = call->in, *y = call->out, deviation;
    exint_shape axes;
    unsigned mask;
    EXINT_TRY(exint_read_axes_attribute(call, x->shape.rank, &(exint_shape){3, {0, 2, 3}}, &axes, &mask));
    if (!mask) mask = (1U << x->shape.rank) - 1;
    EXINT_TRY(exint_mean_of_axes(call, x, mask, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, x, y, y));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, y, y, &deviation));
    EXINT_TRY(exint_mean_of_axes(call, &deviation, mask, &deviation));
    EXINT_TRY(exint_compute(call, EXINT_FN_SQRT, &deviation, NULL, &deviation));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_ADD, &deviation, exint_float_attribute(call->node, "epsilon", 1e-9F),
                                 &deviation));
    return exint_compute(call, EXINT_FN_DIV, y, &deviation, y);
}

const exint_node_kind exint_mean_variance_kind = {.prepare = prepare_mean_variance};
