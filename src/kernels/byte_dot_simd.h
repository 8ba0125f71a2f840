/* One word for both ways to multiply four bytes in a lane. Where VEC_MULTIPLIES_BYTES is defined, centred_dot4 is dot4
 * on codes that have had DOT4_CENTRE taken off. */
#ifndef EXINT_KERNELS_BYTE_DOT_SIMD_H
#define EXINT_KERNELS_BYTE_DOT_SIMD_H

#include "kernels/simd.h"

#if defined(VEC_HAS_SIGNED_DOT4)
#define VEC_MULTIPLIES_BYTES
enum { DOT4_CENTRE = 128 };
INLINE vi32 centred_dot4(vi32 sum, vi32 codes, vi32 weights) { return signed_dot4(sum, codes, weights); }
#elif defined(VEC_HAS_DOT4)
#define VEC_MULTIPLIES_BYTES
enum { DOT4_CENTRE = 0 };
INLINE vi32 centred_dot4(vi32 sum, vi32 codes, vi32 weights) { return dot4(sum, codes, weights); }
#endif

#endif
