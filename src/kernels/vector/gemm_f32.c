#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = false };

/* Adds one float of each row, times a line of the panel, to the tile. */
INLINE void multiply_line(size_t mr, size_t nv, const uint8_t *const *a, size_t k, const float *b, vf32 *sums) {
    vf32 weights[NV];
    EXINT_UNROLLED (j, nv) weights[j] = f32_load(b + j * LANES);
    EXINT_UNROLLED (r, mr) {
        vf32 x = (vf32)vec_splat_word(a[r] + k);
        EXINT_UNROLLED (j, nv) sums[r * nv + j] = f32_fma(x, weights[j], sums[r * nv + j]);
    }
}

/* The sums are floats throughout the loop: given casts on both sides of it, GCC keeps each in two registers. */
INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *words) {
    resume_sums(mr, nv, g, row, words);
    vf32 sums[MR * NV];
    EXINT_UNROLLED (i, mr * nv) sums[i] = (vf32)words[i];
    const uint8_t *a[MR];
    const float *b = g->panel;
    EXINT_UNROLLED (r, mr) a[r] = g->rows.starts[row + r];
    for (size_t s = 0; s < g->rows.segments; s++)
        for (size_t k = g->rows.offsets[s], end = k + g->rows.depth; k != end; k += sizeof *b, b += nv * LANES) {
            prefetch_for_word(ahead);
            multiply_line(mr, nv, a, k, b, sums);
        }
    EXINT_UNROLLED (i, mr * nv) words[i] = (vi32)sums[i];
}

#define ON_FLOATS true
#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_f32) = {GEMM_KERNEL_FIELDS, .speed = 2 * LANES};
