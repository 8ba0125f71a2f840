#include "steps/convert.h"

#include "plan/derived.h"
#include "steps/copy.h"
#include "steps/each.h"

#include <string.h>

exint_coding exint_coding_of(const exint_call *call, exint_element_form form) {
    return (exint_coding){.kernels = exint_codes_kernels_for(call->builder->options.context->isa),
                          .type = form.type,
                          .scale = form.quant->scales[0],
                          .codes = exint_form_codes(form)};
}

/* Between two forms of bytes that are both plain, or both have one scale, a table does it. */
static bool make_table(exint_element_form from, exint_element_form to, uint8_t table[256]) {
    bool is_plain = !from.quant && !to.quant;
    if (!exint_is_byte(from.type) || !exint_is_byte(to.type)) return false;
    if (!is_plain && !(from.quant && to.quant && exint_per_tensor(from.quant) && exint_is_uniform(to.quant)))
        return false;
    for (int stored = 0; stored < 256; stored++) {
        int32_t code = (from.type == EXINT_INT8 ? (int8_t)stored : stored) - exint_form_shift(from);
        if (!is_plain) {
            float real = exint_dequantize(code, from.quant->scales[0], from.quant->zeros[0]);
            code = exint_quantize(real, to.quant->scales[0], exint_quant_codes(to.quant));
        }
        table[stored] = (uint8_t)(code + exint_form_shift(to));
    }
    return true;
}

static bool is_same(exint_element_form from, exint_element_form to) {
    return from.type == to.type && from.shifted == to.shifted && from.quant == to.quant;
}

/* Makes scales or zero points broadcast against the tensor. */
static exint_status spread(exint_call *call, exint_view *view, int axis, int64_t block, const exint_shape *tensor) {
    if (exint_view_count(view) == 1) return exint_make_scalar(call, view, "a scale");
    exint_shape shape = {.rank = tensor->rank - axis};
    if (!block) {
        for (int i = 0; i < shape.rank; i++) shape.dims[i] = i ? 1 : tensor->dims[axis];
        return exint_reshape(call, view, &shape);
    }
    int64_t size = tensor->dims[axis];
    if (block > size) block = size;
    shape = view->shape;
    shape.dims[axis] *= block;
    exint_shape repeated = {3,
                            {(int64_t)exint_shape_span(&view->shape, 0, axis + 1), 1,
                             (int64_t)exint_shape_span(&shape, axis + 1, shape.rank)}};
    EXINT_TRY(exint_reshape(call, view, &repeated));
    repeated.dims[1] = block;
    *view = exint_view_broadcast(view, &repeated);
    EXINT_TRY(exint_reshape(call, view, &shape));
    *view = exint_view_slice(view, axis, 0, size, 1);
    return EXINT_OK;
}

exint_status exint_round_view(exint_call *call, exint_type precision, exint_view *view) {
    if (!exint_is_half(precision)) return EXINT_OK;
    const exint_view given = *view;
    const exint_each each = {
        .operation = EXINT_EACH_FUNCTION, .function = EXINT_FN_IDENTITY, .coefficients.precision = precision};
    *view = (exint_view){.form = exint_plain(EXINT_FLOAT32)};
    return exint_apply(call, &each, &given, 1, view);
}

/* Leaves the quotients in x, and a scale of 1. float32 has more than twice the digits of a 16-bit type, so rounding
 * its quotient gives the same as dividing in that type. */
static exint_status divide_in(exint_call *call, exint_type precision, exint_view *x, exint_view *scales) {
    EXINT_TRY(exint_round_view(call, precision, x));
    EXINT_TRY(exint_round_view(call, precision, scales));
    exint_view in[] = {*x, *scales};
    *x = (exint_view){.form = exint_plain(EXINT_FLOAT32)};
    EXINT_TRY(exint_apply(call, &(exint_each){.operation = EXINT_EACH_FUNCTION, .function = EXINT_FN_DIV}, in, 2, x));
    EXINT_TRY(exint_round_view(call, precision, x));
    return exint_scalar_view(call, EXINT_FLOAT32, 1, scales);
}

