/* ops/normalize.h and ops/reduce.h on the GPU, for float32, with the same bits. */
#ifndef EXINT_GPU_ALONG_H
#define EXINT_GPU_ALONG_H

#include "gpu/device.h"
#include "ops/normalize.h"

exint_status exint_gpu_softmax(size_t rows, size_t columns, const float *x, float *y, void *stream, exint_error *error);

exint_status exint_gpu_normalize(const exint_normalization *normalization, void *stream, exint_error *error);

bool exint_gpu_can_reduce(exint_function function, size_t columns);

exint_status exint_gpu_reduce(exint_function function, size_t rows, size_t columns, const float *x, float *y,
                              void *stream, exint_error *error);

#endif
