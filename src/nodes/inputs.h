/* Reading the inputs and attributes that steer a node. */
#ifndef EXINT_NODES_INPUTS_H
#define EXINT_NODES_INPUTS_H

#include "plan/call.h"

/* These two defer the node if the view's contents are not known. */

/* A shape, or any other list with an integer for each of some axes. Its entries are not checked. */
exint_status exint_read_list(exint_call *call, exint_view *view, exint_shape *list);

/* A list of distinct axes of a tensor of that rank, as a bit for each. `list` receives them, resolved. */
exint_status exint_read_axes(exint_call *call, exint_view *view, int rank, exint_shape *list, unsigned *mask);

/* The others never defer. */

/* As exint_read_axes, from the attribute `axes`, or else from `fallback`. */
exint_status exint_read_axes_attribute(exint_call *call, int rank, const exint_shape *fallback, exint_shape *list,
                                       unsigned *mask);

/* Makes a list with a number for each channel of x float32, and broadcast along x's axis 1. */
exint_status exint_per_channel(exint_call *call, const exint_view *x, exint_view *list);

/* Makes a Gather's indices row-major int64, and `shape`, which is the data's, that of the result. */
exint_status exint_ready_indices(exint_call *call, exint_view *indices, int axis, exint_shape *shape);

/* The index of a string attribute's value among `names`, which are separated by spaces. The first is the default. */
exint_status exint_read_choice(const exint_call *call, const char *attribute, const char *names, int *index);

#endif
