/* The tile of the kernels that multiply by lane: one load brings several lanes of a row, and each lane multiplies
 * one line of the panel. A kernel defines
 *   enum { ROW_KR_BYTES = bytes of a row in a lane, COLUMN_KR_BYTES = bytes of a column in a line };
 * includes this, and defines multiply_line. Their speeds are those of a core with two vector pipes. */
#ifndef EXINT_KERNELS_ARM_GEMM_LANES_H
#define EXINT_KERNELS_ARM_GEMM_LANES_H

/* 20 sums, 5 rows and 4 vectors of weights. With 6 rows, no weights could be loaded ahead of their use. */
#define TILE_ROWS 5
#include "kernels/gemm_tile.h"

/* The body of a function of sum, w, x and a constant lane. In assembly, and in the order written, because GCC takes
 * the intrinsics' lanes through general registers, and moves loads so far ahead that sums are spilled. */
#define BY_LANE(instruction, registers, lanes)                                                                         \
    IN_LANE(0, instruction, registers, lanes);                                                                         \
    IN_LANE(1, instruction, registers, lanes);                                                                         \
    IN_LANE(2, instruction, registers, lanes);                                                                         \
    IN_LANE(3, instruction, registers, lanes);                                                                         \
    IN_LANE(4, instruction, registers, lanes);                                                                         \
    IN_LANE(5, instruction, registers, lanes);                                                                         \
    IN_LANE(6, instruction, registers, lanes);                                                                         \
    IN_LANE(7, instruction, registers, lanes);                                                                         \
    return sum
#define IN_LANE(n, instruction, registers, lanes)                                                                      \
    if (lane == (n)) __asm__ volatile(instruction "[%3]" : "+w"(sum) : "w"(w), registers(x), "i"((n) % (lanes)))

/* The low or high four of w, times a lane of 16 bits, which only the first 16 registers offer. */
INLINE vi32 multiply_low(vi32 sum, vi16 w, vi32 x, size_t lane) { BY_LANE("smlal %0.4s, %1.4h, %2.h", "x", 8); }
INLINE vi32 multiply_high(vi32 sum, vi16 w, vi32 x, size_t lane) { BY_LANE("smlal2 %0.4s, %1.8h, %2.h", "x", 8); }

/* Adds that lane of each row's x, times the weights at b, to the tile. */
INLINE void multiply_line(size_t mr, size_t nv, const vi32 *x, size_t lane, const uint8_t *b, vi32 *sums);

/* The same for one element of 16 bits, with weights in vectors of eight columns. */
INLINE void multiply_words(size_t mr, size_t nv, const vi32 *x, size_t lane, const vi16 *weights, vi32 *sums) {
    EXINT_UNROLLED (j, nv)
        EXINT_UNROLLED (r, mr) {
            vi32 *sum = &sums[r * nv + j];
            *sum = j % 2 ? multiply_high(*sum, weights[j / 2], x[r], lane)
                         : multiply_low(*sum, weights[j / 2], x[r], lane);
        }
}

/* The same for an instruction that takes a lane of 32 bits and a vector of four columns. */
typedef vi32 by_lane_fn(vi32 sum, vi32 w, vi32 x, size_t lane);

INLINE void multiply_lanes(by_lane_fn *multiply, size_t mr, size_t nv, const vi32 *x, size_t lane, const uint8_t *b,
                           vi32 *sums) {
    vi32 weights[NV];
    EXINT_UNROLLED (j, nv) weights[j] = vec_load(b + j * VEC_BYTES);
    EXINT_UNROLLED (r, mr)
        EXINT_UNROLLED (j, nv) sums[r * nv + j] = multiply(sums[r * nv + j], weights[j], x[r], lane);
}

/* Multiplies `bytes` of each row, from k on. Returns the weights that follow. */
INLINE const uint8_t *accumulate_stretch(size_t mr, size_t nv, const uint8_t *const *a, size_t k, size_t bytes,
                                         const uint8_t *b, prefetcher *ahead, vi32 *sums) {
    const size_t lanes = VEC_BYTES / ROW_KR_BYTES, line = nv * LANES * COLUMN_KR_BYTES, end = k + bytes;
    vi32 x[MR];
    for (size_t whole = end - bytes % VEC_BYTES; k != whole; k += VEC_BYTES, b += lanes * line) {
        EXINT_UNROLLED (r, mr) x[r] = vec_load(a[r] + k);
        prefetch_for_words(ahead, lanes * COLUMN_KR_BYTES / 4);
        EXINT_UNROLLED (lane, lanes) multiply_line(mr, nv, x, lane, b + lane * line, sums);
    }
    for (; k != end; k += ROW_KR_BYTES, b += line) {
        EXINT_UNROLLED (r, mr) x[r] = load_piece(a[r] + k, ROW_KR_BYTES, ROW_KR_BYTES);
        multiply_line(mr, nv, x, 0, b, sums);
    }
    return b;
}

INLINE void accumulate_in_place(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead,
                                vi32 *sums) {
    const uint8_t *a[MR], *b = g->panel;
    EXINT_UNROLLED (r, mr) a[r] = g->rows.starts[row + r];
    for (size_t s = 0; s < g->rows.segments; s++)
        b = accumulate_stretch(mr, nv, a, g->rows.offsets[s], g->rows.depth, b, ahead, sums);
}

/* For prepared rows that lie one after another. */
INLINE void accumulate_prepared(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead,
                                vi32 *sums) {
    size_t bytes = g->rows.segments * g->rows.depth * (ROW_KR_BYTES / COLUMN_KR_BYTES);
    const uint8_t *a[MR];
    EXINT_UNROLLED (r, mr) a[r] = (const uint8_t *)g->prepared + (row + r) * bytes;
    accumulate_stretch(mr, nv, a, 0, bytes, g->panel, ahead, sums);
}

#endif
