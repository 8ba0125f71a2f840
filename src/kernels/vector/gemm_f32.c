#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = false };

INLINE vi32 fma_words(vi32 sum, vi32 a, vi32 b) { return (vi32)f32_fma((vf32)a, (vf32)b, (vf32)sum); }

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    resume_sums(mr, nv, g, row, sums);
    accumulate_words(fma_words, mr, nv, g, row, ahead, sums);
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_f32) = {GEMM_KERNEL_FIELDS, .speed = 2 * LANES};
