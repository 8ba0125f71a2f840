/* How the error of each rounded weight is passed on to those that are rounded after it. This is GPTQ (Frantar and
 * others, 2022), in the form that needs no inverse: LDLQ (Chee and others, 2023).
 *
 * With the input's moments H and a column's errors e, the squared error of its results is e'He. The Cholesky factor of
 * H turns that into the sum over k of pivot[k] * (e[k] + the sum over j < k of lower[k][j] * e[j])^2. So weight k is
 * best rounded not to itself, but to itself plus that inner sum. */
#ifndef EXINT_QUANTIZER_FEEDBACK_H
#define EXINT_QUANTIZER_FEEDBACK_H

#include "quantizer/moments.h"

/* Of one span. Its weights take turns by the energy of their inputs, so that the weakest absorb the others' errors. */
typedef struct {
    size_t count, pitch;
    const uint32_t *order; /* the channel of each turn */
    const float *lower;    /* by turns; its diagonal has the pivots */
} exint_span_feedback;

typedef struct {
    const float *energies;            /* of each channel; the largest is about 1 */
    const exint_span_feedback *spans; /* NULL without moments, and the energies are then all 1 */
} exint_feedback;

/* From the sum of some moments of `channels`, perhaps none. `doubt`, if not 0, mixes in that share of moments that are
 * the same in all directions. */
exint_status exint_find_feedback(const exint_context *context, exint_arena *arena, size_t channels,
                                 const exint_moments *const *moments, size_t count, float doubt,
                                 exint_feedback *feedback, exint_error *error);

#endif
