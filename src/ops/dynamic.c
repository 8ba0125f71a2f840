#include "ops/dynamic.h"

#include "base/size.h"
#include "kernels/codes.h"
#include "kernels/row_quantizer.h"
#include "numerics/half.h"
#include "ops/codes.h"
#include "ops/ranges.h"

typedef struct {
    const exint_row_quantizer_kernels *kernels;
    const float *x;
    _Atomic uint32_t *reach; /* below and above 0, as bits: those of positive floats are in the floats' order */
} measuring;

static void extend(_Atomic uint32_t *reach, float distance) {
    uint32_t bits = distance > 0 ? exint_bits_of(distance) : 0, seen = atomic_load(reach);
    while (seen < bits && !atomic_compare_exchange_weak(reach, &seen, bits)) continue;
}

static void measure(const void *job, size_t first, size_t count) {
    const measuring *m = job;
    exint_extremes extremes = m->kernels->measure(count, m->x + first);
    extend(&m->reach[0], -extremes.min);
    extend(&m->reach[1], extremes.max);
}

/* They enclose 0. If any element is not finite, the maximum is infinite. */
static exint_extremes extremes_of(const exint_context *context, size_t count, const float *x) {
    _Atomic uint32_t reach[2] = {0, 0};
    exint_for_ranges(context, measure, &(measuring){exint_row_quantizer_kernels_for(context->isa), x, reach}, count,
                     sizeof *x);
    return (exint_extremes){.min = -exint_float_of(reach[0]), .max = exint_float_of(reach[1])};
}

void exint_quantize_dynamically(const exint_context *context, size_t count, const float *x, uint8_t *y, float *scale,
                                uint8_t *zero) {
    exint_extremes extremes = extremes_of(context, count, x);
    float below = -extremes.min, range = below + extremes.max;
    *scale = range == 0 ? 1 : range / UINT8_MAX;
    exint_codes codes = {0, 0, UINT8_MAX};
    codes.zero = exint_quantize(below, *scale, codes);
    *zero = (uint8_t)codes.zero;
    exint_quantize_array(context, count, x, *scale, codes, EXINT_UINT8, y);
}

typedef struct {
    const exint_context *context;
    exint_row_coding coding;
    const float *x;
    uint8_t *y;
    float *scales;
} row_job;

static float scale_of_row(const exint_row_coding *coding, const float *row, exint_extremes extremes) {
    if (extremes.max == INFINITY) { /* which stands for anything that is not finite */
        extremes = (exint_extremes){0, 0};
        for (size_t i = 0; i < coding->length; i++) {
            if (isnan(row[i])) return NAN;
            extremes = (exint_extremes){.min = fminf(extremes.min, row[i]), .max = fmaxf(extremes.max, row[i])};
        }
    }
    float above = extremes.max / (float)(UINT8_MAX - coding->zero);
    float below = coding->zero ? extremes.min / (float)-coding->zero : 0;
    return exint_clamp(above > below ? above : below, EXINT_LEAST_ROW_SCALE, INFINITY);
}

/* A few rows are measured before the first is divided, so that none waits for its own scale. */
static void quantize_short_rows(const void *job, size_t first, size_t count) {
    enum { TOGETHER = 4 };
    const row_job *j = job;
    const exint_row_quantizer_kernels *measuring_kernels = exint_row_quantizer_kernels_for(j->context->isa);
    const exint_codes_kernels *coding_kernels = exint_codes_kernels_for(j->context->isa);
    const exint_codes codes = {j->coding.zero, 0, UINT8_MAX};
    const size_t length = j->coding.length;
    for (size_t end = first + count; first < end; first += count) {
        count = exint_min(end - first, TOGETHER);
        for (size_t r = first; r < first + count; r++)
            j->scales[r] =
                scale_of_row(&j->coding, j->x + r * length, measuring_kernels->measure(length, j->x + r * length));
        for (size_t r = first; r < first + count; r++)
            coding_kernels->quantize(length, j->x + r * length, j->scales[r], codes, 1, j->y + r * length);
    }
}

void exint_quantize_rows_dynamically(const exint_context *context, const exint_row_coding *coding, const float *x,
                                     uint8_t *y, float *scales) {
    enum { LONG_ROW = 1 << 16 }; /* such as an image, which threads share */
    const size_t length = coding->length;
    if (length > 0 && length < LONG_ROW) {
        exint_for_ranges(context, quantize_short_rows, &(row_job){context, *coding, x, y, scales}, coding->rows,
                         2 * length * sizeof *x);
        return;
    }
    for (size_t r = 0; r < coding->rows; r++, x += length, y += length) {
        scales[r] = scale_of_row(coding, x, extremes_of(context, length, x));
        exint_quantize_array(context, length, x, scales[r], (exint_codes){coding->zero, 0, UINT8_MAX}, EXINT_UINT8, y);
    }
}
