/* The products of train/backend.h. */
#ifndef EXINT_GPU_TRAIN_H
#define EXINT_GPU_TRAIN_H

#include "train/backend.h"

/* Both sides are rows of whole steps. */
exint_status exint_gpu_packed_create(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                     size_t depth, exint_packed *packed);

exint_status exint_gpu_encode(exint_work *work, const exint_encoding *encoding);

exint_status exint_gpu_multiply_packed(exint_work *work, const exint_multiplication *m);

exint_status exint_gpu_convolve(exint_work *work, const exint_layer_spec *spec, const exint_layer_call *call);

#endif
