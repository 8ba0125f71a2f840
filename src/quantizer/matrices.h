/* The matrices of the schemes in blocks. Each is rounded once for all its readers, and for all the copies of the graph
 * that a search makes. */
#ifndef EXINT_QUANTIZER_MATRICES_H
#define EXINT_QUANTIZER_MATRICES_H

#include "quantizer/block_rounding.h"
#include "quantizer/quantizer.h"

typedef struct exint_block_matrix {
    size_t index;
    const exint_value *value; /* of the float graph */
    int axis;                 /* of its output channels */
    exint_float_weights weights;
    const exint_node *first_reader;
    bool is_table; /* a Gather takes its columns too */
    exint_block_codes codes;
    double relative_error;
} exint_block_matrix;

/* Gives moments to the inputs whose weights can make use of them. Those must then be watched. */
exint_status exint_want_moments(exint_calibrator *c, exint_error *error);

/* Adds what the observer has just seen. */
void exint_add_moments(const exint_calibrator *c);

/* Lists the matrices, chooses their bits and rounds them. All that lies in the calibrator's results. */
exint_status exint_round_matrices(exint_calibrator *c, exint_error *error);

/* sensitivity.c: where, from the graph alone, errors are known to cost much. */

/* Whether nothing but a function of its own stands between a product's result and an output of the model. */
bool exint_makes_output(const exint_node *product);

/* Whether a product's whole result becomes the values of an attention. */
bool exint_makes_values(const exint_node *product);

#endif
