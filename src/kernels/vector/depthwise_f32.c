/* Floats need no stacking, so they are read where they lie. A few neighbouring pixels are summed together, and each
 * vector that is loaded serves all of those that see it. */
#include "kernels/depthwise.h"
#include "kernels/float_epilogue_simd.h"

enum { PIXELS = EXINT_DEPTHWISE_FLOAT_PIXELS };

/* How a line of the window is gone through. The first three are constants. */
typedef struct {
    size_t taps, stride; /* that are taken at once; a stride of 0 stands for any, and goes with a single tap */
    bool meets_padding;
    size_t lanes; /* a constant, unless they are the last few channels */
} method;

/* Adds `m.taps` adjacent taps to each pixel, in their order. The first pixel's begin at `column`, which may have
 * wrapped. The row starts at the vector's first channel. */
INLINE void add_taps(method m, const exint_depthwise_args *d, const uint8_t *row, size_t column, const float *weights,
                     vf32 *sums) {
    const size_t stride = m.stride ? m.stride : 1, step = m.stride ? 1 : d->stride;
    vf32 w[7];
    EXINT_UNROLLED (k, m.taps) w[k] = f32_load(weights + k * LANES);
    size_t offset = column * d->input_pitch;
    EXINT_UNROLLED (i, (PIXELS - 1) * stride + m.taps) {
        if (!m.meets_padding || column < d->input_width) {
            vf32 x = f32_load_part((const float *)(row + offset), m.lanes);
            EXINT_UNROLLED (k, m.taps)
                if (k <= i && (i - k) % stride == 0 && (i - k) / stride < PIXELS)
                    sums[(i - k) / stride] = f32_fma(x, w[k], sums[(i - k) / stride]);
        }
        column += step, offset += step * d->input_pitch;
        __asm__("" : "+r"(offset)); /* or the compiler keeps every multiple of the pitch, on the stack */
    }
}

INLINE void convolve_vector(method m, const exint_depthwise_args *d, size_t pixel, size_t channel) {
    const size_t column = (size_t)d->first_column + pixel * d->stride, width = d->kernel_width;
    const float *weights = (const float *)d->weights + channel * d->kernel_height * width;
    vf32 sums[PIXELS];
    EXINT_UNROLLED (i, PIXELS) sums[i] = f32_splat(0);
    for (size_t y = 0; y < d->kernel_height; y++, weights += width * LANES) {
        if (!d->input_rows[y]) continue;
        const uint8_t *row = d->input_rows[y] + channel * sizeof(float);
        for (size_t k = 0; k < (m.taps > 1 ? m.taps : width); k += m.taps)
            add_taps(m, d, row, column + k * d->dilation, weights + k * LANES, sums);
    }
    write_floats(&d->out, pixel, channel, PIXELS, 1, d->pixels - pixel, m.lanes, sums);
}

static __attribute__((noinline)) void convolve_last_channels(const exint_depthwise_args *d, size_t pixel) {
    size_t lanes = d->channels % LANES;
    convolve_vector((method){.taps = 1, .meets_padding = true, .lanes = lanes}, d, pixel, d->channels - lanes);
}

/* The channels are innermost, so that memory is used in whole stretches. */
INLINE void convolve(size_t taps, size_t stride, const exint_depthwise_args *args) {
    const exint_depthwise_args d = *args;
    const size_t span = (PIXELS - 1) * d.stride + (d.kernel_width - 1) * d.dilation + 1;
    const method inside = {.taps = taps, .stride = stride, .lanes = LANES};
    const method edge = {.taps = taps, .stride = stride, .meets_padding = true, .lanes = LANES};
    for (size_t pixel = 0; pixel < d.pixels; pixel += PIXELS) {
        ptrdiff_t column = d.first_column + (ptrdiff_t)(pixel * d.stride);
        if (column >= 0 && (size_t)column + span <= d.input_width)
            for (size_t c = 0; d.channels - c >= LANES; c += LANES) convolve_vector(inside, &d, pixel, c);
        else
            for (size_t c = 0; d.channels - c >= LANES; c += LANES) convolve_vector(edge, &d, pixel, c);
        if (d.channels % LANES) convolve_last_channels(args, pixel);
    }
}

static __attribute__((noinline)) void convolve_3(const exint_depthwise_args *d) { convolve(3, 1, d); }
static __attribute__((noinline)) void convolve_5(const exint_depthwise_args *d) { convolve(5, 1, d); }
static __attribute__((noinline)) void convolve_7(const exint_depthwise_args *d) { convolve(7, 1, d); }
static __attribute__((noinline)) void convolve_3_by_2(const exint_depthwise_args *d) { convolve(3, 2, d); }
static __attribute__((noinline)) void convolve_5_by_2(const exint_depthwise_args *d) { convolve(5, 2, d); }
static __attribute__((noinline)) void convolve_any(const exint_depthwise_args *d) { convolve(1, 0, d); }

static void run(const exint_depthwise_args *d) {
    static void (*const by_stride_and_width[3][8])(const exint_depthwise_args *) = {
        [1] = {[3] = convolve_3, [5] = convolve_5, [7] = convolve_7},
        [2] = {[3] = convolve_3_by_2, [5] = convolve_5_by_2}};
    assert(d->pixels > 0 && d->output_rows == 1 && !d->out.fused && !d->out.bias);
    if (d->dilation == 1 && d->stride <= 2 && d->kernel_width <= 7 && by_stride_and_width[d->stride][d->kernel_width])
        by_stride_and_width[d->stride][d->kernel_width](d);
    else
        convolve_any(d);
}

const exint_depthwise_kernel EXINT_KERNELS(depthwise_f32) = {.stack = 1, .block = LANES, .run = run};
