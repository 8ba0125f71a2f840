/* Pooling regions of NHWC images of float32 into a fixed number of bins, from interpolated samples. */
#ifndef EXINT_OPS_ROI_ALIGN_H
#define EXINT_OPS_ROI_ALIGN_H

#include "base/context.h"

#include <stdbool.h>
#include <stdint.h>

/* The operands that are read, which are also the input slots of its step. */
enum { EXINT_ROI_IMAGES, EXINT_ROI_BOXES, EXINT_ROI_OWNERS, EXINT_ROI_SLOTS };

typedef struct {
    size_t batch, height, width, channels; /* of the images, which are not empty */
    size_t pitch;                          /* floats from one pixel of the input to the next */
    size_t regions, rows, columns;         /* of the output */
    size_t samples;                        /* along each side of a bin; 0 for about one to a pixel */
    float scale;                           /* from the boxes' units to pixels */
    bool is_half_pixel;                    /* boxes move by -0.5; else they are widened to one pixel at least */
    bool takes_max;                        /* of the weighted pixels, as ONNX has it; else the samples' average */
} exint_roi_pooling;

/* From boxes[regions][4], each x1, y1, x2, y2, and the index of each one's image, to
 * y[regions][rows][columns][channels]. It fails for an image that is not there, and for a box that is not finite or is
 * far larger than any image. */
exint_status exint_roi_align(const exint_context *context, const exint_roi_pooling *pooling, const float *images,
                             const float *boxes, const int64_t *owners, float *y, exint_error *error);

#endif
