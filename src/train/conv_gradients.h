/* What the files that find a convolution's gradients share. */
#ifndef EXINT_TRAIN_CONV_GRADIENTS_H
#define EXINT_TRAIN_CONV_GRADIENTS_H

#include "train/conv.h"

/* An operand of a backward product: floats without steps, or int8 codes. */
typedef struct {
    exint_strided values;
    const float *steps;
} exint_conv_operand;

/* One gradient to find. Images are NHWC and weights HWIO; `result` is not empty. */
typedef struct {
    const exint_train_geometry *geometry;
    exint_conv_operand output; /* the output's gradient */
    exint_conv_operand saved;  /* the other side of the forward pass */
    exint_strided result;
} exint_conv_gradient;

exint_status exint_float_image_gradient(exint_work *work, const exint_conv_gradient *job);
exint_status exint_float_weight_gradient(exint_work *work, const exint_conv_gradient *job);

/* The output has a step for each image. The saved weights are transposed: [input][ky][kx][output of its group], with a
 * step for each input. */
exint_status exint_integer_image_gradient(exint_work *work, const exint_conv_gradient *job);

/* The output and the saved images have a step for each channel. */
exint_status exint_integer_weight_gradient(exint_work *work, const exint_conv_gradient *job);

/* The axes of a view of all windows of a spread-out image. */
enum { IMAGE, Y, X, KY, KX, GROUP, CHANNEL, WINDOW_RANK };

exint_strided exint_windows_of(const exint_train_geometry *geometry, const exint_strided *spread);

#endif
