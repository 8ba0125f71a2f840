/* The exact product of bytes where only int16 can be multiplied. Rows are widened once; weights stay bytes in memory
 * and are widened in registers, where shifts part the even ones from the odd. So a widened row holds each four codes,
 * less the zero point, in the order 0, 2, 1, 3. */
#ifndef EXINT_KERNELS_GEMM_WIDENED_H
#define EXINT_KERNELS_GEMM_WIDENED_H

#include "kernels/gemm_tile.h"

static inline size_t widened_bytes(size_t rows, size_t depth) { return 2 * (rows * depth + VEC_BYTES); }

INLINE void store_widened(int16_t *to, vi32 codes, int16_t zero) {
    vu16 pairs = (vu16)vec_order_for_zip(codes, 1);
    vi32 even = (vi32)((vi16)(pairs & 0xFF) - zero), odd = (vi32)((vi16)(pairs >> 8) - zero);
    EXINT_UNROLLED (half, 2) vec_store(to + half * 2 * LANES, i32_zip(even, odd, half));
}

static __attribute__((unused)) void widen_rows(const exint_gemm_rows *rows, uint8_t zero, int16_t *to) {
    const exint_gemm_rows a = *rows;
    for (size_t r = 0; r < a.count; r++)
        for (size_t s = 0; s < a.segments; s++, to += a.depth)
            for (size_t k = 0; k < a.depth; k += VEC_BYTES)
                store_widened(to + k, vec_load_part(a.starts[r] + a.offsets[s] + k, vec_left(k, a.depth, VEC_BYTES)),
                              zero);
}

INLINE vi32 widen_weights(vi32 bytes, size_t odd) {
    return (vi32)((odd ? (vi16)bytes : (vi16)((vu16)bytes << 8)) >> 8);
}

INLINE void accumulate_widened(size_t mr, size_t nv, const exint_gemm_args *g, const int16_t *widened, size_t row,
                               prefetcher *ahead, vi32 *sums) {
    size_t depth = g->rows.segments * g->rows.depth;
    const int16_t *a = widened + row * depth;
    const uint8_t *b = g->panel;
    for (size_t k = 0; k < depth; k += 4, b += nv * VEC_BYTES) {
        prefetch_for_word(ahead);
        EXINT_UNROLLED (odd, 2) {
            vi32 weights[NV];
            EXINT_UNROLLED (j, nv) weights[j] = widen_weights(vec_load(b + j * VEC_BYTES), odd);
            EXINT_UNROLLED (r, mr) {
                vi32 x = vec_splat_word(a + r * depth + k + 2 * odd);
                EXINT_UNROLLED (j, nv) sums[r * nv + j] = dot2(sums[r * nv + j], x, weights[j]);
            }
            __asm__("" : "+r"(b)); /* load the weights again: there is no register to keep them in */
        }
    }
}

#endif
