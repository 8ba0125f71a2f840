#include "kernels/reduction.h"

#include "kernels/softmax_simd.h"

_Static_assert((int)EXINT_SUM_LANES == (int)VIRTUAL_LANES, "there is one order of sums");

INLINE vi32 is_nan(vf32 x) { return x != x; } /* NOLINT(misc-redundant-expression) */

/* As the row functions. A NaN in b is kept by f32_min and f32_max, and all ones are a NaN too. */
INLINE vf32 join(exint_function function, vf32 a, vf32 b) {
    if (function == EXINT_FN_ADD) return a + b;
    if (function == EXINT_FN_MUL) return a * b;
    return (vf32)((vi32)(function == EXINT_FN_MIN ? f32_min(a, b) : f32_max(a, b)) | is_nan(a));
}

/* `vectors` at once, to hide the latency. Each has n lanes. */
INLINE void fold_vectors(exint_function function, size_t vectors, size_t n, size_t count, size_t pitch, const float *x,
                         float *y) {
    vf32 so_far[4];
    EXINT_UNROLLED (j, vectors) so_far[j] = f32_load_part(x + j * LANES, n);
    for (size_t k = 1; k < count; k++)
        EXINT_UNROLLED (j, vectors) so_far[j] = join(function, so_far[j], f32_load_part(x + k * pitch + j * LANES, n));
    EXINT_UNROLLED (j, vectors) f32_store_part(y + j * LANES, so_far[j], n);
}

INLINE void fold(exint_function function, size_t count, size_t width, size_t pitch, const float *x, float *y) {
    assert(count > 0);
    size_t i = 0;
    for (; width - i >= 4 * LANES; i += 4 * LANES) fold_vectors(function, 4, LANES, count, pitch, x + i, y + i);
    for (; width - i >= 2 * LANES; i += 2 * LANES) fold_vectors(function, 2, LANES, count, pitch, x + i, y + i);
    for (; i < width; i += LANES) fold_vectors(function, 1, vec_left(i, width, LANES), count, pitch, x + i, y + i);
}

INLINE float join_row(exint_function function, size_t count, const float *x) {
    assert(count >= VIRTUAL_LANES);
    vf32 lanes[VIRTUAL_VECTORS];
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) lanes[j] = f32_load(x + j * LANES);
    size_t i = VIRTUAL_LANES;
    for (; count - i >= VIRTUAL_LANES; i += VIRTUAL_LANES)
        EXINT_UNROLLED (j, VIRTUAL_VECTORS) lanes[j] = join(function, lanes[j], f32_load(x + i + j * LANES));
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) {
        if (i + j * LANES >= count) continue;
        size_t n = vec_left(i + j * LANES, count, LANES);
        lanes[j] = f32_select(first_lanes(n), join(function, lanes[j], f32_load_part(x + i + j * LANES, n)), lanes[j]);
    }
    EXINT_UNROLLED (halving, 2) {
        size_t half = (size_t)VIRTUAL_VECTORS / 2 >> halving;
        EXINT_UNROLLED (j, half) lanes[j] = join(function, lanes[j], lanes[j + half]);
    }
    EXINT_UNROLLED (halving, FOLDS) lanes[0] = join(function, lanes[0], f32_partners(lanes[0], halving));
    return lanes[0][0];
}

#define REDUCER(name, function)                                                                                        \
    static void fold_##name(size_t count, size_t width, size_t pitch, const float *x, float *y) {                      \
        fold(function, count, width, pitch, x, y);                                                                     \
    }                                                                                                                  \
    static void rows_##name(size_t rows, size_t columns, const float *x, float *y) {                                   \
        for (size_t r = 0; r < rows; r++) y[r] = join_row(function, columns, x + r * columns);                         \
    }

REDUCER(add, EXINT_FN_ADD)
REDUCER(mul, EXINT_FN_MUL)
REDUCER(min, EXINT_FN_MIN)
REDUCER(max, EXINT_FN_MAX)

#define SPACED_LANE(i, n) x[((i) < (n) ? (i) : 0) * stride]

/* n elements that are `stride` apart. The other lanes repeat the first. */
INLINE vf32 load_spaced(const float *x, size_t stride, size_t n) { return (vf32){ALL_LANES(SPACED_LANE, n)}; }

