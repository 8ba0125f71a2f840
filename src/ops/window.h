/* The geometry of a window that slides over a batch of NHWC images. A 1-D image has one row. */
#ifndef EXINT_OPS_WINDOW_H
#define EXINT_OPS_WINDOW_H

#include <stddef.h>

/* Output o sees the inputs o * stride + k * dilation - pad, for k below `kernel`. Whatever lies outside the input is
 * padding, so `output` implies the trailing pad. Kernel, stride, dilation and pad are at most EXINT_MAX_WINDOW. */
typedef struct {
    size_t input, output;
    size_t kernel, stride, dilation, pad;
} exint_axis;

/* Pixels follow each other at a fixed distance, through rows and images. A pixel's channels are adjacent. */
typedef struct {
    size_t batch;
    exint_axis y, x;
    size_t input_pitch, output_pitch; /* elements from one pixel to the next */
} exint_window;

/* How many inputs one window spans. */
static inline size_t exint_axis_reach(const exint_axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }

/* How many inputs that many neighbouring windows span together. */
static inline size_t exint_axis_span(const exint_axis *axis, size_t outputs) {
    return (outputs - 1) * axis->stride + exint_axis_reach(axis);
}

/* The input that tap k of output o sees; outside the input, it may be negative. */
static inline ptrdiff_t exint_axis_input(const exint_axis *axis, size_t o, size_t k) {
    return (ptrdiff_t)(o * axis->stride + k * axis->dilation) - (ptrdiff_t)axis->pad;
}

/* How many taps of output o lie before the given input. */
static inline size_t exint_axis_taps_before(const exint_axis *axis, size_t o, size_t input) {
    ptrdiff_t room = (ptrdiff_t)input - exint_axis_input(axis, o, 0);
    if (room <= 0) return 0;
    return (size_t)room >= exint_axis_reach(axis) ? axis->kernel : ((size_t)room - 1) / axis->dilation + 1;
}

/* The rows of a matrix, as the pixels of an image. */
static inline exint_window exint_window_of_rows(size_t rows, size_t input_pitch, size_t output_pitch) {
    return (exint_window){.batch = 1,
                          .y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1},
                          .x = {.input = rows, .output = rows, .kernel = 1, .stride = 1, .dilation = 1},
                          .input_pitch = input_pitch,
                          .output_pitch = output_pitch};
}

#endif
