/* sdot by lane. It takes signed bytes on both sides, so 128 is taken off the rows, once for all panels. */
enum { ROW_KR_BYTES = 4, COLUMN_KR_BYTES = 4, FUSES_EPILOGUE = 1 };
#include "kernels/arm/gemm_lanes.h"
#include "kernels/gemm_gather.h"

static size_t prepared_bytes(size_t rows, size_t depth) { return rows * depth + VEC_BYTES; }

INLINE void put_signed(void *prepared, size_t depth, size_t row, size_t k, vu8 codes) {
    vec_store((int8_t *)prepared + row * depth + k, (vi32)(codes ^ 0x80));
}

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    (void)zero, (void)split;
    gather_rows(rows, put_signed, prepared);
}

INLINE vi32 sdot(vi32 sum, vi32 w, vi32 x, size_t lane) { BY_LANE("sdot %0.4s, %1.16b, %2.4b", "w", 4); }

INLINE void multiply_line(size_t mr, size_t nv, const vi32 *x, size_t lane, const uint8_t *b, vi32 *sums) {
    multiply_lanes(sdot, mr, nv, x, lane, b, sums);
}

#define accumulate accumulate_prepared
#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS, .speed = 8 * LANES, .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes, .centring = EXINT_LESS_128};
