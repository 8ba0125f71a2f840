/* Kernels that reduce windows of NHWC pixels. */
#ifndef EXINT_KERNELS_POOLING_H
#define EXINT_KERNELS_POOLING_H

#include "kernels/table.h"
#include "numerics/quantize.h"

/* A run of output pixels whose windows, cut to the image, have the same size. Distances are in bytes. */
typedef struct {
    size_t pixels, channels;
    size_t height, width; /* of a window; may be 0 */
    const void *input;    /* the first window's first pixel */
    size_t y_stride, x_stride, window_stride;
    void *output;
    size_t output_stride;

    /* For averages. */
    size_t divisor;
    int32_t input_zero;
    float ratio;
    exint_codes codes;
} exint_pooling_run;

/* A window of codes has fewer pixels than this, so that its sum fits 32 bits. */
enum { EXINT_POOLING_MOST_PIXELS = 1 << 23 };

typedef void exint_pooling_fn(const exint_pooling_run *run);

/* The most elements in the lines of one call. */
enum { EXINT_POOLING_LINE = 2048 };

/* Pooling an output row in two stages: each column of its windows, into a line, and then along that line. Vectors run
 * across pixels, so few channels cost nothing more, and overlapping windows share their columns. `run` gives the row,
 * but its `input` is the line's first pixel within the image, and its `width` is not cut. */
typedef struct {
    exint_pooling_run run;
    size_t before, inside, after;               /* pixels of the line: padding, image, padding */
    size_t input_stride;                        /* in bytes, from pixel to pixel */
    size_t rows, row_stride, output_row_stride; /* that are alike, and the bytes from one to the next */
    size_t dilation, stride;                    /* in pixels */

    /* For averages: what multiplies run.divisor, for each channel of each output pixel, and EXINT_WIDEST more. */
    const int32_t *counted;
} exint_pooling_line;

typedef struct {
    exint_pooling_fn *windows;
    void (*line)(const exint_pooling_line *line);
} exint_pooler;

/* The results are those of ops/pooling.h. */
typedef struct {
    exint_pooler max_u8, max_f32, average_u8, average_f32;
} exint_pooling_kernels;

EXINT_DECLARE_KERNELS(pooling, EXINT_VECTOR_BUILDS)

#endif
