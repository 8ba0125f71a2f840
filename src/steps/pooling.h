/* The steps that take the maximum or the average of each window, channel by channel. */
#ifndef EXINT_STEPS_POOLING_H
#define EXINT_STEPS_POOLING_H

#include "ops/pooling.h"
#include "plan/call.h"

/* How a window moves over an image. */
typedef struct {
    exint_window window; /* without its pitches */
    exint_axis depth;    /* the first of three spatial axes, which the window leaves out; zeros for a whole image */
    size_t trailing_pad_depth, trailing_pad_y, trailing_pad_x;
    exint_shape output; /* with as many channels as the input */
    bool is_whole;      /* from exint_whole_image; floats are then reduced as any axes are */
} exint_geometry;

/* One window that covers all the axes after the channels. */
exint_status exint_whole_image(const exint_call *call, const exint_shape *input, exint_geometry *geometry);

/* Readies x and `pooling` for an average from codes to codes of the form y, or declines. */
exint_status exint_average_codes(exint_call *call, exint_view *x, exint_element_form y, exint_pooling *pooling);

/* x is uint8 or float32, with its channels along axis 1. y has a form, and becomes a new view. Of `pooling`, only
 * count_pads and what exint_average_codes sets are read. */
exint_status exint_add_pooling(exint_call *call, exint_operation operation, const exint_geometry *geometry,
                               exint_pooling pooling, exint_view *x, exint_view *y);

#endif
