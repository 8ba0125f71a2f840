/* Attention, as one step where the shapes allow that. */
#ifndef EXINT_STEPS_ATTENTION_H
#define EXINT_STEPS_ATTENTION_H

#include "ops/attention.h"
#include "plan/call.h"

/* Attention on views in the order of ops/attention.h, which it may change. The mask and the condition may be absent.
 * The scores' Softmax has the node's attributes. */
exint_status exint_add_attention(exint_call *call, exint_view in[EXINT_ATTENDED], exint_scoring scoring,
                                 exint_view *result);

#endif
