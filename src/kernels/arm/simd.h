/* The words of kernels/simd.h for NEON; portable/simd.h defines them. */
#ifndef EXINT_KERNELS_ARM_SIMD_H
#define EXINT_KERNELS_ARM_SIMD_H

#include <arm_neon.h>

/* `size` is a constant, up to 8. */
INLINE uint64_t load_bytes(const void *from, size_t size) {
    uint64_t bytes = 0;
    memcpy(&bytes, from, size);
    return bytes;
}

/* Fewer than 16 bytes. These two call nothing, so their callers need not save their vectors. */
static __attribute__((noinline, unused)) vi32 load_tail(const uint8_t *from, size_t bytes) {
    uint64_t rest = 0;
    size_t at = bytes;
    EXINT_UNROLLED (bit, 3) {
        size_t size = (size_t)1 << bit;
        if (bytes & size) rest = rest << 8 * size | load_bytes(from + (at -= size), size);
    }
    return (vi32)(bytes & 8 ? (uint64x2_t){load_bytes(from, 8), rest} : (uint64x2_t){rest, 0});
}

static __attribute__((noinline, unused)) void store_tail(uint8_t *to, uint64_t low, uint64_t high, size_t bytes) {
    EXINT_UNROLLED (i, 4) {
        size_t size = (size_t)8 >> i;
        if (!(bytes & size)) continue;
        memcpy(to, &low, size);
        to += size;
        low = i == 0 ? high : low >> 8 * size;
    }
}

/* The first `bytes` of a piece of `whole`, which is a constant, and zeros. A short load clears the rest of its
 * register, but the compilers would spend one or two more instructions on that. Were it not volatile, GCC would
 * take it for harmless and load before the test. */
INLINE vi32 load_piece(const void *from, size_t whole, size_t bytes) {
    typedef uint32_t word __attribute__((aligned(1), may_alias));
    typedef uint16_t half_word __attribute__((aligned(1), may_alias));
    if (__builtin_expect(bytes != whole, 0)) return load_tail(from, bytes);
    if (whole == 16) return vec_load(from);
    if (whole == 8) return (vi32)vcombine_u8(vld1_u8(from), vdup_n_u8(0));
    vi32 v;
    if (whole == 4)
        __asm__ volatile("ldr %s0, %1" : "=w"(v) : "m"(*(const word *)from));
    else
        __asm__ volatile("ldr %h0, %1" : "=w"(v) : "m"(*(const half_word *)from));
    return v;
}

INLINE vi32 vec_load_part(const void *from, size_t bytes) { return load_piece(from, VEC_BYTES, bytes); }

INLINE void vec_store_piece(void *to, vi32 v, size_t index, size_t pieces, size_t bytes) {
    uint64_t piece = pieces == 4 ? (uint32_t)v[index] : ((uint64x2_t)v)[index];
    if (__builtin_expect(bytes != VEC_BYTES / pieces, 0))
        store_tail(to, piece, ((uint64x2_t)v)[1], bytes);
    else if (pieces == 1)
        vec_store(to, v);
    else
        memcpy(to, &piece, VEC_BYTES / pieces);
}

INLINE vu8 u8_repeat_piece(const uint8_t *from, size_t pieces) {
    if (pieces == 1) return (vu8)vec_load(from);
    return pieces == 2 ? (vu8)vdupq_n_u64(load_bytes(from, 8)) : (vu8)vec_splat_word(from);
}

INLINE uint16x8_t widen_low(vi32 bytes) { return vmovl_u8(vget_low_u8((uint8x16_t)bytes)); }
INLINE vi16 i16_load_u8(const uint8_t *from, size_t count) { return (vi16)widen_low(load_piece(from, 8, count)); }
INLINE vi32 i32_load_u8(const uint8_t *from, size_t count) {
    return (vi32)vmovl_u16(vget_low_u16(widen_low(load_piece(from, 4, count))));
}

