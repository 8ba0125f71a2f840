/* The exact product of bytes on x86 without VNNI, by splitting off outliers.
 *
 * vpmaddubsw multiplies twice as many pairs as vpmaddwd, but into int16. A quad is four codes of a row, and a group is
 * one, two or four quads, whose products are added up in int16 and widened once. Each int16 lane then meets the first
 * two, or the last two, codes of every quad in the group, and cannot overflow
 * - if the zero point is 0, and those codes add up to at most 256, as a weight is within -128 to 127; or else
 * - if their distances above the zero point, and those below, each add up to at most 127. Then the roles are swapped:
 *   code - zero is the signed operand, weight + 128 the unsigned one, and 128 times the row's sum is taken off.
 * In a group that fails, each quad with more than its share of that limit is an outlier: it is zeroed in the prepared
 * row, and multiplied on its own in int16. A sample of the block decides the group size, or that widening all is
 * faster. */
#ifndef EXINT_KERNELS_X86_OUTLIERS_H
#define EXINT_KERNELS_X86_OUTLIERS_H

#include "kernels/gemm_widened.h"

enum { MOST_SPLIT_BYTES = 1 << 28 }; /* of a block; keeps indices and a row's sum within 32 bits */

typedef struct {
    uint32_t row, quad;
    int16_t codes[4]; /* as in a widened row */
} outlier;

INLINE outlier make_outlier(size_t row, size_t quad, const uint8_t *q, uint8_t zero) {
    return (outlier){
        .row = (uint32_t)row,
        .quad = (uint32_t)quad,
        .codes = {(int16_t)(q[0] - zero), (int16_t)(q[2] - zero), (int16_t)(q[1] - zero), (int16_t)(q[3] - zero)}};
}

/* Adds its products with a panel of `nv` vectors to its row's sums. */
INLINE void multiply_outlier(size_t nv, const outlier *o, const uint8_t *panel, vi32 *sums) {
    vi32 even = vec_splat_word(o->codes), odd = vec_splat_word(o->codes + 2);
    const uint8_t *quad = panel + o->quad * nv * VEC_BYTES;
    EXINT_UNROLLED (j, nv) {
        vi32 weights = vec_load(quad + j * VEC_BYTES);
        sums[j] = dot2(dot2(sums[j], even, widen_weights(weights, 0)), odd, widen_weights(weights, 1));
    }
}

INLINE vi16 multiply_pairs(vi32 unsigned_bytes, vi32 signed_bytes) {
    return (vi16)X86(maddubs_epi16)((native)unsigned_bytes, (native)signed_bytes);
}

INLINE vi16 pair_sums(vu8 above, vu8 below) {
    return multiply_pairs((vi32)X86(subs_epu8)((native)above, (native)below), (vi32)u8_splat(1));
}

INLINE vi16 group_sums(vi16 pairs, size_t group) {
    if (group == 1) return pairs;
    pairs += (vi16)X86(shuffle_epi32)((native)pairs, 0xB1);
    return group == 2 ? pairs : pairs + (vi16)X86(shuffle_epi32)((native)pairs, 0x4E);
}

/* Nonzero in each quad where either lane of either argument is above the limit. */
INLINE vi32 excess(vi16 a, vi16 b, size_t limit) {
    return (vi32)X86(subs_epu16)(X86(max_epi16)((native)a, (native)b), (native)i16_splat((int16_t)limit));
}

/* All ones in each quad that is an outlier. */
INLINE vi32 find_outliers(vu8 codes, vu8 zero, bool swapped, size_t group) {
    size_t limit = swapped ? 127 : 256;
    vi16 above = pair_sums(codes, zero), below = swapped ? pair_sums(zero, codes) : above;
    return (excess(group_sums(above, group), group_sums(below, group), limit) > 0) &
           (excess(above, below, limit / group) > 0);
}

INLINE unsigned lane_bits(vi32 mask) {
#if VEC_BYTES == 64
    return _mm512_movepi32_mask((native)mask);
#else
    return (unsigned)_mm256_movemask_ps((vf32)mask);
#endif
}

INLINE size_t count_outliers(vu8 codes, vu8 zero, bool swapped, size_t group) {
    return (size_t)__builtin_popcount(lane_bits(find_outliers(codes, zero, swapped, group)));
}

/* Adds the four signed bytes of each lane to its total. */
INLINE vi32 add_quads(vi32 totals, vi32 codes) {
    return dot2(totals, (vi32)multiply_pairs((vi32)u8_splat(1), codes), (vi32)i16_splat(1));
}

#endif
