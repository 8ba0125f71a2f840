#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = true };

#if defined(VEC_HAS_DOT4)
INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    accumulate_words(dot4, mr, nv, g, row, ahead, sums);
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS, .speed = 8 * LANES};
#else
#include "kernels/gemm_widened.h"

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    (void)split;
    widen_rows(rows, zero, prepared);
}

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    accumulate_widened(mr, nv, g, g->prepared, row, ahead, sums);
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS, .speed = 0.9 * DOT2_SPEED, .prepare = prepare,
                                                  .prepared_bytes = widened_bytes, .centring = EXINT_LESS_ZERO_POINT};
#endif
