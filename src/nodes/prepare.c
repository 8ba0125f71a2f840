/* Each node takes the best of three routes: a table, its kind's own way with codes, or float. */
#include "nodes/prepare.h"

#include "nodes/tabulate.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

static const exint_node_kind *const kinds[] = {
#define OP(id, name, inputs, outputs, attributes, traits, kind) &exint_##kind##_kind,
#include "graph/operators.def"
#undef OP
};

static exint_status check_quant(const exint_quant *quant, const exint_view *view, exint_error *error) {
    int axis;
    if (!quant) return EXINT_OK;
    exint_status status = exint_scales_fit(&quant->shape, quant->axis, quant->block, &view->shape, &axis, error);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "the quantization in '%s'", quant->origin);
}

static exint_status packed_view(exint_call *call, const exint_constant *constant, exint_view *view) {
    exint_constant as_bytes = {.type = EXINT_UINT8,
                               .shape = {1, {(int64_t)exint_constant_bytes(constant)}},
                               .data = constant->data,
                               .mapped = constant->mapped};
    EXINT_TRY(exint_constant_view(call, &as_bytes, view));
    view->form.type = constant->type;
    view->shape = constant->shape;
    exint_view_pack(view, exint_row_major());
    return EXINT_OK;
}

static exint_status attach(exint_call *call, const exint_operand *operand, exint_view *view) {
    const exint_constant *constant = operand->value->constant;
    if (constant && exint_is_packed(constant->type) && call->node && exint_op_is(call->node->op, EXINT_TRAIT_PACKED))
        EXINT_TRY(packed_view(call, constant, view));
    else if (constant)
        EXINT_TRY(exint_constant_view(call, constant, view));
    view->form.quant = operand->quant;
    return check_quant(operand->quant, view, call->error);
}

/* Whether each result is one of the inputs' numbers but for its sign, or 0, so that rounding could not change it. */
static bool keeps_precision(exint_op op) {
    return exint_op_is(op, EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS) || op == EXINT_OP_CONCAT || op == EXINT_OP_PAD ||
           op == EXINT_OP_WHERE || op == EXINT_OP_RELU || op == EXINT_OP_CLIP || op == EXINT_OP_NEG;
}

/* Brings each output to the form that its operand has. Plain int8 may stay shifted or not. */
static exint_status settle_outputs(exint_call *call) {
    for (size_t i = 0; i < call->out_count; i++) {
        const exint_operand *operand = &call->node->outputs[i];
        exint_view *view = &call->out[i];
        if (exint_is_untaken(view)) continue;
        exint_type type = exint_unpacked_type(operand->value->type);
        EXINT_TRY(exint_shape_check(&view->shape, call->error));
        EXINT_TRY(check_quant(operand->quant, view, call->error));
        if (view->form.quant != operand->quant || exint_form_type(view->form) != type)
            EXINT_TRY(
                exint_convert(call, view, operand->quant ? exint_stored(type, operand->quant) : exint_plain(type)));
        view->form.quant = NULL;
        if (operand->value->precision && !keeps_precision(call->node->op))
            EXINT_TRY(exint_round_view(call, operand->value->precision, view));
    }
    return EXINT_OK;
}

static exint_status prepare_plainly(exint_call *call) {
    const exint_node_kind *kind = kinds[call->node->op];
    for (size_t i = 0; i < call->in_count; i++) {
        exint_view *view = exint_given(call, i);
        if (!view || (kind->takes_stored_forms && !view->form.quant)) continue;
        if (i == 1 && kind->takes_half_weights && exint_is_half(view->form.type)) continue;
        bool is_real = view->form.quant || exint_is_half(view->form.type);
        EXINT_TRY(exint_convert(call, view, exint_plain(is_real ? EXINT_FLOAT32 : exint_form_type(view->form))));
    }
    for (size_t i = 0; i < call->out_count; i++) {
        exint_type type = exint_unpacked_type(exint_operand_type(&call->node->outputs[i]));
        if (exint_is_half(type) && !kind->takes_stored_forms) type = EXINT_FLOAT32;
        call->out[i] = (exint_view){.form = exint_plain(type)};
    }
    EXINT_TRY(kind->prepare(call));
    return settle_outputs(call);
}

