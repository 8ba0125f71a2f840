/* The words of kernels/simd.h for AVX2 and AVX-512; portable/simd.h defines them. */
#ifndef EXINT_KERNELS_X86_SIMD_H
#define EXINT_KERNELS_X86_SIMD_H

#include <immintrin.h>

#if VEC_BYTES == 64
typedef __m512i native;
#define X86(name) _mm512_##name

INLINE uint64_t first_bits(size_t count) { return _bzhi_u64(UINT64_MAX, (unsigned)count); }

INLINE vi32 vec_load_part(const void *from, size_t bytes) {
    if (__builtin_constant_p(bytes) && bytes == VEC_BYTES) return vec_load(from);
    return (vi32)_mm512_maskz_loadu_epi8(first_bits(bytes), from);
}

INLINE void vec_store_piece(void *to, vi32 v, size_t index, size_t pieces, size_t bytes) {
    __m512i all = (__m512i)v;
    __m256i half = index * 2 < pieces ? _mm512_castsi512_si256(all) : _mm512_extracti64x4_epi64(all, 1);
    __m128i quarter = index % 2 == 0 ? _mm256_castsi256_si128(half) : _mm256_extracti128_si256(half, 1);
    if (pieces == 1 && __builtin_constant_p(bytes) && bytes == VEC_BYTES)
        vec_store(to, v);
    else if (pieces == 1)
        _mm512_mask_storeu_epi8(to, first_bits(bytes), all);
    else if (pieces == 2)
        _mm256_mask_storeu_epi8(to, (__mmask32)first_bits(bytes), half);
    else
        _mm_mask_storeu_epi8(to, (__mmask16)first_bits(bytes), quarter);
}

INLINE vu8 u8_repeat_piece(const uint8_t *from, size_t pieces) {
    if (pieces == 1) return (vu8)vec_load(from);
    if (pieces == 2) return (vu8)_mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)from));
    return (vu8)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)from));
}

INLINE vi32 i32_load_u8(const uint8_t *from, size_t count) {
    if (__builtin_constant_p(count) && count == 16)
        return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
    return (vi32)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)first_bits(count), from));
}

INLINE vi16 i16_load_u8(const uint8_t *from, size_t count) {
    if (__builtin_constant_p(count) && count == 32)
        return (vi16)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
    return (vi16)_mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8((__mmask32)first_bits(count), from));
}

