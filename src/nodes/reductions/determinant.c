/* Det. */
#include "ops/determinant.h"

#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

static exint_status run_determinant(const exint_step *step, const exint_run *run) {
    size_t size = (size_t)step->in->shape.dims[step->in->shape.rank - 1];
    memcpy(run->scratch, exint_view_data(step->in), step->scratch_bytes);
    exint_find_determinants(run->context, exint_view_count(step->out), size, run->scratch, exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status prepare_determinant(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_DETERMINANT, .run = run_determinant};
    exint_view *x = call->in, *y = call->out;
    exint_shape shape = x->shape;
    if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected square matrices",
                          exint_shape_text(&shape).text);
    shape.rank -= 2;
    if (!exint_view_count(x)) { /* the empty product */
        EXINT_TRY(exint_scalar_view(call, x->form.type, 1, y));
        *y = exint_view_broadcast(y, &shape);
        return EXINT_OK;
    }
    y->form = exint_plain(EXINT_FLOAT64);
    EXINT_TRY(exint_convert(call, x, y->form));
    EXINT_TRY(exint_arrange(call, x, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), y));
    exint_step step = {.class = &class, .in = x, .out = y, .in_count = 1, .out_count = 1};
    step.scratch_bytes = exint_view_count(x) * sizeof(double);
    return exint_add_step(call, &step, 0);
}

const exint_node_kind exint_determinant_kind = {.prepare = prepare_determinant};
