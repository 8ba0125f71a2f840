/* fmla by lane. */
enum { ROW_KR_BYTES = 4, COLUMN_KR_BYTES = 4, FUSES_EPILOGUE = 0 };
#include "kernels/arm/gemm_lanes.h"

INLINE vi32 fmla(vi32 sum, vi32 w, vi32 x, size_t lane) { BY_LANE("fmla %0.4s, %1.4s, %2.s", "w", 4); }

INLINE void multiply_line(size_t mr, size_t nv, const vi32 *x, size_t lane, const uint8_t *b, vi32 *sums) {
    multiply_lanes(fmla, mr, nv, x, lane, b, sums);
}

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    resume_sums(mr, nv, g, row, sums);
    accumulate_in_place(mr, nv, g, row, ahead, sums);
}

#define ON_FLOATS true
#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_f32) = {GEMM_KERNEL_FIELDS, .speed = 2 * LANES};