/* Neither fmin nor fminnm will do: they treat NaN, and zeros of either sign, in other ways. */
INLINE vf32 f32_min(vf32 a, vf32 b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
INLINE vf32 f32_max(vf32 a, vf32 b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }

INLINE vf32 f32_fma(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
INLINE vf32 f32_sqrt(vf32 v) { return vsqrtq_f32(v); }
INLINE vf32 f32_through_float16(vf32 v) { return vcvt_f32_f16(vcvt_f16_f32(v)); }
INLINE vf32 f32_round(vf32 v) { return vrndnq_f32(v); }
INLINE vi32 i32_round(vf32 v) { return vcvtnq_s32_f32(v); }

INLINE vu8 u8_min(vu8 a, vu8 b) { return vminq_u8(a, b); }
INLINE vu8 u8_max(vu8 a, vu8 b) { return vmaxq_u8(a, b); }
INLINE vi16 i16_add_saturating(vi16 a, vi16 b) { return vqaddq_s16(a, b); }
INLINE vi16 i16_narrow(vi32 a, vi32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
INLINE vu8 u8_narrow(vi16 a, vi16 b) { return vqmovun_high_s16(vqmovun_s16(a), b); }
INLINE vu8 u8_order_narrowed(vu8 v) { return v; }

INLINE vu8 u8_zip(vu8 a, vu8 b, size_t half) { return half ? vzip2q_u8(a, b) : vzip1q_u8(a, b); }
INLINE vi16 i16_zip(vi16 a, vi16 b, size_t half) { return half ? vzip2q_s16(a, b) : vzip1q_s16(a, b); }
INLINE vi32 i32_zip(vi32 a, vi32 b, size_t half) { return half ? vzip2q_s32(a, b) : vzip1q_s32(a, b); }
INLINE vi32 vec_order_for_zip(vi32 v, int times) { return (void)times, v; }

INLINE vu8 u8_drop_fourths(vu8 v) { return vqtbl1q_u8(v, (vu8){0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}); }

/* A quarter of the table at a time: an index past the quarter leaves its lane as it is. */
INLINE vu8 u8_look_up(const uint8_t table[256], vu8 v) {
    vu8 found = vqtbl4q_u8(vld1q_u8_x4(table), v);
    EXINT_UNROLLED (i, 3) found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * (i + 1)), v -= 64);
    return found;
}

INLINE vi32 dot2(vi32 sum, vi32 a, vi32 b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return i32_add_wrapping(sum, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

#define DOT2_SPEED LANES

/* The low (0) or high (1) half of a, then that of b. */
INLINE vi32 i64_zip(vi32 a, vi32 b, size_t half) {
    return (vi32)(half ? vzip2q_s64((int64x2_t)a, (int64x2_t)b) : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

/* As dot2, where a's low half holds the first of each pair and its high half the second. That takes two instructions
 * for four, and one to part b, which all uses of b share. */
#define VEC_HAS_DOT2_PLANAR
INLINE vi32 dot2_planar(vi32 sum, vi32 a, vi32 b) {
    const vu8 parted = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    vi16 x = (vi16)a, w = (vi16)vqtbl1q_u8((vu8)b, parted);
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(x), vget_low_s16(w)), x, w);
}

#if defined(EXINT_FOR_i8mm)
#define VEC_HAS_DOT4
INLINE vi32 dot4(vi32 sum, vi32 a, vi32 b) { return vusdotq_s32(sum, (uint8x16_t)a, (int8x16_t)b); }
#elif defined(EXINT_FOR_dotprod)
/* As dot4, with int8 in both: sdot cannot mix signs. */
#define VEC_HAS_SIGNED_DOT4
INLINE vi32 signed_dot4(vi32 sum, vi32 a, vi32 b) { return vdotq_s32(sum, (int8x16_t)a, (int8x16_t)b); }
#endif

#endif