/* Negating makes the smallest the largest. */
INLINE vf32 oriented(exint_preference p, vf32 x) { return (vf32)((vi32)x ^ (p.smallest ? INT32_MIN : 0)); }

INLINE void find_in_lanes(exint_preference p, size_t count, size_t n, size_t pitch, size_t stride, const float *x,
                          int64_t *places) {
    vf32 best = f32_splat(-INFINITY);
    vi32 place = {0};
    for (size_t k = 0; k < count; k++, x += pitch) {
        vf32 v = oriented(p, stride == 1 ? f32_load_part(x, n) : load_spaced(x, stride, n));
        vi32 wins = p.prefers_last ? (v >= best) | is_nan(v) : ~((v <= best) | is_nan(best));
        best = f32_select(wins, v, best);
        place = vec_select(wins, i32_splat((int32_t)k), place);
    }
    for (size_t i = 0; i < n; i++) places[i] = place[i];
}

static void find_across(exint_preference p, size_t count, size_t width, size_t pitch, size_t stride, const float *x,
                        int64_t *places) {
    assert(count > 0 && count <= INT32_MAX);
    size_t i = 0;
    for (; width - i >= LANES; i += LANES) find_in_lanes(p, count, LANES, pitch, stride, x + i * stride, places + i);
    if (i < width) find_in_lanes(p, count, width - i, pitch, stride, x + i * stride, places + i);
}

/* The first or last place of a value that the row has. The vectors may overlap. */
INLINE size_t place_of(float value, bool is_last, size_t count, const float *x) {
    size_t at = 0;
    for (size_t done = 0; done < count; done += LANES) {
        size_t passed = done + LANES <= count ? done : count - LANES;
        at = is_last ? count - LANES - passed : passed;
        if (!holds_in_all_lanes((f32_load(x + at) != value) & ~is_nan(f32_load(x + at)))) break;
    }
    vi32 is_it = (f32_load(x + at) == value) | is_nan(f32_load(x + at));
    vf32 lane = f32_from_i32((vi32){ALL_LANES(ITSELF, 0)});
    return at + (size_t)fabsf(f32_max_of_lanes(f32_select(is_it, is_last ? lane : -lane, f32_splat(-INFINITY)))[0]);
}

static void find_along(exint_preference p, size_t rows, size_t count, const float *x, int64_t *places) {
    if (count < 2 * (size_t)VIRTUAL_LANES) {
        find_across(p, count, rows, 1, count, x, places);
        return;
    }
    for (size_t r = 0; r < rows; r++, x += count) {
        float best = p.smallest ? join_row(EXINT_FN_MIN, count, x) : join_row(EXINT_FN_MAX, count, x);
        places[r] = (int64_t)place_of(best, p.prefers_last, count, x);
    }
}

INLINE vf32 exp_of_negative(vf32 x) {
    f32_exps_of_negatives(1, &x);
    return x;
}

/* Short rows go one to a lane. Gives their maxima, and in `terms` each column's exponentials. */
INLINE vf32 short_terms(size_t n, size_t columns, const float *x, vf32 terms[VIRTUAL_LANES]) {
    vf32 most = terms[0] = load_spaced(x, columns, n);
    for (size_t k = 1; k < columns; k++) {
        terms[k] = n == LANES ? load_spaced(x + k, columns, LANES) : load_spaced(x + k, columns, n);
        most = f32_max(terms[k], most);
    }
    for (size_t k = 0; k < columns; k++) terms[k] = exp_of_negative(terms[k] - most);
    return most;
}

/* Folds the terms in halves, in place. */
INLINE vf32 short_sum(size_t count, vf32 terms[VIRTUAL_LANES]) {
    for (size_t half = VIRTUAL_LANES / 2; half; count = count < half ? count : half, half /= 2)
        for (size_t k = half; k < count; k++) terms[k - half] += terms[k];
    return terms[0];
}

