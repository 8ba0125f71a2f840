/* Concat and Pad, whose outputs are written piece by piece. */
#include "base/limits.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

static exint_status joined_shape(const exint_call *call, int axis, exint_shape *shape) {
    *shape = call->in->shape;
    for (size_t i = 1; i < call->in_count; i++) {
        exint_shape part = call->in[i].shape;
        int64_t size = part.dims[axis];
        part.dims[axis] = shape->dims[axis];
        if (!exint_shape_equal(&part, shape))
            return exint_fail(call->error, EXINT_INVALID, "the shapes %s and %s cannot be joined along axis %d",
                              exint_shape_text(&call->in->shape).text, exint_shape_text(&call->in[i].shape).text, axis);
        shape->dims[axis] += size;
        EXINT_TRY(exint_shape_check(shape, call->error));
    }
    return EXINT_OK;
}

/* That of the largest input. An axis that has size 1 there has no place in it, so the joined one may be misplaced,
 * which costs a copy at worst. */
static exint_order joined_order(const exint_call *call) {
    const exint_view *largest = call->in;
    for (size_t i = 1; i < call->in_count; i++)
        if (exint_view_count(&call->in[i]) > exint_view_count(largest)) largest = &call->in[i];
    return exint_order_of(largest);
}

/* Each input is converted to the output's form on its way in. */
static exint_status prepare_concat(exint_call *call) {
    exint_view *y = call->out;
    if (y->form.quant && !exint_is_simple(y->form)) y->form = exint_plain(EXINT_FLOAT32);
    if (y->form.type == EXINT_INT8) y->form = call->in->form;
    if (!exint_attribute_find(call->node, "axis")) return exint_fail(call->error, EXINT_INVALID, "axis is missing");
    int axis;
    exint_shape shape;
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", 0), call->in->shape.rank, &axis, call->error));
    EXINT_TRY(joined_shape(call, axis, &shape));
    EXINT_TRY(exint_new_view(call, &shape, joined_order(call), y));
    exint_share_output(call, y);
    int64_t done = 0;
    for (size_t i = 0; i < call->in_count; i++) {
        exint_view place = exint_view_slice(y, axis, done, call->in[i].shape.dims[axis], 1);
        done += place.shape.dims[axis];
        EXINT_TRY(exint_convert_to(call, &call->in[i], &place));
    }
    return EXINT_OK;
}

typedef enum { CONSTANT, EDGE, REFLECT, WRAP, MODE_COUNT } pad_mode;

static exint_status read_mode(const exint_call *call, pad_mode *mode) {
    static const char *const names[] = {"constant", "edge", "reflect", "wrap"};
    const char *name = exint_string_attribute(call->node, "mode", names[CONSTANT]);
    for (*mode = CONSTANT; *mode < MODE_COUNT; ++*mode)
        if (strcmp(name, names[*mode]) == 0) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "mode is '%s'; expected constant, edge, reflect or wrap", name);
}

static exint_status read_pads(exint_call *call, int64_t pads[2][EXINT_MAX_RANK]) {
    int rank = call->in->shape.rank;
    exint_shape axes = {rank, {0, 1, 2, 3, 4, 5, 6, 7}};
    unsigned mask;
    const int64_t *given;
    if (exint_given(call, 3)) EXINT_TRY(exint_read_axes(call, &call->in[3], rank, &axes, &mask));
    if (exint_view_count(&call->in[1]) != 2 * (size_t)axes.rank)
        return exint_fail(call->error, EXINT_INVALID, "pads has %zu entries; expected %d",
                          exint_view_count(&call->in[1]), 2 * axes.rank);
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&given));
    for (int i = 0; i < 2 * axes.rank; i++) {
        if (given[i] < -(int64_t)EXINT_MAX_TENSOR_BYTES || given[i] > (int64_t)EXINT_MAX_TENSOR_BYTES)
            return exint_fail(call->error, EXINT_LIMIT, "a pad is larger than any tensor");
        pads[i / axes.rank][axes.dims[i % axes.rank]] = given[i];
    }
    return EXINT_OK;
}

