/* Functions of single elements, between tensors of one shape that are on the device and have any strides. */
#ifndef EXINT_GPU_MAP_H
#define EXINT_GPU_MAP_H

#include "gpu/device.h"
#include "ops/loop.h"
#include "ops/strided.h"

/* Gives a launch the loop's shape, and its views, one for each of the loop's operands, their strides. */
void exint_gpu_follow_loop(const exint_loop *loop, size_t *shape, exint_cuda_view *const *views);

/* `tensors` lists y and then the function's operands, and ends with NULL. */
exint_status exint_gpu_map(exint_cuda_function function, float constant, const exint_strided *const *tensors,
                           void *stream, exint_error *error);

/* As exint_copy_strided. */
exint_status exint_gpu_copy_strided(const exint_strided *from, const exint_strided *to, void *stream,
                                    exint_error *error);

/* Checks that a caller's tensor, which is not empty, is in the device's memory and aligned for its type. */
exint_status exint_gpu_check_pointer(const exint_strided *tensor, const char *name, exint_error *error);

#endif
