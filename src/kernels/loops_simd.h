/* Plain loops that the compiler turns into vector code. It finds the packing between types of any two sizes, and the
 * shuffles for a small stride, if a loop has a fixed count and is known to be independent. */
#ifndef EXINT_KERNELS_LOOPS_SIMD_H
#define EXINT_KERNELS_LOOPS_SIMD_H

#include "kernels/simd.h"

/* As many elements as a vector has bytes, so that the narrowest type fills one. */
enum { BLOCK = VEC_BYTES };

/* A loop over a block, of which no turn reads what another writes. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define EXINT_IN_BLOCK(i) _Pragma("clang loop vectorize(assume_safety)") for (size_t i = 0; (i) < BLOCK; (i)++)
#else
#define EXINT_IN_BLOCK(i) _Pragma("GCC ivdep") for (size_t i = 0; (i) < BLOCK; (i)++)
#endif

#endif
