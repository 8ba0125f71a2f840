#include "steps/product_terms.h"

#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

static bool varies_only_along(const exint_view *view, int axis) {
    return exint_varies_only_along(view->form.quant, axis, view->shape.rank);
}

static float scale_at(const exint_quant *quant, size_t channel) {
    return quant ? quant->scales[quant->count == 1 ? 0 : channel] : 1;
}

/* The scale of the sums of an output channel. */
static float sum_scale_at(const exint_product_terms *terms, size_t channel) {
    size_t input = terms->outputs_per_input ? channel / terms->outputs_per_input : 0;
    return scale_at(terms->x.form.quant, input) * scale_at(terms->w.form.quant, channel);
}

/* Where an output channel reads one input channel, that channel's scale can follow the sum. */
static bool input_scales_can_follow(const exint_product_terms *terms) {
    const exint_element_form x = terms->x.form;
    if (exint_per_tensor(x.quant)) return true;
    return terms->outputs_per_input && varies_only_along(&terms->x, 1) &&
           (exint_is_byte(x.type) || exint_has_one_zero(x.quant));
}

/* Any other output is quantized by a step of its own. */
static bool epilogue_can_quantize(const exint_product_terms *terms) {
    const exint_quant *y = terms->y.form.quant;
    if (!y || y->count == 1) return y;
    return terms->has_channels_second && y->count == terms->channels &&
           exint_varies_only_along(y, 1, terms->x.shape.rank) && exint_has_one_zero(y);
}

static const char *integer_obstacle(const exint_product_terms *terms) {
    const exint_element_form x = terms->x.form, w = terms->w.form;
    if (!x.quant && !w.quant) return "its inputs are not quantized";
    if (!x.quant) return "its first input is not quantized";
    if (!w.quant) return "its weights are not quantized";
    if (!exint_is_code(x.type)) return "its first input has more than 16 bits";
    if (!exint_is_byte(w.type)) return "its weights have more than 8 bits";
    if (!input_scales_can_follow(terms)) return "its first input has more than one scale";
    if (!varies_only_along(&terms->w, terms->weight_axis)) return "its weights' scales do not go by output channel";
    return NULL;
}

/* A copy of `count` numbers, each plus `shift`. */
static exint_status shifted_copy(exint_call *call, const int32_t *numbers, size_t count, int32_t shift,
                                 const int32_t **result) {
    int32_t *copy;
    EXINT_TRY(exint_take(call, count, sizeof *copy, (void *)&copy));
    for (size_t i = 0; i < count; i++) copy[i] = numbers[i] + shift;
    *result = copy;
    return EXINT_OK;
}

static exint_status set_weight_zeros(exint_call *call, exint_product_terms *terms, const int32_t *zeros, size_t count) {
    size_t alike = 1;
    while (alike < count && zeros[alike] == zeros[0]) alike++;
    terms->weight_zero_count = alike == count ? 1 : count;
    return shifted_copy(call, zeros, terms->weight_zero_count, exint_form_shift(terms->w.form), &terms->weight_zeros);
}

/* Whether the bias is in the units of the sums, and so can join them before any rounding. */
static bool bias_joins_sums(const exint_product_terms *terms) {
    const exint_quant *quant = terms->bias->form.quant;
    if (!quant || !terms->x.form.quant || quant->type != EXINT_INT32 || terms->alpha != terms->beta) return false;
    if (quant->count != 1 && quant->count != terms->channels) return false;
    for (size_t c = 0; c < terms->channels; c++)
        if (quant->zeros[quant->count == 1 ? 0 : c] != 0 || scale_at(quant, c) != sum_scale_at(terms, c)) return false;
    return true;
}

static exint_status set_bias(exint_call *call, exint_product_terms *terms) {
    exint_view bias = *terms->bias;
    size_t stride = exint_view_count(&bias) != 1;
    if (bias_joins_sums(terms)) {
        const int32_t *given;
        int32_t *sums;
        bias.form.quant = NULL;
        EXINT_TRY(exint_read_array(call, &bias, EXINT_INT32, (void *)&given));
        EXINT_TRY(exint_take(call, terms->channels, sizeof *sums, (void *)&sums));
        for (size_t c = 0; c < terms->channels; c++) sums[c] = given[c * stride];
        terms->epilogue.bias = sums;
        return EXINT_OK;
    }
    const float *given;
    float *offsets;
    EXINT_TRY(exint_read_array(call, &bias, EXINT_FLOAT32, (void *)&given));
    EXINT_TRY(exint_take(call, terms->channels, sizeof *offsets, (void *)&offsets));
    for (size_t c = 0; c < terms->channels; c++)
        offsets[c] = terms->beta * given[c * stride] / scale_at(terms->y.form.quant, c);
    terms->epilogue.offsets = offsets;
    return EXINT_OK;
}