INLINE vf32 f32_round(vf32 v) { return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE vi32 permute_lanes(vi32 v, vi32 order) { return (vi32)_mm512_permutexvar_epi32((native)order, (native)v); }

#define NARROWED_ORDER {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}
#define ZIP_ONCE_ORDER {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15}
#define ZIP_TWICE_ORDER NARROWED_ORDER
#define THREES_ORDER {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}
#else
typedef __m256i native;
#define X86(name) _mm256_##name

/* Masked lanes in a page that is not mapped are slow on some CPUs, and fault under qemu. */
INLINE bool passes_page(const void *from, size_t bytes) {
    return (((uintptr_t)from + bytes - 1) ^ ((uintptr_t)from + VEC_BYTES - 1)) & 4096;
}

INLINE vi32 load_whole_words(const void *from, size_t bytes) {
    return (vi32)_mm256_maskload_epi32(from, (native)((vi32){3, 7, 11, 15, 19, 23, 27, 31} < (int32_t)bytes));
}

/* A load from bytes that were just copied would wait for them, so the last few come from a word that overlaps. */
static __attribute__((noinline, cold, unused)) vi32 load_odd_part(const void *from, size_t bytes) {
    const uint8_t *few = from;
    if (bytes > 0 && bytes < 4)
        return (vi32){few[0] | few[bytes / 2] << bytes / 2 * 8 | few[bytes - 1] << (bytes - 1) * 8};
    if (bytes == 0 || passes_page(from, bytes)) return vec_load_slowly(from, bytes);
    vu32 last = (vu32)vec_splat_word((const char *)from + bytes - 4) >> 8 >> (uint32_t)(24 - bytes % 4 * 8);
    return load_whole_words(from, bytes) | ((vi32)last & ((vi32){0, 1, 2, 3, 4, 5, 6, 7} == (int32_t)(bytes / 4)));
}

INLINE vi32 vec_load_part(const void *from, size_t bytes) {
    if (bytes == VEC_BYTES) return vec_load(from);
    return bytes % 4 != 0 || passes_page(from, bytes) ? load_odd_part(from, bytes) : load_whole_words(from, bytes);
}

/* Fewer than 32 bytes, in powers of two. A masked store is slower on some CPUs, and a copy of any length on all. */
static __attribute__((noinline, cold, unused)) void store_tail(char *to, __m128i low, __m128i high, size_t bytes) {
    if (bytes & 16) _mm_storeu_si128((void *)to, low), to += 16, low = high;
    if (bytes & 8) _mm_storel_epi64((void *)to, low), to += 8, low = _mm_unpackhi_epi64(low, low);
    uint64_t rest = (uint64_t)_mm_cvtsi128_si64(low);
    EXINT_UNROLLED (i, 3) {
        size_t size = (size_t)4 >> i;
        if (bytes & size) memcpy(to, &rest, size), to += size, rest >>= 8 * size;
    }
}

INLINE void vec_store_piece(void *to, vi32 v, size_t index, size_t pieces, size_t bytes) {
    __m128i half = index * 2 < pieces ? _mm256_castsi256_si128((native)v) : _mm256_extracti128_si256((native)v, 1);
    if (bytes != VEC_BYTES / pieces)
        store_tail(to, pieces == 4 && index % 2 ? _mm_unpackhi_epi64(half, half) : half,
                   pieces == 1 ? _mm256_extracti128_si256((native)v, 1) : half, bytes);
    else if (pieces == 1)
        vec_store(to, v);
    else if (pieces == 2)
        _mm_storeu_si128(to, half);
    else
        _mm_storel_epi64(to, index % 2 == 0 ? half : _mm_unpackhi_epi64(half, half));
}

INLINE vu8 u8_repeat_piece(const uint8_t *from, size_t pieces) {
    if (pieces == 1) return (vu8)vec_load(from);
    if (pieces == 2) return (vu8)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)from));
    return (vu8)_mm256_broadcastq_epi64(_mm_loadl_epi64((const void *)from));
}

INLINE vi32 i32_load_u8(const uint8_t *from, size_t count) {
    if (count == 8) return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
    return (vi32)_mm256_cvtepu8_epi32(_mm256_castsi256_si128((native)load_odd_part(from, count)));
}

INLINE vi16 i16_load_u8(const uint8_t *from, size_t count) {
    if (count == 16) return (vi16)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
    return (vi16)_mm256_cvtepu8_epi16(_mm256_castsi256_si128((native)load_odd_part(from, count)));
}

INLINE vf32 f32_round(vf32 v) { return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE vi32 permute_lanes(vi32 v, vi32 order) { return (vi32)_mm256_permutevar8x32_epi32((native)v, (native)order); }

#define NARROWED_ORDER {0, 4, 1, 5, 2, 6, 3, 7}
#define ZIP_ONCE_ORDER {0, 1, 4, 5, 2, 3, 6, 7}
#define ZIP_TWICE_ORDER {0, 2, 4, 6, 1, 3, 5, 7}
#define THREES_ORDER {0, 1, 2, 4, 5, 6}
#endif

INLINE vf32 f32_min(vf32 a, vf32 b) { return X86(min_ps)(a, b); }
INLINE vf32 f32_max(vf32 a, vf32 b) { return X86(max_ps)(a, b); }
INLINE vf32 f32_fma(vf32 a, vf32 b, vf32 c) { return X86(fmadd_ps)(a, b, c); }
INLINE vf32 f32_sqrt(vf32 v) { return X86(sqrt_ps)(v); }
INLINE vf32 f32_through_float16(vf32 v) { return X86(cvtph_ps)(X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT)); }
INLINE vi32 i32_round(vf32 v) { return (vi32)X86(cvtps_epi32)(v); }

