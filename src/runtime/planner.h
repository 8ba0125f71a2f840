/* The parts of making a plan, for the files of this folder that make one from some of a graph's nodes. */
#ifndef EXINT_RUNTIME_PLANNER_H
#define EXINT_RUNTIME_PLANNER_H

#include "runtime/deferring.h"

/* An empty plan; and handing it over, or destroying it if `status` is a failure. */
exint_status exint_plan_begin(const exint_graph *graph, const exint_build_options *options, exint_plan **plan,
                              exint_error *error);
exint_status exint_plan_conclude(exint_plan *made, exint_status status, exint_plan **plan);

/* These set an element of the plan's `inputs`, its `values` for the node's outputs, and an element of its `outputs`. */
exint_status exint_plan_add_input(exint_planner *planner, size_t index, const exint_shape *shape);
exint_status exint_plan_add_node(exint_planner *planner, const exint_node *node);
exint_status exint_plan_add_output(exint_planner *planner, size_t index);

/* Fuses and finishes the steps, and lays their buffers out after the memory_bytes that the plan has so far. */
exint_status exint_plan_finish(exint_plan *plan, exint_error *error);

#endif