static exint_status set_output_codes(exint_call *call, exint_product_terms *terms) {
    const exint_quant *quant = terms->y.form.quant;
    exint_epilogue *epilogue = &terms->epilogue;
    epilogue->codes = exint_form_codes(terms->y.form);
    if (!quant->bound_count) return EXINT_OK;
    int32_t shift = exint_form_shift(terms->y.form);
    EXINT_TRY(shifted_copy(call, quant->lows, quant->bound_count, shift, &epilogue->lows));
    return shifted_copy(call, quant->highs, quant->bound_count, shift, &epilogue->highs);
}

/* Whether the epilogue can take a zero point for each input channel: on the CPU, for images, and if any sum fits. */
static bool takes_zeros_by_channel(const exint_call *call, const exint_product_terms *terms) {
    return !call->builder->options.queue && terms->x.shape.rank <= 4 &&
           exint_view_count(&terms->w) <= terms->channels * (INT32_MAX / UINT8_MAX / UINT8_MAX);
}

/* Zero points that the epilogue cannot take are subtracted first: the differences fit 16 bits. */
static exint_status set_input_zero(exint_call *call, exint_product_terms *terms) {
    const exint_quant *quant = terms->x.form.quant;
    if (exint_has_one_zero(quant)) {
        EXINT_TRY(exint_make_unsigned(call, &terms->x));
        terms->epilogue.input_zero = exint_form_codes(terms->x.form).zero;
        return EXINT_OK;
    }
    if (takes_zeros_by_channel(call, terms)) {
        EXINT_TRY(exint_make_unsigned(call, &terms->x));
        terms->epilogue.input_zero = exint_form_shift(terms->x.form);
        terms->epilogue.input_zeros = quant->zeros;
        return EXINT_OK;
    }
    exint_view zeros;
    exint_shape shape = {terms->x.shape.rank - 1, {(int64_t)quant->count}};
    for (int i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    EXINT_TRY(exint_known_view(call, EXINT_INT32, &shape, quant->zeros, &zeros));
    terms->x.form.quant = NULL;
    EXINT_TRY(exint_convert(call, &terms->x, exint_plain(EXINT_INT32)));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, &terms->x, &zeros, &terms->x));
    return exint_convert(call, &terms->x, exint_plain(EXINT_INT16));
}

static exint_status set_integer_terms(exint_call *call, exint_product_terms *terms) {
    const exint_quant *x = terms->x.form.quant, *w = terms->w.form.quant, *y = terms->y.form.quant;
    size_t count = x->count == 1 && w->count == 1 && (!y || y->count == 1) ? 1 : terms->channels;
    float *scales;
    EXINT_TRY(exint_take(call, count, sizeof *scales, (void *)&scales));
    for (size_t c = 0; c < count; c++) scales[c] = sum_scale_at(terms, c) / scale_at(y, c) * terms->alpha;
    if (count == 1)
        terms->epilogue.scale = scales[0];
    else
        terms->epilogue.scales = scales;
    if (y) EXINT_TRY(set_output_codes(call, terms));
    return set_weight_zeros(call, terms, w->zeros, w->count);
}

static exint_status set_scaled_channels(exint_call *call, exint_product_terms *terms) {
    if (terms->bias) EXINT_TRY(set_bias(call, terms));
    return terms->w.form.quant ? set_integer_terms(call, terms) : EXINT_OK;
}

exint_status exint_terms_scale(exint_call *call, exint_product_terms *terms) {
    bool is_quantized =
        terms->x.form.quant || terms->w.form.quant || terms->y.form.quant || (terms->bias && terms->bias->form.quant);
    const char *obstacle = integer_obstacle(terms);
    if (is_quantized && obstacle) return exint_decline(call, obstacle);
    if (!is_quantized && terms->x.form.type != EXINT_FLOAT32) return exint_fail_type(call, terms->x.form.type);
    if (!call->why_float) call->why_float = obstacle;

    if (!epilogue_can_quantize(terms)) terms->y.form = exint_plain(EXINT_FLOAT32);
    terms->epilogue = exint_plain_epilogue(terms->y.form.type);
    terms->epilogue.scale = terms->alpha;
    EXINT_TRY(exint_set_channels_once(call, terms, set_scaled_channels, NULL, NULL));
    return is_quantized ? set_input_zero(call, terms) : EXINT_OK;
}

static exint_status check_zero_type(exint_call *call, const exint_view *zero, const exint_view *data) {
    exint_type given = exint_form_type(zero->form), expected = exint_form_type(data->form);
    if (given == expected) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "a zero point is %s; expected %s, as its tensor is",
                      exint_type_name(given), exint_type_name(expected));
}

