/* A convolution of three spatial axes is one of two: each plane of the output is an image of the batch, and the planes
 * of the input that it sees are further channels. So one product forms each whole sum, which stays exact. */
#ifndef EXINT_NODES_DEPTH_H
#define EXINT_NODES_DEPTH_H

#include "ops/window.h"
#include "steps/product_terms.h"

/* Makes terms->x, which is [N, C, D, H, W], [N * outputs, C * kernel, H, W]. The terms' epilogue must be set, since
 * padding holds the input's zero point. If `is_transposed`, the axis is read as ConvTranspose has it. */
exint_status exint_unfold_depth(exint_call *call, const exint_axis *depth, bool is_transposed,
                                exint_product_terms *terms);

/* From [batch * planes, C, H, W] to [batch, C, planes, H, W]. */
exint_status exint_stack_planes(exint_call *call, int64_t batch, int64_t planes, exint_view *images);

#endif
