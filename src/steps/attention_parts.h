/* What only looks like attention, as separate steps. They take any shapes, or say what is wrong with them. */
#ifndef EXINT_STEPS_ATTENTION_PARTS_H
#define EXINT_STEPS_ATTENTION_PARTS_H

#include "ops/attention.h"
#include "plan/call.h"

/* Sets the present, which then takes the place of the new keys and values. No past is left. */
exint_status exint_join_past(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS]);

/* The list of an Expand of [batch, heads, 1, keys, size], with 1 for each size that is no constant. */
enum { EXINT_REPEATS = 2, EXINT_WIDENED_AXES = 5 };
typedef int64_t exint_widening[EXINT_WIDENED_AXES];

/* Expands keys or values so, and joins their heads with the repeats. */
exint_status exint_repeat_heads(exint_call *call, const exint_widening sizes, exint_view *x);

/* Without a past, and with rules that do not depend on a query's place. */
exint_status exint_attend_in_parts(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                   const exint_attention_rules *rules);

#endif
