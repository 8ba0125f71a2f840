/* DeformConv of images. Each window's taps are sampled where their offsets put them, into an image that has the windows
 * one below another. An ordinary convolution then steps down that. */
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/product.h"
#include "steps/sample.h"

enum { IMAGES, WEIGHTS, OFFSETS, BIAS, MASK };

typedef struct {
    exint_window window;
    int64_t batch, channels, groups, offset_groups, windows, taps;
} deformation;

static exint_status check_operands(const exint_call *call, const deformation *d, exint_shape each_window) {
    const exint_shape *w = &call->in[WEIGHTS].shape;
    if (d->groups < 1 || d->channels % d->groups != 0 || d->channels / d->groups != w->dims[1] ||
        w->dims[0] % d->groups != 0 || d->offset_groups < 1 || d->offset_groups > d->channels ||
        d->channels % d->offset_groups != 0)
        return exint_fail(call->error, EXINT_INVALID,
                          "weights of shape %s, or its groups, do not fit an input of shape %s",
                          exint_shape_text(w).text, exint_shape_text(&call->in->shape).text);
    for (size_t slot = OFFSETS; slot <= MASK; slot += MASK - OFFSETS) {
        each_window.dims[1] = d->offset_groups * d->taps * (slot == OFFSETS ? 2 : 1);
        if (exint_given(call, slot) && !exint_shape_equal(&call->in[slot].shape, &each_window))
            return exint_fail(call->error, EXINT_INVALID, "its %s has shape %s; expected %s",
                              slot == OFFSETS ? "offset" : "mask", exint_shape_text(&call->in[slot].shape).text,
                              exint_shape_text(&each_window).text);
    }
    return exint_given(call, BIAS) ? exint_check_bias(call, &call->in[BIAS], (size_t)w->dims[0]) : EXINT_OK;
}

/* [batch * offset groups, windows, taps, 2], with x before y. */
static exint_status find_points(exint_call *call, const deformation *d, exint_view *points) {
    const exint_axis *y = &d->window.y, *x = &d->window.x;
    exint_view plain, offsets = call->in[OFFSETS];
    EXINT_TRY(exint_known_view(call, EXINT_FLOAT32, &(exint_shape){3, {d->windows, d->taps, 2}}, NULL, &plain));
    float *to = exint_view_data(&plain);
    for (size_t oy = 0; oy < y->output; oy++)
        for (size_t ox = 0; ox < x->output; ox++)
            for (size_t ky = 0; ky < y->kernel; ky++)
                for (size_t kx = 0; kx < x->kernel; kx++)
                    *to++ = (float)exint_axis_input(x, ox, kx), *to++ = (float)exint_axis_input(y, oy, ky);
    EXINT_TRY(exint_reshape(call, &offsets, &(exint_shape){4, {d->batch * d->offset_groups, d->taps, 2, d->windows}}));
    offsets = exint_view_slice(&offsets, 2, 1, 2, -1);
    offsets = exint_view_permute(&offsets, (exint_order){{0, 3, 1, 2}});
    EXINT_TRY(exint_arrange(call, &offsets, exint_row_major()));
    return exint_compute(call, EXINT_FN_ADD, &offsets, &plain, points);
}

/* [batch, channels, windows, taps]. Each offset group is an image of its own until the end. */
static exint_status sample_windows(exint_call *call, const deformation *d, exint_view *samples) {
    exint_view x = call->in[IMAGES], points, *mask = exint_given(call, MASK);
    const int64_t images = d->batch * d->offset_groups, channels = d->channels / d->offset_groups;
    EXINT_TRY(find_points(call, d, &points));
    EXINT_TRY(exint_reshape(call, &x, &(exint_shape){4, {images, channels, x.shape.dims[2], x.shape.dims[3]}}));
    EXINT_TRY(exint_add_sampling(call, (exint_sampling){.is_in_pixels = true}, x, points, samples));
    if (mask) {
        EXINT_TRY(exint_reshape(call, mask, &(exint_shape){4, {images, 1, d->taps, d->windows}}));
        *mask = exint_view_permute(mask, (exint_order){{0, 1, 3, 2}});
        EXINT_TRY(exint_arrange(call, mask, exint_row_major()));
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, samples, mask, samples));
    }
    EXINT_TRY(
        exint_reshape(call, samples, &(exint_shape){5, {d->batch, d->offset_groups, channels, d->windows, d->taps}}));
    EXINT_TRY(exint_arrange(call, samples, (exint_order){{0, 3, 4, 1, 2}}));
    return exint_reshape(call, samples, &(exint_shape){4, {d->batch, d->channels, d->windows, d->taps}});
}

static exint_status prepare_deform_conv(exint_call *call) {
    const exint_view *x = &call->in[IMAGES], *w = &call->in[WEIGHTS];
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    exint_geometry geometry;
    EXINT_TRY(exint_read_geometry(call, &x->shape, &w->shape, &geometry));
    if (x->shape.rank != 4)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint supports it only for two spatial axes");
    EXINT_TRY(exint_shape_check(&geometry.output, call->error));
    const exint_axis down = geometry.window.y, across = geometry.window.x;
    const deformation d = {.window = geometry.window,
                           .batch = x->shape.dims[0],
                           .channels = x->shape.dims[1],
                           .groups = exint_int_attribute(call->node, "group", 1),
                           .offset_groups = exint_int_attribute(call->node, "offset_group", 1),
                           .windows = (int64_t)(down.output * across.output),
                           .taps = (int64_t)(down.kernel * across.kernel)};
    EXINT_TRY(check_operands(call, &d, geometry.output));
    EXINT_TRY(exint_need(call, w));
    exint_product_terms terms = {.w = *w,
                                 .channels = (size_t)w->shape.dims[0],
                                 .bias = exint_given(call, BIAS),
                                 .alpha = 1,
                                 .beta = 1,
                                 .y = *call->out};
    EXINT_TRY(sample_windows(call, &d, &terms.x));
    EXINT_TRY(exint_terms_scale(call, &terms));
    const size_t windows = (size_t)d.windows;
    exint_window stacked = {.batch = (size_t)d.batch,
                            .y = {windows * down.kernel, windows, down.kernel, .stride = down.kernel, .dilation = 1},
                            .x = {across.kernel, 1, across.kernel, .stride = 1, .dilation = 1},
                            .output_pitch = terms.channels};
    EXINT_TRY(exint_arrange_pixels(call, &terms.x, 1, &stacked.input_pitch));
    geometry.output.dims[1] = w->shape.dims[0];
    EXINT_TRY(exint_new_view(call, &geometry.output, exint_order_with_last(4, 1), &terms.y));
    *call->out = terms.y;
    const exint_weights weights = exint_describe_conv_weights(&terms.w, (size_t)d.groups);
    return exint_add_product(call, &terms, &weights, &stacked, 1);
}

const exint_node_kind exint_deform_conv_kind = {.prepare = prepare_deform_conv};
