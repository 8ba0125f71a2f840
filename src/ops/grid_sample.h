/* Sampling NHWC images of float32 at the points of a grid. */
#ifndef EXINT_OPS_GRID_SAMPLE_H
#define EXINT_OPS_GRID_SAMPLE_H

#include "base/context.h"

#include <stdbool.h>

/* The operands that are read, which are also the input slots of its step. */
enum { EXINT_SAMPLED_IMAGES, EXINT_SAMPLED_GRID, EXINT_SAMPLED_SLOTS };

/* What a point outside the image sees. */
typedef enum { EXINT_PADDING_ZEROS, EXINT_PADDING_BORDER, EXINT_PADDING_REFLECTION } exint_grid_padding;

typedef struct {
    size_t batch, height, width, channels;
    size_t pitch;  /* floats from one pixel of the input to the next */
    size_t points; /* in each image */
    exint_grid_padding padding;
    bool is_nearest;     /* else bilinear */
    bool aligns_corners; /* -1 and 1 are the centres of the outer pixels, not their edges */
} exint_sampling;

/* From grid[batch][points][2], which holds an x and a y from -1 to 1, to y[batch][points][channels]. */
void exint_grid_sample(const exint_context *context, const exint_sampling *sampling, const float *images,
                       const float *grid, float *y);

#endif
