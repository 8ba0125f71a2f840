/* Attention, as one step where the shapes allow that. */
#ifndef EXINT_STEPS_ATTENTION_H
#define EXINT_STEPS_ATTENTION_H

#include "ops/attention.h"
#include "plan/call.h"

/* Caches that are no tensors of the plan. In each run, a step asks for the sequences of its own, one for each entry of
 * the batch. Unlike a step, `open` may allocate. */
typedef struct exint_cache_source {
    exint_status (*open)(void *user, size_t cache, const exint_attention *attention, const exint_sequence **sequences,
                         exint_error *error);
    void *user;
} exint_cache_source;

typedef struct {
    exint_attention_rules rules;
    bool is_grouped;            /* fewer heads of keys may serve the queries', and the operands must have 4 axes */
    bool pads_mask;             /* the mask and the condition may end before the keys do */
    bool wants_present;         /* the outputs include it */
    int64_t least_present_rows; /* if not 0, the present has this many rows or the past's, whichever is more */

    /* NULL, or the exint_widening by which the graph repeated the heads of the keys, and that of the values. */
    const int64_t *widenings[2];

    /* NULL, or in the place of the past, the lengths and the present. The past's keys then give only their number. */
    const exint_cache_source *caches;
    size_t cache;
} exint_attention_options;

typedef struct {
    exint_attention attention;
    const exint_cache_source *caches;
    size_t cache;
} exint_attention_step;

/* Views are in the order of ops/attention.h: it may change the inputs, and sets the outputs. Operands broadcast as
 * those of MatMul do, but keys are [..., keys, depth]. The scores' Softmax has the node's attributes. A present
 * that has a buffer already is written there, if the step is fused. */
exint_status exint_add_attention(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                 const exint_attention_options *options);

/* Makes [batch, heads, tokens, size] of `count` elements of each row of [batch, tokens, all], from `first` on. */
exint_status exint_split_heads(exint_call *call, const exint_view *all, int64_t first, int64_t count, int64_t heads,
                               exint_view *part);

/* From [batch, heads, tokens, size] to [batch, tokens, heads * size]. */
exint_status exint_join_heads(exint_call *call, exint_view *view);

#endif
