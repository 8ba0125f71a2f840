/* The steps that work element by element, as maps and formulas. They need no preparing. */
#ifndef EXINT_GPU_EACH_STEP_H
#define EXINT_GPU_EACH_STEP_H

#include "plan/step.h"

bool exint_gpu_supports_each(const exint_step *step);

exint_status exint_gpu_run_each(const exint_step *step, void *stream, exint_error *error);
exint_status exint_gpu_run_copy(const exint_step *step, void *stream, exint_error *error);
exint_status exint_gpu_run_quantize_planes(const exint_step *step, void *stream, exint_error *error);

#endif
