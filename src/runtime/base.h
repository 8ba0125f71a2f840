/* When only some inputs change their shapes, as a decoder's past and mask do, most nodes never see the change: the
 * result of attention has one shape however long the past is. The steps of those nodes are made once, as a base. The
 * plan for each further shape prepares only the other nodes, which vary, and runs its steps among the base's.
 *
 * Which nodes vary is learnt by comparing two whole plans. That is a guess, so each plan on the base checks that the
 * values which it hands to the base are what the base was made for. */
#ifndef EXINT_RUNTIME_BASE_H
#define EXINT_RUNTIME_BASE_H

#include "runtime/plan.h"

/* A value that a varying node writes and the base reads. If it is known, it has the same contents in every plan.
 * Otherwise each plan copies it into the base's view. */
typedef struct {
    const exint_value *value;
    exint_view view;
} exint_handover;

typedef struct exint_base {
    exint_plan *plan; /* of the nodes that do not vary; its arena holds this and all below */
    size_t users;
    bool *input_varies;
    bool *is_from_base; /* by id: a constant, an input that does not vary, or a result of the base's nodes */

    const exint_node **nodes;  /* that vary, in order */
    exint_handover *handovers; /* in the order of their nodes */
    exint_buffer **shared;     /* the base's buffers that varying nodes read */
    size_t node_count, handover_count, shared_count;
} exint_base;

/* Whether the two are whole plans of the graph, and differ from each other in the same inputs as from those given, but
 * not in all. */
bool exint_plans_foretell(const exint_plan *last, const exint_plan *earlier, const exint_graph *graph,
                          const exint_shape *inputs, const void *const *contents);

/* From two such plans. It has one user. Both this and the next give EXINT_UNSUPPORTED where a whole plan is needed. */
exint_status exint_base_create(const exint_plan *last, const exint_plan *earlier, exint_base **base,
                               exint_error *error);
void exint_base_release(exint_base *base);

bool exint_base_fits(const exint_base *base, const exint_shape *inputs, const void *const *contents);
exint_status exint_plan_create_on(exint_base *base, const exint_shape *inputs, exint_plan **plan, exint_error *error);

/* Whether a value that one plan has as `a` can be handed to a base that was made for `b`. */
bool exint_is_steady(const exint_view *a, const exint_view *b);

#endif
