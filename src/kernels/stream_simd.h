/* Words for kernels that are bound by memory. Only x86 has more than the plain way to say them. */
#ifndef EXINT_KERNELS_STREAM_SIMD_H
#define EXINT_KERNELS_STREAM_SIMD_H

#include "kernels/simd.h"

/* vec_load_blocks: each block of 16 bytes from an address of its own.
 * vec_stream: a store to an aligned address, which need not go through the caches. It is ordered before later stores
 * only by vec_settle_streams.
 * f32_in_register: the same value, which the compiler will not load again for each use. */
#if VEC_BYTES == 16
INLINE vi32 vec_load_blocks(const void *const from[1]) { return vec_load(from[0]); }
INLINE void vec_stream(void *to, vi32 v) { vec_store(to, v); }
INLINE void vec_settle_streams(void) {}
INLINE vf32 f32_in_register(vf32 v) { return v; }
#else
INLINE vi32 vec_load_blocks(const void *const from[VEC_BYTES / 16]) {
    __m256i low = _mm256_loadu2_m128i(from[1], from[0]);
#if VEC_BYTES == 64
    __m512i three = _mm512_inserti32x4(_mm512_castsi256_si512(low), _mm_loadu_si128(from[2]), 2);
    return (vi32)_mm512_inserti32x4(three, _mm_loadu_si128(from[3]), 3);
#else
    return (vi32)low;
#endif
}
INLINE void vec_stream(void *to, vi32 v) { X86(stream_ps)(to, (vf32)v); }
INLINE void vec_settle_streams(void) { _mm_sfence(); }
INLINE vf32 f32_in_register(vf32 v) {
    __asm__("" : "+v"(v));
    return v;
}
#endif

#endif
