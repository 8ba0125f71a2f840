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

/* The results are those of ops/pooling.h. */
typedef struct {
    exint_pooling_fn *max_u8, *max_f32, *average_u8, *average_f32;
} exint_pooling_kernels;

EXINT_DECLARE_KERNELS(pooling, EXINT_VECTOR_BUILDS)

#endif
