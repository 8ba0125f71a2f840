/* A plan is a graph's steps for inputs of given shapes, with a place for each buffer in one block of memory.
 *
 * A node that needs the contents of a tensor that is computed in each run is deferred, with all that depends on it.
 * Those nodes form a late plan, which is made after each run; its inputs are then known, so making it also runs it. */
#ifndef EXINT_RUNTIME_PLAN_H
#define EXINT_RUNTIME_PLAN_H

#include "plan/builder.h"

#include <exint/session.h>

typedef struct exint_plan {
    exint_builder builder;
    const exint_graph *graph;
    exint_view **values; /* by id; NULL for constants and for what is deferred */
    exint_view *inputs;  /* the caller points their buffers at the data before a run */
    exint_view *outputs; /* row-major; without a buffer where deferred */
    exint_node_link *deferred;

    size_t held_bytes; /* as its session counts them */
    size_t memory_bytes, scratch_offset;
    char *memory; /* where the buffers now point */

    exint_step **steps;
    exint_step_info *infos; /* of the steps, and then of the deferred nodes; NULL until exint_plan_describe */
    size_t step_count, info_count;

    struct exint_device_plan *on_device; /* NULL unless the options have a queue */

    const struct exint_plan *early; /* of a late plan */
    struct exint_plan *late;        /* from the last run */
} exint_plan;

exint_status exint_plan_create(const exint_graph *graph, const exint_build_options *options, const exint_shape *inputs,
                               exint_plan **plan, exint_error *error);
void exint_plan_destroy(exint_plan *plan);

/* Gives the plan memory_bytes of memory, aligned to a cache line. */
void exint_plan_bind(exint_plan *plan, char *memory);

exint_status exint_plan_run(exint_plan *plan, bool timed, exint_error *error);

/* Runs one of the CPU's steps alone, on whatever its inputs hold. */
exint_status exint_plan_run_step(const exint_plan *plan, size_t index, exint_error *error);

/* After a run. */
const exint_view *exint_plan_output(const exint_plan *plan, size_t index);

/* Makes the descriptions of its steps and its late plan's, unless it has them. Most plans are never asked. */
exint_status exint_plan_describe(exint_plan *plan, exint_error *error);

/* After that: all steps, with those of the late plan once there is one. */
size_t exint_plan_info_count(const exint_plan *plan);
const exint_step_info *exint_plan_info(const exint_plan *plan, size_t index);

/* For the files of this folder. */
exint_status exint_plan_create_late(exint_plan *early, exint_error *error);
void exint_plan_lay_out(exint_plan *plan);

#endif
