/* ConvTranspose, as ordinary convolutions. The outputs that lie a stride apart, a phase, all see the same taps, on
 * neighbouring inputs: so a phase is a convolution with stride 1 and a part of the kernel, and no zero is multiplied.
 * The first of three spatial axes has no phases, but is unfolded as nodes/depth.h says. */
#include "base/limits.h"
#include "nodes/depth.h"
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "steps/copy.h"
#include "steps/product.h"

#include <inttypes.h>

/* One phase along one axis. */
typedef struct {
    exint_axis window;       /* its kernel is 0 if no tap reaches the phase */
    int64_t tap, tap_stride; /* which of the kernel's taps are the window's */
    int64_t skip, keep;      /* of the window's outputs, how many come before the phase's, and how many are those */
} phase;

/* In `axis`, input i adds to the outputs i * stride + k * dilation - pad. */
static phase phase_of(const exint_axis *axis, size_t first) {
    int64_t stride = (int64_t)axis->stride, dilation = (int64_t)axis->dilation, at = (int64_t)(first + axis->pad);
    phase p = {
        .tap_stride = -1, .tap = (int64_t)axis->kernel - 1, .keep = (int64_t)(axis->output - 1 - first) / stride + 1};
    while (p.tap_stride * dilation % stride) p.tap_stride--;
    while (p.tap >= 0 && (at - p.tap * dilation) % stride) p.tap--;
    int64_t lowest = p.tap < 0 ? 0 : (at - p.tap * dilation) / stride;
    p.skip = lowest > 0 ? lowest : 0;
    p.window = (exint_axis){.input = axis->input,
                            .output = (size_t)(p.skip + p.keep),
                            .kernel = p.tap < 0 ? 0 : (size_t)(p.tap / -p.tap_stride + 1),
                            .stride = 1,
                            .dilation = (size_t)(-p.tap_stride * dilation / stride),
                            .pad = (size_t)(p.skip - lowest)};
    return p;
}

/* Gives the weights a scale for each output channel, if they have several. */
static exint_status follow_scales(exint_call *call, exint_view *w, const exint_shape *given, size_t outputs) {
    const exint_quant *quant = w->form.quant;
    if (!quant || exint_per_tensor(quant)) return EXINT_OK;
    int64_t axis = quant->axis < 0 ? quant->axis + given->rank : quant->axis;
    if (quant->block || (axis != 1 && (axis != 0 || w->shape.dims[1] != 1)))
        return exint_decline(call, "its weights' scales do not go by output channel");
    exint_quant *copy;
    float *scales;
    int32_t *zeros;
    EXINT_TRY(exint_take(call, 1, sizeof *copy, (void *)&copy));
    EXINT_TRY(exint_take(call, outputs, sizeof *scales, (void *)&scales));
    EXINT_TRY(exint_take(call, outputs, sizeof *zeros, (void *)&zeros));
    for (size_t o = 0, in_group = (size_t)given->dims[1]; o < outputs; o++) {
        size_t index = axis ? o % in_group : o / in_group;
        scales[o] = quant->scales[index], zeros[o] = quant->zeros[index];
    }
    *copy = (exint_quant){.origin = quant->origin,
                          .type = quant->type,
                          .count = outputs,
                          .scales = scales,
                          .zeros = zeros,
                          .shape = {1, {(int64_t)outputs}}};
    w->form.quant = copy;
    return EXINT_OK;
}

/* From [inputs, outputs / groups, ...] to Conv's [outputs, inputs / groups * depth, height, width]. */
static exint_status turn_weights(exint_call *call, const exint_geometry *geometry, int64_t groups, exint_view *w) {
    const exint_window *window = &geometry->window;
    int64_t depth = (int64_t)geometry->depth.kernel;
    const exint_shape given = w->shape;
    int64_t channels = call->in->shape.dims[1], height = (int64_t)window->y.kernel, width = (int64_t)window->x.kernel;
    if (groups < 1 || groups > channels || channels % groups != 0 || channels != given.dims[0])
        return exint_fail(call->error, EXINT_INVALID,
                          "weights of shape %s in %" PRId64 " group(s) do not fit an input of shape %s",
                          exint_shape_text(&given).text, groups, exint_shape_text(&call->in->shape).text);
    EXINT_TRY(exint_need(call, w));
    EXINT_TRY(
        exint_reshape(call, w, &(exint_shape){6, {groups, channels / groups, given.dims[1], depth, height, width}}));
    *w = exint_view_permute(w, (exint_order){{0, 2, 1, 3, 4, 5}});
    EXINT_TRY(
        exint_reshape(call, w, &(exint_shape){4, {groups * given.dims[1], channels / groups * depth, height, width}}));
    return follow_scales(call, w, &given, (size_t)w->shape.dims[0]);
}

