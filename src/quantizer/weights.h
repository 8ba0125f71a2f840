/* Rounding a layer's weights, and making up for that in its bias. */
#ifndef EXINT_QUANTIZER_WEIGHTS_H
#define EXINT_QUANTIZER_WEIGHTS_H

#include "passes/passes.h"

typedef struct {
    exint_type type; /* INT8, UINT8 (the same codes plus 128), or UINT4 */
    int axis;        /* of the output channels */
    bool per_tensor; /* for bytes */
    bool has_7_bits; /* likewise */
    size_t block;    /* for UINT4, whose weights are a matrix */

    /* For a plain product. */
    bool sets_bias;
    float input_scale;  /* if not 0, the bias becomes int32 */
    const double *sums; /* NULL, or of each input channel over `rows` rows: the bias then cancels the mean error */
    size_t rows;
} exint_weight_scheme;

/* Points a node's input, which is a float32 constant with elements, at codes. */
exint_status exint_round_weights(exint_pass *pass, exint_operand *weights, const exint_weight_scheme *how);

/* A matrix with a row for each output channel, as MatMulNBits takes it. */
typedef struct {
    exint_value *codes, *scales, *zeros;
} exint_nibbles;

/* Rounds such an input, whose rows are whole blocks. */
exint_status exint_round_to_nibbles(exint_pass *pass, exint_operand *weights, size_t block, exint_nibbles *nibbles);

/* A value's name with a suffix, in the graph's arena. */
exint_status exint_name_after(exint_pass *pass, const exint_value *value, const char *suffix, const char **name);

#endif