static exint_status subtract_from_input(exint_call *call, exint_product_terms *terms, const exint_shape *row_shape) {
    exint_view *zero = exint_given(call, 2);
    if (zero) EXINT_TRY(check_zero_type(call, zero, &terms->x));
    if (zero && row_shape && exint_view_count(zero) != 1) {
        /* The differences fit 16 bits, which products also take. */
        exint_shape shape = zero->shape.rank == 1 ? (exint_shape){2, {zero->shape.dims[0], 1}} : zero->shape, both;
        EXINT_TRY(exint_shape_broadcast(&shape, row_shape, &both, call->error));
        if (!exint_shape_equal(&both, row_shape))
            return exint_fail(call->error, EXINT_INVALID, "the input's zero points have shape %s; expected one a row",
                              exint_shape_text(&zero->shape).text);
        EXINT_TRY(exint_reshape(call, zero, &shape));
        EXINT_TRY(exint_compute(call, EXINT_FN_SUB, &terms->x, zero, &terms->x));
        return exint_convert(call, &terms->x, exint_plain(EXINT_INT16));
    }
    EXINT_TRY(exint_make_unsigned(call, &terms->x));
    terms->epilogue.input_zero = exint_form_shift(terms->x.form);
    if (!zero) return EXINT_OK;
    EXINT_TRY(exint_make_scalar(call, zero, "the input's zero point"));
    if (exint_is_known(zero))
        terms->epilogue.input_zero += exint_zero_in(zero);
    else
        terms->input_zero = *zero;
    return EXINT_OK;
}

/* The sums become floats, by the input's scale times the weights', plus any bias. */
static exint_status scale_dynamically(exint_call *call, exint_product_terms *terms) {
    exint_view *scales = &call->in[EXINT_WEIGHT_SCALES];
    const float *given;
    float *copy;
    size_t stride = exint_view_count(scales) != 1;
    EXINT_TRY(exint_read_array(call, scales, EXINT_FLOAT32, (void *)&given));
    EXINT_TRY(exint_take(call, terms->channels, sizeof *copy, (void *)&copy));
    for (size_t c = 0; c < terms->channels; c++) copy[c] = given[c * stride];
    terms->epilogue.scales = copy;
    return terms->bias ? set_bias(call, terms) : EXINT_OK;
}

static exint_status set_subtracted_channels(exint_call *call, exint_product_terms *terms) {
    exint_view *zero = terms->weight_zero.buffer ? NULL : exint_given(call, 3);
    const int32_t none = 0, *zeros = &none;
    if (zero) EXINT_TRY(exint_read_array(call, zero, EXINT_INT32, (void *)&zeros));
    EXINT_TRY(set_weight_zeros(call, terms, zeros, zero ? exint_view_count(zero) : 1));
    return exint_given(call, EXINT_WEIGHT_SCALES) ? scale_dynamically(call, terms) : EXINT_OK;
}

exint_status exint_terms_subtract(exint_call *call, exint_product_terms *terms, const exint_shape *row_shape) {
    const exint_view *zero = exint_given(call, 3), *scales = exint_given(call, EXINT_WEIGHT_SCALES);
    terms->y.form = exint_plain(scales ? EXINT_FLOAT32 : EXINT_INT32);
    terms->epilogue = exint_plain_epilogue(terms->y.form.type);
    terms->bias = exint_given(call, EXINT_FLOAT_BIAS);
    terms->beta = 1;
    if (zero) {
        size_t count = exint_view_count(zero);
        EXINT_TRY(check_zero_type(call, zero, &terms->w));
        if (count != 1 && (count != terms->channels || zero->shape.dims[zero->shape.rank - 1] != (int64_t)count))
            return exint_fail(call->error, EXINT_UNSUPPORTED,
                              "the weights' zero points have shape %s; exint supports one, or one for each of the %zu "
                              "output channels",
                              exint_shape_text(&zero->shape).text, terms->channels);
        if (count == 1 && !exint_is_known(zero) && !exint_is_known(&terms->w)) terms->weight_zero = *zero;
    }
    EXINT_TRY(exint_set_channels_once(call, terms, set_subtracted_channels, zero, scales));
    if (exint_given(call, EXINT_INPUT_SCALE)) terms->input_scale = call->in[EXINT_INPUT_SCALE];
    terms->scales_rows = exint_int_attribute(call->node, "by_row", 0);
    EXINT_TRY(exint_read_trained_input(call, &terms->x, &terms->trained));
    if (!terms->trained) return subtract_from_input(call, terms, row_shape);
    terms->epilogue.input_zero = EXINT_TRAINED_ZERO;
    return EXINT_OK;
}
