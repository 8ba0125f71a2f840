/* Normalization, attention and dynamic quantization. */
#include "check.h"
#include "numerics/exp.h"
#include "numerics/half.h"
#include "ops/attention.h"
#include "ops/dynamic.h"

enum { LONGEST = 150 };

static float *random_floats(size_t count) { return check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0); }

static float sum_in_order(size_t count, const float *terms) {
    float sums[16] = {0};
    for (size_t i = 0; i < count; i++) sums[i % 16] += terms[i];
    for (size_t half = 8; half; half /= 2)
        for (size_t i = 0; i < half; i++) sums[i] += sums[i + half];
    return sums[0];
}

CHECK(normalization, LONGEST) {
    size_t count = t->index + 1;
    exint_type p = check_precision();
    exint_normalizer n = {check_one_in(2),
                          check_one_in(2),
                          check_real(0, 0.1F),
                          check_one_in(3) ? NULL : random_floats(count),
                          check_one_in(3) ? NULL : random_floats(count),
                          p};
    float *x = random_floats(count), *got = check_buffer(count * sizeof *got), d[LONGEST], want[LONGEST];
    float mean = n.centres ? exint_round_to(p, sum_in_order(count, x) / (float)count) : 0;
    for (size_t i = 0; i < count; i++) d[i] = exint_round_to(p, x[i] - mean), want[i] = exint_round_to(p, d[i] * d[i]);
    float variance = exint_round_to(p, sum_in_order(count, want) / (float)count);
    float deviation = exint_round_to(p, sqrtf(exint_round_to(p, variance + n.epsilon)));
    for (size_t i = 0; i < count; i++) {
        want[i] = exint_round_to(p, n.by_reciprocal ? d[i] * exint_round_to(p, 1 / deviation) : d[i] / deviation);
        if (n.scales) want[i] = exint_round_to(p, want[i] * n.scales[i]);
        if (n.offsets) want[i] = exint_round_to(p, want[i] + n.offsets[i]);
    }
    exint_moments moments = exint_along_kernels_for(t->isa)->normalize(&n, count, x, got);
    check_equal("results", EXINT_FLOAT32, want, got, count);
    check_that(moments.mean == mean && moments.deviation == deviation, "the moments differ");
}

static float dot(size_t count, const float *a, const float *b, ptrdiff_t b_stride) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum = fmaf(a[i], b[(ptrdiff_t)i * b_stride], sum);
    return sum;
}

static void attend_plainly(const exint_attention *a, void *const *data, size_t row, float *y) {
    const exint_scoring *s = &a->scoring;
    const ptrdiff_t *by_key = a->strides[EXINT_KEYS];
    const float *q = data[EXINT_QUERIES], *k = data[EXINT_KEYS], *v = data[EXINT_VALUES], *mask = data[EXINT_MASK];
    const uint8_t *condition = data[EXINT_CONDITION];
    float scores[LONGEST], most = -INFINITY;
    for (size_t i = 0; i < a->keys; i++) {
        scores[i] = dot(a->depth, q + row * a->depth, k + (ptrdiff_t)i * by_key[1], by_key[0]) * s->factor / s->divisor;
        if (condition && (condition[row * a->keys + i] != 0) == s->fills_where) scores[i] = s->fill;
        if (mask) scores[i] += mask[row * a->keys + i];
        most = fmaxf(most, scores[i]);
    }
    for (size_t i = 0; i < a->keys; i++) scores[i] = exint_exp(scores[i] - most);
    float sum = sum_in_order(a->keys, scores);
    for (size_t i = 0; i < a->keys; i++) scores[i] /= sum;
    for (size_t c = 0; c < a->width; c++) y[c] = dot(a->keys, scores, v + c, (ptrdiff_t)a->width);
}

CHECK(attention, 40) {
    exint_attention a = {.rows = check_size(1, t->index % 4 ? 7 : 60),
                         .depth = check_size(1, 40),
                         .keys = check_size(1, LONGEST),
                         .width = check_one_in(3) ? 16 : check_size(1, 70),
                         .scoring = {check_real(1, 30), check_one_in(2) ? 1 : 3, .fills_where = check_one_in(2), -200}};
    const size_t columns[] = {a.depth, a.keys, a.width, a.keys, a.keys, a.width};
    for (int i = 0; i < EXINT_ATTENTION_OPERANDS; i++) a.strides[i][0] = (ptrdiff_t)columns[i], a.strides[i][1] = 1;
    if (check_one_in(2)) a.strides[EXINT_KEYS][0] = 1, a.strides[EXINT_KEYS][1] = (ptrdiff_t)a.depth;
    size_t count = a.rows * a.width;
    float *want = check_buffer(count * sizeof *want), *got = check_buffer(count * sizeof *got);
    void *data[] = {random_floats(a.rows * a.depth),
                    random_floats(a.depth * a.keys),
                    random_floats(a.keys * a.width),
                    check_one_in(2) ? NULL : random_floats(a.rows * a.keys),
                    check_one_in(2) ? NULL : check_filled(EXINT_UINT8, a.rows * a.keys, CHECK_EXTREMES, 0),
                    got};
    exint_attend(t->context, &a, data, check_buffer(exint_attention_scratch_bytes(t->context, &a)));
    for (size_t row = 0; row < a.rows; row++) attend_plainly(&a, data, row, want + row * a.width);
    check_equal("results", EXINT_FLOAT32, want, got, count);
}

CHECK(dynamic_quantization, 30) {
    size_t count = check_size(1, t->index % 4 ? LONGEST : 30000);
    float *x = random_floats(count), shift = check_real(-2, 2), low = 0, high = 0, scale;
    for (size_t i = 0; i < count; i++) x[i] += shift, low = fminf(low, x[i]), high = fmaxf(high, x[i]);
    uint8_t *want = check_buffer(count), *got = check_buffer(count), zero;
    exint_quantize_dynamically(t->context, count, x, got, &scale, &zero);
    check_that(scale == (high - low) / 255 && zero == (uint8_t)rintf(-low / scale), "the scale or zero point differs");
    for (size_t i = 0; i < count; i++) want[i] = (uint8_t)exint_quantize(x[i], scale, (exint_codes){zero, 0, 255});
    check_equal("codes", EXINT_UINT8, want, got, count);
}
