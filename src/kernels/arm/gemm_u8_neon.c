/* smlal by lane. Rows are widened once; weights stay bytes in memory, one a column in each line, and are widened in
 * registers.
 */
enum { ROW_KR_BYTES = 2, COLUMN_KR_BYTES = 1, FUSES_EPILOGUE = 1 };
#define KR_BYTES COLUMN_KR_BYTES
#include "kernels/arm/gemm_lanes.h"
#include "kernels/gemm_gather.h"

static size_t prepared_bytes(size_t rows, size_t depth) { return 2 * (rows * depth + VEC_BYTES); }

INLINE void put_widened(void *prepared, size_t depth, size_t row, size_t k, vu8 codes) {
    int16_t *to = (int16_t *)prepared + row * depth + k;
    EXINT_UNROLLED (half, 2) vec_store(to + half * 2 * LANES, (vi32)u8_zip(codes, (vu8){0}, half));
}

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    (void)zero, (void)split;
    gather_rows(rows, put_widened, prepared);
}

INLINE void multiply_line(size_t mr, size_t nv, const vi32 *x, size_t lane, const uint8_t *b, vi32 *sums) {
    vi16 weights[NV / 2];
    EXINT_UNROLLED (j, (nv + 1) / 2)
        weights[j] = vmovl_s8(vcreate_s8(load_bytes(b + 2 * j * LANES, 2 * j + 1 < nv ? 2 * LANES : LANES)));
    multiply_words(mr, nv, x, lane, weights, sums);
}

#define accumulate accumulate_prepared
#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS, .speed = 1.8 * LANES, .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes};
