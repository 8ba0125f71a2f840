/* Attention in float32: y = softmax(score(q x k)) x v, a few queries at a time, so that the scores stay in the cache.
 * docs/arithmetic.md gives its order of sums, by which a query's result depends on nothing but the keys that it sees.
 */
#ifndef EXINT_OPS_ATTENTION_H
#define EXINT_OPS_ATTENTION_H

#include "base/context.h"
#include "kernels/attention.h"

/* The inputs of the node and of its step, and then their outputs. Only the first three and the result must be there. */
enum {
    EXINT_QUERIES,      /* [batch, heads, rows, depth] */
    EXINT_KEYS,         /* [batch, key_heads, new_keys, depth] */
    EXINT_VALUES,       /* [batch, key_heads, new_keys, width] */
    EXINT_MASK,         /* [batch, heads, rows, keys] */
    EXINT_CONDITION,    /* the same, of bytes */
    EXINT_PAST_KEYS,    /* [batch, key_heads, past_rows, depth] */
    EXINT_PAST_VALUES,  /* [batch, key_heads, past_rows, width] */
    EXINT_LENGTHS,      /* [batch] of int32 or int64: each sequence's keys, the new ones included */
    EXINT_TOTAL_LENGTH, /* only the node reads this */
    EXINT_COSINES,      /* [positions, pairs] */
    EXINT_SINES,        /* the same */
    EXINT_POSITIONS,    /* [batch, rows] of int64 */
    EXINT_SINKS,        /* [heads] */
    EXINT_ATTENDED,     /* [batch, heads, rows, width] */
    EXINT_PRESENT_KEYS, /* [batch, key_heads, present_rows, depth] */
    EXINT_PRESENT_VALUES,
    EXINT_ATTENTION_OPERANDS
};

/* Where a sequence's first query stands among its keys. */
typedef enum {
    EXINT_SEES_ALL,
    EXINT_AFTER_PAST, /* at the first new key; each query sees no key beyond its own place */
    EXINT_AT_END      /* the same, but so that the last query is at the last key */
} exint_causality;

/* In elements. The last axis of an operand is dense. */
typedef struct {
    ptrdiff_t batch, head, row;
} exint_attention_strides;

typedef struct {
    float query_factor, key_factor; /* the operands are multiplied by these before their product */
    exint_scoring scoring;
    exint_causality causality;
    size_t window;         /* unless 0, how many keys a causal query sees, its own included */
    bool has_zero_sink;    /* as if all sinks were 0 */
    bool interleaves;      /* the pairs that are rotated are neighbours */
    bool lengths_less_one; /* the lengths are given less 1 */
    bool counts_positions; /* only the first of the positions is read, and each sequence counts on from it */
} exint_attention_rules;

/* Query head h reads key head h / (heads / key_heads). Only `new_keys` and the rows of the past and present may be 0.
 */
typedef struct {
    size_t batch, heads, key_heads, rows, depth, width;
    size_t new_keys, past_rows, present_rows;
    size_t most_keys;    /* of any sequence, in any run */
    size_t mask_columns; /* of the mask and the condition, if either is there; keys beyond them are hidden */
    size_t positions, pairs;
    exint_attention_strides strides[EXINT_ATTENTION_OPERANDS];
    unsigned given; /* a bit for each operand that is there */
    bool has_wide_lengths;
    bool closes_gaps; /* see exint_score_row */
    exint_attention_rules rules;
} exint_attention;

static inline bool exint_attention_has(const exint_attention *attention, int operand) {
    return attention->given >> operand & 1;
}

/* A sequence's keys or values. Strides are in bytes, and multiples of 4. */
typedef struct {
    char *data;
    ptrdiff_t head_stride, row_stride;
} exint_head_rows;

/* One entry of the batch. Each pair is the keys and then the values. */
typedef struct {
    exint_head_rows past[2];

    /* Without data, there is none. If it is the past, the new rows that count are appended to that. Otherwise it gets
     * the past, all the new rows, and zeros up to `present_rows`. Keys are rotated on their way in. */
    exint_head_rows present[2];

    unsigned bits;      /* 32 for floats. A cache that is appended to may have 8 or 4; see exint_cache_row_bytes */
    size_t past_length; /* the rows of the past that count */
    size_t new_length;  /* the same of the new rows, whose others are padding */
    size_t mask_start;  /* the column of the mask and the condition that is for its first key */
} exint_sequence;

size_t exint_attention_scratch_bytes(const exint_context *context, const exint_attention *attention);

/* `sequences` is NULL, or takes the place of the past, the lengths and the present. Rotating needs a present.
 * It fails, before it writes anything, if a length or a position is out of range. */
exint_status exint_attend(const exint_context *context, const exint_attention *attention,
                          void *const data[EXINT_ATTENTION_OPERANDS], const exint_sequence *sequences, void *scratch,
                          exint_error *error);

#endif
