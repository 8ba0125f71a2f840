/* The register tile that the matrix product templates share, and the plain way to fill it. */
#ifndef EXINT_KERNELS_GEMM_TILE_H
#define EXINT_KERNELS_GEMM_TILE_H

#include "kernels/fused_epilogue_simd.h"
#include "kernels/gemm.h"

/* A kernel of another shape defines these first. */
#ifndef TILE_ROWS
#define TILE_ROWS 6
#endif
#ifndef KR_BYTES
#define KR_BYTES 4
#endif

/* MR x NV sums, NV vectors of weights, a broadcast and a spare fill the registers. */
enum { MR = TILE_ROWS, NV = VEC_REGISTERS == 32 ? 4 : 2, NR = NV * LANES };

/* Spreads the fetching of the next weights over the whole of a call, so that it hides behind the arithmetic. */
typedef struct {
    uintptr_t next;
    size_t stride;
} prefetcher;

enum { FETCHES_A_WORD = NV / 2 };

INLINE prefetcher prefetcher_over(const exint_gemm_args *g, size_t fetches) {
    size_t stride = (g->ahead_bytes + fetches) / (fetches + 1);
    return (prefetcher){.next = (uintptr_t)(g->ahead_bytes ? g->ahead : g->panel), .stride = stride < 64 ? stride : 64};
}

INLINE prefetcher prefetcher_for(const exint_gemm_args *g) {
    return prefetcher_over(g, (g->rows.count + MR - 1) / MR * g->rows.segments * (g->rows.depth / 4) * FETCHES_A_WORD);
}

INLINE void prefetch_for_word(prefetcher *p) {
    EXINT_UNROLLED (i, FETCHES_A_WORD) {
        __builtin_prefetch((const void *)p->next, 0, 2); // NOLINT(performance-no-int-to-ptr): may lie past any object
        p->next += p->stride;
    }
}

/* One fetch for several words of depth, where vectors are so narrow that a word has little to fetch. */
INLINE void prefetch_for_words(prefetcher *p, size_t words) {
    __builtin_prefetch((const void *)p->next, 0, 2); // NOLINT(performance-no-int-to-ptr): as above
    p->next += words * FETCHES_A_WORD * p->stride;
}

INLINE void resume_sums(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, vi32 *sums) {
    if (g->partial_sums)
        EXINT_UNROLLED (i, mr * nv) sums[i] = vec_load(g->partial_sums + (row + i / nv) * NR + i % nv * LANES);
}

typedef vi32 multiply_add_fn(vi32 sum, vi32 a, vi32 b);

/* Whether whole tiles should multiply only the first half of their last vector, as with 24 or 40 columns. Some
 * processors take AVX-512's vectors in two halves, and so do one in half the time. */
INLINE bool ends_with_half(size_t mr, size_t nv, const exint_gemm_args *g) {
    return VEC_BYTES == 64 && mr == MR && nv < NV && g->columns <= nv * LANES - LANES / 2;
}

/* Adds the products of `mr` rows from `row` on to the tile, a word of four bytes at a time. */
INLINE void accumulate_words(multiply_add_fn *multiply_add, multiply_add_fn *for_last_vector, size_t mr, size_t nv,
                             const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    const uint8_t *a[MR], *b = g->panel;
    EXINT_UNROLLED (r, mr) a[r] = g->rows.starts[row + r];
    for (size_t s = 0; s < g->rows.segments; s++)
        for (size_t k = g->rows.offsets[s], end = k + g->rows.depth; k != end; k += 4, b += nv * VEC_BYTES) {
            vi32 weights[NV];
            EXINT_UNROLLED (j, nv) weights[j] = vec_load(b + j * VEC_BYTES);
            prefetch_for_word(ahead);
            EXINT_UNROLLED (r, mr) {
                vi32 x = vec_splat_word(a[r] + k);
                EXINT_UNROLLED (j, nv)
                    sums[r * nv + j] = j + 1 < nv ? multiply_add(sums[r * nv + j], x, weights[j])
                                                  : for_last_vector(sums[r * nv + j], x, weights[j]);
            }
        }
}

#endif
