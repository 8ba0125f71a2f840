/* A graph that can be changed without touching the one that it came from. */
#ifndef EXINT_GRAPH_COPY_H
#define EXINT_GRAPH_COPY_H

#include "graph/graph.h"

/* The copy shares the original's constants, quants and names, and has room for `spare` more inputs and outputs. *values
 * are its values, by the ids that they share with their originals. Free it whether or not this succeeds. */
exint_status exint_graph_copy(const exint_graph *original, exint_heap *heap, size_t spare, exint_graph *copy,
                              exint_value **values, exint_error *error);

/* The counterpart among *values of a value of the original, or of NULL. */
exint_value *exint_value_copy(exint_value *values, const exint_value *value);

#endif
