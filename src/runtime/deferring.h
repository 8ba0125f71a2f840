/* The part of planning that divides the nodes between a stage and those after it; see stages.h. */
#ifndef EXINT_RUNTIME_DEFERRING_H
#define EXINT_RUNTIME_DEFERRING_H

#include "runtime/stages.h"

/* A plan that is being made. Starts as exint_planner_of gives it. */
typedef struct {
    exint_plan *plan;
    const exint_stages *stages; /* NULL for the first stage */
    exint_error *error;
    bool defers_nothing; /* a node that would have to wait gives EXINT_UNSUPPORTED */

    exint_node_link **waiting_end;
    exint_lone_node **lone_end;
    size_t put_off; /* nodes so far */

    /* The loop whose body is being gathered, if any. */
    const exint_node *turn;
    exint_node_link *body, **body_end;
    bool loop_waits;
} exint_planner;

static inline exint_planner exint_planner_of(exint_plan *plan, const exint_stages *stages, exint_error *error) {
    return (exint_planner){
        .plan = plan, .stages = stages, .error = error, .waiting_end = &plan->waiting, .lone_end = &plan->lone};
}

/* Takes a node that this stage cannot prepare, and sets *is_taken. */
exint_status exint_put_off(exint_planner *planner, const exint_node *node, bool *is_taken);

/* For a node whose preparing needed contents: pins those and sets *is_pinned, or else takes the node. */
exint_status exint_meet_need(exint_planner *planner, const exint_node *node, bool *is_pinned);

/* Gives a value that an earlier stage computed a view in this one. */
exint_status exint_import(exint_planner *planner, const exint_value *value, exint_view **result);

/* Exports a value of this stage's own, if nodes that are left read it. */
exint_status exint_export(exint_planner *planner, const exint_value *value);

#endif
