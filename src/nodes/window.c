#include "nodes/window.h"

#include "base/limits.h"
#include "base/size.h"

#include <inttypes.h>
#include <string.h>

static exint_status check_range(const char *name, int64_t value, int64_t least, exint_error *error) {
    if (value >= least && value <= EXINT_MAX_WINDOW) return EXINT_OK;
    return exint_fail(error, value < least ? EXINT_INVALID : EXINT_LIMIT,
                      "%s holds %" PRId64 "; expected %" PRId64 " to %d", name, value, least, EXINT_MAX_WINDOW);
}

/* Entry `index` of a list of `count`. If the list is absent, *value is left alone. */
static exint_status read_entry(const exint_call *call, const char *name, size_t count, size_t index, int64_t least,
                               size_t *value) {
    const exint_attribute *list = exint_attribute_find(call->node, name);
    if (!list || !list->count) return EXINT_OK;
    if (list->count != count)
        return exint_fail(call->error, EXINT_INVALID, "%s has %zu entries; expected %zu", name, list->count, count);
    *value = (size_t)list->ints[index];
    return check_range(name, list->ints[index], least, call->error);
}

typedef enum { NOTSET, VALID, SAME_UPPER, SAME_LOWER } auto_pad;

static exint_status read_auto_pad(const exint_call *call, auto_pad *mode) {
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    const char *name = exint_string_attribute(call->node, "auto_pad", "");
    for (*mode = NOTSET; *mode <= SAME_LOWER; ++*mode)
        if (!*name || strcmp(name, names[*mode]) == 0) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "auto_pad is '%s'; expected NOTSET, VALID, SAME_UPPER or SAME_LOWER",
                      name);
}

static exint_status apply_auto_pad(const exint_call *call, exint_axis *axis, size_t *trailing) {
    auto_pad mode;
    EXINT_TRY(read_auto_pad(call, &mode));
    if (mode == NOTSET) return EXINT_OK;
    size_t total = 0;
    if (mode != VALID && axis->input) {
        size_t covered = (axis->input - 1) / axis->stride * axis->stride + exint_axis_reach(axis);
        total = exint_max(covered, axis->input) - axis->input;
    }
    axis->pad = mode == SAME_UPPER ? total / 2 : total - total / 2;
    *trailing = total - axis->pad;
    return check_range("the padding", (int64_t)(total - total / 2), 0, call->error);
}

/* All but the output's size. */
static exint_status read_attributes(const exint_call *call, const exint_shape *input, const exint_shape *weights,
                                    int index, exint_axis *axis, size_t *trailing) {
    size_t count = (size_t)input->rank - 2, at = (size_t)index - 2;
    axis->input = (size_t)input->dims[index];
    axis->kernel = weights ? (size_t)weights->dims[index] : 0;
    EXINT_TRY(read_entry(call, "kernel_shape", count, at, 1, &axis->kernel));
    if (!weights && !axis->kernel) return exint_fail(call->error, EXINT_INVALID, "kernel_shape is missing");
    if (weights && axis->kernel != (size_t)weights->dims[index])
        return exint_fail(call->error, EXINT_INVALID, "kernel_shape does not match the weights' shape %s",
                          exint_shape_text(weights).text);
    EXINT_TRY(check_range("the kernel's shape", (int64_t)axis->kernel, 1, call->error));
    EXINT_TRY(read_entry(call, "strides", count, at, 1, &axis->stride));
    EXINT_TRY(read_entry(call, "dilations", count, at, 1, &axis->dilation));
    EXINT_TRY(read_entry(call, "pads", 2 * count, at, 0, &axis->pad));
    return read_entry(call, "pads", 2 * count, count + at, 0, trailing);
}

static exint_status read_axis(const exint_call *call, const exint_shape *input, const exint_shape *weights, int index,
                              exint_axis *axis, size_t *trailing) {
    EXINT_TRY(read_attributes(call, input, weights, index, axis, trailing));
    EXINT_TRY(apply_auto_pad(call, axis, trailing));

    /* With ceil_mode the last window may overhang, but must start before the trailing pad. */
    size_t overhang = exint_int_attribute(call->node, "ceil_mode", 0) ? axis->stride - 1 : 0;
    size_t padded = axis->pad + axis->input + *trailing, reach = exint_axis_reach(axis);
    if (padded + overhang < reach)
        return exint_fail(call->error, EXINT_INVALID,
                          "its window spans %zu elements, but axis %d of the input %s has only %zu with padding", reach,
                          index, exint_shape_text(input).text, padded);
    axis->output = (padded + overhang - reach) / axis->stride + 1;
    if (overhang && (axis->output - 1) * axis->stride >= axis->pad + axis->input) axis->output--;
    return EXINT_OK;
}

static exint_status check_ranks(const exint_call *call, const exint_shape *input, const exint_shape *weights) {
    if (input->rank < 3 || input->rank > 5)
        return exint_fail(call->error, input->rank < 3 ? EXINT_INVALID : EXINT_UNSUPPORTED,
                          "its input has shape %s; exint supports 3 to 5 axes", exint_shape_text(input).text);
    if (weights && weights->rank != input->rank)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s, but its weights %s",
                          exint_shape_text(input).text, exint_shape_text(weights).text);
    return EXINT_OK;
}

