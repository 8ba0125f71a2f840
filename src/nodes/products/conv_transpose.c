/* ConvTranspose, as ordinary convolutions. The outputs that lie a stride apart, a phase, all see the same taps, on
 * neighbouring inputs: so a phase is a convolution with stride 1 and a part of the kernel, and no zero is multiplied.
 * Where the output has few channels, all the phases are the channels of one convolution.
 * The first of three spatial axes has no phases, but is unfolded as nodes/depth.h says. */
#include "base/limits.h"
#include "base/size.h"
#include "nodes/depth.h"
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "plan/store.h"
#include "steps/copy.h"
#include "steps/product.h"

#include <inttypes.h>
#include <string.h>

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
    bool has_taps = rows.window.kernel && columns.window.kernel;
    if (has_taps) {
        terms.w = exint_view_slice(&terms.w, 2, rows.tap, (int64_t)rows.window.kernel, rows.tap_stride);
        terms.w = exint_view_slice(&terms.w, 3, columns.tap, (int64_t)columns.window.kernel, columns.tap_stride);
    } else { /* only the bias is left */
        groups = rows.window.kernel = columns.window.kernel = 1;
    }
    window.y = rows.window, window.x = columns.window;
    exint_weights weights = exint_describe_conv_weights(&terms.w, groups);
    if (!has_taps) weights.inputs = 0, weights.height = weights.width = 1;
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

/* Whether every phase has as many taps, on the same inputs. */
static bool has_like_phases(const exint_axis *axis) {
    return axis->kernel % axis->stride == 0 && (axis->dilation == 1 || axis->kernel == 1) &&
           axis->pad <= EXINT_MAX_WINDOW;
}

/* The window that all the phases share. Its outputs cover those that are wanted, after *skip others. */
static exint_axis shared_window(const exint_axis *axis, int64_t *skip) {
    size_t taps = axis->kernel / axis->stride, first = exint_min(axis->pad / axis->stride, taps - 1);
    *skip = (int64_t)(axis->pad - first * axis->stride);
    return (exint_axis){.input = axis->input,
                        .output = exint_divide_up((size_t)*skip + axis->output, axis->stride),
                        .kernel = taps,
                        .stride = 1,
                        .dilation = 1,
                        .pad = taps - 1 - first};
}

/* `list` is the address of a pointer to a word for each channel, or to NULL. */
static exint_status repeat_list(exint_call *call, size_t channels, size_t times, void *list) {
    char *once, *repeated;
    memcpy((void *)&once, list, sizeof once);
    if (!once) return EXINT_OK;
    EXINT_TRY(exint_take(call, times, channels * sizeof(int32_t), (void *)&repeated));
    for (size_t i = 0; i < times; i++)
        memcpy(repeated + i * channels * sizeof(int32_t), once, channels * sizeof(int32_t));
    memcpy(list, (const void *)&repeated, sizeof repeated);
    return EXINT_OK;
}

static exint_status repeat_channels(exint_call *call, size_t times, exint_product_terms *terms) {
    exint_epilogue *e = &terms->epilogue;
    void *lists[] = {(void *)&e->bias, (void *)&e->scales, (void *)&e->offsets, (void *)&e->lows, (void *)&e->highs};
    for (size_t i = 0; i < EXINT_COUNT(lists); i++) EXINT_TRY(repeat_list(call, terms->channels, times, lists[i]));
    if (terms->weight_zero_count > 1) {
        EXINT_TRY(repeat_list(call, terms->channels, times, (void *)&terms->weight_zeros));
        terms->weight_zero_count *= times;
    }
    terms->channels *= times;
    terms->lasts = false;
    return EXINT_OK;
}

/* From [outputs, inputs, height, width] to [phases * outputs, inputs, taps, taps], once for the model if it can be. */
static exint_status gather_phases(exint_call *call, const exint_window *given, exint_view *w) {
    const int64_t outputs = w->shape.dims[0], inputs = w->shape.dims[1];
    const int64_t down = (int64_t)given->y.stride, across = (int64_t)given->x.stride;
    const int64_t height = w->shape.dims[2] / down, width = w->shape.dims[3] / across;
    w->form.quant = NULL;
    EXINT_TRY(exint_reshape(call, w, &(exint_shape){6, {outputs, inputs, height, down, width, across}}));
    const exint_view source = exint_view_permute(w, (exint_order){{1, 0, 2, 3, 4, 5}});
    const exint_view turned = exint_view_permute(w, (exint_order){{3, 5, 0, 1, 2, 4}});
    exint_store *store = call->builder->options.store;
    bool lasts = store && w->buffer->kind == EXINT_BUFFER_LASTING && exint_view_is_packed(&source, exint_row_major());
    char *kept = lasts ? exint_store_find(store, &source) : NULL;
    if (kept) {
        *w = (exint_view){.form = turned.form, .shape = turned.shape};
        exint_view_pack(w, exint_row_major());
        EXINT_TRY(exint_builder_add_buffer(call->builder, EXINT_BUFFER_LASTING, kept,
                                           exint_view_count(w) * exint_type_size(w->form.type), &w->buffer,
                                           call->error));
    } else {
        EXINT_TRY(exint_new_view(call, &turned.shape, exint_row_major(), w));
        EXINT_TRY(exint_copy_into(call, &turned, w));
        if (lasts) EXINT_TRY(exint_store_keep(store, &source, w->buffer, call->error));
    }
    EXINT_TRY(exint_reshape(call, w, &(exint_shape){4, {down * across * outputs, inputs, height, width}}));
    for (int axis = 2; axis < 4; axis++)
        *w = exint_view_slice(w, axis, w->shape.dims[axis] - 1, w->shape.dims[axis], -1);
    return EXINT_OK;
}

