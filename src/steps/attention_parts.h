/* What only looks like attention, as separate steps. They take any shapes, or say what is wrong with them. */
#ifndef EXINT_STEPS_ATTENTION_PARTS_H
#define EXINT_STEPS_ATTENTION_PARTS_H

#include "ops/attention.h"
#include "plan/call.h"

/* Sets the present, which then takes the place of the new keys and values. No past is left. */
exint_status exint_join_past(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS]);

/* Without a past, and with rules that do not depend on a query's place. */
exint_status exint_attend_in_parts(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                   const exint_attention_rules *rules);

#endif
