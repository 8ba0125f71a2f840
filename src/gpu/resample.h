/* ops/resample.h on the GPU, with the same bits. */
#ifndef EXINT_GPU_RESAMPLE_H
#define EXINT_GPU_RESAMPLE_H

#include "gpu/device.h"
#include "ops/resample.h"

/* Copies a resampling's taps to the device. Free them whether or not it succeeds. */
exint_status exint_gpu_taps_upload(const exint_resampling *resampling, exint_taps *taps, exint_error *error);
void exint_gpu_taps_free(const exint_taps *taps);

exint_status exint_gpu_resample(const exint_resampling *resampling, const exint_taps *taps, const void *x, void *y,
                                void *stream, exint_error *error);

#endif
