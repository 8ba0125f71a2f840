/* Reductions, searches and Softmax along an axis. */
#include "check.h"
#include "numerics/float_functions.h"
#include "numerics/hyperbolic.h"
#include "ops/ranking.h"

#include <string.h>

/* Floats near 1, so that products neither vanish nor overflow. They have ties, and at times a few that are special. */
static float *awkward_floats(size_t count) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, -200};
    float *x = check_buffer(count * sizeof *x);
    bool has_ties = check_one_in(3);
    for (size_t i = 0; i < count; i++) x[i] = has_ties ? (float)check_between(-1, 1) : check_real(0.9F, 1.1F);
    for (size_t left = check_one_in(2) ? 0 : 6; left; left--)
        x[check_size(0, count - 1)] = specials[check_size(0, EXINT_COUNT(specials) - 1)];
    return x;
}

static exint_axis_split random_split(void) {
    size_t length = check_one_in(8) ? check_size(1000, 2500) : check_size(1, check_one_in(2) ? 20 : 100);
    size_t others = length > 100 ? 3 : 150;
    if (check_one_in(2)) return (exint_axis_split){check_size(1, others), length, 1};
    return (exint_axis_split){check_size(1, 2), length, check_one_in(4) ? check_size(65, 70) : check_size(2, others)};
}

static void join_lanes(exint_function function, const float *x, size_t length, size_t stride, float lanes[16]) {
    if (length > 1024) {
        float others[16] = {0};
        size_t half = exint_round_up(length / 2, 16);
        join_lanes(function, x, half, stride, lanes);
        join_lanes(function, x + half * stride, length - half, stride, others);
        for (size_t i = 0; i < 16; i++) lanes[i] = exint_function_of(function, lanes[i], others[i], 0);
        return;
    }
    for (size_t i = 0; i < length; i++)
        lanes[i % 16] = i < 16 ? x[i * stride] : exint_function_of(function, lanes[i % 16], x[i * stride], 0);
}

static float join_in_order(exint_function function, const float *x, size_t length, size_t stride) {
    float lanes[16] = {0};
    join_lanes(function, x, length, stride, lanes);
    for (size_t half = 8; half; half /= 2)
        for (size_t i = 0; i < half && i + half < length; i++)
            lanes[i] = exint_function_of(function, lanes[i], lanes[i + half], 0);
    return lanes[0];
}

static const float *start_of(exint_axis_split s, const float *x, size_t result) {
    return x + result / s.inner * s.length * s.inner + result % s.inner;
}

CHECK(reduction, 200) {
    static const exint_function functions[] = {EXINT_FN_ADD, EXINT_FN_MUL, EXINT_FN_MIN, EXINT_FN_MAX};
    exint_reduction r = {random_split(), functions[t->index % 4], EXINT_FLOAT32};
    size_t count = r.split.outer * r.split.inner;
    const float *x = awkward_floats(count * r.split.length);
    float *want = check_buffer(count * sizeof *want), *got = check_buffer(count * sizeof *got);
    for (size_t i = 0; i < count; i++)
        want[i] = join_in_order(r.function, start_of(r.split, x, i), r.split.length, r.split.inner);
    exint_reduce(t->context, &r, x, got);
    check_equal("results", EXINT_FLOAT32, want, got, count);
}

static bool wins(exint_preference p, float x, float best) {
    if (isnan(x) || isnan(best)) return isnan(x) && (p.prefers_last || !isnan(best));
    return x == best ? p.prefers_last : p.smallest == (x < best);
}

CHECK(extremes, 200) {
    exint_search s = {random_split(), check_one_in(4) ? EXINT_FLOAT64 : EXINT_FLOAT32, {t->index & 1, t->index & 2}};
    size_t count = s.split.outer * s.split.inner;
    const float *x = awkward_floats(count * s.split.length);
    double *wide = check_buffer(count * s.split.length * sizeof *wide);
    for (size_t i = 0; i < count * s.split.length; i++) wide[i] = x[i];
    int64_t *got = check_buffer(count * sizeof *got);
    exint_find_extremes(t->context, &s, s.type == EXINT_FLOAT32 ? (const void *)x : wide, got);
    for (size_t i = 0; i < count; i++) {
        const float *axis = start_of(s.split, x, i);
        size_t best = 0;
        for (size_t k = 1; k < s.split.length; k++)
            if (wins(s.preference, axis[k * s.split.inner], axis[best * s.split.inner])) best = k;
        check_that(got[i] == (int64_t)best, "result %zu is %zu, not %zu", i, (size_t)got[i], best);
    }
}

CHECK(softmax_rows, 100) {
    enum { LONGEST = 200 };
    size_t rows = check_size(1, 40), columns = t->index < 50 ? t->index + 1 : check_size(1, LONGEST),
           count = rows * columns;
    float *x = awkward_floats(count), *shares = check_buffer(count * sizeof *x),
          *logs = check_buffer(count * sizeof *x);
    for (size_t at = 0; at < count; at += columns) {
        float most = join_in_order(EXINT_FN_MAX, x + at, columns, 1), terms[LONGEST], others = -1;
        for (size_t i = 0; i < columns; i++) terms[i] = exint_exp(x[at + i] - most);
        float sum = join_in_order(EXINT_FN_ADD, terms, columns, 1);
        for (size_t i = 0; i < columns; i++) {
            shares[at + i] = terms[i] / sum;
            if (terms[i] == 1) terms[i] = 0, others++;
        }
        float logarithm = (float)exint_log1p(join_in_order(EXINT_FN_ADD, terms, columns, 1) + others);
        for (size_t i = 0; i < columns; i++) logs[at + i] = x[at + i] - most - logarithm;
    }
    float *got = memcpy(check_buffer(count * sizeof *x), x, count * sizeof *x);
    exint_softmax(t->context, rows, columns, got, got);
    check_equal("shares", EXINT_FLOAT32, shares, got, count);
    exint_log_softmax(t->context, rows, columns, x, x);
    check_equal("logarithms", EXINT_FLOAT32, logs, x, count);
}
