/* The step that multiplies floats by known weights with a scale for each block of a column. */
#ifndef EXINT_STEPS_BLOCKED_H
#define EXINT_STEPS_BLOCKED_H

#include "ops/blocked.h"
#include "plan/call.h"

/* Its input slots. All but the input and the bias are packed when it is finished. */
enum {
    EXINT_BLOCKED_INPUT,
    EXINT_BLOCKED_CODES,
    EXINT_BLOCKED_BIAS,
    EXINT_BLOCKED_SCALES,
    EXINT_BLOCKED_ZEROS,
    EXINT_BLOCKED_GROUPS,
    EXINT_BLOCKED_SLOTS
};

/* The params of EXINT_STEP_BLOCKED_PRODUCT, and of the EXINT_STEP_QUANTIZE_BLOCKS that may come before it. */
typedef struct {
    exint_blocked_weights weights;
    exint_blocked blocked;
    exint_blocked_io io;
    exint_context *context;
    void *own_panels; /* for weights that do not last as long as the model */
} exint_blocked_step;

/* Any of `given` but the input and the codes may be NULL. With `may_round`, the input is quantized by blocks too where
 * the weights allow that. y becomes a new, row-major view of float32. */
exint_status exint_add_blocked_product(exint_call *call, const exint_blocked_weights *weights,
                                       exint_view *const given[EXINT_BLOCKED_SLOTS], bool may_round, exint_view *y);

#endif
