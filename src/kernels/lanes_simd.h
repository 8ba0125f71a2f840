/* Work across the lanes of a vector, and sums on 16 virtual lanes, whose bits do not depend on its width. */
#ifndef EXINT_KERNELS_LANES_SIMD_H
#define EXINT_KERNELS_LANES_SIMD_H

#include "kernels/simd.h"

/* f(i, n) for each lane i. */
#define FOUR_LANES(f, n, i) f((i), n), f((i) + 1, n), f((i) + 2, n), f((i) + 3, n)
#if VEC_BYTES == 64
#define ALL_LANES(f, n) FOUR_LANES(f, n, 0), FOUR_LANES(f, n, 4), FOUR_LANES(f, n, 8), FOUR_LANES(f, n, 12)
#elif VEC_BYTES == 32
#define ALL_LANES(f, n) FOUR_LANES(f, n, 0), FOUR_LANES(f, n, 4)
#else
#define ALL_LANES(f, n) FOUR_LANES(f, n, 0)
#endif
#define ITSELF(i, n) (i)
#define PARTNER(i, n) (((i) ^ (n)) % LANES)
#define ZIPPED(i, half) ((half) * LANES / 2 + (i) / 2 + (i) % 2 * LANES)

enum { VIRTUAL_LANES = 16, VIRTUAL_VECTORS = VIRTUAL_LANES / LANES, FOLDS = LANES == 16 ? 4 : 2 + (LANES == 8) };

INLINE vi32 lane_numbers(void) { return (vi32){ALL_LANES(ITSELF, 0)}; }
INLINE vi32 first_lanes(size_t count) { return lane_numbers() < (int32_t)count; }

INLINE bool holds_in_all_lanes(vi32 mask) {
    uint64_t words[VEC_BYTES / 8], all = UINT64_MAX;
    vec_store(words, mask);
    EXINT_UNROLLED (i, VEC_BYTES / 8) all &= words[i];
    return all == UINT64_MAX;
}

/* Swaps the halves of the vector (fold 0), or of each half (1), and so on. `fold` is a constant. */
INLINE vf32 f32_partners(vf32 v, size_t fold) {
    switch (LANES / 2 >> fold) {
    case 8: return __builtin_shufflevector(v, v, ALL_LANES(PARTNER, 8));
    case 4: return __builtin_shufflevector(v, v, ALL_LANES(PARTNER, 4));
    case 2: return __builtin_shufflevector(v, v, ALL_LANES(PARTNER, 2));
    default: return __builtin_shufflevector(v, v, ALL_LANES(PARTNER, 1));
    }
}

/* These two fold in halves, and leave the result in every lane. */
INLINE vf32 f32_sum_of_lanes(vf32 v) {
    EXINT_UNROLLED (fold, FOLDS) v += f32_partners(v, fold);
    return v;
}

INLINE vf32 f32_max_of_lanes(vf32 v) {
    EXINT_UNROLLED (fold, FOLDS) v = f32_max(v, f32_partners(v, fold));
    return v;
}

/* Gives the terms of the n elements from i on; its other lanes do not count. */
typedef vf32 terms_fn(const void *context, size_t i, size_t n);

/* The next function, where the terms before i, a multiple of 16, are in `sums` already. */
INLINE vf32 f32_sum_on_from(vf32 *sums, size_t i, terms_fn *terms, const void *context, size_t count) {
    const vf32 nothing = f32_splat(-0.0F);
    for (; count - i >= VIRTUAL_LANES; i += VIRTUAL_LANES)
        EXINT_UNROLLED (j, VIRTUAL_VECTORS) sums[j] += terms(context, i + j * LANES, LANES);
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        vf32 last = f32_select(first_lanes(n), terms(context, i, n), nothing);
        EXINT_UNROLLED (j, VIRTUAL_VECTORS) sums[j] += i / LANES % VIRTUAL_VECTORS == j ? last : nothing;
    }
    EXINT_UNROLLED (fold, 2)
        EXINT_UNROLLED (j, (size_t)VIRTUAL_VECTORS / 2 >> fold) sums[j] += sums[j + (VIRTUAL_VECTORS / 2 >> fold)];
    return f32_sum_of_lanes(sums[0]);
}

/* Term i joins lane i % 16, and the lanes are then folded in halves. */
INLINE vf32 f32_sum_in_order(terms_fn *terms, const void *context, size_t count) {
    vf32 sums[VIRTUAL_VECTORS];
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) sums[j] = f32_splat(-0.0F);
    return f32_sum_on_from(sums, 0, terms, context, count);
}

/* Stores the terms. */
INLINE void f32_store_terms(terms_fn *terms, const void *context, size_t count, float *y) {
    size_t i = 0;
    for (; count - i >= LANES; i += LANES) f32_store(y + i, terms(context, i, LANES));
    if (i < count) f32_store_part(y + i, terms(context, i, count - i), count - i);
}

#endif
