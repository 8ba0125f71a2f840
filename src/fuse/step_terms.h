/* An elementwise step, spelt as the terms of a formula. */
#ifndef EXINT_FUSE_STEP_TERMS_H
#define EXINT_FUSE_STEP_TERMS_H

#include "steps/each.h"

/* Gives how many terms there are, whose places are the step's inputs; 0 if it cannot be spelt so. `step` may be NULL.
 */
size_t exint_spell_step(const exint_step *step, exint_term terms[EXINT_FORMULA_TERMS]);

/* Whether the step is a DQ alone. `step` may be NULL. */
bool exint_step_dequantizes(const exint_step *step);

/* Makes each x * Sigmoid(x) one Swish, which has the same bits and keeps the Sigmoid in registers. */
void exint_gather_swishes(const exint_context *context, exint_formula *formula);

#endif
