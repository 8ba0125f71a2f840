/* Matching constants against the output channels of a product. */
#ifndef EXINT_PASSES_CHANNELS_H
#define EXINT_PASSES_CHANNELS_H

#include "graph/graph.h"

/* If `node` is a product with constant weights, their axis that runs over output channels. Else -1. */
int exint_weight_axis(const exint_node *node);

/* If `node` is a product with constant weights, and a constant of that shape broadcasts against its output as one
 * number for each channel, without adding axes: how many channels there are. Else 0. */
size_t exint_matching_channels(const exint_node *node, const exint_shape *shape);

/* Whether an input is a constant with one number, or one for each channel of an integer product's output. */
bool exint_goes_by_channel(const exint_node *product, const exint_operand *use);

#endif
