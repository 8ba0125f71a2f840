#include "api/operator_checks.h"

#include "api/operands.h"
#include "base/limits.h"
#include "base/shape.h"
#include "base/size.h"
#include "base/text.h"

#include <string.h>

static exint_status check_range(int value, const char *name, int low, int high, exint_error *error) {
    if (value >= low && value <= high) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "%s is %d; expected %d to %d", name, value, low, high);
}

static exint_status check_zero_point(int32_t zero, const char *name, exint_type type, exint_error *error) {
    exint_codes codes = exint_is_byte(type) ? exint_plain_epilogue(type).codes : (exint_codes){0};
    if (zero >= codes.low && zero <= codes.high) return EXINT_OK;
    if (!exint_is_byte(type))
        return exint_fail(error, EXINT_INVALID, "%s is %d, but %s has no zero point", name, zero,
                          exint_type_name(type));
    return exint_fail(error, EXINT_INVALID, "%s is %d, which is not in the range of %s", name, zero,
                      exint_type_name(type));
}

static exint_status check_finite(float value, const char *name, exint_error *error) {
    if (isfinite(value)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "%s is %g; expected a finite number", name, value);
}

/* How many elements of a per-channel operand there are to look at. */
static size_t visible_values(const exint_strided *values) {
    if (values->on_device) return 0;
    return values->strides[0] == 0 ? exint_min(values->length, 1) : values->length;
}

static exint_status expect_on_host(const exint_strided *values, const char *name, exint_error *error) {
    return values->on_device ? exint_fail(error, EXINT_INVALID, "%s must be in the host's memory", name) : EXINT_OK;
}

static void read_value(const exint_strided *values, size_t index, void *four_bytes) {
    memcpy(four_bytes, values->data + (ptrdiff_t)index * values->strides[0], 4);
}

static exint_status read_factors(const exint_context *context, const exint_tensor *given, const char *name,
                                 size_t count, exint_strided *factors, exint_error *error) {
    EXINT_TRY(exint_read_per_channel(context, given, name, EXINT_TAKES_FLOAT32, count, factors, error));
    for (size_t i = 0, visible = visible_values(factors); i < visible; i++) {
        float factor;
        read_value(factors, i, &factor);
        EXINT_TRY(check_finite(factor, name, error));
    }
    return EXINT_OK;
}

static exint_status read_algorithm(const char *name, exint_conv_algorithm *algorithm, exint_error *error) {
    char known[128] = "";
    for (*algorithm = 0; *algorithm < EXINT_CONV_ALGORITHM_COUNT; ++*algorithm)
        if (!name || strcmp(name, exint_conv_algorithm_name(*algorithm)) == 0) return EXINT_OK;
    for (exint_conv_algorithm a = 0; a < EXINT_CONV_ALGORITHM_COUNT; a++)
        exint_append(known, sizeof known, "%s%s", a ? ", " : "", exint_conv_algorithm_name(a));
    return exint_fail(error, EXINT_INVALID, "algorithm is '%.100s'; expected one of %s", name, known);
}

static exint_status read_axis(const exint_conv2d_options *options, int index, size_t kernel, exint_axis *axis,
                              size_t *trailing_pad, exint_error *error) {
    int stride = options->stride[index] ? options->stride[index] : 1;
    int dilation = options->dilation[index] ? options->dilation[index] : 1;
    EXINT_TRY(check_range(stride, "stride", 1, EXINT_MAX_WINDOW, error));
    EXINT_TRY(check_range(dilation, "dilation", 1, EXINT_MAX_WINDOW, error));
    for (int side = index; side < 4; side += 2)
        EXINT_TRY(check_range(options->padding[side], "padding", 0, EXINT_MAX_WINDOW, error));
    if (kernel < 1 || kernel > EXINT_MAX_WINDOW)
        return exint_fail(error, EXINT_INVALID, "weights has a kernel %s of %zu; expected 1 to %d",
                          index ? "width" : "height", kernel, EXINT_MAX_WINDOW);
    *axis = (exint_axis){0, 0, kernel, (size_t)stride, (size_t)dilation, (size_t)options->padding[index]};
    *trailing_pad = (size_t)options->padding[index + 2];
    return EXINT_OK;
}

