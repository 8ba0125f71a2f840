/* What stands in on a GPU for the CPU's packing, encoding, multiplying and convolving, with the same bits. Pointers are
 * the device's, and work is only queued. */
#ifndef EXINT_TRAIN_GPU_H
#define EXINT_TRAIN_GPU_H

#include "ops/layer.h"
#include "train/encode.h"
#include "train/multiply.h"

/* As exint_packed_create. Both sides are rows of whole steps. */
exint_status exint_gpu_packed_create(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                     size_t depth, exint_packed *packed);

exint_status exint_gpu_encode(exint_work *work, const exint_encoding *encoding);

/* Several shards need a FLOAT32 output. */
exint_status exint_gpu_multiply_packed(exint_work *work, const exint_multiplication *m);

/* The layer that conv.c describes: of INT8 or FLOAT32, with dense scales, and a residual that is a bias. */
exint_status exint_gpu_convolve(exint_work *work, const exint_layer_spec *spec, const exint_layer_call *call);

#endif
