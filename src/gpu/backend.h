/* The GPU as a back end: all that other folders see of this one. */
#ifndef EXINT_GPU_BACKEND_H
#define EXINT_GPU_BACKEND_H

#include "ops/backend.h"

extern const exint_backend exint_gpu_backend;

#endif
