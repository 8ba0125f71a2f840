/* usmmla multiplies 8 bytes of each of two rows by 8 of each of two columns, into a square of four sums.
 * Rows are prepared as it takes them: [row / 2][k / 8][2][8]. */
#define TILE_ROWS 6 /* 24 sums, 3 pairs of rows and 4 pairs of columns */
#define KR_BYTES 8
#include "kernels/gemm_gather.h"
#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = true };

static size_t prepared_bytes(size_t rows, size_t depth) { return (rows + 1) * depth + 2 * VEC_BYTES; }

INLINE void put_paired(void *prepared, size_t depth, size_t row, size_t k, vu8 codes) {
    uint8_t *to = (uint8_t *)prepared + row / 2 * 2 * depth + 2 * k + row % 2 * KR_BYTES;
    EXINT_UNROLLED (half, 2) vec_store_piece(to + half * VEC_BYTES, (vi32)codes, half, 2, KR_BYTES);
}

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    (void)zero, (void)split;
    gather_rows(rows, put_paired, prepared);
}

/* Zipping pairs of lanes turns four columns of two rows into two squares, and back.
 * An odd last row is paired with whatever is in the scratch, whose sums are dropped. */
INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    assert(row % 2 == 0);
    const size_t pairs = (mr + 1) / 2, depth = depth_of(&g->rows);
    const uint8_t *a = (const uint8_t *)g->prepared + row * depth, *b = g->panel;
    vi32 squares[MR / 2][2 * NV];
    EXINT_UNROLLED (p, pairs)
        EXINT_UNROLLED (j, 2 * nv)
            squares[p][j] = i64_zip(sums[2 * p * nv + j / 2], sums[(2 * p + (2 * p + 1 < mr)) * nv + j / 2], j % 2);
    for (const uint8_t *end = a + 2 * depth; a != end; a += VEC_BYTES, b += 2 * nv * VEC_BYTES) {
        vu8 x[MR / 2];
        EXINT_UNROLLED (p, pairs) x[p] = (vu8)vec_load(a + 2 * p * depth);
        prefetch_for_words(ahead, KR_BYTES / 4);
        EXINT_UNROLLED (j, 2 * nv) {
            vi8 w = (vi8)vec_load(b + j * VEC_BYTES);
            EXINT_UNROLLED (p, pairs) squares[p][j] = vusmmlaq_s32(squares[p][j], x[p], w);
        }
    }
    EXINT_UNROLLED (r, mr)
        EXINT_UNROLLED (j, nv) sums[r * nv + j] = i64_zip(squares[r / 2][2 * j], squares[r / 2][2 * j + 1], r % 2);
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS, .speed = 16 * LANES, .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes};
