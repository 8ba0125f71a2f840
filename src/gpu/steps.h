/* The steps of plans on the GPU. */
#ifndef EXINT_GPU_STEPS_H
#define EXINT_GPU_STEPS_H

#include "plan/backend.h"

extern const exint_step_backend exint_gpu_steps_backend;

static inline void *exint_device_data(const exint_view *view) { return view->buffer->device_data + view->offset; }

/* NULL for an empty slot. */
static inline void *exint_slot_device_data(const exint_step *step, size_t slot) {
    return exint_slot(step, slot) ? exint_device_data(&step->in[slot]) : NULL;
}

#endif
