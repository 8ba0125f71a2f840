/* A filter's weights on the device, in the layouts of cuda/interface.h. */
#ifndef EXINT_GPU_WEIGHTS_H
#define EXINT_GPU_WEIGHTS_H

#include "base/size.h"
#include "cuda/interface.h"
#include "ops/conv/winograd_weights.h"

typedef enum {
    EXINT_GPU_PLAIN,
    /* Each row of the window is padded to whole chunks. If weights less their zero points do not fit INT8, one more
     * output follows for each group, all of whose weights are 1: it gives the window sums. */
    EXINT_GPU_PRODUCT,
    EXINT_GPU_WINOGRAD /* a product with a group for each element of the patch */
} exint_gpu_method;

typedef struct {
    exint_gpu_method method;
    exint_type type;
    size_t tile, reach, y_dilation, x_dilation; /* for Winograd; else 0 */
} exint_gpu_layout;

/* `count` elements, padded to whole chunks. */
static inline size_t exint_gpu_padded(size_t count, exint_type type) {
    return exint_round_up(count, EXINT_CUDA_CHUNK / exint_type_size(type));
}

/* The steps in one output of a product. */
size_t exint_gpu_steps(const exint_weights *weights, const exint_gpu_layout *layout);

void exint_gpu_winograd_matrices(const exint_gpu_layout *layout, exint_winograd_matrices *matrices);

/* Packs and uploads on first use. The memory is the filter's. */
exint_status exint_gpu_weights(exint_filter *filter, const exint_gpu_layout *layout, const void **weights,
                               exint_error *error);

void exint_gpu_forms_free(exint_filter *filter);

#endif
