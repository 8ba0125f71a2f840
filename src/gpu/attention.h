/* ops/attention.h on the GPU, with the same bits. */
#ifndef EXINT_GPU_ATTENTION_H
#define EXINT_GPU_ATTENTION_H

#include "gpu/device.h"
#include "ops/attention.h"

bool exint_gpu_can_attend(const exint_attention *attention);

exint_status exint_gpu_attend(const exint_attention *attention, void *const data[EXINT_ATTENTION_OPERANDS],
                              void *stream, exint_error *error);

#endif
