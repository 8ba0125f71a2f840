/* As dot/gemm_i16.c. Without VNNI the core's width is the limit, so whole panels take four words a turn. */
#include "kernels/gemm_tile.h"

enum { FUSES_EPILOGUE = false, WORDS_A_TURN = 4, TURN_BYTES = 4 * WORDS_A_TURN };

/* The spare registers are named: left to choose them, the compiler moves the sums about. */
INLINE void multiply_word(vi32 *sums, const uint8_t *word, const vi32 *weights) {
    __asm__ volatile("vpbroadcastd %2, %%ymm14\n\t"
                     "vpmaddwd %3, %%ymm14, %%ymm15\n\tvpaddd %%ymm15, %0, %0\n\t"
                     "vpmaddwd %4, %%ymm14, %%ymm15\n\tvpaddd %%ymm15, %1, %1"
                     : "+&x"(sums[0]), "+x"(sums[1])
                     : "m"(*(const uint8_t (*)[4])word), "x"(weights[0]), "x"(weights[1])
                     : "xmm14", "xmm15");
}

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    if (nv < NV || mr < MR / 2 || g->rows.segments != 1) {
        accumulate_words(dot2, dot2, mr, nv, g, row, ahead, sums);
        return;
    }
    const uint8_t *a[MR];
    const vi32 *b = g->panel;
    EXINT_UNROLLED (r, mr) a[r] = g->rows.starts[row + r];
    size_t k = g->rows.offsets[0];
    const size_t end = k + g->rows.depth;
    for (const size_t turns_end = end - g->rows.depth % TURN_BYTES; k != turns_end; k += TURN_BYTES) {
        EXINT_UNROLLED (word, WORDS_A_TURN) {
            const vi32 weights[NV] = {b[word * NV], b[word * NV + 1]};
            if (mr < MR - 1 || word % 2 == 0) prefetch_for_words(ahead, mr < MR - 1 ? 1 : 2);
            EXINT_UNROLLED (r, mr) multiply_word(sums + r * NV, a[r] + k + 4 * word, weights);
        }
        b += WORDS_A_TURN * NV;
    }
    for (; k != end; k += 4, b += NV) {
        const vi32 weights[NV] = {b[0], b[1]};
        EXINT_UNROLLED (r, mr) multiply_word(sums + r * NV, a[r] + k, weights);
    }
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_i16) = {GEMM_KERNEL_FIELDS, .speed = DOT2_SPEED};
