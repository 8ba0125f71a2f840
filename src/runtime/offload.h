/* Which steps go to the GPU, and how they run there. */
#ifndef EXINT_RUNTIME_OFFLOAD_H
#define EXINT_RUNTIME_OFFLOAD_H

#include "plan/builder.h"

/* Called in place of the step's `finish`. If it leaves the step's `offloaded` NULL, the step stays on the CPU. */
exint_status exint_offload_step(exint_step *step, exint_builder *builder, exint_error *error);

/* The rest is for steps that were offloaded. */

/* Whether it reads that input from the buffer's `device_data`. */
bool exint_offloaded_reads(const exint_step *step, size_t input);

/* Queues kernels, and nothing else. */
exint_status exint_offloaded_run(const exint_step *step, void *scratch, void *stream, exint_error *error);
void exint_offloaded_destroy(exint_step *step);

#endif
