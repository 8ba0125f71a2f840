/* Sampling images or volumes of float32, whose channels are last, at the points of a grid. */
#ifndef EXINT_OPS_GRID_SAMPLE_H
#define EXINT_OPS_GRID_SAMPLE_H

#include "base/context.h"

#include <stdbool.h>

/* The operands that are read, which are also the input slots of its step. */
enum { EXINT_SAMPLED_IMAGES, EXINT_SAMPLED_GRID, EXINT_SAMPLED_SLOTS };

/* What a point outside the image sees. */
typedef enum { EXINT_PADDING_ZEROS, EXINT_PADDING_BORDER, EXINT_PADDING_REFLECTION } exint_grid_padding;

typedef enum { EXINT_GRID_LINEAR, EXINT_GRID_NEAREST, EXINT_GRID_CUBIC } exint_grid_mode;

typedef struct {
    size_t batch, channels;
    size_t axes, sizes[3]; /* the width, the height and, if there are three, the depth */
    size_t pitch;          /* floats from one pixel of the input to the next */
    size_t points;         /* in each image */
    exint_grid_mode mode;
    exint_grid_padding padding;
    bool aligns_corners; /* -1 and 1 are the centres of the outer pixels, not their edges */
    bool is_in_pixels;   /* the grid counts pixels from the first one's centre; only for a padding of zeros */
} exint_sampling;

/* From grid[batch][points][axes], which holds an x, a y and perhaps a z from -1 to 1, to y[batch][points][channels]. */
void exint_grid_sample(const exint_context *context, const exint_sampling *sampling, const float *images,
                       const float *grid, float *y);

#endif
