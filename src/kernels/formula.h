/* The terms of a formula, and the kernel that takes numbers through several of them while they stay in registers. */
#ifndef EXINT_KERNELS_FORMULA_H
#define EXINT_KERNELS_FORMULA_H

#include "kernels/elementwise.h"

#include <stdbool.h>

enum { EXINT_TERM_OPERANDS = 3, EXINT_NO_PLACE = -1, EXINT_NO_TERM = -1 };

/* A place is an array: one of the formula's inputs, or a temporary that holds a term's result. */
typedef struct {
    int8_t place; /* EXINT_NO_PLACE for a constant, */
    float number; /* which is this */
    int8_t term;  /* whose result it is, or EXINT_NO_TERM */
} exint_term_operand;

typedef struct {
    exint_function function;
    exint_coefficients coefficients;
    exint_row_fn *row; /* the function's */
    size_t count;      /* of its operands */
    exint_term_operand operands[EXINT_TERM_OPERANDS];
    int8_t place; /* of its result */

    /* Within a chain: whether the first operand is the result of the term before, and whether a term that reads this
     * one's result does so from its place. */
    bool continues, is_stored;
} exint_term;

/* These take so few instructions that a trip through memory would cost more. */
static inline bool exint_can_chain(exint_function function) {
    return function == EXINT_FN_IDENTITY || function == EXINT_FN_LEAKY_RELU || function == EXINT_FN_HARD_SIGMOID ||
           function == EXINT_FN_HARD_SWISH || (function >= EXINT_FN_CLAMP && function <= EXINT_FN_PRELU);
}

typedef struct {
    /* Evaluates terms that can all chain, on the first `count` elements of the places, with the bits of their rows.
     * The first term does not continue. Places are the same array or do not overlap. */
    void (*chain)(size_t count, const exint_term *terms, size_t term_count, float *const *places);
} exint_formula_kernels;

EXINT_DECLARE_KERNELS(formula, EXINT_VECTOR_BUILDS)

#endif
