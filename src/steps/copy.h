/* Changing a tensor's order in memory. All but exint_copy_into add a step only where a new view will not do. */
#ifndef EXINT_STEPS_COPY_H
#define EXINT_STEPS_COPY_H

#include "plan/call.h"

/* `to` has a buffer, the shape and type of `from`, and any strides. */
exint_status exint_copy_into(exint_call *call, const exint_view *from, const exint_view *to);

/* Makes the view packed in that order. Its shape stays, and so does the meaning of each axis. */
exint_status exint_arrange(exint_call *call, exint_view *view, exint_order order);

/* Arranges the view, if need be, so that exint_view_pitch has an answer. */
exint_status exint_arrange_pixels(exint_call *call, exint_view *view, int channel_axis, size_t *pitch);

/* To a shape of as many elements. */
exint_status exint_reshape(exint_call *call, exint_view *view, const exint_shape *shape);

#endif