static exint_status apply_scaling(exint_call *call, const exint_each *each, const exint_view *data, exint_type type,
                                  const exint_scaling *p, exint_view *to) {
    exint_view in[] = {*data, p->scales, p->zeros};
    const exint_type types[] = {type, EXINT_FLOAT32, EXINT_INT32};
    in[0].form.quant = NULL;
    for (size_t i = 0; i < 3; i++) {
        int axis;
        EXINT_TRY(exint_convert(call, &in[i], exint_plain(types[i])));
        if (i == 0) continue;
        EXINT_TRY(exint_scales_fit(&in[i].shape, p->axis, p->block, &data->shape, &axis, call->error));
        EXINT_TRY(spread(call, &in[i], axis, p->block, &data->shape));
    }
    if (p->precision) EXINT_TRY(divide_in(call, p->precision, &in[0], &in[1]));
    if (!to->buffer) EXINT_TRY(exint_new_view(call, &data->shape, exint_order_of(data), to));
    return exint_apply(call, each, in, 3, to);
}

exint_status exint_dequantize_by(exint_call *call, const exint_view *from, const exint_scaling *scaling,
                                 exint_view *to) {
    exint_type type = exint_is_byte(from->form.type) ? exint_form_type(from->form) : EXINT_INT32;
    return apply_scaling(call, &(exint_each){.operation = EXINT_EACH_DEQUANTIZE_BY}, from, type, scaling, to);
}

exint_status exint_quantize_by(exint_call *call, const exint_view *from, const exint_scaling *scaling,
                               exint_codes bounds, exint_view *to) {
    exint_each each = {.operation = EXINT_EACH_QUANTIZE_BY, .bounds = bounds};
    return apply_scaling(call, &each, from, EXINT_FLOAT32, scaling, to);
}

static exint_status scaling_of(exint_call *call, const exint_quant *quant, exint_scaling *scaling) {
    const exint_constant scales = {.type = EXINT_FLOAT32, .shape = quant->shape, .data = quant->scales};
    const exint_constant zeros = {.type = EXINT_INT32, .shape = quant->shape, .data = quant->zeros};
    *scaling = (exint_scaling){.axis = quant->axis, .block = quant->block};
    EXINT_TRY(exint_constant_view(call, &scales, &scaling->scales));
    return exint_constant_view(call, &zeros, &scaling->zeros);
}

static exint_status dequantize(exint_call *call, const exint_view *from, exint_view *to) {
    if (exint_is_simple(from->form)) {
        exint_each each = {.operation = EXINT_EACH_DEQUANTIZE, .coding = exint_coding_of(call, from->form)};
        return exint_apply(call, &each, from, 1, to);
    }
    exint_scaling scaling;
    EXINT_TRY(scaling_of(call, from->form.quant, &scaling));
    return exint_dequantize_by(call, from, &scaling, to);
}

/* Replaces plain codes by the MIN or MAX of them and a bound for each channel. */
static exint_status bound_channels(exint_call *call, exint_function function, const int32_t *bounds, size_t count,
                                   exint_view *codes) {
    exint_view in[2] = {*codes};
    exint_element_form wide = exint_plain(exint_wide_type(EXINT_INT32));
    EXINT_TRY(exint_known_view(call, EXINT_INT32, &(exint_shape){1, {(int64_t)count}}, bounds, &in[1]));
    EXINT_TRY(spread(call, &in[1], 1, 0, &codes->shape));
    for (size_t i = 0; i < 2; i++) EXINT_TRY(exint_convert(call, &in[i], wide));
    *codes = (exint_view){.form = wide};
    return exint_apply(call, &(exint_each){.operation = EXINT_EACH_FUNCTION, .function = function}, in, 2, codes);
}

static exint_status quantize(exint_call *call, const exint_view *from, exint_view *to) {
    const exint_quant *quant = to->form.quant;
    if (exint_is_simple(to->form)) {
        exint_each each = {.operation = EXINT_EACH_QUANTIZE, .coding = exint_coding_of(call, to->form)};
        return exint_apply(call, &each, from, 1, to);
    }
    exint_view codes = {.form = exint_plain(EXINT_INT32)};
    exint_scaling scaling;
    EXINT_TRY(scaling_of(call, quant, &scaling));
    exint_codes bounds = quant->bound_count ? exint_type_codes(quant->type) : exint_quant_codes(quant);
    bounds.zero = exint_form_shift(to->form);
    if (exint_is_byte(to->form.type) && !quant->bound_count) return exint_quantize_by(call, from, &scaling, bounds, to);
    EXINT_TRY(exint_quantize_by(call, from, &scaling, bounds, &codes));
    if (quant->bound_count) {
        EXINT_TRY(bound_channels(call, EXINT_FN_MAX, quant->lows, quant->bound_count, &codes));
        EXINT_TRY(bound_channels(call, EXINT_FN_MIN, quant->highs, quant->bound_count, &codes));
    }
    to->form.quant = NULL;
    EXINT_TRY(exint_convert_to(call, &codes, to));
    to->form.quant = quant;
    return EXINT_OK;
}

