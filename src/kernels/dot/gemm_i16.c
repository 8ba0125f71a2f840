#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = false };

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    accumulate_words(dot2, dot2, mr, nv, g, row, ahead, sums);
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_i16) = {GEMM_KERNEL_FIELDS, .speed = DOT2_SPEED};