/* Negative pads cut the input, and are then 0. */
static exint_status crop(exint_call *call, int64_t pads[2][EXINT_MAX_RANK], pad_mode mode, exint_shape *padded) {
    exint_view *x = call->in;
    *padded = x->shape;
    for (int axis = 0; axis < padded->rank; axis++) {
        int64_t cuts[2];
        for (int side = 0; side < 2; side++) {
            padded->dims[axis] += pads[side][axis];
            cuts[side] = pads[side][axis] < 0 ? -pads[side][axis] : 0;
            pads[side][axis] += cuts[side];
        }
        int64_t size = x->shape.dims[axis] - cuts[0] - cuts[1];
        int64_t most[] = {
            [CONSTANT] = INT64_MAX, [EDGE] = size ? INT64_MAX : 0, [REFLECT] = size - (size > 0), [WRAP] = size};
        if (size < 0 || pads[0][axis] > most[mode] || pads[1][axis] > most[mode])
            return exint_fail(call->error, EXINT_UNSUPPORTED, "the pads of axis %d are too large for the shape %s",
                              axis, exint_shape_text(&x->shape).text);
        *x = exint_view_slice(x, axis, cuts[0], size, 1);
    }
    return EXINT_OK;
}

/* What fills `count` places on one side of `filled`. */
static exint_view border_source(const exint_view *filled, pad_mode mode, int axis, int side, int64_t count) {
    int64_t size = filled->shape.dims[axis];
    if (mode == EDGE) return exint_view_slice(filled, axis, side ? size - 1 : 0, count, 0);
    if (mode == REFLECT) return exint_view_slice(filled, axis, side ? size - 2 : count, count, -1);
    return exint_view_slice(filled, axis, side ? 0 : size - count, count, 1);
}

static exint_status prepare_pad(exint_call *call) {
    pad_mode mode;
    int64_t pads[2][EXINT_MAX_RANK] = {0};
    exint_shape shape;
    exint_view *x = call->in, *y = call->out, value;
    EXINT_TRY(read_mode(call, &mode));
    EXINT_TRY(read_pads(call, pads));
    EXINT_TRY(crop(call, pads, mode, &shape));
    if (exint_given(call, 2) && exint_view_count(&call->in[2]))
        value = call->in[2];
    else
        EXINT_TRY(exint_scalar_view(call, exint_form_type(x->form), 0, &value));
    EXINT_TRY(exint_make_scalar(call, &value, "constant_value"));
    EXINT_TRY(exint_convert(call, &value, x->form));
    y->form = x->form;
    EXINT_TRY(exint_new_view(call, &shape, exint_order_of(x), y));
    exint_share_output(call, y);

    /* regions[a] has its full size along the axes before a; it grows from the input's place, an axis at a time. */
    exint_view regions[EXINT_MAX_RANK + 1];
    regions[shape.rank] = *y;
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        regions[axis] = exint_view_slice(&regions[axis + 1], axis, pads[0][axis], x->shape.dims[axis], 1);
    EXINT_TRY(exint_copy_into(call, x, &regions[0]));
    for (int axis = 0; axis < shape.rank; axis++)
        for (int side = 0; side < 2; side++) {
            int64_t count = pads[side][axis];
            exint_view border =
                exint_view_slice(&regions[axis + 1], axis, side ? shape.dims[axis] - count : 0, count, 1);
            exint_view source = mode == CONSTANT ? exint_view_broadcast(&value, &border.shape)
                                                 : border_source(&regions[axis], mode, axis, side, count);
            EXINT_TRY(exint_copy_into(call, &source, &border));
        }
    return EXINT_OK;
}

/* Padding commutes with requantizing. */
static exint_status prepare_pad_codes(exint_call *call) {
    exint_element_form form = call->out->form;
    if (!exint_is_simple(form)) return exint_decline(call, "its output is not quantized with one scale");
    exint_view *in;
    EXINT_TRY(exint_take(call, 4, sizeof *in, (void *)&in));
    call->in = memcpy(in, call->in, call->in_count * sizeof *in);
    if (!in[2].buffer || !exint_view_count(&in[2])) EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &in[2]));
    if (call->in_count < 3) call->in_count = 3;
    EXINT_TRY(exint_convert(call, in, form));
    return prepare_pad(call);
}

const exint_node_kind exint_concat_kind = {
    .prepare = prepare_concat, .prepare_codes = prepare_concat, .takes_stored_forms = true};
const exint_node_kind exint_pad_kind = {
    .prepare = prepare_pad, .prepare_codes = prepare_pad_codes, .takes_stored_forms = true};
