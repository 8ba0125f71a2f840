/* What a product has for each output channel depends on no shape, so the model keeps it for all its plans. */
#ifndef EXINT_STEPS_PRODUCT_MEMO_H
#define EXINT_STEPS_PRODUCT_MEMO_H

#include "steps/product_terms.h"

/* Completes terms->epilogue, and sets the weights' zero points. It adds no step, and goes only by the numbers in the
 * terms, the forms of their operands, and the contents of the bias and of the two views below. */
typedef exint_status exint_channel_setter(exint_call *call, exint_product_terms *terms);

/* Calls `set`, or takes what it gave in an earlier plan. `zeros` and `scales` may be NULL. */
exint_status exint_set_channels_once(exint_call *call, exint_product_terms *terms, exint_channel_setter *set,
                                     const exint_view *zeros, const exint_view *scales);

#endif