/* One convolution in the place of one for each phase, so that few channels fill the microkernel's vectors together. */
static exint_status add_all_phases(exint_call *call, exint_product_terms terms, const exint_window *given,
                                   exint_view *y) {
    const int64_t batch = (int64_t)given->batch, channels = (int64_t)terms.channels;
    const int64_t down = (int64_t)given->y.stride, across = (int64_t)given->x.stride;
    int64_t top, left;
    exint_window window = *given;
    window.y = shared_window(&given->y, &top), window.x = shared_window(&given->x, &left);
    const int64_t rows = (int64_t)window.y.output, columns = (int64_t)window.x.output;
    const exint_quant *quant = terms.w.form.quant;
    EXINT_TRY(gather_phases(call, given, &terms.w));
    terms.w.form.quant = quant;
    EXINT_TRY(repeat_channels(call, (size_t)(down * across), &terms));
    window.output_pitch = terms.channels;
    const exint_weights weights = exint_describe_conv_weights(&terms.w, 1);
    EXINT_TRY(exint_new_view(call, &(exint_shape){4, {batch, (int64_t)terms.channels, rows, columns}},
                             exint_order_with_last(4, 1), &terms.y));
    EXINT_TRY(exint_add_product(call, &terms, &weights, &window, 1));

    *y = terms.y;
    EXINT_TRY(exint_reshape(call, y, &(exint_shape){6, {batch, down, across, channels, rows, columns}}));
    *y = exint_view_permute(y, (exint_order){{0, 4, 1, 5, 2, 3}});
    EXINT_TRY(exint_reshape(call, y, &(exint_shape){4, {batch, rows * down, columns * across, channels}}));
    *y = exint_view_permute(y, (exint_order){{0, 3, 1, 2}});
    *y = exint_view_slice(y, 2, top, (int64_t)given->y.output, 1);
    *y = exint_view_slice(y, 3, left, (int64_t)given->x.output, 1);
    return EXINT_OK;
}

static exint_status add_each_phase(exint_call *call, exint_product_terms terms, size_t groups, exint_window window,
                                   const exint_shape *shape, exint_view *result) {
    EXINT_TRY(exint_new_view(call, shape, exint_order_with_last(4, 1), &terms.y));
    exint_share_output(call, &terms.y);
    for (size_t y = 0; y < window.y.stride && y < window.y.output && exint_view_count(&terms.y); y++)
        for (size_t x = 0; x < window.x.stride && x < window.x.output; x++) {
            phase rows = phase_of(&window.y, y), columns = phase_of(&window.x, x);
            exint_view place = exint_view_slice(&terms.y, 2, (int64_t)y, rows.keep, (int64_t)window.y.stride);
            place = exint_view_slice(&place, 3, (int64_t)x, columns.keep, (int64_t)window.x.stride);
            EXINT_TRY(add_phase(call, terms, groups, window, rows, columns, &place));
        }
    *result = terms.y;
    return EXINT_OK;
}

static exint_status prepare_conv_transpose(exint_call *call) {
    enum { FEW_CHANNELS = 16 };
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
    EXINT_TRY(exint_shape_check(&shape, call->error));
    bool joins_phases = groups == 1 && terms.channels < FEW_CHANNELS && window.y.stride * window.x.stride > 1 &&
                        has_like_phases(&window.y) && has_like_phases(&window.x) && exint_shape_count(&shape) &&
                        !is_volume;
    EXINT_TRY(joins_phases ? add_all_phases(call, terms, &window, call->out)
                           : add_each_phase(call, terms, (size_t)groups, window, &shape, call->out));
    if (is_volume) return exint_stack_planes(call, call->in->shape.dims[0], (int64_t)geometry.depth.output, call->out);
    shape.rank = terms.x.shape.rank;
    shape.dims[shape.rank - 1] = (int64_t)window.x.output;
    return exint_reshape(call, call->out, &shape);
}

const exint_node_kind exint_conv_transpose_kind = {.prepare = prepare_conv_transpose,
                                                   .prepare_codes = prepare_conv_transpose};
