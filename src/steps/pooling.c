#include "steps/pooling.h"

#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"

#include <assert.h>

static exint_status run_max(const exint_step *step, const exint_run *run) {
    exint_max_pool(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status run_average(const exint_step *step, const exint_run *run) {
    exint_average_pool(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

exint_status exint_whole_image(const exint_call *call, const exint_shape *input, exint_geometry *geometry) {
    size_t pixels = exint_shape_span(input, 2, input->rank);
    if (input->rank < 2 || !pixels)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected a batch of images",
                          exint_shape_text(input).text);
    *geometry = (exint_geometry){.window = exint_window_of_rows(1, 0, 0), .output = *input, .is_whole = true};
    geometry->window.batch = (size_t)input->dims[0];
    geometry->window.x.input = geometry->window.x.kernel = pixels;
    for (int i = 2; i < input->rank; i++) geometry->output.dims[i] = 1;
    return EXINT_OK;
}

exint_status exint_average_codes(exint_call *call, exint_view *x, exint_element_form y, exint_pooling *pooling) {
    if (!x->form.quant) return exint_decline(call, "its input is not quantized");
    if (!y.quant) return exint_decline(call, "its output is not quantized");
    if (!exint_is_simple(x->form) || !exint_is_simple(y) || !exint_is_byte(x->form.type) || !exint_is_byte(y.type))
        return exint_decline(call, "an operand has more than one scale, or more than 8 bits");
    EXINT_TRY(exint_make_unsigned(call, x));
    pooling->input_zero = exint_form_codes(x->form).zero;
    pooling->ratio = x->form.quant->scales[0] / y.quant->scales[0];
    pooling->codes = exint_form_codes(y);
    return EXINT_OK;
}

/* Whether to take each channel as an image of its own, because x lies so. Where planes are narrow and many, it pays to
 * put the channels last after all. */
static bool stays_planar(const exint_call *call, const exint_view *x, const exint_window *window) {
    enum { NARROW_BYTES = 96, FEW = 8 };
    if (call->builder->options.context->backend || exint_view_pitch(x, 1) >= 0) return false;
    return exint_view_is_packed(x, exint_row_major()) &&
           (window->x.input * exint_type_size(x->form.type) > NARROW_BYTES || x->shape.dims[1] < FEW);
}

static exint_status pool_images(exint_call *call, exint_operation operation, const exint_geometry *geometry,
                                exint_pooling pooling, exint_view *x, exint_view *y) {
    static const exint_step_class max = {.operation = EXINT_STEP_MAX_POOL, .run = run_max};
    static const exint_step_class average = {.operation = EXINT_STEP_AVERAGE_POOL, .run = run_average};
    assert(operation == EXINT_STEP_MAX_POOL || operation == EXINT_STEP_AVERAGE_POOL);
    assert(x->form.type == EXINT_UINT8 || x->form.type == EXINT_FLOAT32);
    pooling.type = x->form.type;
    pooling.window = geometry->window;
    pooling.trailing_pad_y = geometry->trailing_pad_y;
    pooling.trailing_pad_x = geometry->trailing_pad_x;
    exint_order order = exint_row_major();
    if (stays_planar(call, x, &pooling.window)) {
        pooling.window.batch *= (size_t)x->shape.dims[1];
        pooling.channels = pooling.window.input_pitch = pooling.window.output_pitch = 1;
    } else {
        pooling.channels = pooling.window.output_pitch = (size_t)x->shape.dims[1];
        EXINT_TRY(exint_arrange_pixels(call, x, 1, &pooling.window.input_pitch));
        order = exint_order_with_last(x->shape.rank, 1);
    }
    EXINT_TRY(exint_new_view(call, &geometry->output, order, y));
    exint_step step = {.class = operation == EXINT_STEP_MAX_POOL ? &max : &average,
                       .params = &pooling,
                       .in = x,
                       .out = y,
                       .in_count = 1,
                       .out_count = 1};
    return exint_add_step(call, &step, sizeof pooling);
}

/* A window of three axes is a box, so each plane is pooled first, and then each line of pixels through the planes. */
static exint_status pool_volumes(exint_call *call, exint_operation operation, const exint_geometry *whole,
                                 exint_pooling pooling, const exint_view *input, exint_view *y) {
    const exint_shape in = input->shape, out = whole->output;
    EXINT_TRY(exint_shape_check(&out, call->error));
    bool is_planar = exint_view_is_packed(input, exint_row_major()); /* each channel is then a volume of its own */
    int64_t channels = is_planar ? 1 : in.dims[1], planes = in.dims[2];
    int64_t batch = is_planar ? in.dims[0] * in.dims[1] : in.dims[0];
    exint_view x = is_planar ? *input : exint_view_permute(input, (exint_order){{0, 2, 3, 4, 1}});
    exint_view pooled = {.form = y->form};
    EXINT_TRY(exint_reshape(call, &x, &(exint_shape){4, {batch * planes, in.dims[3], in.dims[4], channels}}));
    x = exint_view_permute(&x, (exint_order){{0, 3, 1, 2}});
    exint_geometry flat = *whole;
    flat.window.batch = (size_t)(batch * planes);
    flat.output = (exint_shape){4, {batch * planes, channels, out.dims[3], out.dims[4]}};
    EXINT_TRY(pool_images(call, operation, &flat, pooling, &x, &pooled));

    int64_t pixels = out.dims[3] * out.dims[4];
    EXINT_TRY(exint_reshape(call, &pooled, &(exint_shape){4, {batch, planes, channels, pixels}}));
    pooled = exint_view_permute(&pooled, (exint_order){{0, 2, 1, 3}});
    exint_geometry deep = {.window = exint_window_of_rows((size_t)pixels, 0, 0),
                           .trailing_pad_y = whole->trailing_pad_depth,
                           .output = {4, {batch, channels, out.dims[2], pixels}}};
    deep.window.batch = (size_t)batch;
    deep.window.y = whole->depth;
    EXINT_TRY(pool_images(call, operation, &deep, pooling, &pooled, y));
    return exint_reshape(call, y, &out);
}

exint_status exint_add_pooling(exint_call *call, exint_operation operation, const exint_geometry *geometry,
                               exint_pooling pooling, exint_view *x, exint_view *y) {
    if (geometry->is_whole && x->form.type == EXINT_FLOAT32) {
        unsigned pixels = (1U << x->shape.rank) - (1U << 2);
        return operation == EXINT_STEP_MAX_POOL ? exint_reduce_axes(call, EXINT_FN_MAX, x, pixels, y)
                                                : exint_mean_of_axes(call, x, pixels, y);
    }
    bool is_volume = x->shape.rank == 5 && geometry->depth.kernel;
    if (is_volume) return pool_volumes(call, operation, geometry, pooling, x, y);
    return pool_images(call, operation, geometry, pooling, x, y);
}