/* Each axis has one input and one output, until it is read. */
static exint_geometry unit_geometry(const exint_shape *input) {
    exint_geometry geometry = {.window = exint_window_of_rows(1, 0, 0), .output = *input};
    geometry.window.batch = (size_t)input->dims[0];
    geometry.depth = geometry.window.y;
    return geometry;
}

static void set_output_shape(exint_geometry *geometry) {
    const exint_axis *from_last[] = {&geometry->window.x, &geometry->window.y, &geometry->depth};
    exint_shape *shape = &geometry->output;
    for (int i = 0; i < 3 && i < shape->rank - 2; i++) shape->dims[shape->rank - 1 - i] = (int64_t)from_last[i]->output;
}

exint_status exint_read_geometry(const exint_call *call, const exint_shape *input, const exint_shape *weights,
                                 exint_geometry *geometry) {
    EXINT_TRY(check_ranks(call, input, weights));
    *geometry = unit_geometry(input);
    exint_window *window = &geometry->window;
    int rank = input->rank;
    if (rank == 5) EXINT_TRY(read_axis(call, input, weights, 2, &geometry->depth, &geometry->trailing_pad_depth));
    if (rank >= 4) EXINT_TRY(read_axis(call, input, weights, rank - 2, &window->y, &geometry->trailing_pad_y));
    EXINT_TRY(read_axis(call, input, weights, rank - 1, &window->x, &geometry->trailing_pad_x));
    if (geometry->depth.kernel * window->y.kernel * window->x.kernel > EXINT_MAX_TAPS)
        return exint_fail(call->error, EXINT_LIMIT, "its window has more than the limit of %u taps", EXINT_MAX_TAPS);
    set_output_shape(geometry);
    return EXINT_OK;
}

static exint_status read_transposed_axis(const exint_call *call, const exint_shape *input, const exint_shape *weights,
                                         int index, exint_axis *axis) {
    size_t count = (size_t)input->rank - 2, trailing = 0, extra = 0;
    auto_pad mode;
    EXINT_TRY(read_attributes(call, input, weights, index, axis, &trailing));
    EXINT_TRY(read_entry(call, "output_padding", count, (size_t)index - 2, 0, &extra));
    EXINT_TRY(read_auto_pad(call, &mode));
    EXINT_TRY(check_range("the kernel's reach", (int64_t)exint_axis_reach(axis), 1, call->error));
    if (mode != NOTSET) axis->pad = trailing = 0;
    int64_t stride = (int64_t)axis->stride, size = input->dims[index];
    int64_t full = (size - 1) * stride + (int64_t)(exint_axis_reach(axis) + extra);
    int64_t output = mode >= SAME_UPPER ? size * stride : full - (int64_t)(axis->pad + trailing);
    const exint_attribute *shape = exint_attribute_find(call->node, "output_shape");
    if (shape && shape->count != count && shape->count != count + 2)
        return exint_fail(call->error, EXINT_INVALID, "output_shape has %zu entries; expected %zu", shape->count,
                          count);
    if (shape) output = shape->ints[shape->count - (size_t)(input->rank - index)];
    if (size < 1 || output < 1 || output > full + stride)
        return exint_fail(call->error, EXINT_INVALID, "axis %d of the input %s cannot give %" PRId64 " outputs", index,
                          exint_shape_text(input).text, output);
    size_t total = full > output ? (size_t)(full - output) : 0;
    if (shape || mode >= SAME_UPPER) axis->pad = mode == SAME_UPPER ? total / 2 : total - total / 2;
    axis->output = (size_t)output;
    return EXINT_OK;
}

exint_status exint_read_transposed_geometry(const exint_call *call, const exint_shape *input,
                                            const exint_shape *weights, exint_geometry *geometry) {
    EXINT_TRY(check_ranks(call, input, weights));
    *geometry = unit_geometry(input);
    int rank = input->rank;
    if (rank == 5) EXINT_TRY(read_transposed_axis(call, input, weights, 2, &geometry->depth));
    if (rank >= 4) EXINT_TRY(read_transposed_axis(call, input, weights, rank - 2, &geometry->window.y));
    EXINT_TRY(read_transposed_axis(call, input, weights, rank - 1, &geometry->window.x));
    set_output_shape(geometry);
    return EXINT_OK;
}

exint_status exint_check_bias(const exint_call *call, const exint_view *bias, size_t channels) {
    if (exint_view_count(bias) == channels) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "its bias has shape %s; expected [%zu]",
                      exint_shape_text(&bias->shape).text, channels);
}

exint_weights exint_describe_conv_weights(const exint_view *w, size_t groups) {
    const int64_t *dims = w->shape.dims;
    int last = w->shape.rank - 1;
    return (exint_weights){.groups = groups,
                           .outputs = (size_t)dims[0],
                           .inputs = (size_t)dims[1],
                           .height = last == 3 ? (size_t)dims[2] : 1,
                           .width = (size_t)dims[last],
                           .output_stride = w->strides[0],
                           .input_stride = w->strides[1],
                           .y_stride = w->strides[2],
                           .x_stride = w->strides[last]};
}