static exint_status prepare_quantized(exint_call *call) {
    const exint_node_kind *kind = kinds[call->node->op];
    if (!kind->prepare_codes) return exint_decline(call, "exint has no integer form of this operator");
    exint_view *given = call->in;
    EXINT_TRY(exint_take(call, call->in_count, sizeof *given, (void *)&call->in));
    memcpy(call->in, given, call->in_count * sizeof *given);
    for (size_t i = 0; i < call->out_count; i++) {
        const exint_operand *operand = &call->node->outputs[i];
        exint_type type = operand->value->type;
        call->out[i] = (exint_view){.form = operand->quant ? exint_stored(type, operand->quant) : exint_plain(type)};
    }
    exint_status status = kind->prepare_codes(call);
    call->in = given;
    return status == EXINT_OK ? settle_outputs(call) : status;
}

/* A node that reads from a branch that is not taken belongs to that branch, unless it is the If that ends it. */
static bool skip_if_untaken(exint_call *call) {
    for (size_t i = 0; i < call->in_count; i++) {
        if (!exint_is_untaken(&call->in[i])) continue;
        if (call->node->op == EXINT_OP_IF && i > 0) {
            call->in[i].buffer = NULL;
            continue;
        }
        for (size_t o = 0; o < call->out_count; o++) call->out[o] = call->in[i];
        return true;
    }
    return false;
}

static exint_status prepare_directly(exint_call *call, bool is_quantized) {
    if (!is_quantized) return prepare_plainly(call);
    exint_status status = prepare_quantized(call);
    return call->declined ? prepare_plainly(call) : status;
}

static exint_status prepare(exint_call *call) {
    const exint_node *node = call->node;
    if (skip_if_untaken(call)) return EXINT_OK;
    bool is_quantized = false;
    for (size_t i = 0; i < node->output_count; i++) is_quantized |= node->outputs[i].quant != NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!exint_given(call, i) && !exint_constant_input(node, i)) continue;
        EXINT_TRY(attach(call, &node->inputs[i], &call->in[i]));
        is_quantized |= node->inputs[i].quant != NULL;
    }
    exint_cases *cases;
    EXINT_TRY(exint_tabulate(call, prepare_plainly, &cases));
    bool is_table = cases && exint_is_byte(cases->values.form.type);
    EXINT_TRY(is_table ? exint_look_up_cases(call, cases) : prepare_directly(call, is_quantized));
    if (cases) exint_keep_cases(call, cases);
    return EXINT_OK;
}

exint_status exint_prepare_node(exint_builder *builder, const exint_node *node, exint_view *in, exint_view *out,
                                bool *deferred, exint_error *error) {
    exint_call call = {.builder = builder,
                       .node = node,
                       .in = in,
                       .out = out,
                       .in_count = node->input_count,
                       .out_count = node->output_count,
                       .error = error};
    exint_status status = prepare(&call);
    *deferred = call.deferred;
    return status == EXINT_OK || call.deferred ? EXINT_OK : exint_fail_at(node, error, status);
}

exint_status exint_prepare_delivery(exint_builder *builder, const exint_operand *operand, exint_view *view,
                                    exint_error *error) {
    exint_call call = {.builder = builder, .error = error};
    EXINT_TRY(attach(&call, operand, view));
    /* Codes are smaller than floats, and so are the ones to move. */
    EXINT_TRY(exint_arrange(&call, view, exint_row_major()));
    EXINT_TRY(exint_convert(&call, view, exint_plain(exint_unpacked_type(exint_operand_type(operand)))));
    EXINT_TRY(exint_arrange(&call, view, exint_row_major()));
    if (!view->buffer->borrowed) return EXINT_OK;
    const exint_view input = *view;
    EXINT_TRY(exint_new_view(&call, &input.shape, exint_row_major(), view));
    return exint_copy_into(&call, &input, view);
}
