/* The part of ops/layer.h that runs on the GPU. Calls take turns, and their work runs in that order. */
#ifndef EXINT_GPU_LAYER_H
#define EXINT_GPU_LAYER_H

#include "ops/backend.h"

exint_status exint_gpu_layer_create(exint_filter *filter, const exint_conv_problem *typical, exint_device_layer **layer,
                                    exint_error *error);
void exint_gpu_layer_destroy(exint_device_layer *layer);

exint_status exint_gpu_layer_run(exint_device_layer *layer, const exint_layer_call *call, exint_error *error);

#endif
