/* What can be said of shapes without knowing the inputs'. Exporters compute the lists of Reshape and Expand from the
 * sizes of other tensors, and a pass must see through that to know what such a node does. */
#ifndef EXINT_PASSES_SIZES_H
#define EXINT_PASSES_SIZES_H

#include "graph/graph.h"

/* A number times the size of a value's axis, or times its only element, or times nothing. */
typedef struct {
    int64_t times;
    const exint_value *of; /* NULL for a constant */
    int axis;              /* it counts from the end if it is negative */
    bool is_element;
} exint_size;

typedef struct {
    int count;
    exint_size items[EXINT_MAX_RANK];
} exint_sizes;

/* These look at a bounded number of nodes. What they say holds in every run that does not fail. */

/* The elements of a short list of integers; false if not even their number can be told. `use` may be NULL. */
bool exint_list_sizes(const exint_graph *graph, const exint_operand *use, exint_sizes *list);

exint_size exint_axis_size(const exint_graph *graph, const exint_value *value, int axis);

/* -1 if it cannot be told. */
int exint_known_rank(const exint_graph *graph, const exint_value *value);

static inline bool exint_size_is(exint_size size, int64_t number) { return !size.of && size.times == number; }

static inline bool exint_sizes_equal(exint_size a, exint_size b) {
    return a.times == b.times && a.of == b.of && a.axis == b.axis && a.is_element == b.is_element;
}

/* False unless one of them is a constant and the result fits. */
bool exint_multiply_sizes(exint_size a, exint_size b, exint_size *product);

#endif
