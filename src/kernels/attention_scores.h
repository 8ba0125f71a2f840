/* The kernels of kernels/attention.h that work on masks and scores. */
#ifndef EXINT_KERNELS_ATTENTION_SCORES_H
#define EXINT_KERNELS_ATTENTION_SCORES_H

#include "kernels/attention.h"
#include "kernels/softmax_simd.h"
#include "kernels/tanh_simd.h"

/* What the masks say of n keys. */
typedef struct {
    vi32 filled, hidden;
    vf32 added;
} verdict;

INLINE verdict judge(const exint_scoring *s, exint_row_masks masks, size_t i, size_t n) {
    verdict v = {0};
    if (masks.condition) v.filled = (i32_load_u8(masks.condition + i, n) == 0) ^ -s->fills_where;
    if (masks.mask) v.added = f32_load_part(masks.mask + i, n);
    v.hidden = (v.filled & -(s->fill <= EXINT_HIDING)) | (v.added <= EXINT_HIDING);
    return v;
}

/* For each lane. The counts are negative, as they add up comparisons. */
typedef struct {
    vi32 first, end, visible, plain;
} tally;

INLINE void take_in(tally *t, verdict v, size_t i, size_t n) {
    vi32 present = n == LANES ? i32_splat(-1) : first_lanes(n), visible = present & ~v.hidden;
    vi32 place = lane_numbers() + (int32_t)i;
    t->first = vec_select(t->visible == 0, place, t->first);
    t->end = vec_select(visible, place + 1, t->end);
    t->visible += visible;
    t->plain += present & ~v.filled & (v.added == 0);
}

static exint_sight look(const exint_scoring *scoring, exint_row_masks masks, size_t count) {
    assert(count <= INT32_MAX - LANES);
    tally t = {0};
    size_t i = 0;
    for (; count - i >= LANES; i += LANES) take_in(&t, judge(scoring, masks, i, LANES), i, LANES);
    if (i < count) take_in(&t, judge(scoring, masks, i, count - i), i, count - i);
    size_t first = count, end = 0, visible = 0, plain = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        if (t.visible[lane]) first = exint_min(first, (size_t)t.first[lane]);
        end = exint_max(end, (size_t)t.end[lane]);
        visible += (size_t)-t.visible[lane];
        plain += (size_t)-t.plain[lane];
    }
    if (!visible) return (exint_sight){0};
    return (exint_sight){
        .first = first, .end = end, .is_plain = plain == end - first, .has_gaps = visible != end - first};
}

INLINE vf32 score_of(bool only_scales, const exint_scoring *s, const exint_score_row *row, size_t i, size_t n) {
    vf32 x = f32_load(row->scores + i) * s->factor;
    if (only_scales) return x;
    if (s->divisor != 1) x /= s->divisor;
    if (s->softcap != 0) x = f32_tanh(x / s->softcap) * s->softcap;
    if (!row->masks.mask && !row->masks.condition) return x;
    verdict v = judge(s, row->masks, i, n);
    x = f32_select(v.filled, f32_splat(s->fill), x) + v.added;
    return row->hides ? f32_select(v.hidden, f32_splat(-INFINITY), x) : x;
}

/* Stores the scores, and minus infinity up to a multiple of 16. Gives the largest in every lane. */
INLINE vf32 score_row(bool only_scales, const exint_scoring *s, const exint_score_row *row) {
    const vf32 nothing = f32_splat(-INFINITY);
    vf32 most[VIRTUAL_VECTORS];
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) most[j] = f32_splat(row->sink);
    size_t i = 0;
    for (; row->count - i >= VIRTUAL_LANES; i += VIRTUAL_LANES)
        EXINT_UNROLLED (j, VIRTUAL_VECTORS) {
            vf32 x = score_of(only_scales, s, row, i + j * LANES, LANES);
            f32_store(row->scores + i + j * LANES, x);
            most[j] = f32_max(x, most[j]);
        }
    for (; i < row->count; i += LANES) {
        size_t n = vec_left(i, row->count, LANES);
        vf32 x = f32_select(first_lanes(n), score_of(only_scales, s, row, i, n), nothing);
        f32_store(row->scores + i, x);
        most[0] = f32_max(x, most[0]);
    }
    for (; i % VIRTUAL_LANES != 0; i += LANES) f32_store(row->scores + i, nothing);
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) most[0] = f32_max(most[j], most[0]);
    return f32_max_of_lanes(most[0]);
}

/* Stores the exponentials, and gives their sum. A turn of the lanes does not change that, as folding in halves adds the
 * same pairs. So hidden keys at either end do not matter, and those between others are passed over here. */
static vf32 exponentiate_over_gaps(const exponents *row, size_t count) {
    float sums[VIRTUAL_LANES] = {0};
    for (size_t i = 0, next = 0; i < count; i += LANES) {
        vi32 visible = f32_load(row->x + i) != -INFINITY;
        vf32 e = exponential(row, i, LANES);
        for (size_t lane = 0; lane < LANES; lane++)
            if (visible[lane]) sums[next++ % VIRTUAL_LANES] += e[lane];
    }
    for (size_t half = VIRTUAL_LANES / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++) sums[i] += sums[i + half];
    return f32_splat(sums[0]);
}

INLINE vf32 exponentiate(const exint_score_row *row, vf32 most) {
    float *x = row->scores;
    vf32 sum = row->closes_gaps ? exponentiate_over_gaps(&(exponents){.x = x, .y = x, .most = most}, row->count)
                                : f32_exponentiate(x, most, exint_round_up(row->count, VIRTUAL_LANES), x);
    return row->sink == -INFINITY ? sum : sum + exint_exp(row->sink - most[0]);
}

INLINE void share_out(const exint_scoring *s, float *weights, size_t count, vf32 sum) {
    if (s->zeroes_nan && isnan(sum[0]))
        memset(weights, 0, count * sizeof *weights);
    else
        for (size_t i = 0; i < count; i += LANES) f32_store(weights + i, f32_load(weights + i) / sum);
}

/* Each of the three stages waits for the one before, so several short rows go through a stage together. */
static void soften(const exint_scoring *scoring, size_t count, const exint_score_row *rows) {
    enum { TOGETHER = 8, CACHED = 4096 };
    const exint_scoring s = *scoring;
    for (size_t together; count > 0; count -= together, rows += together) {
        together = exint_min(rows->count * TOGETHER <= CACHED ? TOGETHER : 1, count);
        vf32 by[TOGETHER];
        for (size_t r = 0; r < together; r++) {
            const exint_score_row row = rows[r];
            assert(row.count > 0);
            bool only_scales = s.divisor == 1 && s.softcap == 0 && !row.masks.mask && !row.masks.condition;
            by[r] = only_scales ? score_row(true, &s, &row) : score_row(false, &s, &row);
        }
        for (size_t r = 0; r < together; r++) by[r] = exponentiate(&rows[r], by[r]);
        for (size_t r = 0; r < together; r++) share_out(&s, rows[r].scores, rows[r].count, by[r]);
    }
}

#endif
