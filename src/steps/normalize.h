/* The step that normalizes each row of a dense float32 matrix, or of codes if a fusion has it so. */
#ifndef EXINT_STEPS_NORMALIZE_H
#define EXINT_STEPS_NORMALIZE_H

#include "ops/normalize.h"
#include "plan/call.h"

/* Its input slots. The scales and the offsets are one dense row each, and may be empty. */
enum { EXINT_NORMALIZE_INPUT, EXINT_NORMALIZE_SCALES, EXINT_NORMALIZE_OFFSETS, EXINT_NORMALIZE_SLOTS };

/* Its outputs, of which it may have only the first, or the first two. */
enum { EXINT_NORMALIZE_OUTPUT, EXINT_NORMALIZE_MEANS, EXINT_NORMALIZE_INVERSE_DEVIATIONS };

/* `work` lacks its pointers, and becomes the step's params. The outputs are new views, in the input's order. */
exint_status exint_add_normalization(exint_call *call, exint_normalization work, exint_view in[EXINT_NORMALIZE_SLOTS],
                                     exint_view *out, size_t out_count);

#endif
