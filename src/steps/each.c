#include "steps/each.h"

#include "base/size.h"
#include "kernels/typed.h"
#include "steps/copy.h"

#include <assert.h>
#include <string.h>

/* The row that does each operation, and what people are told of it. The other rows depend on types. */
static const struct {
    exint_row_fn *row;
    const char *op, *algorithm;
} operations[] = {
    [EXINT_EACH_FORMULA] = {.row = exint_formula_row, .algorithm = "formula"},
    [EXINT_EACH_CAST] = {.op = "Cast"},
    [EXINT_EACH_QUANTIZE] = {.row = exint_quantize_row, .op = "Quantize"},
    [EXINT_EACH_DEQUANTIZE] = {.row = exint_dequantize_row, .op = "Dequantize"},
    [EXINT_EACH_QUANTIZE_BY] = {.op = "Quantize"},
    [EXINT_EACH_DEQUANTIZE_BY] = {.op = "Dequantize"},
    [EXINT_EACH_LOOK_UP] = {.row = exint_look_up_row, .algorithm = "table"},
    [EXINT_EACH_FLIP] = {.row = exint_flip_row, .algorithm = "flip"},
    [EXINT_EACH_ADD_CODES] = {.row = exint_add_codes_row},
    [EXINT_EACH_CODED_FUNCTION] = {.row = exint_coded_function_row},
};

static exint_row_fn *row_of(const exint_step *step, const exint_context *context, const exint_each *each) {
    const exint_typed_kernels *typed = exint_typed_kernels_for(context->isa);
    switch (each->operation) {
    case EXINT_EACH_FUNCTION: return exint_function_row(context, each->function, step->in->form.type);
    case EXINT_EACH_WHERE: return typed->where[each->element_size];
    case EXINT_EACH_CAST: return exint_cast_row_for(context, each->cast.from, each->cast.to);
    case EXINT_EACH_QUANTIZE_BY:
        return exint_is_byte(step->out->form.type) ? typed->quantize_to_bytes : typed->quantize_each;
    case EXINT_EACH_DEQUANTIZE_BY: return typed->dequantize_each[step->in->form.type];
    default: return operations[each->operation].row;
    }
}

const void *exint_row_params(const exint_each *each) {
    if (each->operation == EXINT_EACH_FORMULA) return each->formula;
    if (each->operation == EXINT_EACH_LOOK_UP || each->operation == EXINT_EACH_FLIP) return each->table;
    return &each->coefficients; /* where all the union's members start */
}

static exint_status run_each(const exint_step *step, const exint_run *run) {
    const exint_each_step *params = step->params;
    char *data[EXINT_LOOP_OPERANDS] = {exint_view_data(step->out)};
    for (size_t i = 0; i < step->in_count; i++) data[i + 1] = exint_view_data(&step->in[i]);
    exint_for_each(run->context, &params->loop, data, params->row, exint_row_params(&params->each));
    return EXINT_OK;
}

void exint_set_each(exint_step *step, const exint_context *context, const exint_each *each) {
    assert(exint_step_is(step, EXINT_STEP_EACH) && step->in_count < EXINT_LOOP_OPERANDS);
    exint_each_step *params = step->params;
    params->each = *each;
    params->row = row_of(step, context, each);
    assert(params->row);
    if (!step->op) step->op = operations[each->operation].op;
    step->algorithm = operations[each->operation].algorithm;

    exint_view broadcast[EXINT_LOOP_OPERANDS - 1];
    for (size_t i = 0; i < step->in_count; i++) broadcast[i] = exint_view_broadcast(&step->in[i], &step->out->shape);
    params->loop = exint_loop_over(step->out, broadcast, step->in_count);
    const size_t *sizes = params->loop.element_sizes;
    step->in_place = 0;
    for (size_t i = 0; i < step->in_count; i++)
        if (sizes[i + 1] == sizes[0] && exint_same_layout(&broadcast[i], step->out)) step->in_place |= 1U << i;
}

/* The input whose order the result takes: the largest, and among those the first that is computed in each run. */
static size_t leading_input(const exint_view *inputs, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++) {
        size_t size = exint_view_count(&inputs[i]), best_size = exint_view_count(&inputs[best]);
        if (size > best_size || (size == best_size && exint_is_known(&inputs[best]) && !exint_is_known(&inputs[i])))
            best = i;
    }
    return best;
}

static exint_status add_each(exint_call *call, const char *op, const exint_each *each, const exint_view *inputs,
                             size_t count, exint_view *to) {
    static const exint_step_class class = {.operation = EXINT_STEP_EACH, .run = run_each};
    exint_view in[EXINT_LOOP_OPERANDS - 1];
    assert(count >= 1 && count <= EXINT_COUNT(in));
    memcpy(in, inputs, count * sizeof *in);
    exint_shape shape = to->buffer ? to->shape : in[0].shape;
    for (size_t i = 0; i < count; i++) EXINT_TRY(exint_shape_broadcast(&shape, &in[i].shape, &shape, call->error));
    if (!to->buffer) {
        exint_view leading = exint_view_broadcast(&in[leading_input(in, count)], &shape);
        EXINT_TRY(exint_new_view(call, &shape, exint_order_of(&leading), to));
    }
    exint_each_step params;
    exint_step step = {
        .class = &class, .params = &params, .in = in, .out = to, .in_count = count, .out_count = 1, .op = op};
    exint_set_each(&step, call->builder->options.context, each);
    return exint_add_step(call, &step, sizeof params);
}

exint_status exint_apply(exint_call *call, const exint_each *each, const exint_view *inputs, size_t count,
                         exint_view *to) {
    return add_each(call, NULL, each, inputs, count, to);
}

exint_status exint_apply_table(exint_call *call, const char *op, const uint8_t table[256], const exint_view *from,
                               exint_view *to) {
    bool only_flips = true;
    for (size_t i = 0; i < 256; i++) only_flips &= table[i] == (i ^ table[0]);
    if (only_flips && table[0] == 0) {
        exint_view same = *from;
        same.form = to->form;
        if (to->buffer) return exint_copy_into(call, &same, to);
        *to = same;
        return EXINT_OK;
    }
    exint_table_params *params;
    EXINT_TRY(exint_take(call, 1, sizeof *params, (void *)&params));
    params->kernels = exint_codes_kernels_for(call->builder->options.context->isa);
    memcpy(params->table, table, sizeof params->table);
    exint_each each = {.operation = only_flips ? EXINT_EACH_FLIP : EXINT_EACH_LOOK_UP, .table = params};
    return add_each(call, op, &each, from, 1, to);
}
