/* What the schemes share while rewrite.c walks a copy of the float graph. */
#ifndef EXINT_QUANTIZER_REWRITER_H
#define EXINT_QUANTIZER_REWRITER_H

#include "quantizer/quantizer.h"
#include "quantizer/weights.h"

/* One way in which a constant has been rounded. */
typedef struct exint_rounded {
    exint_value *codes, *transposed;
    const exint_quant *quant;
    struct exint_rounded *next;
} exint_rounded;

/* A product's input, as each run quantizes it. */
typedef struct {
    exint_value *codes, *scale, *zero;
} exint_dynamic_input;

/* What has been made of a value of the float graph. */
typedef struct {
    const exint_quant *quants[EXINT_16_BITS + 1]; /* of its range, by precision */
    exint_value *codes[EXINT_16_BITS + 1];
    exint_value *equalized; /* the result of its Mul */
    bool is_equalized;      /* it is the first of a family whose factors are put to use */

    exint_dynamic_input dynamic[2]; /* by row or as a whole; and by image */
    exint_rounded *roundings;
    bool is_tied; /* a quantized Gather and a head both read it */
} exint_coded_value;

typedef struct {
    exint_pass pass;
    const exint_calibrator *c;
    exint_coded_value *values;             /* by id */
    struct exint_block_operands *matrices; /* by index; NULL until the first is needed */
} exint_rewriter;

/* Adds a node before `place`, with one new output. NULL inputs end the list. */
exint_status exint_add_node(exint_rewriter *r, exint_node *place, exint_op op, const char *suffix,
                            exint_value *const inputs[4], exint_type type, exint_value **result);

#define EXINT_ADD_NODE(r, place, op, suffix, type, result, ...)                                                        \
    exint_add_node(r, place, EXINT_OP_##op, suffix, (exint_value *const[4]){__VA_ARGS__}, type, result)

/* Has the writer of `result` write the node's output in its place. */
void exint_replace_node(exint_rewriter *r, exint_node *node, const exint_value *result);

/* Rounds an input as exint_round_weights does. Layers that share weights share their codes too, unless they need other
 * scales: along another axis, or for a bias. */
exint_status exint_share_rounded(exint_rewriter *r, exint_node *node, size_t input, const exint_weight_scheme *how,
                                 exint_rounded **result);

/* A quant's scales as a constant that goes by channel, with `after` more axes. */
exint_status exint_add_scales(exint_rewriter *r, const exint_operand *weights, int after, exint_value **scales);

/* weights_only.c, for a layer with the role WEIGHTS */
exint_status exint_round_weights_only(exint_rewriter *r, exint_node *node);

/* rescale.c. Each function takes nodes and operands of the copy that have not been changed yet. */

/* Names the tensors that are to be equalized. */
exint_status exint_begin_rescaling(exint_rewriter *r, exint_probe *quantized);

/* Whether a value's codes are equalized, but this reader needs the value as it was. */
bool exint_is_left_unequalized(const exint_rewriter *r, const exint_operand *input);

/* Points an input at the Mul that equalizes its value, if it has one. */
exint_status exint_equalize_input(exint_rewriter *r, exint_operand *input);

/* The factors of a product's input, or NULL. */
const float *exint_input_factors(const exint_rewriter *r, const exint_node *product);

/* Puts those factors, and those of its result, into a product's float weights and bias. The weights go in `arena`. */
exint_status exint_rescale_product(exint_rewriter *r, exint_node *node, exint_arena *arena);

/* tables.c */
void exint_find_ties(exint_rewriter *r);
exint_status exint_quantize_table(exint_rewriter *r, exint_node *node);

/* dynamic.c, for a plain product */
exint_status exint_make_dynamic(exint_rewriter *r, exint_node *node, const exint_weight_scheme *given);

/* zero_points.c: the zero point of uint8 codes, for any row of a value of the float graph */
int32_t exint_zero_for_rows(const exint_value *value);

/* blocks.c, for a plain Gemm or MatMul, and for a table */
exint_status exint_multiply_by_blocks(exint_rewriter *r, exint_node *node, const exint_weight_scheme *how);
exint_status exint_gather_from_blocks(exint_rewriter *r, exint_node *node, const struct exint_block_matrix *m);

#endif
