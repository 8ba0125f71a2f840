/* Arithmetic, activations, comparisons and Where. */
#include "ops/functions.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/each.h"

static const struct {
    exint_function function;
    exint_coefficients defaults;
} functions[EXINT_OP_COUNT] = {
#define SAME_NAME(name) [EXINT_OP_##name] = {.function = EXINT_FN_##name}
    SAME_NAME(ABS),
    SAME_NAME(NEG),
    SAME_NAME(SIGN),
    SAME_NAME(NOT),
    SAME_NAME(CEIL),
    SAME_NAME(FLOOR),
    SAME_NAME(ROUND),
    SAME_NAME(RECIPROCAL),
    SAME_NAME(SQRT),
    SAME_NAME(EXP),
    SAME_NAME(SIGMOID),
    SAME_NAME(TANH),
    SAME_NAME(HARD_SWISH),
    [EXINT_OP_LEAKY_RELU] = {.function = EXINT_FN_LEAKY_RELU, .defaults = {.alpha = 0.01F}},
    [EXINT_OP_HARD_SIGMOID] = {.function = EXINT_FN_HARD_SIGMOID, .defaults = {.alpha = 0.2F, .beta = 0.5F}},
    SAME_NAME(LOG),
    SAME_NAME(ERF),
    SAME_NAME(SIN),
    SAME_NAME(COS),
    SAME_NAME(TAN),
    SAME_NAME(ASIN),
    SAME_NAME(ACOS),
    SAME_NAME(ATAN),
    SAME_NAME(SINH),
    SAME_NAME(COSH),
    SAME_NAME(ASINH),
    SAME_NAME(ACOSH),
    SAME_NAME(ATANH),
    SAME_NAME(LOG1P),
    SAME_NAME(EXPM1),
    SAME_NAME(SOFTPLUS),
    SAME_NAME(SOFTSIGN),
    SAME_NAME(MISH),
    [EXINT_OP_ELU] = {.function = EXINT_FN_ELU, .defaults = {.alpha = 1, .beta = 1}},
    [EXINT_OP_SELU] = {.function = EXINT_FN_ELU, .defaults = {.alpha = 1.67326319F, .beta = 1.05070102F}},
    [EXINT_OP_CELU] = {.function = EXINT_FN_CELU, .defaults = {.alpha = 1}},
    [EXINT_OP_SWISH] = {.function = EXINT_FN_SWISH, .defaults = {.alpha = 1}},
    [EXINT_OP_THRESHOLDED_RELU] = {.function = EXINT_FN_THRESHOLDED_RELU, .defaults = {.alpha = 1}},
    SAME_NAME(BITWISE_NOT),
    SAME_NAME(BITWISE_AND),
    SAME_NAME(BITWISE_OR),
    SAME_NAME(BITWISE_XOR),
    SAME_NAME(ADD),
    SAME_NAME(SUB),
    SAME_NAME(MUL),
    SAME_NAME(DIV),
    SAME_NAME(MIN),
    SAME_NAME(MAX),
    SAME_NAME(PRELU),
    [EXINT_OP_SUM] = {.function = EXINT_FN_ADD},
    SAME_NAME(AND),
    SAME_NAME(OR),
    SAME_NAME(XOR),
    SAME_NAME(EQUAL),
    SAME_NAME(LESS),
    SAME_NAME(LESS_OR_EQUAL),
    SAME_NAME(GREATER),
    SAME_NAME(GREATER_OR_EQUAL),
#undef SAME_NAME
};

static exint_row_fn *float_row(const exint_call *call, exint_function function) {
    return exint_function_row(call->builder->options.context, function, EXINT_FLOAT32);
}

static exint_status apply_to_floats(exint_call *call, exint_function function, exint_coefficients coefficients) {
    exint_each each = {.operation = EXINT_EACH_FUNCTION, .function = function, .coefficients = coefficients};
    return exint_apply(call, &each, call->in, 1, call->out);
}

static exint_status prepare_unary(exint_call *call) {
    exint_function function = functions[call->node->op].function;
    if (call->in->form.type != EXINT_FLOAT32) return exint_compute(call, function, call->in, NULL, call->out);
    exint_coefficients defaults = functions[call->node->op].defaults;
    if (!float_row(call, function)) return exint_fail_type(call, EXINT_FLOAT32);
    defaults.beta = exint_float_attribute(call->node, "gamma", defaults.beta);
    if (function == EXINT_FN_CELU && !(exint_float_attribute(call->node, "alpha", 1) > 0))
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint implements it only for a positive alpha");
    return apply_to_floats(call, function,
                           (exint_coefficients){.alpha = exint_float_attribute(call->node, "alpha", defaults.alpha),
                                                .beta = exint_float_attribute(call->node, "beta", defaults.beta)});
}

static exint_status prepare_clip(exint_call *call) {
    exint_view zero, *bounds[] = {exint_given(call, 1), exint_given(call, 2)};
    if (call->node->op == EXINT_OP_RELU) EXINT_TRY(exint_scalar_view(call, call->in->form.type, 0, bounds[0] = &zero));
    float limits[] = {-INFINITY, INFINITY};
    bool is_fixed = call->in->form.type == EXINT_FLOAT32;
    for (int side = 0; side < 2; side++) {
        if (!bounds[side]) continue;
        EXINT_TRY(exint_make_scalar(call, bounds[side], side ? "max" : "min"));
        is_fixed &= exint_is_known(bounds[side]);
        if (is_fixed) limits[side] = *(const float *)exint_view_data(bounds[side]);
    }
    if (is_fixed && !isnan(limits[0]) && !isnan(limits[1]))
        return apply_to_floats(call, EXINT_FN_CLAMP, (exint_coefficients){.alpha = limits[0], .beta = limits[1]});
    *call->out = *call->in;
    if (bounds[0]) EXINT_TRY(exint_compute(call, EXINT_FN_MAX, call->out, bounds[0], call->out));
    return bounds[1] ? exint_compute(call, EXINT_FN_MIN, call->out, bounds[1], call->out) : EXINT_OK;
}

