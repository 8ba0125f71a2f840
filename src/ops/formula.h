/* Several functions of float32 as one row, with any DQ before and Q after. They are applied in turn to a chunk that
 * stays in the cache, and those that can chain to a few vectors that stay in registers. */
#ifndef EXINT_OPS_FORMULA_H
#define EXINT_OPS_FORMULA_H

#include "kernels/formula.h"
#include "ops/each.h"

enum { EXINT_FORMULA_INPUTS = EXINT_LOOP_OPERANDS - 1, EXINT_FORMULA_TEMPORARIES = 3, EXINT_FORMULA_TERMS = 16 };

/* A formula for a device is smaller, and has only functions. */
enum { EXINT_DEVICE_FORMULA_INPUTS = 3, EXINT_DEVICE_FORMULA_TERMS = 12 };

/* Its places are the inputs, then the temporaries, and then the output, which is the last term's result. */
enum { EXINT_FORMULA_OUTPUT = EXINT_FORMULA_INPUTS + EXINT_FORMULA_TEMPORARIES };

typedef struct {
    const exint_formula_kernels *kernels;
    size_t inputs, count;
    uint8_t sizes[EXINT_FORMULA_OUTPUT + 1]; /* of the elements in each place */
    exint_term terms[EXINT_FORMULA_TERMS];
} exint_formula;

/* Gives the terms' results their places, and the places their sizes, and finds the chains. False if the temporaries are
 * too few. */
bool exint_complete_formula(exint_formula *formula);

/* Its params are a complete exint_formula. */
exint_row_fn exint_formula_row;

#endif
