/* The attributes that Conv and the pooling operators share. */
#ifndef EXINT_NODES_WINDOW_H
#define EXINT_NODES_WINDOW_H

#include "ops/filter.h"
#include "steps/pooling.h"

/* For an input of 1 to 3 spatial axes. The kernel's size comes from the weights' shape, or if that is NULL from
 * kernel_shape. */
exint_status exint_read_geometry(const exint_call *call, const exint_shape *input, const exint_shape *weights,
                                 exint_geometry *geometry);

/* For ConvTranspose, in whose window input i adds to the outputs i * stride + k * dilation - pad. */
exint_status exint_read_transposed_geometry(const exint_call *call, const exint_shape *input,
                                            const exint_shape *weights, exint_geometry *geometry);

/* Checks that a convolution's bias has a number for each output channel. */
exint_status exint_check_bias(const exint_call *call, const exint_view *bias, size_t channels);

/* Of weights [outputs, inputs / groups, width] or [outputs, inputs / groups, height, width]. */
exint_weights exint_describe_conv_weights(const exint_view *w, size_t groups);

#endif
