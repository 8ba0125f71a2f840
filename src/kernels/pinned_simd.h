/* A hint for loops in which GCC would load a vector again for each use, or keep a sum in two registers. */
#ifndef EXINT_KERNELS_PINNED_SIMD_H
#define EXINT_KERNELS_PINNED_SIMD_H

#include "kernels/simd.h"

/* The same vector, which is in a register at this point, and of which the compiler knows nothing more. */
INLINE vi32 vec_pin(vi32 v) {
#if VEC_BYTES > 16
    __asm__ volatile("" : "+v"(v));
#endif
    return v;
}

#endif
