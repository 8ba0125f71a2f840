/* Rounding a layer's weights to bytes, and making up for that in its bias. */
#ifndef EXINT_QUANTIZER_WEIGHTS_H
#define EXINT_QUANTIZER_WEIGHTS_H

#include "passes/passes.h"

typedef struct {
    exint_type type; /* INT8, or UINT8 for the same codes plus 128 */
    int axis;        /* of the output channels */
    bool per_tensor;
    bool has_7_bits;

    /* For a plain product. */
    bool sets_bias;
    float input_scale;  /* if not 0, the bias becomes int32 */
    const double *sums; /* NULL, or of each input channel over `rows` rows: the bias then cancels the mean error */
    size_t rows;
} exint_weight_scheme;

/* Points a node's input, which is a float32 constant with elements, at codes. */
exint_status exint_round_weights(exint_pass *pass, exint_operand *weights, const exint_weight_scheme *how);

/* Fails unless all the floats are finite. */
exint_status exint_check_weights(const exint_constant *constant, exint_error *error);

/* Its scales and zero points are for the caller to fill in. */
exint_status exint_new_quant(exint_pass *pass, const exint_node *node, exint_type type, exint_shape shape, int axis,
                             exint_quant **quant);

/* Clamps, and rounds to even by adding and subtracting, which calls nothing. */
static inline float exint_nearest(float steps, float low, float high) {
    return exint_clamp(steps, low, high) + 0x1.8p23F - 0x1.8p23F;
}

/* A value's name with a suffix, in the graph's arena. */
exint_status exint_name_after(exint_pass *pass, const exint_value *value, const char *suffix, const char **name);

#endif
