/* A back end's part in training. Each function stands in for the CPU's, with the same bits, and only queues work on the
 * call's stream. All tensors are the device's. */
#ifndef EXINT_TRAIN_BACKEND_H
#define EXINT_TRAIN_BACKEND_H

#include "ops/backend.h"
#include "train/encode.h"
#include "train/multiply.h"

typedef struct exint_training_backend {
    unsigned index_bits; /* a tensor has fewer than 2^index_bits elements */

    /* As exint_packed_create, in a layout that only `encode` and `multiply` know. */
    exint_status (*packed_create)(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                  size_t depth, exint_packed *packed);
    exint_status (*encode)(exint_work *work, const exint_encoding *encoding);
    /* Several shards need a FLOAT32 output. */
    exint_status (*multiply)(exint_work *work, const exint_multiplication *multiplication);
    /* The layer that conv.c describes: of INT8 or FLOAT32, with dense scales, and a residual that is a bias. */
    exint_status (*convolve)(exint_work *work, const exint_layer_spec *spec, const exint_layer_call *call);

    /* As exint_work_fill. */
    exint_status (*fill)(const exint_work *work, const exint_strided *tensor, float value);
    /* sum += term */
    exint_status (*add)(const exint_work *work, const exint_strided *sum, const exint_strided *term);
    /* gradient *= |scaled| > limit ? 0 : 1 */
    exint_status (*mask)(const exint_work *work, const exint_strided *gradient, const exint_strided *scaled,
                         float limit);
} exint_training_backend;

/* NULL on the CPU. */
static inline const exint_training_backend *exint_backend_of(const exint_work *work) {
    return work->context->backend ? work->context->backend->training : NULL;
}

#endif