exint_status exint_check_operator(const exint_context *context, const exint_tensor *weights, int rank,
                                  const exint_conv2d_options *options, exint_operator_form *form, exint_error *error) {
    *form = (exint_operator_form){0};
    exint_layer_spec *spec = &form->spec;
    const exint_strided *w = &spec->weights;
    if (!context) return exint_fail(error, EXINT_INVALID, "context is NULL");
    EXINT_TRY(
        exint_read_operand(context, weights, "weights", EXINT_TAKES_BYTES | EXINT_TAKES_FLOATS, &spec->weights, error));
    if (w->rank != rank)
        return exint_fail(error, EXINT_INVALID, "weights has %d axes; expected %d: outputs, %sinputs", w->rank, rank,
                          rank == 4 ? "height, width, " : "");
    size_t outputs = w->shape[0];
    if (outputs == 0) return exint_fail(error, EXINT_INVALID, "weights has no output channels");
    spec->groups = options->groups ? (size_t)options->groups : 1;
    if (options->groups < 0 || outputs % spec->groups != 0)
        return exint_fail(error, EXINT_INVALID, "groups is %d; expected a divisor of the %zu output channels",
                          options->groups, outputs);
    EXINT_TRY(read_axis(options, 0, rank == 4 ? w->shape[1] : 1, &spec->y, &form->bottom, error));
    EXINT_TRY(read_axis(options, 1, rank == 4 ? w->shape[2] : 1, &spec->x, &form->right, error));
    EXINT_TRY(read_algorithm(options->algorithm, &spec->algorithm, error));

    const char *name = "weight_zero_point";
    EXINT_TRY(exint_read_per_channel(context, options->weight_zero_point, name, EXINT_TAKES_INT32, outputs,
                                     &spec->zeros, error));
    EXINT_TRY(expect_on_host(&spec->zeros, name, error));
    for (size_t i = 0, visible = visible_values(&spec->zeros); i < visible; i++) {
        int32_t zero;
        read_value(&spec->zeros, i, &zero);
        EXINT_TRY(check_zero_point(zero, name, w->type, error));
    }
    return EXINT_OK;
}

static exint_status slide(exint_axis *axis, size_t input, size_t trailing_pad, const char *name, exint_error *error) {
    size_t padded = axis->pad + input + trailing_pad, reach = exint_axis_reach(axis);
    if (input == 0) return exint_fail(error, EXINT_INVALID, "input has a %s of 0", name);
    if (padded < reach)
        return exint_fail(error, EXINT_INVALID, "input has a %s of %zu with its padding, but the kernel spans %zu",
                          name, padded, reach);
    axis->input = input;
    axis->output = (padded - reach) / axis->stride + 1;
    return EXINT_OK;
}

exint_status exint_check_operator_input(const exint_context *context, const exint_operator_form *form,
                                        const exint_tensor *input, exint_layer_call *call, size_t *shape,
                                        exint_error *error) {
    const exint_strided *w = &form->spec.weights, *x = &call->input;
    unsigned types = exint_is_byte(w->type) ? EXINT_TAKES_BYTES : EXINT_TAKES_FLOATS;
    EXINT_TRY(exint_read_operand(context, input, "input", types, &call->input, error));
    if (w->rank == 4 && x->rank != 4)
        return exint_fail(error, EXINT_INVALID, "input has %d axes; expected 4: batch, height, width, channels",
                          x->rank);
    if (x->length != form->spec.groups * w->length)
        return exint_fail(error, EXINT_INVALID, "input has %zu channels on its last axis; the weights take %zu",
                          x->length, form->spec.groups * w->length);
    memcpy(shape, x->shape, sizeof x->shape);
    shape[x->rank - 1] = w->shape[0];
    if (w->rank == 2) {
        call->window = exint_window_of_rows(x->rows, 0, 0);
        return EXINT_OK;
    }
    call->window = (exint_window){x->shape[0], form->spec.y, form->spec.x, 0, 0};
    EXINT_TRY(slide(&call->window.y, x->shape[1], form->bottom, "height", error));
    EXINT_TRY(slide(&call->window.x, x->shape[2], form->right, "width", error));
    shape[1] = call->window.y.output;
    shape[2] = call->window.x.output;
    return EXINT_OK;
}

