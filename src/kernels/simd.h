/* The vocabulary of the kernel templates. Vectors are the compiler's, so + - * / & | ^ << >> and comparisons work lane
 * by lane, and a cast keeps the bits. Each architecture supplies the other words; portable/simd.h defines their
 * meaning. */
#ifndef EXINT_KERNELS_SIMD_H
#define EXINT_KERNELS_SIMD_H

#include "numerics/quantize.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(EXINT_FOR_portable)
#define VEC_BYTES 16
#define VEC_REGISTERS 16
#define VEC_WORDS "kernels/portable/simd.h"
#elif defined(__aarch64__)
#define VEC_BYTES 16
#define VEC_REGISTERS 32
#define VEC_WORDS "kernels/arm/simd.h"
#elif defined(__AVX512BW__)
#define VEC_BYTES 64
#define VEC_REGISTERS 32
#define VEC_WORDS "kernels/x86/simd.h"
#else
#define VEC_BYTES 32
#define VEC_REGISTERS 16
#define VEC_WORDS "kernels/x86/simd.h"
#endif

/* Lanes of 32 bits. */
#define LANES ((size_t)VEC_BYTES >> 2)

typedef uint8_t vu8 __attribute__((vector_size(VEC_BYTES)));
typedef int8_t vi8 __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VEC_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VEC_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VEC_BYTES)));
typedef float vf32 __attribute__((vector_size(VEC_BYTES)));

/* Arguments that are constants select code, and arrays of vectors stay in registers, only if these two are used. A
 * compact build leaves that to the compiler; cmake/kernels.cmake says which are. */
#if defined(EXINT_COMPACT) || defined(EXINT_SANITIZED)
#define INLINE static inline __attribute__((unused))
#else
#define INLINE static inline __attribute__((always_inline, unused))
#endif
#if defined(EXINT_COMPACT) || defined(EXINT_SANITIZED)
#define EXINT_UNROLLED(i, count) for (size_t i = 0; (i) < (count); (i)++)
#elif defined(__clang__)
#define EXINT_UNROLLED(i, count) _Pragma("clang loop unroll(full)") for (size_t i = 0; (i) < (count); (i)++)
#else
#define EXINT_UNROLLED(i, count) _Pragma("GCC unroll 36") for (size_t i = 0; (i) < (count); (i)++)
#endif

/* Memory needs no alignment. */
INLINE vi32 vec_load(const void *from) {
    vi32 v;
    memcpy(&v, from, sizeof v);
    return v;
}
INLINE void vec_store(void *to, vi32 v) { memcpy(to, &v, sizeof v); }
INLINE vf32 f32_load(const float *from) { return (vf32)vec_load(from); }
INLINE void f32_store(float *to, vf32 v) { vec_store(to, (vi32)v); }

INLINE vu8 u8_splat(uint8_t x) { return x + (vu8){0}; }
INLINE vi16 i16_splat(int16_t x) { return x + (vi16){0}; }
INLINE vi32 i32_splat(int32_t x) { return x + (vi32){0}; }
INLINE vf32 f32_splat(float x) { return x - (vf32){0}; } /* adding 0 would lose the sign of -0.0 */

/* The four bytes at `from`, in every lane. */
INLINE vi32 vec_splat_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return i32_splat(word);
}

/* `mask` is the result of a comparison. */
INLINE vi32 vec_select(vi32 mask, vi32 chosen, vi32 other) { return (mask & chosen) | (~mask & other); }
INLINE vf32 f32_select(vi32 mask, vf32 chosen, vf32 other) { return (vf32)vec_select(mask, (vi32)chosen, (vi32)other); }

INLINE vi32 i32_add_wrapping(vi32 a, vi32 b) { return (vi32)((vu32)a + (vu32)b); }
INLINE vf32 f32_from_i32(vi32 v) { return __builtin_convertvector(v, vf32); }
INLINE vi32 i32_truncate(vf32 v) { return __builtin_convertvector(v, vi32); } /* the result must fit */

/* For instruction sets without masks: kept out of line, as only the ends of rows come here. */
static __attribute__((noinline, cold, unused)) vi32 vec_load_slowly(const void *from, size_t bytes) {
    vi32 v = {0};
    memcpy(&v, from, bytes);
    return v;
}
static __attribute__((noinline, cold, unused)) void vec_store_slowly(void *to, vi32 v, size_t first, size_t bytes) {
    memcpy(to, (const char *)&v + first, bytes);
}

#include VEC_WORDS

INLINE void vec_store_part(void *to, vi32 v, size_t bytes) { vec_store_piece(to, v, 0, 1, bytes); }
INLINE vf32 f32_load_part(const float *from, size_t count) { return (vf32)vec_load_part(from, count * sizeof *from); }
INLINE void f32_store_part(float *to, vf32 v, size_t count) { vec_store_part(to, (vi32)v, count * sizeof *to); }

/* How many of the `count - done` elements that are left fit a vector of `lanes`. */
INLINE size_t vec_left(size_t done, size_t count, size_t lanes) { return count - done < lanes ? count - done : lanes; }

/* As exint_clamp. */
INLINE vf32 f32_clamp(vf32 x, vf32 low, vf32 high) { return f32_min(high, f32_max(low, x)); }

/* Each lane of four vectors, plus `zero`, saturated to a byte; in order. */
INLINE vu8 u8_from_four(const vi32 v[4], vi16 zero) {
    vi16 low = i16_add_saturating(i16_narrow(v[0], v[1]), zero),
         high = i16_add_saturating(i16_narrow(v[2], v[3]), zero);
    return u8_order_narrowed(u8_narrow(low, high));
}

/* exint_to_code less its zero point; the bounds are less it too. */
INLINE vi32 i32_clamp_and_round(vf32 scaled, vf32 low, vf32 high, exint_round_mode mode) {
    scaled = f32_min(f32_max(scaled, low), high);
    return mode == EXINT_TO_EVEN ? i32_round(scaled) : i32_truncate(scaled);
}

/* Stores the low `size` bytes (1 or 2) of the first `count` lanes. */
INLINE void i32_store_low(void *to, vi32 v, size_t size, size_t count) {
    if (size == 1) {
        v &= 0xFF;
        vi16 words = i16_narrow(v, v);
        vec_store_piece(to, (vi32)u8_order_narrowed(u8_narrow(words, words)), 0, 4, count);
    } else {
        typedef int16_t half __attribute__((vector_size(VEC_BYTES / 2)));
        union {
            half parts[2];
            vi32 whole;
        } words = {{__builtin_convertvector(v, half)}};
        vec_store_piece(to, words.whole, 0, 2, 2 * count);
    }
}

#endif
