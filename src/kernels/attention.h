/* Kernels of attention. Prompts and single queries go through the same ones, which is why they have the same bits. */
#ifndef EXINT_KERNELS_ATTENTION_H
#define EXINT_KERNELS_ATTENTION_H

#include "base/size.h"
#include "kernels/table.h"

#include <stdbool.h>

/* A mask or a fill of this or less hides a key. */
#define EXINT_HIDING (-0x1p100F)

/* Rows of scratch memory have room for a multiple of this many floats, and kernels may write all of them. */
enum { EXINT_ATTENTION_GRANULE = 32 };

/* A row of 8 or 4 bits begins with this. Its codes follow, lowest bits first, and stand for fma(code, step, min). */
typedef struct {
    float min, step;
} exint_row_header;

/* `bits` is 32 for floats. */
static inline size_t exint_cache_row_bytes(unsigned bits, size_t size) {
    if (bits == 32) return size * sizeof(float);
    return sizeof(exint_row_header) + exint_round_up(exint_divide_up(size * bits, 8), 16);
}

/* Keys or values of one head: `count` rows of `size` elements, and at least one of each. */
typedef struct {
    const char *data;
    ptrdiff_t pitch; /* in bytes */
    size_t count, size;
    unsigned bits;
} exint_cache_rows;

/* Memory that a kernel asks the caches for, a little at a time, while it computes: `bytes` from each of four places
 * that are `gap` apart. It need not exist. One core reads four streams much faster than one. */
enum { EXINT_STREAMS = 4 };

typedef struct {
    uintptr_t first;
    size_t bytes, gap;
} exint_lookahead;

/* c = a x b, or c += a x b, with one fused multiply-add for each term, in order. Pitches are in floats, and the rows of
 * b and c have whole vectors. */
typedef struct {
    size_t rows, depth, columns;
    const float *a, *b;
    float *c;
    ptrdiff_t a_pitch, b_pitch, c_pitch;
    bool resumes;
    exint_lookahead ahead;
} exint_small_product;

/* What becomes of a score, in this order. */
typedef struct {
    float factor, divisor;
    float softcap;    /* unless 0: softcap * tanh(score / softcap) */
    bool fills_where; /* where the condition equals this, the score becomes `fill`; the mask is then added */
    float fill;
    bool zeroes_nan; /* weights that would be NaN are 0 */
} exint_scoring;

/* For one query. Either may be NULL. */
typedef struct {
    const float *mask;
    const uint8_t *condition;
} exint_row_masks;

/* The keys of one query, from the first that is not hidden to the last. */
typedef struct {
    size_t first, end;
    bool is_plain; /* the masks change none of their scores */
    bool has_gaps; /* some of them are hidden */
} exint_sight;

typedef struct {
    float *scores; /* with room for 16 more */
    size_t count;  /* at least 1 */
    exint_row_masks masks;
    bool hides;       /* hidden keys have the score minus infinity, whatever their product is */
    bool closes_gaps; /* and take no lane in the sum */
    float sink;       /* one more score, whose weight is not stored; minus infinity for none */
} exint_score_row;

typedef struct {
    size_t lanes, panel_keys; /* the second divides EXINT_WIDEST */

    /* panel[d * panel_keys + k] = keys[k][d] * factor, for panel_keys rows at most. */
    void (*turn)(const exint_cache_rows *keys, float factor, float *panel, exint_lookahead ahead);

    /* y[k * pitch + d] = values[k][d]. */
    void (*spread)(const exint_cache_rows *values, float *y, size_t pitch, exint_lookahead ahead);

    void (*multiply)(const exint_small_product *product);

    /* Looks at fewer than 2^31 keys. If all are hidden, `first` and `end` are 0. */
    exint_sight (*look)(const exint_scoring *scoring, exint_row_masks masks, size_t count);

    /* Turns products into scores, and those into weights as the Softmax of kernels/along.h does. */
    void (*soften)(const exint_scoring *scoring, size_t count, const exint_score_row *rows);

    /* y[r] = x[r] * factor + zero for each row, where `zero` is 0 or -0. False if any of y is NaN. y may be x. */
    bool (*scale)(size_t rows, size_t count, const float *const *x, float factor, float zero, float *const *y);

    /* (y0, y1) = (x0 cos - x1 sin, x1 cos + x0 sin) with each operation rounded, where a pair is elements i and
     * i + pairs, or 2 i and 2 i + 1. The cos and sin for y1 lie `apart` entries after those for y0. y may be x. */
    void (*rotate)(size_t pairs, bool interleaved, size_t apart, const float *cosines, const float *sines,
                   const float *x, float *y);

    /* Copies floats to memory that will not be read soon. Other threads may read them after `settle`. */
    void (*stream)(size_t count, const float *x, float *y, exint_lookahead ahead);
    void (*settle)(void);
} exint_attention_kernels;

EXINT_DECLARE_KERNELS(attention, EXINT_VECTOR_BUILDS)

#endif
