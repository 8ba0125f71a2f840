/* Vectors of doubles, for floats that are computed more widely. */
#ifndef EXINT_KERNELS_WIDE_SIMD_H
#define EXINT_KERNELS_WIDE_SIMD_H

#include "kernels/simd.h"

#define WIDE_LANES (LANES / 2)

typedef double vf64 __attribute__((vector_size(VEC_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VEC_BYTES)));
typedef float vf32_half __attribute__((vector_size(VEC_BYTES / 2)));
typedef int32_t vi32_half __attribute__((vector_size(VEC_BYTES / 2)));

/* GCC makes one instruction of a widening that is written lane by lane, and several of __builtin_convertvector. */
#if VEC_BYTES == 64
#define EACH_WIDE_LANE(v) {(v)[0], (v)[1], (v)[2], (v)[3], (v)[4], (v)[5], (v)[6], (v)[7]}
#elif VEC_BYTES == 32
#define EACH_WIDE_LANE(v) {(v)[0], (v)[1], (v)[2], (v)[3]}
#else
#define EACH_WIDE_LANE(v) {(v)[0], (v)[1]}
#endif

INLINE vf64 f64_splat(double x) { return x - (vf64){0}; }
INLINE vf32_half f64_narrow(vf64 v) { return __builtin_convertvector(v, vf32_half); }

/* The first n, and zeros. */
INLINE vf64 f64_load_floats(const float *from, size_t n) {
    vf32_half half;
    if (n == WIDE_LANES) {
        memcpy(&half, from, sizeof half);
    } else {
        vf32 part = f32_load_part(from, n);
        memcpy(&half, &part, sizeof half);
    }
    return (vf64)EACH_WIDE_LANE(half);
}

INLINE vf64 f64_load_integers(const int32_t *from) {
    vi32_half half;
    memcpy(&half, from, sizeof half);
    return (vf64)EACH_WIDE_LANE(half);
}

INLINE void f64_store_floats(float *to, vf64 v, size_t n) {
    vf32_half half = f64_narrow(v);
    if (n == WIDE_LANES)
        memcpy(to, &half, sizeof half);
    else
        for (size_t i = 0; i < n; i++) to[i] = half[i];
}

#endif
