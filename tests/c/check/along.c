/* Normalization and dynamic quantization. */
#include "kernels/along.h"
#include "check.h"
#include "numerics/half.h"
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

CHECK(normalization_of_rows, 60) {
    const exint_along_kernels *kernels = exint_along_kernels_for(t->isa);
    const size_t rows = check_size(1, 20), count = check_one_in(6) ? check_size(500, 600) : t->index + 1;
    const exint_normalizer n = {.centres = check_one_in(2),
                                .by_reciprocal = check_one_in(2),
                                .epsilon = 0.01F,
                                .scales = check_one_in(3) ? NULL : random_floats(count),
                                .offsets = check_one_in(3) ? NULL : random_floats(count)};
    float *x = random_floats(rows * count), *want = check_buffer(rows * count * sizeof *want);
    for (size_t r = 0; r < rows; r++) kernels->normalize(&n, count, x + r * count, want + r * count);
    kernels->normalize_rows(&n, rows, count, x, x);
    check_equal("results", EXINT_FLOAT32, want, x, rows * count);
}

CHECK(normalization_down, EXINT_WIDEST) {
    const exint_along_kernels *kernels = exint_along_kernels_for(t->isa);
    const size_t width = t->index + 1, count = check_size(1, 70);
    const exint_normalizer n = {.centres = check_one_in(2), .by_reciprocal = check_one_in(2), .epsilon = 0.01F};
    float *x = random_floats(count * width), *want = check_buffer(count * width * sizeof *want), column[70];
    for (size_t c = 0; c < width; c++) {
        for (size_t i = 0; i < count; i++) column[i] = x[i * width + c];
        kernels->normalize(&n, count, column, column);
        for (size_t i = 0; i < count; i++) want[i * width + c] = column[i];
    }
    kernels->normalize_down(&n, count, width, width, x, x);
    check_equal("results", EXINT_FLOAT32, want, x, count * width);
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
