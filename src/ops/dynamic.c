#include "ops/dynamic.h"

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

void exint_quantize_dynamically(const exint_context *context, size_t count, const float *x, uint8_t *y, float *scale,
                                uint8_t *zero) {
    _Atomic uint32_t reach[2] = {0, 0};
    exint_for_ranges(context, measure, &(measuring){exint_row_quantizer_kernels_for(context->isa), x, reach}, count,
                     sizeof *x);
    float below = exint_float_of(reach[0]), range = below + exint_float_of(reach[1]);
    *scale = range == 0 ? 1 : range / UINT8_MAX;
    exint_codes codes = {0, 0, UINT8_MAX};
    codes.zero = exint_quantize(below, *scale, codes);
    *zero = (uint8_t)codes.zero;
    exint_quantize_array(context, count, x, *scale, codes, EXINT_UINT8, y);
}