/* `place` is the phase's part of the output. */
static exint_status add_phase(exint_call *call, exint_product_terms terms, size_t groups, exint_window window,
                              phase rows, phase columns, const exint_view *place) {
    size_t inputs = (size_t)terms.w.shape.dims[1];
    if (rows.window.kernel && columns.window.kernel) {
        terms.w = exint_view_slice(&terms.w, 2, rows.tap, (int64_t)rows.window.kernel, rows.tap_stride);
        terms.w = exint_view_slice(&terms.w, 3, columns.tap, (int64_t)columns.window.kernel, columns.tap_stride);
    } else { /* only the bias is left */
        inputs = 0;
        groups = rows.window.kernel = columns.window.kernel = 1;
    }
    window.y = rows.window, window.x = columns.window;
    const ptrdiff_t *strides = terms.w.strides;
    exint_weights weights = {.groups = groups,
                             .outputs = terms.channels,
                             .inputs = inputs,
                             .height = window.y.kernel,
                             .width = window.x.kernel,
                             .output_stride = strides[0],
                             .input_stride = strides[1],
                             .y_stride = strides[2],
                             .x_stride = strides[3]};
    ptrdiff_t pitch = rows.skip || columns.skip ? -1 : exint_view_pitch(place, 1);
    window.output_pitch = pitch < 0 ? terms.channels : (size_t)pitch;
    terms.y = *place;
    if (pitch >= 0) return exint_add_product(call, &terms, &weights, &window, 1);

    exint_shape shape = place->shape;
    shape.dims[2] += rows.skip, shape.dims[3] += columns.skip;
    EXINT_TRY(exint_new_view(call, &shape, exint_order_with_last(4, 1), &terms.y));
    EXINT_TRY(exint_add_product(call, &terms, &weights, &window, 1));
    exint_view kept = exint_view_slice(&terms.y, 2, rows.skip, rows.keep, 1);
    kept = exint_view_slice(&kept, 3, columns.skip, columns.keep, 1);
    return exint_copy_into(call, &kept, place);
}

static exint_status prepare_conv_transpose(exint_call *call) {
    exint_product_terms terms = {
        .x = call->in[0], .w = call->in[1], .bias = exint_given(call, 2), .alpha = 1, .beta = 1, .y = call->out[0]};
    exint_geometry geometry;
    int64_t groups = exint_int_attribute(call->node, "group", 1);
    EXINT_TRY(exint_read_transposed_geometry(call, &terms.x.shape, &terms.w.shape, &geometry));
    exint_window window = geometry.window;
    if (window.y.stride * window.x.stride > EXINT_MAX_PHASES)
        return exint_fail(call->error, EXINT_LIMIT, "the product of its strides is above %d", EXINT_MAX_PHASES);
    EXINT_TRY(turn_weights(call, &geometry, groups, &terms.w));
    terms.channels = (size_t)terms.w.shape.dims[0];
    if (terms.bias) EXINT_TRY(exint_check_bias(call, terms.bias, terms.channels));
    EXINT_TRY(exint_terms_scale(call, &terms));
    bool is_volume = terms.x.shape.rank == 5;
    if (is_volume) EXINT_TRY(exint_unfold_depth(call, &geometry.depth, true, &terms));
    window.batch = (size_t)terms.x.shape.dims[0];
    EXINT_TRY(exint_arrange_pixels(call, &terms.x, 1, &window.input_pitch));

    exint_shape shape = {
        4, {(int64_t)window.batch, (int64_t)terms.channels, (int64_t)window.y.output, (int64_t)window.x.output}};
    EXINT_TRY(exint_new_view(call, &shape, exint_order_with_last(4, 1), &terms.y));
    exint_share_output(call, &terms.y);
    for (size_t y = 0; y < window.y.stride && y < window.y.output && exint_view_count(&terms.y); y++)
        for (size_t x = 0; x < window.x.stride && x < window.x.output; x++) {
            phase rows = phase_of(&window.y, y), columns = phase_of(&window.x, x);
            exint_view place = exint_view_slice(&terms.y, 2, (int64_t)y, rows.keep, (int64_t)window.y.stride);
            place = exint_view_slice(&place, 3, (int64_t)x, columns.keep, (int64_t)window.x.stride);
            EXINT_TRY(add_phase(call, terms, (size_t)groups, window, rows, columns, &place));
        }
    *call->out = terms.y;
    if (is_volume) return exint_stack_planes(call, call->in->shape.dims[0], (int64_t)geometry.depth.output, call->out);
    shape.rank = terms.x.shape.rank;
    shape.dims[shape.rank - 1] = (int64_t)window.x.output;
    return exint_reshape(call, call->out, &shape);
}

const exint_node_kind exint_conv_transpose_kind = {.prepare = prepare_conv_transpose,
                                                   .prepare_codes = prepare_conv_transpose};