static void short_softmax(size_t rows, size_t columns, const float *x, float *y) {
    assert(columns > 0 && columns < VIRTUAL_LANES);
    for (size_t r = 0; r < rows; r += LANES) {
        size_t n = vec_left(r, rows, LANES);
        vf32 terms[VIRTUAL_LANES], sums[VIRTUAL_LANES];
        short_terms(n, columns, x + r * columns, terms);
        sums[0] = terms[0];
        for (size_t k = 1; k < columns; k++) sums[k] = terms[k];
        vf32 sum = short_sum(columns, sums);
        for (size_t k = 0; k < columns; k++) {
            vf32 share = terms[k] / sum;
            for (size_t i = 0; i < n; i++) y[(r + i) * columns + k] = share[i];
        }
    }
}

/* Takes the terms that are 1 out of e, and counts them. */
INLINE vf32 without_ones(vf32 e, vi32 *ones) {
    *ones -= e == 1;
    return (vf32)((vi32)e & ~(e == 1));
}

typedef struct {
    const float *x;
    vf32 most;
    vi32 *ones;
} resting;

INLINE vf32 rest_term(const void *context, size_t i, size_t n) {
    const resting *row = context;
    vf32 x = n == LANES ? f32_load(row->x + i)
                        : f32_select(first_lanes(n), f32_load_part(row->x + i, n), f32_splat(-INFINITY));
    return without_ones(exp_of_negative(x - row->most), row->ones);
}

INLINE float rest_of_row(size_t count, const float *x, vf32 most) {
    vf32 sums[VIRTUAL_VECTORS], e[EXPS_TOGETHER];
    vi32 ones = {0};
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) sums[j] = f32_splat(-0.0F);
    size_t i = 0;
    for (; count - i >= EXPS_TOGETHER * LANES; i += EXPS_TOGETHER * LANES) {
        EXINT_UNROLLED (j, EXPS_TOGETHER) e[j] = f32_load(x + i + j * LANES) - most;
        f32_exps_of_negatives(EXPS_TOGETHER, e);
        EXINT_UNROLLED (j, EXPS_TOGETHER) sums[j % VIRTUAL_VECTORS] += without_ones(e[j], &ones);
    }
    float rest = f32_sum_on_from(sums, i, rest_term, &(resting){x, most, &ones}, count)[0];
    int64_t others = -1;
    EXINT_UNROLLED (lane, LANES) others += ones[lane];
    return rest + (float)others;
}

static void softmax_rest(size_t rows, size_t columns, const float *x, float *maxima, float *rests) {
    assert(columns > 0);
    for (size_t r = 0; r < rows && columns < VIRTUAL_LANES; r += LANES) {
        size_t n = vec_left(r, rows, LANES);
        vf32 terms[VIRTUAL_LANES];
        vi32 ones = {0};
        f32_store_part(maxima + r, short_terms(n, columns, x + r * columns, terms), n);
        for (size_t k = 0; k < columns; k++) terms[k] = without_ones(terms[k], &ones);
        f32_store_part(rests + r, short_sum(columns, terms) + f32_from_i32(ones - 1), n);
    }
    if (columns < VIRTUAL_LANES) return;
    for (size_t r = 0; r < rows; r++) maxima[r] = f32_largest(columns, x + r * columns)[0];
    for (size_t r = 0; r < rows; r++) rests[r] = rest_of_row(columns, x + r * columns, f32_splat(maxima[r]));
}

static void take_off(size_t rows, size_t columns, const float *x, const float *first, const float *second, float *y) {
    for (size_t r = 0; r < rows; r++, x += columns, y += columns) {
        float a = first[r], b = second[r];
        size_t i = 0;
        for (; columns - i >= LANES; i += LANES) f32_store(y + i, f32_load(x + i) - a - b);
        for (; i < columns; i++) y[i] = x[i] - a - b;
    }
}

const exint_reduction_kernels EXINT_KERNELS(reduction) = {.by = {[EXINT_FN_ADD] = {fold_add, rows_add},
                                                                 [EXINT_FN_MUL] = {fold_mul, rows_mul},
                                                                 [EXINT_FN_MIN] = {fold_min, rows_min},
                                                                 [EXINT_FN_MAX] = {fold_max, rows_max}},
                                                          .find_across = find_across,
                                                          .find_along = find_along,
                                                          .short_softmax = short_softmax,
                                                          .softmax_rest = softmax_rest,
                                                          .take_off = take_off};
