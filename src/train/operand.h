/* One side of a product as the caller gave it, and what contractions and convolutions both do with one. */
#ifndef EXINT_TRAIN_OPERAND_H
#define EXINT_TRAIN_OPERAND_H

#include "train/config.h"
#include "train/encode.h"

/* The tensors are those of exint_train_operand, checked. */
typedef struct {
    exint_strided values, codes, steps, gradient;
    exint_roles roles;
} exint_side;

/* A checked exint_train_call. */
typedef struct {
    exint_side sides[2];
    exint_strided output, bias;
    uint64_t seed;
} exint_train_tensors;

/* Whichever it has of those with the operand's shape. */
static inline const exint_strided *exint_shape_of_side(const exint_side *side) {
    if (side->values.rank > 0) return &side->values;
    return side->codes.rank > 0 ? &side->codes : &side->gradient;
}

/* A dense float32 copy of a tensor of floats; NULL for one that is absent. */
exint_status exint_dense_floats(exint_work *work, const exint_strided *tensor, float **floats);

/* How an operand is to be quantized, and which results are wanted beside the side's own codes and steps. */
typedef struct {
    const exint_train_format *format;
    uint64_t seed;
    unsigned stream;
    size_t shards;        /* 0: 1 */
    const float *factors; /* as in exint_encoding */
    bool has_halves;      /* of values that are themselves int8 codes */
    exint_strided reals;
    const exint_packed *packed;
    bool dequantizes;
} exint_request;

/* `*steps` lasts as long as the work. */
exint_status exint_quantize_side(exint_work *work, const exint_side *side, const exint_request *request, float **steps);

/* Zeroes the side's gradient where its values are clipped, if the format asks for that. */
exint_status exint_clip_gradient(exint_work *work, const exint_side *side, const exint_train_format *format);

#endif
