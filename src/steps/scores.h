/* The scores that some attention operators give as an output. The fused step never stores them, so they are computed
 * again, by separate steps. */
#ifndef EXINT_STEPS_SCORES_H
#define EXINT_STEPS_SCORES_H

#include "steps/attention.h"

/* [batch, heads, rows, keys], of the queries and present keys of views that exint_add_attention has accepted. */
exint_status exint_scaled_scores(exint_call *call, const exint_view *queries, const exint_view *keys, float factor,
                                 exint_view *scores);

/* Adds a mask of floats, or hides where one of bools is false. Keys past its last column are hidden too. */
exint_status exint_mask_scores(exint_call *call, const exint_view *mask, exint_view *scores);

/* 0 where the condition holds, and elsewhere `hidden`. */
exint_status exint_mask_of(exint_call *call, const exint_view *condition, double hidden, exint_view *mask);

/* True for the keys from `left` before a query's place to `right` after it; a negative bound is none, but not both.
 * `first` is the first query's place, as int64 that broadcasts with the scores. */
exint_status exint_keys_around(exint_call *call, const exint_view *first, int64_t rows, int64_t keys, int64_t left,
                               int64_t right, exint_view *seen);

#endif
