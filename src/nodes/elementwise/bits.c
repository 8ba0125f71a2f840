/* BitShift and BitCast. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

/* Narrower integers are shifted in 64 bits, whose low ones are the result. */
static exint_status prepare_bit_shift(exint_call *call) {
    int is_right;
    if (!exint_attribute_find(call->node, "direction"))
        return exint_fail(call->error, EXINT_INVALID, "the attribute 'direction' is missing");
    EXINT_TRY(exint_read_choice(call, "direction", "LEFT RIGHT", &is_right));
    return exint_compute(call, is_right ? EXINT_FN_SHIFT_RIGHT : EXINT_FN_SHIFT_LEFT, &call->in[0], &call->in[1],
                         call->out);
}

static exint_status run_reinterpret(const exint_step *step, const exint_run *run) {
    (void)run;
    memcpy(exint_view_data(step->out), exint_view_data(step->in), step->out->buffer->bytes);
    return EXINT_OK;
}

/* It copies, because fusions and tables take a buffer to have one type. A bool could not hold every byte. */
static exint_status prepare_bit_cast(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_REINTERPRET, .run = run_reinterpret};
    exint_type from = exint_operand_type(call->node->inputs), to = exint_operand_type(call->node->outputs);
    exint_view *x = call->in;
    if (exint_is_packed(from)) return exint_fail_type(call, from);
    if (exint_is_packed(to) || (to == EXINT_BOOL && from != to)) return exint_fail_type(call, to);
    if (exint_type_size(from) != exint_type_size(to))
        return exint_fail(call->error, EXINT_INVALID, "%s and %s differ in size", exint_type_name(from),
                          exint_type_name(to));
    EXINT_TRY(exint_convert(call, x, exint_plain(from)));
    EXINT_TRY(exint_arrange(call, x, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &x->shape, exint_row_major(), call->out));
    return exint_add_step(call,
                          &(exint_step){.class = &class, .in = x, .out = call->out, .in_count = 1, .out_count = 1}, 0);
}

const exint_node_kind exint_bit_shift_kind = {.prepare = prepare_bit_shift};
const exint_node_kind exint_bit_cast_kind = {.prepare = prepare_bit_cast, .takes_stored_forms = true};
