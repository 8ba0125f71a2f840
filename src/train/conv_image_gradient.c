/* The images' gradient in integers. It is a convolution of the output's gradient with the weights, transposed and
 * flipped, and so runs on a layer's algorithms. With a stride, each pixel is reached by only some of the taps. Pixels
 * that have the same ones form a phase, and each phase is a convolution of its own, so that no zeros are multiplied. */
#include "base/size.h"
#include "train/conv_gradients.h"

static size_t common_divisor(size_t a, size_t b) { return b == 0 ? a : common_divisor(b, a % b); }

/* From one pixel of a phase to the next. */
static size_t period_of(const exint_spread_axis *a) {
    return a->axis.stride / common_divisor(a->axis.stride, a->spacing);
}

/* Along one axis. It has no taps if no window reaches its pixels. */
typedef struct {
    size_t first_pixel, period;
    size_t last_tap, tap_period;
    exint_spread_axis over_outputs;
} phase;

/* Tap k of output o sees the spread-out place o * stride + k * dilation. So a pixel at p has the taps for which
 * p - k * dilation is a multiple of the stride, and the last of them sees it from the first output. */
static phase find_phase(const exint_spread_axis *a, size_t pixels, size_t first_pixel) {
    const exint_axis *forward = &a->axis;
    const ptrdiff_t stride = (ptrdiff_t)forward->stride, place = (ptrdiff_t)(first_pixel * a->spacing) + a->before;
    size_t divisor = common_divisor(forward->stride, forward->dilation);
    phase p = {first_pixel, period_of(a), .tap_period = forward->stride / divisor};
    exint_axis axis = {.output = exint_divide_up(pixels - first_pixel, p.period),
                       .stride = p.period * a->spacing / forward->stride,
                       .dilation = forward->dilation / divisor};
    for (size_t k = 0; k < forward->kernel; k++)
        if ((place - (ptrdiff_t)(k * forward->dilation)) % stride == 0) p.last_tap = k, axis.kernel++;
    if (axis.kernel > 0) axis.input = exint_axis_span(&axis, axis.output);
    p.over_outputs = (exint_spread_axis){axis, 1, ((ptrdiff_t)(p.last_tap * forward->dilation) - place) / stride};
    return p;
}

static exint_status convolve_phase(exint_work *work, const exint_conv_gradient *job, const phase phases[2]) {
    exint_train_geometry geometry = {{phases[0].over_outputs, phases[1].over_outputs}, job->geometry->groups};
    exint_strided weights = job->saved.values;
    exint_layer_call call = {.input = job->output.values, .output = job->result};
    for (int i = 0; i < 2; i++) {
        const exint_axis *axis = &geometry.axes[i].axis;
        call.output = exint_slice(call.output, 1 + i, phases[i].first_pixel, (ptrdiff_t)phases[i].period, axis->output);
        weights = exint_slice(weights, 1 + i, phases[i].last_tap, -(ptrdiff_t)phases[i].tap_period, axis->kernel);
    }
    if (weights.rows == 0) return exint_work_fill(work, &call.output, 0);
    const size_t *shape = call.output.shape;
    EXINT_TRY(exint_repeat_steps(work, job->output.steps, true, 1, shape[0], shape[1] * shape[2], &call.row_scales));
    call.scales = exint_float_vector((float *)job->saved.steps, shape[3]);
    return exint_convolve(work, &geometry, &weights, call);
}

exint_status exint_integer_image_gradient(exint_work *work, const exint_conv_gradient *job) {
    const exint_spread_axis *axes = job->geometry->axes;
    size_t height = job->result.shape[1], width = job->result.shape[2];
    for (size_t y = 0; y < exint_min(period_of(&axes[0]), height); y++)
        for (size_t x = 0; x < exint_min(period_of(&axes[1]), width); x++) {
            const phase phases[] = {find_phase(&axes[0], height, y), find_phase(&axes[1], width, x)};
            exint_work own = exint_part_of(work);
            EXINT_TRY(exint_work_free(&own, convolve_phase(&own, job, phases)));
        }
    return EXINT_OK;
}
