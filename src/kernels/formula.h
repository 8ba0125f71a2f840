/* The terms of a formula, and the kernel that takes numbers through several of them while they stay in registers. */
#ifndef EXINT_KERNELS_FORMULA_H
#define EXINT_KERNELS_FORMULA_H

#include "kernels/elementwise.h"
#include "numerics/quantize.h"

#include <stdbool.h>

enum { EXINT_TERM_OPERANDS = 3, EXINT_NO_PLACE = -1, EXINT_NO_TERM = -1 };

/* A place is an array: one of the formula's inputs, or a temporary that holds a term's result. */
typedef struct {
    int8_t place; /* EXINT_NO_PLACE for a constant, */
    float number; /* which is this */
    int8_t term;  /* whose result it is, or EXINT_NO_TERM */
} exint_term_operand;

/* The operands of the last two are the numbers, their scale, and perhaps an input of int32 that is added to the zero
 * point, which leaves it within 0 to 255. */
typedef enum {
    EXINT_TERM_FUNCTION,
    EXINT_TERM_DEQUANTIZE, /* of an input of bytes */
    EXINT_TERM_QUANTIZE    /* to uint8, and so only as the last term */
} exint_term_kind;

typedef struct {
    exint_term_kind kind;
    exint_codes codes; /* as unsigned ones */
    uint8_t flip;      /* 0x80 to dequantize int8 */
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
static inline bool exint_can_chain(const exint_term *term) {
    const exint_function function = term->function;
    if (term->kind != EXINT_TERM_FUNCTION) return true;
    if (function == EXINT_FN_MULTIPLY_ADD)
        return term->operands[1].place != EXINT_NO_PLACE && term->operands[2].place != EXINT_NO_PLACE;
    return function == EXINT_FN_IDENTITY || function == EXINT_FN_LEAKY_RELU || function == EXINT_FN_HARD_SIGMOID ||
           function == EXINT_FN_HARD_SWISH || (function >= EXINT_FN_CLAMP && function <= EXINT_FN_PRELU);
}

typedef struct {
    /* Evaluates terms that can all chain, on the first `count` elements of the places, with the bits of their rows.
     * The first term does not continue. Places are the same array or do not overlap. */
    void (*chain)(size_t count, const exint_term *terms, size_t term_count, void *const *places);
} exint_formula_kernels;

EXINT_DECLARE_KERNELS(formula, EXINT_VECTOR_BUILDS)

#endif
