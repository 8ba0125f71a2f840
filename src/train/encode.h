/* Calibrating, rounding and packing an operand, a patch at a time while it is in the cache. */
#ifndef EXINT_TRAIN_ENCODE_H
#define EXINT_TRAIN_ENCODE_H

#include "numerics/training.h"
#include "train/pack.h"

typedef struct {
    /* The values are (source + fraction) * factors. The source holds floats or int8. */
    exint_matrices source;
    bool has_halves;      /* whether the fraction is 0.5 */
    const float *factors; /* NULL, or [batch][depth] */

    exint_scheme scheme;
    size_t shards; /* equal parts of the depth, each with scales of its own; at least 1 */
    float *steps;  /* [batch][shard][outer] */
    bool is_coded; /* the values are the codes, and `steps` is read instead of written */

    /* Where the codes go; each may be absent. */
    exint_matrices codes; /* INT8 or FLOAT32 */
    uint8_t flip;         /* xor'ed with the bytes in `codes` */
    exint_matrices reals; /* FLOAT32 */
    const exint_packed *packed;
    bool dequantizes; /* `reals`, and packed floats, get code * step */
} exint_encoding;

/* For all threads together. */
size_t exint_encode_scratch_bytes(const exint_context *context, const exint_encoding *encoding);

/* An element's noise depends on its place in [batch][outer][depth] alone. */
void exint_encode(const exint_context *context, const exint_encoding *encoding, void *scratch);

#endif