static exint_status read_epilogue(const exint_context *context, const exint_operator_call *c, exint_layer_call *call,
                                  exint_error *error) {
    static const exint_act acts[] = {[EXINT_ACTIVATION_NONE] = EXINT_ACT_NONE,
                                     [EXINT_ACTIVATION_RELU] = EXINT_ACT_RELU,
                                     [EXINT_ACTIVATION_TANH] = EXINT_ACT_TANH};
    const exint_strided *out = &call->output;
    exint_epilogue *e = &call->epilogue;
    *e = exint_plain_epilogue(exint_working_type(out->type));
    EXINT_TRY(check_zero_point(c->input_zero_point, "input_zero_point", call->input.type, error));
    EXINT_TRY(check_zero_point(c->output_zero_point, "output_zero_point", out->type, error));
    EXINT_TRY(check_range((int)c->activation, "activation", 0, EXINT_COUNT(acts) - 1, error));
    EXINT_TRY(check_range((int)c->rounding, "rounding", 0, EXINT_ROUNDING_ZERO, error));
    e->input_zero = c->input_zero_point;
    e->codes.zero = c->output_zero_point;
    e->act = acts[c->activation];
    e->rounding = c->rounding == EXINT_ROUNDING_ZERO ? EXINT_TO_ZERO : EXINT_TO_EVEN;
    if (c->post_scale) e->post_scale = *c->post_scale;
    EXINT_TRY(check_finite(e->post_scale, "post_scale", error));
    EXINT_TRY(read_factors(context, c->scale, "scale", out->length, &call->scales, error));
    EXINT_TRY(read_factors(context, c->row_scale, "row_scale", out->rows, &call->row_scales, error));
    unsigned bias_types = exint_is_byte(call->input.type) ? EXINT_TAKES_INT32 : EXINT_TAKES_FLOAT32;
    if (e->output_type == EXINT_FLOAT32) bias_types |= EXINT_TAKES_FLOAT32;
    return exint_read_per_channel(context, c->bias, "bias", bias_types, out->length, &call->bias, error);
}

/* The name of a part of the call that the raw sums would have to ignore, or NULL. */
static const char *beyond_sums(const exint_operator_call *c) {
    if (c->scale) return "scale";
    if (c->row_scale) return "row_scale";
    if (c->activation != EXINT_ACTIVATION_NONE) return "activation";
    if (c->post_scale && *c->post_scale != 1) return "post_scale";
    return c->residual ? "residual" : NULL;
}

static exint_status check_ratio(float ratio, const char *name, bool of_codes, exint_error *error) {
    if ((ratio != 0) == of_codes) return check_finite(ratio, name, error);
    return exint_fail(error, EXINT_INVALID, "%s is %g, but %s", name, ratio,
                      of_codes ? "codes need one" : "floats take none");
}

static exint_status read_residual(const exint_context *context, const exint_residual *given, exint_layer_call *call,
                                  exint_error *error) {
    const exint_strided *out = &call->output;
    exint_residual r;
    EXINT_TRY(exint_read_sized(given, &r, sizeof r, "exint_residual", error));
    EXINT_TRY(exint_read_operand(context, r.tensor, "residual", 1U << out->type, &call->residual, error));
    EXINT_TRY(exint_expect_shape(&call->residual, "residual", out->rank, out->shape, error));
    EXINT_TRY(check_ratio(r.ratio, "the residual's ratio", exint_is_byte(out->type), error));
    EXINT_TRY(check_ratio(r.result_ratio, "result_ratio", exint_is_byte(out->type), error));
    EXINT_TRY(check_zero_point(r.zero_point, "the residual's zero_point", out->type, error));
    EXINT_TRY(check_zero_point(r.result_zero_point, "result_zero_point", out->type, error));
    exint_epilogue *e = &call->epilogue;
    e->has_residual = true;
    e->add = (exint_add_params){r.result_zero_point, r.zero_point, r.result_ratio, r.ratio, e->codes};
    e->codes.zero = r.result_zero_point;
    if (r.relu) e->add.codes.low = e->add.codes.zero, e->add_low = 0;
    return EXINT_OK;
}

exint_status exint_check_operator_call(const exint_context *context, const exint_operator_form *form,
                                       const exint_operator_call *given, exint_layer_call *call, exint_error *error) {
    if (!given) return exint_fail(error, EXINT_INVALID, "call is NULL");
    exint_operator_call c;
    EXINT_TRY(exint_read_sized(given, &c, sizeof c, "exint_operator_call", error));
    size_t shape[EXINT_MAX_RANK];
    EXINT_TRY(exint_check_operator_input(context, form, c.input, call, shape, error));
    unsigned types = EXINT_TAKES_BYTES | EXINT_TAKES_FLOATS | (exint_is_byte(call->input.type) ? EXINT_TAKES_INT32 : 0);
    EXINT_TRY(exint_read_operand(context, c.output, "output", types, &call->output, error));
    EXINT_TRY(exint_expect_shape(&call->output, "output", call->input.rank, shape, error));
    EXINT_TRY(exint_expect_distinct(&call->output, "output", error));
    EXINT_TRY(read_epilogue(context, &c, call, error));
    EXINT_TRY(expect_on_host(&call->scales, "scale", error));
    EXINT_TRY(expect_on_host(&call->bias, "bias", error));
    call->stream = c.stream;
    if (call->output.type == EXINT_INT32 && beyond_sums(&c))
        return exint_fail(error, EXINT_INVALID, "an int32 output is the sums, and takes no %s", beyond_sums(&c));
    call->residual = (exint_strided){0};
    return c.residual ? read_residual(context, c.residual, call, error) : EXINT_OK;
}
