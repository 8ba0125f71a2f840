/* smlal by lane. A line of the panel holds a pair of weights for each column, which are parted in registers. */
enum { ROW_KR_BYTES = 4, COLUMN_KR_BYTES = 4, FUSES_EPILOGUE = 0 };
#include "kernels/arm/gemm_lanes.h"

INLINE void multiply_line(size_t mr, size_t nv, const vi32 *x, size_t lane, const uint8_t *b, vi32 *sums) {
    vi16 weights[2][NV / 2];
    EXINT_UNROLLED (j, (nv + 1) / 2) {
        vi16 low = (vi16)vec_load(b + 2 * j * VEC_BYTES);
        vi16 high = 2 * j + 1 < nv ? (vi16)vec_load(b + (2 * j + 1) * VEC_BYTES) : low;
        weights[0][j] = vuzp1q_s16(low, high), weights[1][j] = vuzp2q_s16(low, high);
    }
    EXINT_UNROLLED (i, 2) multiply_words(mr, nv, x, 2 * lane + i, weights[i], sums);
}

#define accumulate accumulate_in_place
#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_i16) = {GEMM_KERNEL_FIELDS, .speed = 2 * LANES};
