/* The inside of a session. */
#ifndef EXINT_API_SESSION_H
#define EXINT_API_SESSION_H

#include "api/model.h"
#include "api/tensor.h"
#include "base/limits.h"
#include "runtime/device.h"
#include "steps/attention.h"

typedef struct {
    bool is_set, is_staged;
    bool is_filled; /* of an input: for this run only, from states. It is dense, or has no data if none is read */
    bool was_asked; /* of a target: the allocator has been called for it */
    exint_checked_tensor tensor;
    exint_growing_buffer staging; /* for an input that the CPU cannot read in place */
} exint_binding;

struct exint_session {
    exint_model *model;
    const exint_graph *graph; /* the model's; or during a run, a variant or its states' decoder's */
    exint_build_options build;
    exint_binding *inputs, *outputs;
    size_t *overridden, overridden_count; /* the model's defaults that are set, as the last of `inputs` */
    exint_binding *targets;               /* where the last run wrote: `outputs`, and what the allocator gave */
    exint_shape *shapes;                  /* of the inputs */
    const void **contents;                /* of the inputs on the host, for the run in progress */
    exint_plan *plans[EXINT_MAX_PLANS];   /* the most recently used first */
    exint_growing_buffer memory;          /* shared by the plans */
    exint_queue queue;                    /* likewise */
    bool is_planned, has_run;             /* what the first plan is good for: listing steps, and reading outputs */
    bool timed;
    exint_output_allocator *allocate_output;
    void *allocator_user;
    void *stream;
    exint_cache_source caches; /* of the states in this run */
    exint_growing_buffer sequences;
};

/* The next run then plans afresh. */
void exint_session_forget_plans(exint_session *session);

/* Also frees the memory that the plans shared, and the model's spare packings. True if there were any of those. */
bool exint_session_give_way(exint_session *session);

static inline bool exint_may_have_met_cap(const exint_session *session, exint_status status) {
    return status == EXINT_LIMIT && session->build.context->heap.limit;
}

/* Whether an input lies in the results of the last run, which giving way would free. */
bool exint_session_feeds_back(const exint_session *session);

/* Checks a tensor, or NULL, against a port. One that is refused leaves the binding unset, so that no later run uses
 * stale memory. */
exint_status exint_bind(const exint_session *session, bool is_input, size_t index, const exint_tensor *tensor,
                        exint_binding *binding, exint_error *error);
exint_status exint_bind_to(const exint_session *session, const exint_value_info *info, bool is_input,
                           const exint_tensor *tensor, exint_binding *binding, exint_error *error);

static inline bool exint_is_on_device(const exint_binding *binding) {
    return binding->is_set && binding->tensor.on_device;
}

/* At the start of a run: the targets are the outputs that are set. */
void exint_reset_targets(const exint_session *session);

/* Before the plan runs: asks the allocator, checks the targets' shapes, and has the steps write into those they can. */
exint_status exint_place_outputs(const exint_session *session, const exint_plan *plan, exint_error *error);

/* After it has run: gets the other results to the caller. */
exint_status exint_deliver_outputs(const exint_session *session, const exint_plan *plan, exint_error *error);

#endif
