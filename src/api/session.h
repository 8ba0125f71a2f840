/* The inside of a session. */
#ifndef EXINT_API_SESSION_H
#define EXINT_API_SESSION_H

#include "api/model.h"
#include "api/tensor.h"
#include "base/limits.h"
#include "runtime/gpu.h"

/* Memory that only grows. */
typedef struct {
    char *data;
    size_t bytes;
} exint_growing_buffer;

typedef struct {
    bool is_set, is_staged;
    exint_host_tensor tensor;
    exint_growing_buffer staging; /* for an input that cannot be read in place */
} exint_binding;

struct exint_session {
    exint_model *model;
    exint_build_options build;
    exint_binding *inputs, *outputs;
    exint_shape *shapes;                /* of the inputs */
    exint_plan *plans[EXINT_MAX_PLANS]; /* the most recently used first */
    exint_growing_buffer memory;        /* shared by the plans */
    exint_gpu_queue queue;              /* likewise */
    bool is_planned, has_run;           /* what the first plan is good for: listing steps, and reading outputs */
    bool timed;
};

/* The next run then plans afresh. */
void exint_session_forget_plans(exint_session *session);

#endif
