/* Products whose input's zero point and scale are known only on the device, with the CPU's bits. Their first half is a
 * convolution with exint_plain_epilogue(EXINT_INT32), and their second the table's `finish_dynamic`. */
#ifndef EXINT_GPU_DYNAMIC_H
#define EXINT_GPU_DYNAMIC_H

#include "gpu/device.h"
#include "ops/conv.h"

/* For the table's `quantize_dynamically`. */
enum { EXINT_GPU_DYNAMIC_SCRATCH_BYTES = sizeof(float) * 2 * EXINT_CUDA_MOST_PARTS };

/* Whether the sums fit 32 bits, whatever the weights and the zero points are. */
bool exint_gpu_can_finish_dynamic(const exint_weights *weights, exint_type input_type);

/* Sets all but the sums, the zero point and the scale. Destroy the result even if this fails. */
exint_status exint_gpu_dynamic_epilogue_create(const exint_filter *filter, const exint_conv_problem *problem,
                                               const exint_epilogue *epilogue, exint_cuda_dynamic_epilogue *result,
                                               exint_error *error);
void exint_gpu_dynamic_epilogue_destroy(const exint_cuda_dynamic_epilogue *epilogue);

#endif
