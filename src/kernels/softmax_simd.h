/* The exponentials of a Softmax, for every kernel that has one. */
#ifndef EXINT_KERNELS_SOFTMAX_SIMD_H
#define EXINT_KERNELS_SOFTMAX_SIMD_H

#include "kernels/exp_simd.h"
#include "kernels/lanes_simd.h"

/* In every lane. It may pass over a NaN, whose exponential spoils the sum anyway. */
INLINE vf32 f32_largest(size_t count, const float *x) {
    vf32 most = f32_splat(-INFINITY);
    size_t i = 0;
    for (; count - i >= 2 * LANES; i += 2 * LANES)
        most = f32_max(f32_max(f32_load(x + i), f32_load(x + i + LANES)), most);
    for (; count - i >= LANES; i += LANES) most = f32_max(f32_load(x + i), most);
    if (i < count) most = f32_max(f32_select(first_lanes(count - i), f32_load_part(x + i, count - i), most), most);
    return f32_max_of_lanes(most);
}

typedef struct {
    const float *x;
    float *y;
    vf32 most;
} exponents;

INLINE vf32 exponential(const void *context, size_t i, size_t n) {
    const exponents *row = context;
    vf32 e = f32_load_part(row->x + i, n) - row->most;
    f32_exps_of_negatives(1, &e);
    f32_store_part(row->y + i, e, n);
    return e;
}

/* y = exint_exp(x - most), where no x is above `most`. Gives their sum in order. */
INLINE vf32 f32_exponentiate(const float *x, vf32 most, size_t count, float *y) {
    vf32 sums[VIRTUAL_VECTORS], e[EXPS_TOGETHER];
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) sums[j] = f32_splat(-0.0F);
    size_t i = 0;
    for (; count - i >= EXPS_TOGETHER * LANES; i += EXPS_TOGETHER * LANES) {
        EXINT_UNROLLED (j, EXPS_TOGETHER) e[j] = f32_load(x + i + j * LANES) - most;
        f32_exps_of_negatives(EXPS_TOGETHER, e);
        EXINT_UNROLLED (j, EXPS_TOGETHER) {
            f32_store(y + i + j * LANES, e[j]);
            sums[j % VIRTUAL_VECTORS] += e[j];
        }
    }
    return f32_sum_on_from(sums, i, exponential, &(exponents){.x = x, .y = y, .most = most}, count);
}

#endif
