/* How the kernels of depthwise.h stack codes and multiply them. A template defines STACK as 4 or 2 first. */
#ifndef EXINT_KERNELS_DEPTHWISE_STACKS_H
#define EXINT_KERNELS_DEPTHWISE_STACKS_H

#include "kernels/byte_dot_simd.h"
#include "kernels/depthwise.h"

enum {
    NV = VEC_BYTES < 64 && (STACK == 4 || VEC_REGISTERS == 32) ? 4 : 2, /* vectors of sums in a block of channels */
    BLOCK = NV * LANES
};

/* What stacking takes off each code, padding included. */
#if STACK == 4
enum { CENTRE = DOT4_CENTRE };
#else
enum { CENTRE = 0 };
#endif

INLINE vi32 multiply_add(vi32 sum, vi32 x, vi32 w) {
#if STACK == 4
    return centred_dot4(sum, x, w);
#elif defined(VEC_HAS_DOT2_PLANAR)
    return dot2_planar(sum, x, w);
#else
    return dot2(sum, x, w);
#endif
}

#if STACK == 4 && VEC_BYTES == 64
INLINE __m256i load_half(const uint8_t *from, size_t count) {
    if (__builtin_constant_p(count) && count == BLOCK) return _mm256_loadu_si256((const void *)from);
    return _mm256_maskz_loadu_epi8((__mmask32)first_bits(count), from);
}

/* Stacks `count` channels of one pixel in each row: each block of 16 bytes picks four channels of the four rows, and
 * transposes them. Without `has_fourth`, the third row is taken twice. */
INLINE void stack_pixels(size_t nv, const uint8_t *const *pixels, bool has_fourth, size_t count, uint8_t flip,
                         vi32 *to) {
    static const uint8_t transposed[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const vi32 picks = {0, 8, 16, 24, 1, 9, 17, 25, 2, 10, 18, 26, 3, 11, 19, 27};
    native pairs[2];
    EXINT_UNROLLED (i, 2) {
        pairs[i] = _mm512_castsi256_si512(load_half(pixels[2 * i], count));
        if (i == 0 || has_fourth) pairs[i] = _mm512_inserti64x4(pairs[i], load_half(pixels[2 * i + 1], count), 1);
    }
    const vi32 order = has_fourth ? picks : picks - ((picks >= 24) & 8);
    EXINT_UNROLLED (j, nv) {
        vu8 picked = (vu8)_mm512_permutex2var_epi32(pairs[0], (native)(order + (int32_t)(4 * j)), pairs[1]);
        to[j] = (vi32)(shuffle_bytes(picked, repeat_block(transposed)) ^ flip);
    }
}
#elif STACK == 4
INLINE void stack_pixels(size_t nv, const uint8_t *const *pixels, bool has_fourth, size_t count, uint8_t flip,
                         vi32 *to) {
    vu8 x[4];
    EXINT_UNROLLED (i, 3 + (size_t)has_fourth)
        x[i] = (vu8)vec_order_for_zip(vec_load_part(pixels[i], count), 2) ^ (uint8_t)(flip ^ CENTRE);
    if (!has_fourth) x[3] = x[2];
    EXINT_UNROLLED (j, nv)
        to[j] = (vi32)i16_zip((vi16)u8_zip(x[0], x[1], j / 2), (vi16)u8_zip(x[2], x[3], j / 2), j % 2);
}
#else
INLINE void stack_pixels(size_t nv, const uint8_t *const *pixels, bool has_fourth, size_t count, uint8_t flip,
                         vi32 *to) {
    (void)has_fourth;
    EXINT_UNROLLED (j, nv) {
        size_t first = j / 2 * 2 * LANES, some = j / 2 < (nv - 1) / 2 ? 2 * LANES : count - first;
        vi16 x[2];
        EXINT_UNROLLED (i, 2) x[i] = (vi16)vec_order_for_zip((vi32)i16_load_u8(pixels[i] + first, some), 1) ^ flip;
#ifdef VEC_HAS_DOT2_PLANAR
        to[j] = i64_zip((vi32)x[0], (vi32)x[1], j % 2);
#else
        to[j] = (vi32)i16_zip(x[0], x[1], j % 2);
#endif
    }
}
#endif

/* The column of a stack that lies in the padding. It is seldom needed, and so is left in memory. */
INLINE const vi32 *stack_padding(const exint_depthwise_args *d, size_t c, vi32 padding[NV]) {
    const uint8_t *pixels[STACK];
    EXINT_UNROLLED (i, STACK) pixels[i] = d->paddings + c;
    stack_pixels(NV, pixels, true, BLOCK, d->flip, padding);
    __asm__("" : "+r"(padding)::"memory");
    return padding;
}

/* Where `count` input rows have channel c of column x, and how far on the next column is. */
INLINE void find_pixels(const exint_depthwise_args *d, size_t first_row, size_t count, size_t x, size_t c,
                        const uint8_t **pixels, size_t *pitches) {
    EXINT_UNROLLED (i, count) {
        const uint8_t *row = d->input_rows[first_row + i];
        pixels[i] = (row ? row + x * d->input_pitch : d->paddings) + c;
        pitches[i] = row ? d->input_pitch : 0;
    }
}

#endif
