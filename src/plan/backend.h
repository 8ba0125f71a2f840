/* The part of a back end that runs the steps of plans. */
#ifndef EXINT_PLAN_BACKEND_H
#define EXINT_PLAN_BACKEND_H

#include "ops/backend.h"
#include "plan/step.h"

typedef struct exint_step_backend {
    /* Whether the device can run a step, into which nothing more will be fused. The others stay on the CPU. */
    bool (*supports)(const exint_step *step);

    /* For such a step, in place of its `finish`. It sets `offloaded`, which is then to be destroyed even if it fails.
     */
    exint_status (*prepare)(exint_step *step, exint_builder *builder, exint_error *error);
    void (*destroy)(exint_step *step);

    /* Whether it reads an input from the buffer's `device_data`; if not, preparing has taken a copy. */
    bool (*reads)(const exint_step *step, size_t slot);

    /* Queues kernels and nothing else, so it can be part of a graph. */
    exint_status (*run)(const exint_step *step, void *scratch, void *stream, exint_error *error);
} exint_step_backend;

#endif
