/* Several rows on float32 as one: each is applied in turn to a chunk that stays in the cache. */
#ifndef EXINT_OPS_FORMULA_H
#define EXINT_OPS_FORMULA_H

#include "ops/each.h"

enum { EXINT_FORMULA_INPUTS = EXINT_LOOP_OPERANDS - 1, EXINT_FORMULA_TEMPORARIES = 3, EXINT_FORMULA_TERMS = 12 };

/* The places are the formula's inputs, and then the temporaries for its partial results. */
typedef struct {
    const float *constant; /* NULL, or EXINT_CHUNK copies of a number */
    size_t place;
} exint_term_operand;

typedef struct {
    exint_function function;
    exint_coefficients coefficients;
    exint_row_fn *row; /* the function's */
    size_t count;      /* of its operands */
    exint_term_operand operands[EXINT_FORMULA_INPUTS];
    size_t temporary; /* for its result; the last term's is the formula's own */
} exint_term;

typedef struct {
    size_t inputs, count;
    exint_term terms[EXINT_FORMULA_TERMS];
} exint_formula;

/* Its params are an exint_formula. */
exint_row_fn exint_formula_row;

#endif
