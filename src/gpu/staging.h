/* A caller's tensors as kernels take them: on the device, with dense rows that are evenly spaced. One that is in the
 * host's memory, or has other strides, goes through a copy in a workspace. */
#ifndef EXINT_GPU_STAGING_H
#define EXINT_GPU_STAGING_H

#include "gpu/device.h"
#include "ops/strided.h"

/* Device memory that only grows. It serves one call at a time, and each call's work waits for the last one's. */
typedef struct {
    char *memory;
    size_t bytes;
    void *last_use;
} exint_gpu_workspace;

void exint_gpu_workspace_free(exint_gpu_workspace *workspace);

typedef struct {
    const exint_strided *given; /* may be absent */
    const char *name;
    bool is_written, is_copied; /* the caller may ask for a copy */
    size_t pitch, offset;
    void *data;
} exint_gpu_operand;

typedef struct {
    exint_context *context;
    exint_gpu_workspace *workspace;
    void *stream;
    exint_gpu_operand *operands;
    size_t count;
    size_t bytes; /* of the workspace; the caller may reserve more until the work begins */
} exint_gpu_staging;

/* Checks the device's pointers, and gives each operand its pitch; and its data, unless it is to be copied. */
exint_status exint_gpu_staging_plan(exint_gpu_staging *staging, exint_error *error);

/* Copies what is read, calls `work`, and copies what is written. It waits only for copies to and from the host. */
exint_status exint_gpu_staging_run(exint_gpu_staging *staging,
                                   exint_status (*work)(const void *job, exint_error *error), const void *job,
                                   exint_error *error);

/* As exint_copy_strided, from the device to the host, once all the device's work is done. */
exint_status exint_gpu_fetch(exint_context *context, const exint_strided *from, const char *name,
                             const exint_strided *to, exint_error *error);

#endif
