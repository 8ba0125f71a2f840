/* ops/conv.h on the GPU: the same problems, choices and stages, and for integers and float32 the same bits.
 *
 * Blockings 1 to 3 name the product's tiles. Input and output may also be 16-bit floats, with float weights. Floats are
 * rounded to float16 and multiplied on tensor cores under `fast_math`, or if the input is FLOAT16 and the algorithm is
 * named; otherwise all arithmetic is float32. */
#ifndef EXINT_GPU_CONV_H
#define EXINT_GPU_CONV_H

#include "gpu/device.h"
#include "ops/conv.h"

const char *exint_gpu_conv_obstacle(exint_filter *filter, const exint_conv_problem *problem);
bool exint_gpu_conv_may_choose(exint_filter *filter, const exint_conv_problem *problem);

typedef struct exint_gpu_conv exint_gpu_conv;

exint_status exint_gpu_conv_create(exint_filter *filter, const exint_conv_problem *problem, exint_gpu_conv **conv,
                                   exint_error *error);
void exint_gpu_conv_destroy(exint_gpu_conv *conv);

/* For another problem of the same filter; quick, unless that needs the weights packed anew. Set the epilogue again. */
exint_status exint_gpu_conv_replan(exint_gpu_conv *conv, const exint_conv_problem *problem, exint_error *error);

/* For tests and measurements: takes the place of the estimate's tiling. False if it does not apply. */
bool exint_gpu_conv_set_tiling(exint_gpu_conv *conv, exint_cuda_tiling tiling);
exint_cuda_tiling exint_gpu_conv_tiling(const exint_gpu_conv *conv);

exint_conv_choice exint_gpu_conv_chosen(const exint_gpu_conv *conv);
size_t exint_gpu_conv_outputs(const exint_gpu_conv *conv); /* channels, in all groups */

/* An input whose address is no multiple of 16 needs more. */
size_t exint_gpu_conv_scratch_bytes(const exint_gpu_conv *conv, uintptr_t input_address);

/* The epilogue's arrays are the host's. It holds for the runs that follow it on the stream. */
exint_status exint_gpu_conv_set_epilogue(exint_gpu_conv *conv, const exint_epilogue *epilogue, void *stream,
                                         exint_error *error);

/* Queues kernels and nothing else, so it can be part of a graph. */
exint_status exint_gpu_conv_run(const exint_gpu_conv *conv, const exint_conv_io *io, void *stream, exint_error *error);

#endif
