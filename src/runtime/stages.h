/* A graph with deferred nodes runs in stages. Each is a plan like any other: fused, laid out, and kept for later runs.
 *
 * A stage imports the values that it reads from earlier ones, and exports those that later ones read. It is made for
 * the layouts of its imports, and for the contents of those that it has pinned: the few integers, such as a condition
 * or a shape, that a node needed. What an earlier stage knew while planning is known to the later ones too, so each
 * stage keeps its own list of those that have followed it.
 *
 * A node that needs other contents, as NonZero does, is a lone node: it runs by itself after its stage's steps, and the
 * next stage sees only the layout of its results. So do the operators on sequences, and a Loop, whose body is a further
 * list of stages.
 *
 * All stages take turns in one block of memory. What passes between them lies in parcels. */
#ifndef EXINT_RUNTIME_STAGES_H
#define EXINT_RUNTIME_STAGES_H

#include "plan/call.h"
#include "runtime/parcel.h"
#include "runtime/plan.h"

/* An import or an export. */
typedef struct exint_crossing {
    const exint_value *value;
    exint_view *view;
    size_t uses;     /* an import's in this stage; an export's in later ones */
    bool is_fixed;   /* its contents are known to the plan that exports it */
    bool is_written; /* the first export of a buffer that this stage's steps write */
    struct exint_crossing *next;
} exint_crossing;

typedef struct exint_lone_node {
    const exint_node *node;
    exint_node_link *body; /* of a Loop: the nodes between its two ends */
    exint_plan *plans;     /* for those, the most recently used first */
    struct exint_lone_node *next;

    /* About its last run. */
    bool ran_body, multiplied_floats;
    const char *why_float;
    uint64_t start_ns, duration_ns, multiply_adds;
} exint_lone_node;

/* Where a value lies between stages. */
typedef struct {
    exint_parcel *parcel; /* NULL before it is computed, and after its last use */
    uint32_t uses_left;
    uint8_t depth; /* the loops that were running when it was computed */
    bool is_fixed;
} exint_shelf;

/* What all stages after one first plan share. */
typedef struct exint_stages {
    exint_plan *first, *last; /* the second is NULL unless the last run succeeded */
    exint_build_options options;
    exint_shelf *shelves;        /* by id */
    exint_planned_value *values; /* for the stage that is being planned; all zeros otherwise */
    size_t spare_bytes;          /* what planning has kept since spare plans were last dropped */

    /* For the run in progress. */
    exint_growing_buffer *memory;
    exint_error *error;
    uint64_t run, origin; /* a count; and when it began, or 0 if it is not timed */
    uint8_t depth;

    /* The descriptions of the last run's steps, once they are asked for. */
    exint_arena listing_arena;
    exint_step_info *listing;
    size_t listed, listing_capacity;
    bool is_listed;
} exint_stages;

static inline exint_heap *exint_heap_of(const exint_stages *stages) { return &stages->options.context->heap; }

/* plan.c: a stage for those nodes, and for what is on the shelves. */
exint_status exint_plan_create_late(exint_stages *stages, exint_node_link *nodes, exint_plan **plan);

/* stages.c */

/* Runs the first plan, and all stages that follow it. */
exint_status exint_run_stages(exint_stages *stages);

/* Runs the nodes in as many stages as they take, of which the list `plans` keeps the first. */
exint_status exint_run_nodes(exint_stages *stages, exint_node_link *nodes, exint_plan **plans);

/* Gives the shelves the caller's reference to a value's parcel. */
void exint_shelve(exint_stages *stages, const exint_value *value, exint_parcel *parcel);

/* A new reference to an input's parcel, or NULL if the input is absent. This counts as that operand's use. */
exint_status exint_fetch(exint_stages *stages, const exint_operand *input, exint_parcel **parcel);

/* Counts uses of a value, unless it was computed outside the running loop. */
void exint_use_up(exint_stages *stages, const exint_value *value, size_t uses);

/* lone.c */

exint_status exint_run_lone_node(exint_stages *stages, exint_lone_node *lone);

/* A parcel as a known view in a call, and back. The builder is one that exint_run_lone_node made. */
exint_status exint_view_of_parcel(exint_call *call, exint_parcel *parcel, exint_view *view);
exint_status exint_parcel_of_view(exint_call *call, const exint_view *view, exint_parcel **parcel);

/* sequences.c: sets *result from the parcels `in`, of which it may take the first, leaving NULL. */
exint_status exint_run_on_sequences(exint_call *call, exint_parcel **in, exint_parcel **result);

/* loops.c */
exint_status exint_run_loop(exint_stages *stages, exint_lone_node *lone);

#endif
