/* ops/pooling.h on the GPU, with the same bits. */
#ifndef EXINT_GPU_POOLING_H
#define EXINT_GPU_POOLING_H

#include "gpu/device.h"
#include "ops/pooling.h"

exint_status exint_gpu_pool(const exint_pooling *pooling, bool is_max, const void *input, void *output, void *stream,
                            exint_error *error);

#endif