/* Takes the one step that is direct, or else goes by way of a form that is nearer. */
static exint_status convert(exint_call *call, const exint_view *from, exint_view *to) {
    exint_element_form source = from->form, target = to->form, real = exint_plain(EXINT_FLOAT32), between = real;
    uint8_t table[256];
    if (make_table(source, target, table))
        return exint_apply_table(call, source.quant ? "Requantize" : "Cast", table, from, to);
    if (source.quant && is_same(target, real)) return dequantize(call, from, to);
    if (target.quant && is_same(source, real)) return quantize(call, from, to);
    if (!source.quant && !target.quant) {
        exint_each cast = {.operation = EXINT_EACH_CAST,
                           .cast = {.from = source.type,
                                    .to = target.type,
                                    .float16 = exint_float16_kernels_for(call->builder->options.context->isa)}};
        if (!source.shifted && !target.shifted) return exint_apply(call, &cast, from, 1, to);
        between = exint_plain(EXINT_INT8);
    }
    exint_view nearer = *from;
    EXINT_TRY(exint_convert(call, &nearer, between));
    return exint_convert_to(call, &nearer, to);
}

/* Weights that must be dequantized or widened are so once for the model, not once for each plan. */
static exint_status widen_for_model(exint_call *call, const exint_view *from, exint_view *to) {
    exint_store *store = call->builder->options.store;
    char *kept = exint_store_find(store, from);
    if (!kept) {
        EXINT_TRY(convert(call, from, to));
        return exint_store_keep(store, from, to->buffer, call->error);
    }
    *to = (exint_view){.form = to->form, .shape = from->shape};
    exint_view_pack(to, exint_row_major());
    return exint_builder_add_buffer(call->builder, EXINT_BUFFER_LASTING, kept, exint_view_count(to) * sizeof(float),
                                    &to->buffer, call->error);
}

exint_status exint_convert_to(exint_call *call, const exint_view *from, exint_view *to) {
    bool is_there = is_same(from->form, to->form);
    if (to->buffer) return is_there ? exint_copy_into(call, from, to) : convert(call, from, to);
    const exint_view *earlier = is_there ? from : exint_recall(from, to->form, NULL);
    if (earlier) {
        exint_element_form form = to->form;
        *to = *earlier;
        to->form = form;
        return EXINT_OK;
    }
    if (call->builder->options.store && from->buffer->kind == EXINT_BUFFER_LASTING &&
        (from->form.quant || exint_is_half(from->form.type)) && is_same(to->form, exint_plain(EXINT_FLOAT32)) &&
        exint_view_is_packed(from, exint_row_major()))
        return widen_for_model(call, from, to);
    EXINT_TRY(convert(call, from, to));
    return to->buffer == from->buffer ? EXINT_OK : exint_remember(call, from, to);
}

exint_status exint_convert(exint_call *call, exint_view *view, exint_element_form form) {
    if (is_same(view->form, form)) return EXINT_OK;
    exint_view to = {.form = form};
    EXINT_TRY(exint_convert_to(call, view, &to));
    *view = to;
    return EXINT_OK;
}

exint_status exint_make_unsigned(exint_call *call, exint_view *view) {
    if (view->form.type != EXINT_INT8) return EXINT_OK;
    const exint_quant *quant = view->form.quant;
    view->form.quant = NULL;
    EXINT_TRY(exint_convert(call, view, exint_stored(EXINT_INT8, NULL)));
    view->form.quant = quant;
    return EXINT_OK;
}

exint_status exint_read_array(exint_call *call, exint_view *view, exint_type type, void *data) {
    EXINT_TRY(exint_need(call, view));
    EXINT_TRY(exint_convert(call, view, exint_plain(type)));
    EXINT_TRY(exint_arrange(call, view, exint_row_major()));
    const void *start = exint_view_data(view);
    memcpy(data, (const void *)&start, sizeof start);
    return EXINT_OK;
}
