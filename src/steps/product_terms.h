/* From a product's operands, with their scales, zero points and bias, to its epilogue. */
#ifndef EXINT_STEPS_PRODUCT_TERMS_H
#define EXINT_STEPS_PRODUCT_TERMS_H

#include "steps/trained.h"

/* The operands of a product. The caller sets the first group, and one of the functions below the second. */
typedef struct {
    exint_view x, w;
    int weight_axis;  /* the axis of w that runs over output channels; -1 if there is none */
    size_t channels;  /* of the output */
    exint_view *bias; /* NULL, or a known number for each channel or for all */
    float alpha, beta;
    exint_view y;             /* its form only, which may be changed to float */
    bool has_channels_second; /* x and y have one rank, and their channels along axis 1 */
    size_t outputs_per_input; /* if so, and each output channel reads one input channel; else 0 */

    exint_epilogue epilogue;
    const int32_t *weight_zeros;
    size_t weight_zero_count;
    bool lasts;                   /* the arrays of those are the model's, and the same in every plan */
    exint_view input_zero;        /* if it has a buffer, a byte that comes with each run */
    exint_view input_scale;       /* likewise a float32, by which the epilogue's scales are multiplied */
    bool scales_rows;             /* that scale has an element for each row or image, and is applied first */
    exint_view weight_zero;       /* likewise the zero point of a right side that is not known either */
    exint_trained_input *trained; /* NULL unless x is float32 that the step quantizes */
} exint_product_terms;

static inline int32_t exint_zero_in(const exint_view *zero) {
    return (int32_t)exint_integer_at(zero->form.type, exint_view_data(zero), 0) - exint_form_shift(zero->form);
}

/* For float32 or quantized operands. Declines those that cannot be multiplied as integers. */
exint_status exint_terms_scale(exint_call *call, exint_product_terms *terms);

/* For ConvInteger and MatMulInteger, whose inputs 2 and 3 are zero points. `row_shape` is how x's may be broadcast
 * if it has several; NULL if it may not. */
exint_status exint_terms_subtract(exint_call *call, exint_product_terms *terms, const exint_shape *row_shape);

/* Completes terms->epilogue, and sets the weights' zero points. It adds no step, and goes only by the numbers in the
 * terms, the forms of their operands, and the contents of the bias and of the two views below. */
typedef exint_status exint_channel_setter(exint_call *call, exint_product_terms *terms);

/* product_memo.c: calls `set`, or takes what it gave in an earlier plan. `zeros` and `scales` may be NULL. */
exint_status exint_set_channels_once(exint_call *call, exint_product_terms *terms, exint_channel_setter *set,
                                     const exint_view *zeros, const exint_view *scales);

#endif
