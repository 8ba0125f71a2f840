/* Rewrites of a lowered graph's copy for one way of running it. */
#ifndef EXINT_PASSES_SPECIALIZE_H
#define EXINT_PASSES_SPECIALIZE_H

#include "graph/graph.h"

/* Keeps only those branches that are taken if a bool input has this value. */
void exint_assume_condition(exint_graph *graph, const exint_value *condition, bool holds);

/* Makes an output of shape [batch, positions, ...] that of the last position alone. No bit of that changes. */
exint_status exint_keep_last_position(exint_graph *graph, exint_port *output, exint_error *error);

#endif
