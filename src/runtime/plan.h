/* A plan is a graph's steps for inputs of given shapes, with a place for each buffer in one block of memory.
 *
 * A node that needs the contents of a tensor that is computed in each run is deferred, with all that depends on it.
 * Such a graph runs in stages, each of which is a plan; stages.h describes them. Callers see only the first. */
#ifndef EXINT_RUNTIME_PLAN_H
#define EXINT_RUNTIME_PLAN_H

#include "base/limits.h"
#include "plan/builder.h"

#include <exint/session.h>

/* Memory that only grows. */
typedef struct {
    char *data;
    size_t bytes;
} exint_growing_buffer;

/* The old contents are lost. */
exint_status exint_grow(exint_heap *heap, exint_growing_buffer *block, size_t bytes, exint_error *error);

/* What planning knows of a value. */
typedef struct {
    exint_view *view; /* NULL for a constant, and for what is deferred */
    uint32_t reads;   /* by the nodes that have been prepared */
    enum { EXINT_VALUE_ELSEWHERE, EXINT_VALUE_LONE, EXINT_VALUE_IN_BODY } origin; /* of one without a view */
} exint_planned_value;

typedef struct exint_plan {
    exint_builder builder;
    const exint_graph *graph;
    exint_planned_value *values; /* by id; a later stage has them only while it is planned */
    exint_view *inputs;          /* the caller points their buffers at the data before a run, unless those are known */
    exint_view *outputs;         /* row-major; without buffers if anything is deferred */
    bool deferred;               /* another stage follows */
    bool is_provisional;         /* it would have been made for the contents of an input, had they been given */

    size_t held_bytes; /* as its session counts them */
    size_t memory_bytes, scratch_offset;
    char *memory; /* where the buffers now point */

    exint_step **steps;
    exint_step_info *infos; /* of the steps; NULL until they are described */
    size_t step_count;

    struct exint_device_plan *on_device; /* NULL unless the options have a queue */

    /* See base.h. */
    struct exint_base *base; /* NULL for a whole plan; else `steps` has the base's too */
    unsigned pause;          /* whole plans that are to follow this one before a base is tried again */

    /* See stages.h. */
    struct exint_crossing *imports, *exports;
    struct exint_lone_node *lone;
    exint_node_link *waiting;    /* the nodes that are left for later stages */
    struct exint_plan *late;     /* the plans for those, the most recently used first */
    struct exint_plan *sibling;  /* the next in such a list */
    struct exint_stages *stages; /* the first stage has them, if anything is deferred */
    uint64_t last_run;
} exint_plan;

/* `contents` may be NULL. Otherwise it has the host's data of each input, or NULL, and a plan is made for the contents
 * of those that are the condition of an If. */
exint_status exint_plan_create(const exint_graph *graph, const exint_build_options *options, const exint_shape *inputs,
                               const void *const *contents, exint_plan **plan, exint_error *error);

/* The same, but sharing steps with a caller's other plans where it can. Those have the same options, and are listed
 * from the most recently used on, up to a NULL. */
exint_status exint_plan_create_after(exint_plan *const recent[EXINT_MAX_PLANS], const exint_graph *graph,
                                     const exint_build_options *options, const exint_shape *inputs,
                                     const void *const *contents, exint_plan **plan, exint_error *error);
void exint_plan_destroy(exint_plan *plan);

/* Whether the plan serves such inputs; and the same for their contents alone. */
bool exint_plan_fits(const exint_plan *plan, const exint_shape *inputs, const void *const *contents);
bool exint_plan_fits_contents(const exint_plan *plan, const void *const *contents);

/* Gives the plan memory_bytes of memory, aligned to a cache line. */
void exint_plan_bind(exint_plan *plan, char *memory);

/* The plan is bound to `memory`. Later stages use that too, and may make it grow. */
exint_status exint_plan_run(exint_plan *plan, exint_growing_buffer *memory, bool timed, exint_error *error);

/* Runs one of the CPU's steps alone, on whatever its inputs hold. */
exint_status exint_plan_run_step(const exint_plan *plan, size_t index, exint_error *error);

/* After a run. */
const exint_view *exint_plan_output(const exint_plan *plan, size_t index);

/* Makes the descriptions of its steps and its later stages', unless it has them. Most plans are never asked. */
exint_status exint_plan_describe(exint_plan *plan, exint_error *error);

/* After that: all steps of the last run. Before a run, each deferred node counts as one. */
size_t exint_plan_info_count(const exint_plan *plan);
const exint_step_info *exint_plan_info(const exint_plan *plan, size_t index);

/* For the files of this folder. */
void exint_plan_lay_out(exint_plan *plan);
exint_status exint_plan_describe_steps(exint_plan *plan, exint_error *error);

/* Runs the plan's own steps. Unless `origin` is 0 they are timed from then; with `adds`, on top of their last times. */
exint_status exint_plan_run_steps(exint_plan *plan, uint64_t origin, bool adds, exint_error *error);

#endif
