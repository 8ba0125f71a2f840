/* Convolution and its gradients. Arguments are the caller's to check. */
#ifndef EXINT_TRAIN_CONV_H
#define EXINT_TRAIN_CONV_H

#include "ops/layer.h"
#include "train/operand.h"

/* Element i of the input lies at i * spacing + before, among zeros. `axis` sees that spread-out image, without pads. */
typedef struct {
    exint_axis axis;
    size_t spacing;
    ptrdiff_t before;
} exint_spread_axis;

typedef struct {
    exint_spread_axis axes[2];
    size_t groups;
} exint_train_geometry;

exint_status exint_conv_forward(exint_work *work, const exint_train_product *product,
                                const exint_train_geometry *geometry, const exint_train_tensors *tensors);
exint_status exint_conv_backward(exint_work *work, const exint_train_config *config,
                                 const exint_train_geometry *geometry, const exint_train_tensors *tensors);

/* Whether a product convolves its codes as bytes. Padding stands for 0, which halves have no code for. */
static inline bool exint_convolves_bytes(const exint_train_product *product) {
    return exint_is_integer_product(product) && product->lhs.preserve_zero && product->rhs.preserve_zero;
}

/* Runs a layer of OHWI weights. The call's window and epilogue are filled in here. */
exint_status exint_convolve(exint_work *work, const exint_train_geometry *geometry, const exint_strided *weights,
                            exint_layer_call call);

/* A dense vector of outer x count x inner floats, in which each of `count` steps is repeated along the other two. With
 * `varies` false, the first step stands for all. */
exint_status exint_repeat_steps(exint_work *work, const float *steps, bool varies, size_t outer, size_t count,
                                size_t inner, exint_strided *repeated);

/* A side as a layer takes it, and a step for each image or output channel, repeated `times` times. */
exint_status exint_prepare_conv_side(exint_work *work, const exint_train_product *product, const exint_train_tensors *t,
                                     unsigned index, size_t times, exint_strided *codes, exint_strided *factors);

/* Narrows an NHWC image to the part that is not cropped, and its spread-out form to where that part lies. */
void exint_match_spread(const exint_train_geometry *geometry, exint_strided *image, exint_strided *spread);

/* A new spread-out form of an image; all zeros if `image` has no data. */
exint_status exint_spread_image(exint_work *work, const exint_train_geometry *geometry, const exint_strided *image,
                                exint_strided *spread);

#endif