static exint_status prepare_binary(exint_call *call) {
    exint_function function = functions[call->node->op].function;
    *call->out = *call->in;
    for (size_t i = 1; i < call->in_count; i++)
        EXINT_TRY(exint_compute(call, function, call->out, &call->in[i], call->out));
    return EXINT_OK;
}

/* From the codes of the first input, and a second that is coded as `b`, to those of the output. */
static exint_each coded_function(const exint_call *call, exint_function function, exint_coding b) {
    return (exint_each){.operation = EXINT_EACH_CODED_FUNCTION,
                        .function = function,
                        .coded = {.a = exint_coding_of(call, call->in->form),
                                  .b = b,
                                  .y = exint_coding_of(call, call->out->form),
                                  .function = float_row(call, function)}};
}

/* The second input is used as floats, however it is stored. */
static exint_status apply_to_codes_and_floats(exint_call *call, exint_function function) {
    exint_view *in = call->in;
    EXINT_TRY(exint_make_unsigned(call, in));
    EXINT_TRY(exint_convert(call, &in[1], exint_plain(EXINT_FLOAT32)));
    exint_each each = coded_function(call, function, (exint_coding){.type = EXINT_FLOAT32});
    return exint_apply(call, &each, in, 2, call->out);
}

/* Whether each number of the second input meets so many of the first that it is best dequantized beforehand, as the
 * gate of squeeze-and-excite is. */
static bool is_widely_broadcast(const exint_call *call) {
    enum { LEAST_USES = 32, LEAST_ELEMENTS = 16 << 10 };
    size_t count = exint_view_count(&call->in[0]);
    return !call->builder->options.queue && count >= LEAST_ELEMENTS &&
           count / LEAST_USES >= exint_view_count(&call->in[1]);
}

static exint_status prepare_binary_codes(exint_call *call) {
    exint_function function = functions[call->node->op].function;
    exint_view *in = call->in, *out = call->out;
    if (!float_row(call, function)) return exint_fail_type(call, EXINT_FLOAT32);
    if (call->in_count != 2) return exint_decline(call, "it does not have two inputs");
    if (function == EXINT_FN_PRELU && exint_is_known(&in[1]) && exint_is_simple(in->form) && exint_is_simple(out->form))
        return apply_to_codes_and_floats(call, function);
    if (!in[0].form.quant || !in[1].form.quant) return exint_decline(call, "an input is not quantized");
    if (!out->form.quant) return exint_decline(call, "its output is not quantized");
    if (!exint_is_simple(in[0].form) || !exint_is_simple(in[1].form) || !exint_is_simple(out->form))
        return exint_decline(call, "an operand has more than one scale, or more than 16 bits");
    if (function == EXINT_FN_MUL && exint_view_count(&in[0]) < exint_view_count(&in[1])) {
        const exint_view smaller = in[0];
        in[0] = in[1];
        in[1] = smaller;
    }
    if (function != EXINT_FN_ADD && is_widely_broadcast(call)) return apply_to_codes_and_floats(call, function);
    for (int i = 0; i < 2; i++) EXINT_TRY(exint_make_unsigned(call, &in[i]));
    exint_each each = coded_function(call, function, exint_coding_of(call, in[1].form));
    const exint_coding a = each.coded.a, b = each.coded.b, y = each.coded.y;
    if (function != EXINT_FN_ADD || a.type != EXINT_UINT8 || b.type != EXINT_UINT8 || y.type != EXINT_UINT8)
        return exint_apply(call, &each, in, 2, out);

    exint_add_params add = {.a_zero = a.codes.zero,
                            .b_zero = b.codes.zero,
                            .a_ratio = a.scale / y.scale,
                            .b_ratio = b.scale / y.scale,
                            .codes = y.codes};
    if (!isfinite(UINT8_MAX * (add.a_ratio + add.b_ratio))) return exint_decline(call, "its scales are too far apart");
    each = (exint_each){.operation = EXINT_EACH_ADD_CODES, .add = {.kernels = y.kernels, .add = add}};
    return exint_apply(call, &each, in, 2, out);
}

static exint_status prepare_where(exint_call *call) {
    return exint_choose(call, &call->in[0], &call->in[1], &call->in[2], call->out);
}

/* Choosing commutes with requantizing. */
static exint_status prepare_where_codes(exint_call *call) {
    if (!exint_is_simple(call->out->form)) return exint_decline(call, "its output is not quantized with one scale");
    for (int i = 1; i < 3; i++) EXINT_TRY(exint_convert(call, &call->in[i], call->out->form));
    return prepare_where(call);
}

const exint_node_kind exint_unary_kind = {.prepare = prepare_unary};
const exint_node_kind exint_clip_kind = {.prepare = prepare_clip};
const exint_node_kind exint_binary_kind = {.prepare = prepare_binary, .prepare_codes = prepare_binary_codes};
const exint_node_kind exint_where_kind = {.prepare = prepare_where, .prepare_codes = prepare_where_codes};
