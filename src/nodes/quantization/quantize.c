/* Convert, Cast, Identity, and the Q and DQ that no pass made a Convert, as their scales come with each run. */
#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/each.h"

static exint_status read_scaling(exint_call *call, exint_scaling *p) {
    const exint_node *node = call->node;
    const exint_constant *scales = exint_constant_input(node, 1);
    if (scales) EXINT_TRY(exint_scales_check(scales, call->error));
    *p = (exint_scaling){.scales = call->in[1],
                         .axis = exint_int_attribute(node, "axis", 1),
                         .block = exint_int_attribute(node, "block_size", 0)};
    if (!exint_given(call, 2)) return exint_scalar_view(call, EXINT_INT32, 0, &p->zeros);
    p->zeros = call->in[2];
    if (exint_zeros_fit(exint_view_count(&p->zeros), exint_view_count(&p->scales))) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "it has %zu scales but %zu zero points", exint_view_count(&p->scales),
                      exint_view_count(&p->zeros));
}

static exint_status prepare_quantize(exint_call *call) {
    int64_t precision = exint_int_attribute(call->node, "precision", 0);
    bool is_half = precision == EXINT_FLOAT16 || precision == EXINT_BFLOAT16;
    if (precision != 0 && precision != EXINT_FLOAT32 && !is_half)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "its precision must be float32, float16 or bfloat16");
    exint_scaling p;
    EXINT_TRY(read_scaling(call, &p));
    if (is_half) p.precision = (exint_type)precision;
    call->out->form = exint_plain(EXINT_INT32);
    return exint_quantize_by(call, call->in, &p, exint_type_codes(call->node->outputs[0].value->type), call->out);
}

static exint_status prepare_dequantize(exint_call *call) {
    exint_scaling p;
    EXINT_TRY(read_scaling(call, &p));
    call->out->form = exint_plain(EXINT_FLOAT32);
    return exint_dequantize_by(call, call->in, &p, call->out);
}

/* Every node's output is converted to the form that its operand has, and that is all there is to do. */
static exint_status prepare_convert(exint_call *call) {
    call->out[0] = call->in[0];
    return EXINT_OK;
}

/* Integers keep their low bits, as they wrap in any narrowing cast. */
static exint_status cast_to_packed(exint_call *call, exint_type type) {
    if (exint_is_float(call->in->form.type)) return exint_fail_type(call, type);
    int sign = -exint_type_codes(type).low, mask = (1 << exint_packed_bits(type)) - 1;
    uint8_t table[256];
    for (int i = 0; i < 256; i++) table[i] = (uint8_t)(((i & mask) ^ sign) - sign);
    EXINT_TRY(exint_convert(call, call->in, exint_plain(EXINT_UINT8)));
    return exint_apply_table(call, NULL, table, call->in, call->out);
}

static exint_status prepare_cast(exint_call *call) {
    exint_type type = exint_operand_type(call->node->outputs);
    if (exint_is_packed(type)) return cast_to_packed(call, type);
    exint_element_form form = call->out->form;
    call->out[0] = call->in[0];
    return exint_form_type(call->in->form) == form.type ? EXINT_OK : exint_convert(call, call->out, form);
}

const exint_node_kind exint_quantize_kind = {.prepare = prepare_quantize};
const exint_node_kind exint_dequantize_kind = {.prepare = prepare_dequantize};
const exint_node_kind exint_convert_kind = {
    .prepare = prepare_convert, .prepare_codes = prepare_convert, .takes_stored_forms = true};
const exint_node_kind exint_identity_kind = {
    .prepare = prepare_convert, .prepare_codes = prepare_convert, .takes_stored_forms = true};
const exint_node_kind exint_cast_kind = {.prepare = prepare_cast, .takes_stored_forms = true};
