#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = false };
enum { TOGETHER = 4 }; /* lines that share the loop's overhead, where one fetch is enough for them all */

/* AVX2 has no register to spare, and GCC would let some results overwrite a factor, and then move or spill them. */
INLINE vf32 add_product(vf32 sum, vf32 x, vf32 weights) {
#if defined(__FMA__) && VEC_BYTES == 32
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(x), "x"(weights));
    return sum;
#else
    return f32_fma(x, weights, sum);
#endif
}

/* The second half of the result is undefined. */
INLINE vf32 add_half_product(vf32 sum, vf32 x, vf32 weights) {
#if VEC_BYTES == 64
    __asm__("vfmadd231ps %t2, %t1, %t0" : "+v"(sum) : "v"(x), "v"(weights));
    return sum;
#else
    return add_product(sum, x, weights);
#endif
}

/* Adds one float of each row, times a line of the panel, to the tile. */
INLINE void multiply_line(size_t mr, size_t nv, bool ends_in_half, const uint8_t *const *a, size_t k, const float *b,
                          vf32 *sums) {
    vf32 weights[NV];
    EXINT_UNROLLED (j, nv) weights[j] = f32_load(b + j * LANES);
    EXINT_UNROLLED (r, mr) {
        vf32 x = (vf32)vec_splat_word(a[r] + k);
        EXINT_UNROLLED (j, nv)
            sums[r * nv + j] = ends_in_half && j + 1 == nv ? add_half_product(sums[r * nv + j], x, weights[j])
                                                           : add_product(sums[r * nv + j], x, weights[j]);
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
    for (size_t s = 0; s < g->rows.segments; s++) {
        size_t k = g->rows.offsets[s];
        const size_t end = k + g->rows.depth;
        for (; k != end && ends_with_half(mr, nv, g); k += sizeof *b, b += nv * LANES) {
            prefetch_for_word(ahead);
            multiply_line(mr, nv, true, a, k, b, sums);
        }
        if (mr == MR && ahead->stride * TOGETHER * FETCHES_A_WORD <= EXINT_WIDEST)
            for (; end - k >= TOGETHER * sizeof *b; k += TOGETHER * sizeof *b, b += TOGETHER * nv * LANES) {
                prefetch_for_words(ahead, TOGETHER);
                EXINT_UNROLLED (i, TOGETHER)
                    multiply_line(mr, nv, false, a, k + i * sizeof *b, b + i * nv * LANES, sums);
            }
        for (; k != end; k += sizeof *b, b += nv * LANES) {
            prefetch_for_word(ahead);
            multiply_line(mr, nv, false, a, k, b, sums);
        }
    }
    EXINT_UNROLLED (i, mr * nv) words[i] = (vi32)sums[i];
}

#define ON_FLOATS true
#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_f32) = {GEMM_KERNEL_FIELDS, .speed = 2 * LANES};
