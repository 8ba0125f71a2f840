/* The step that multiplies by known weights: a convolution, or a matrix product as its 1 x 1 case. */
#ifndef EXINT_STEPS_PRODUCT_H
#define EXINT_STEPS_PRODUCT_H

#include "steps/each.h"
#include "steps/product_terms.h"

/* Its input slots. All but the first two may be empty. */
enum {
    EXINT_PRODUCT_INPUT,
    EXINT_PRODUCT_WEIGHTS,
    EXINT_PRODUCT_RESIDUAL,    /* with its channels last; the epilogue adds it */
    EXINT_PRODUCT_INPUT_ZERO,  /* a byte that comes with each run */
    EXINT_PRODUCT_INPUT_SCALE, /* likewise a float32, or dense ones for the rows or images */
    EXINT_PRODUCT_TAIL,        /* and on: the tail's inputs, where an empty slot stands for the product's result */
    EXINT_PRODUCT_SLOTS = EXINT_PRODUCT_TAIL + EXINT_FORMULA_INPUTS
};

/* The params of EXINT_STEP_PRODUCT. */
typedef struct {
    exint_weights weights;
    exint_conv_problem problem;
    exint_epilogue epilogue;
    int channel_axis;             /* of the step's output */
    size_t residual_pitch;        /* in elements; 0 if all pixels have the same */
    bool terms_last;              /* the epilogue's arrays are the model's */
    bool scales_rows;             /* see exint_product_terms */
    exint_trained_input *trained; /* NULL unless the step quantizes its own input */
    exint_each_step *tail;        /* NULL, or what is then done to each result; its loop is by pixel and channel */

    /* Set when the step is finished. */
    exint_filter *own_filter; /* for weights that do not last as long as the model */
    exint_conv *conv;
    const exint_conv *next; /* that of the plan's next product */
} exint_product_step;

/* Adds the step. terms->y is a new view whose channels lie along `channel_axis`, and `weights` lacks only its data,
 * type and zero points. */
exint_status exint_add_product(exint_call *call, const exint_product_terms *terms, const exint_weights *weights,
                               const exint_window *window, int channel_axis);

/* Whether the epilogue is the same in every run: no zero point or scale comes with the input. */
bool exint_has_fixed_epilogue(const exint_step *step);

/* NULL, or for a product on the CPU, the name of the algorithm that its last run took. */
const char *exint_last_algorithm(const exint_step *step);

/* What finishing the step and giving it to a device both begin with: finds its filter, and completes its problem. */
exint_status exint_ready_product(exint_step *step, exint_builder *builder, exint_filter **filter, exint_error *error);

#endif
