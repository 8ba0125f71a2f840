/* What the two bodies of dot/sparse.c share. Each defines:
 *
 *   enum { COLUMNS, TEAM, RUN_CODES, LEAST_CODES, MOST_SUM }, as in sparse.h;
 *   enum { WEIGHT_BIAS }, which slabs add to the weights;
 *   the type `run`;
 *   run *list_team(const uint8_t *const *codes, size_t depth, uint8_t zero, run *next), which returns the list's end;
 *   void add_list(const run *r, const run *end, uintptr_t to_next, const uint8_t *slab, vi32 *sums), whose sums lie
 *     pixel by pixel, and which fetches the memory that lies `to_next` bytes after each run. */
#ifndef EXINT_KERNELS_SPARSE_SIMD_H
#define EXINT_KERNELS_SPARSE_SIMD_H

#include "kernels/simd.h"
#include "kernels/sparse.h"

/* Entries are stored at any alignment, and a store that spans two pages takes as long as dozens of others. */
enum { WITHIN_A_PAGE = 2048 };

#if defined(__AVX2__) && !defined(EXINT_FOR_portable)
#define ON_X86

/* Keeps a value in a register, or the compiler reorders a whole run's products and spills them. */
#define KEEP(vector) __asm__ volatile("" : "+v"(vector))

/* Sixteen bytes from `k` on, less the zero point; zeros from `depth` on. */
INLINE __m128i sixteen_codes(const uint8_t *bytes, size_t k, size_t depth, uint8_t zero) {
    const __m128i zeros = _mm_set1_epi8((char)zero),
                  places = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    if (depth - k >= 16) return _mm_sub_epi8(_mm_loadu_si128((const void *)(bytes + k)), zeros);
    const vi32 rest = vec_load_part(bytes + k, depth - k);
    __m128i codes = _mm_sub_epi8(_mm_loadu_si128((const void *)&rest), zeros);
    return _mm_and_si128(codes, _mm_cmpgt_epi8(_mm_set1_epi8((char)(depth - k)), places));
}

INLINE size_t bits_of_nonzero(__m128i bytes) {
    return (size_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) ^ 0xFFFF;
}

/* Brings those of eight 16-bit words to the front that have their bit set. */
INLINE __m128i close_up_words(__m128i words, size_t bits) {
    extern const unsigned __int128 exint_closing_orders[256];
    return _mm_shuffle_epi8(words, _mm_load_si128((const void *)&exint_closing_orders[bits]));
}
#else
#define KEEP(vector) (void)(vector)
#endif

INLINE void prefetch_address(uintptr_t address, bool is_near) {
    const void *line = (const void *)address; // NOLINT(performance-no-int-to-ptr): may lie past any object
    if (is_near)
        __builtin_prefetch(line);
    else
        __builtin_prefetch(line, 0, 2);
}

INLINE vu8 load_line(const uint8_t *slab, size_t line, size_t vector) {
    vu8 weights = (vu8)vec_load(slab + vector * VEC_BYTES + line);
    KEEP(weights);
    return weights;
}

#endif
