/* What com.microsoft's Attention, QAttention and MultiHeadAttention share. */
#ifndef EXINT_STEPS_MICROSOFT_ATTENTION_H
#define EXINT_STEPS_MICROSOFT_ATTENTION_H

#include "steps/attention.h"

/* Inputs that they have in different places. Any may be NULL. */
typedef struct {
    exint_view *padding, *bias;
    exint_view *past_length; /* if the past and the present have one size, how many rows of the past count */
} exint_microsoft_extras;

/* For views whose queries, keys, values and past have 4 axes: sets their masks and lengths, and the options. */
exint_status exint_ready_microsoft_attention(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                             exint_microsoft_extras extras, exint_attention_options *options);

/* Adds the step. The call's first output becomes [batch, rows, heads * width]. */
exint_status exint_add_microsoft_attention(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                           const exint_attention_options *options);

#endif
