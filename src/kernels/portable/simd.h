/* The words of kernels/simd.h in plain loops, which define them.
 *
 * A block is 16 bytes of a vector. Words that narrow or zip work within each block, as x86 does; the two words that
 * order make up for that, and do nothing where a vector is one block. */
#ifndef EXINT_KERNELS_PORTABLE_SIMD_H
#define EXINT_KERNELS_PORTABLE_SIMD_H

#include "numerics/half.h"

#define EACH_LANE(type, lane)                                                                                          \
    type result = {0};                                                                                                 \
    for (size_t i = 0; i < sizeof result / sizeof result[0]; i++) result[i] = (__typeof__(result[0]))(lane);           \
    return result

/* A word that is long for each lane stays out of line, as unrolled kernels would otherwise hold thousands of copies.
 * Without an instruction for it, fmaf is a call. */
#define LONG_WORD static __attribute__((noinline, unused))
#if defined(__FP_FAST_FMAF)
#define FMA_WORD INLINE
#else
#define FMA_WORD LONG_WORD
#endif

INLINE int32_t saturate(int32_t x, int32_t low, int32_t high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* The first `bytes` of a vector, and zeros. */
INLINE vi32 vec_load_part(const void *from, size_t bytes) {
    return bytes == VEC_BYTES ? vec_load(from) : vec_load_slowly(from, bytes);
}

/* Cuts v into 1, 2 or 4 pieces and stores the first `bytes` of one. `index` and `pieces` are constants. */
INLINE void vec_store_piece(void *to, vi32 v, size_t index, size_t pieces, size_t bytes) {
    size_t whole = VEC_BYTES / pieces;
    if (bytes == whole)
        memcpy(to, (const char *)&v + index * whole, whole);
    else
        vec_store_slowly(to, v, index * whole, bytes);
}

/* One such piece of memory, repeated. */
INLINE vu8 u8_repeat_piece(const uint8_t *from, size_t pieces) { EACH_LANE(vu8, from[i % (VEC_BYTES / pieces)]); }

/* `count` bytes, one to a lane, and zeros. */
INLINE vi32 i32_load_u8(const uint8_t *from, size_t count) { EACH_LANE(vi32, i < count ? from[i] : 0); }
INLINE vi16 i16_load_u8(const uint8_t *from, size_t count) { EACH_LANE(vi16, i < count ? from[i] : 0); }

/* Where either is NaN, or both are zeros, these give b. */
INLINE vf32 f32_min(vf32 a, vf32 b) { return f32_select(a < b, a, b); }
INLINE vf32 f32_max(vf32 a, vf32 b) { return f32_select(a > b, a, b); }

LONG_WORD vf32 f32_through_float16(vf32 v) { EACH_LANE(vf32, exint_round_to(EXINT_FLOAT16, v[i])); }
FMA_WORD vf32 f32_fma(vf32 a, vf32 b, vf32 c) { EACH_LANE(vf32, fmaf(a[i], b[i], c[i])); }
INLINE vf32 f32_sqrt(vf32 v) { EACH_LANE(vf32, sqrtf(v[i])); }

/* To nearest, ties to even. An integer result must fit. */
INLINE vf32 f32_round(vf32 v) { EACH_LANE(vf32, rintf(v[i])); }
INLINE vi32 i32_round(vf32 v) { return i32_truncate(f32_round(v)); }

INLINE vu8 u8_min(vu8 a, vu8 b) { return (vu8)vec_select((vi32)(a < b), (vi32)a, (vi32)b); }
INLINE vu8 u8_max(vu8 a, vu8 b) { return (vu8)vec_select((vi32)(a > b), (vi32)a, (vi32)b); }
INLINE vi16 i16_add_saturating(vi16 a, vi16 b) { EACH_LANE(vi16, saturate(a[i] + b[i], INT16_MIN, INT16_MAX)); }

/* Each block holds the lanes of a's block and then b's, saturated. */
INLINE vi16 i16_narrow(vi32 a, vi32 b) { EACH_LANE(vi16, saturate(i < 4 ? a[i] : b[i - 4], INT16_MIN, INT16_MAX)); }
INLINE vu8 u8_narrow(vi16 a, vi16 b) { EACH_LANE(vu8, saturate(i < 8 ? a[i] : b[i - 8], 0, UINT8_MAX)); }

/* Puts the result of narrowing twice into the order of its four sources. */
INLINE vu8 u8_order_narrowed(vu8 v) { return v; }

/* Each block holds the low (0) or high (1) halves of a's block and b's, lane and lane about. */
INLINE vu8 u8_zip(vu8 a, vu8 b, size_t half) { EACH_LANE(vu8, (i % 2 ? b : a)[half * 8 + i / 2]); }
INLINE vi16 i16_zip(vi16 a, vi16 b, size_t half) { EACH_LANE(vi16, (i % 2 ? b : a)[half * 4 + i / 2]); }
INLINE vi32 i32_zip(vi32 a, vi32 b, size_t half) { EACH_LANE(vi32, (i % 2 ? b : a)[half * 2 + i / 2]); }

/* Arranges v so that zipping it `times` times (1 or 2) gives whole vectors in order. */
INLINE vi32 vec_order_for_zip(vi32 v, int times) { return (void)times, v; }

/* The low three bytes of each lane, closed up; the last quarter is undefined. */
INLINE vu8 u8_drop_fourths(vu8 v) { EACH_LANE(vu8, v[(i + i / 3) % VEC_BYTES]); }

INLINE vu8 u8_look_up(const uint8_t table[256], vu8 v) { EACH_LANE(vu8, table[v[i]]); }

/* sum + a[0] b[0] + a[1] b[1] on the pairs of int16 in each lane, modulo 2^32.
 * Where VEC_HAS_DOT4 is defined, dot4 does the same on four uint8 of a and four int8 of b. */
INLINE vi32 dot2(vi32 sum, vi32 a, vi32 b) {
    vi32 a_low = (vi32)((vu32)a << 16) >> 16, b_low = (vi32)((vu32)b << 16) >> 16;
    return i32_add_wrapping(i32_add_wrapping(sum, a_low * b_low), (a >> 16) * (b >> 16));
}

/* Multiply-adds a cycle, roughly. */
#define DOT2_SPEED 2

#undef EACH_LANE

#endif