INLINE vu8 u8_min(vu8 a, vu8 b) { return (vu8)X86(min_epu8)((native)a, (native)b); }
INLINE vu8 u8_max(vu8 a, vu8 b) { return (vu8)X86(max_epu8)((native)a, (native)b); }
INLINE vi16 i16_add_saturating(vi16 a, vi16 b) { return (vi16)X86(adds_epi16)((native)a, (native)b); }
INLINE vi16 i16_narrow(vi32 a, vi32 b) { return (vi16)X86(packs_epi32)((native)a, (native)b); }
INLINE vu8 u8_narrow(vi16 a, vi16 b) { return (vu8)X86(packus_epi16)((native)a, (native)b); }
INLINE vu8 u8_order_narrowed(vu8 v) { return (vu8)permute_lanes((vi32)v, (vi32)NARROWED_ORDER); }

INLINE vu8 u8_zip(vu8 a, vu8 b, size_t half) {
    return (vu8)(half ? X86(unpackhi_epi8)((native)a, (native)b) : X86(unpacklo_epi8)((native)a, (native)b));
}

INLINE vi16 i16_zip(vi16 a, vi16 b, size_t half) {
    return (vi16)(half ? X86(unpackhi_epi16)((native)a, (native)b) : X86(unpacklo_epi16)((native)a, (native)b));
}

INLINE vi32 i32_zip(vi32 a, vi32 b, size_t half) {
    return (vi32)(half ? X86(unpackhi_epi32)((native)a, (native)b) : X86(unpacklo_epi32)((native)a, (native)b));
}

INLINE vi32 vec_order_for_zip(vi32 v, int times) {
    return permute_lanes(v, times == 1 ? (vi32)ZIP_ONCE_ORDER : (vi32)ZIP_TWICE_ORDER);
}

/* Picks bytes within each block; an index with its top bit set gives 0. */
INLINE vu8 shuffle_bytes(vu8 v, vu8 order) { return (vu8)X86(shuffle_epi8)((native)v, (native)order); }
INLINE vu8 repeat_block(const uint8_t *block) { return u8_repeat_piece(block, VEC_BYTES / 16); }

INLINE vu8 u8_drop_fourths(vu8 v) {
    static const uint8_t threes[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
    return (vu8)permute_lanes((vi32)shuffle_bytes(v, repeat_block(threes)), (vi32)THREES_ORDER);
}

/* Sixteen entries at a time: the saturating add sets the top bit of every index that is not among them. */
INLINE vu8 u8_look_up(const uint8_t table[256], vu8 v) {
    vu8 found = {0};
    EXINT_UNROLLED (i, 16) {
        found |= shuffle_bytes(repeat_block(table + 16 * i), (vu8)X86(adds_epu8)((native)v, (native)u8_splat(0x70)));
        v -= 16;
    }
    return found;
}

/* Sums are added in assembly, or GCC copies them from register to register in every turn of a loop. */
#if defined(EXINT_MODEL_VNNI)
#include "vnni_model.h" /* the tests' own, for CPUs that lack the instructions */
#elif defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define VEC_HAS_DOT4
#define DOT2_SPEED (4 * LANES)
#if VEC_BYTES == 64
#define VNNI(instruction) instruction " %2, %1, %0"
#else
#define VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#endif

INLINE vi32 dot4(vi32 sum, vi32 a, vi32 b) {
    __asm__(VNNI("vpdpbusd") : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vi32 dot2(vi32 sum, vi32 a, vi32 b) {
    __asm__(VNNI("vpdpwssd") : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#else
#define DOT2_SPEED (3 * LANES)

INLINE vi32 dot2(vi32 sum, vi32 a, vi32 b) {
    vi32 product;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(a), "v"(b));
    return sum;
}
#endif

#endif
