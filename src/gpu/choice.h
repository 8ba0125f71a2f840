/* Which algorithm, number format and tile a convolution gets on the GPU. */
#ifndef EXINT_GPU_CHOICE_H
#define EXINT_GPU_CHOICE_H

#include "gpu/weights.h"
#include "ops/conv.h"

typedef struct {
    exint_conv_choice choice; /* with its algorithm settled */
    exint_gpu_layout layout;
    exint_cuda_tile tile;
} exint_gpu_recipe;

/* For a problem without an obstacle. */
exint_gpu_recipe exint_gpu_choose(exint_filter *filter, const exint_conv_problem *problem);

/* For a product of bytes, with `outputs` in each group. */
exint_cuda_tile exint_gpu_quickest_tile(size_t groups, size_t pixels, size_t outputs, size_t steps);

/* How many of Winograd's tiles cover the output. */
static inline size_t exint_gpu_winograd_tiles(const exint_window *w, size_t tile) {
    return w->batch * exint_divide_up(w->y.output, tile) * exint_divide_up(w->x.output, tile);
}

#endif
