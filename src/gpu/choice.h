/* Which algorithm, number format and tile a convolution gets on the GPU. */
#ifndef EXINT_GPU_CHOICE_H
#define EXINT_GPU_CHOICE_H

#include "gpu/weights.h"
#include "ops/conv.h"

typedef struct {
    exint_conv_choice choice; /* with its algorithm settled */
    exint_gpu_layout layout;
    exint_cuda_tiling tiling;
} exint_gpu_recipe;

/* For a problem without an obstacle. */
exint_gpu_recipe exint_gpu_choose(exint_filter *filter, const exint_conv_problem *problem);

/* The sizes of a product: `outputs` are those of one group. */
typedef struct {
    size_t groups, pixels, outputs, steps;
} exint_gpu_product_size;

exint_gpu_product_size exint_gpu_size_of_product(const exint_weights *weights, const exint_window *window,
                                                 const exint_gpu_layout *layout);

/* Whether that tiling is compiled for weights of that type. */
bool exint_gpu_has_tiling(exint_cuda_tiling tiling, exint_type type);

size_t exint_gpu_tile_count(exint_gpu_product_size size, unsigned tile);

/* For a product of bytes, in one slice. */
exint_cuda_tiling exint_gpu_quickest_whole_tiling(exint_gpu_product_size size);

/* Only a product of so few tiles is cut into slices. */
enum { EXINT_GPU_MOST_SLICED_TILES = 256 };

/* How many of Winograd's tiles cover the output. */
static inline size_t exint_gpu_winograd_tiles(const exint_window *w, size_t tile) {
    return w->batch * exint_divide_up(w->y.output, tile) * exint_divide_up(w->x.output, tile);
}

#endif
