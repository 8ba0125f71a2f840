/* The body of dot/sparse.c with a dot product of bytes. Four lines are zipped into quads, which takes two instructions
 * for each product. So two pixels share a list and the zipping, which then hides behind their products. Neighbours in
 * an image have most of their zeros in common. */
#ifndef EXINT_KERNELS_SPARSE_BY_QUADS_H
#define EXINT_KERNELS_SPARSE_BY_QUADS_H

#include "kernels/sparse_simd.h"

enum { COLUMNS = VEC_BYTES == 64 ? 64 : 32, TEAM = 2, RUN_CODES = 4, LEAST_CODES = 4, MOST_SUM = 4 * UINT8_MAX };

/* dotprod cannot mix signs, so its slabs hold each weight plus 128. */
#if defined(VEC_HAS_SIGNED_DOT4)
enum { WEIGHT_BIAS = 128 };
INLINE vi32 dot4(vi32 sum, vi32 a, vi32 b) { return (vi32)vdotq_u32((uint32x4_t)sum, (uint8x16_t)a, (uint8x16_t)b); }
#else
enum { WEIGHT_BIAS = 0 };
#endif

typedef struct {
    uint16_t lines[RUN_CODES]; /* in bytes from the start of the slab */
    uint8_t codes[TEAM][RUN_CODES];
} run;

/* A team's codes are first closed up into entries, of which four are as large as a run. */
typedef struct {
    uint8_t codes[TEAM];
    uint16_t line;
} entry;

/* Each of these returns the end of the entries, past which it may write a vector's worth. */
#if VEC_BYTES == 64
INLINE entry *close_up(const uint8_t *const *codes, size_t depth, uint8_t zero, entry *next) {
    /* Those of the channels that the first of two zips takes. */
    const vi16 lines = (vi16){0,  1,  2,  3,  4,  5,  6,  7,  16, 17, 18, 19, 20, 21, 22, 23,
                              32, 33, 34, 35, 36, 37, 38, 39, 48, 49, 50, 51, 52, 53, 54, 55} *
                       COLUMNS;
    enum { PIECES = EXINT_SLAB_DEPTH / VEC_BYTES };
    vu8 both[PIECES][TEAM] = {0}; /* loaded first, or each load would wait to learn where the stores before it go */
    EXINT_UNROLLED (i, PIECES)
        if (i * VEC_BYTES < depth)
            EXINT_UNROLLED (p, TEAM) {
                const uint64_t wanted = first_bits(vec_left(i * VEC_BYTES, depth, VEC_BYTES));
                both[i][p] =
                    (vu8)_mm512_mask_loadu_epi8((native)u8_splat(zero), wanted, codes[p] + i * VEC_BYTES) - zero;
            }
    EXINT_UNROLLED (i, PIECES)
        if (i * VEC_BYTES < depth)
            EXINT_UNROLLED (j, 4) {
                const vi16 pairs = (vi16)u8_zip(both[i][0], both[i][1], j / 2);
                const native sixteen =
                    (native)i16_zip(pairs, lines + (int16_t)((i * VEC_BYTES + j / 2 * 8) * COLUMNS), j % 2);
                const __mmask16 bits = _mm512_test_epi32_mask(sixteen, (native)i32_splat(0xFFFF));
                vec_store(next, (vi32)_mm512_mask_compress_epi32(sixteen, bits, sixteen));
                next += __builtin_popcountll(bits);
            }
    return next;
}
#elif defined(ON_X86)
INLINE entry *close_up(const uint8_t *const *codes, size_t depth, uint8_t zero, entry *next) {
    __m128i lines = _mm_mullo_epi16(_mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7), _mm_set1_epi16(COLUMNS));
    for (size_t k = 0; k < depth; k += 16) {
        const __m128i a = sixteen_codes(codes[0], k, depth, zero), b = sixteen_codes(codes[1], k, depth, zero);
        EXINT_UNROLLED (half, 2) {
            size_t bits = bits_of_nonzero(_mm_or_si128(a, b)) >> 8 * half & 0xFF;
            __m128i pairs = close_up_words(half ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b), bits);
            _mm_storeu_si128((void *)next, _mm_unpacklo_epi16(pairs, close_up_words(lines, bits)));
            _mm_storeu_si128((void *)(next + 4), _mm_unpackhi_epi16(pairs, close_up_words(lines, bits)));
            next += __builtin_popcountll(bits);
            lines = _mm_add_epi16(lines, _mm_set1_epi16(8 * COLUMNS));
        }
    }
    return next;
}
#else
INLINE entry *close_up(const uint8_t *const *codes, size_t depth, uint8_t zero, entry *next) {
    for (size_t k = 0; k < depth; k++) {
        const uint8_t a = (uint8_t)(codes[0][k] - zero), b = (uint8_t)(codes[1][k] - zero);
        *next = (entry){.codes = {a, b}, .line = (uint16_t)(k * COLUMNS)};
        next += (a | b) != 0;
    }
    return next;
}
#endif

INLINE vi32 runs_from_entries(vi32 entries) {
    static const uint8_t order[16] = {2, 3, 6, 7, 10, 11, 14, 15, 0, 4, 8, 12, 1, 5, 9, 13};
#if defined(ON_X86)
    return (vi32)shuffle_bytes((vu8)entries, repeat_block(order));
#else
    return (vi32)vqtbl1q_u8((vu8)entries, vld1q_u8(order));
#endif
}

INLINE run *list_team(const uint8_t *const *codes, size_t depth, uint8_t zero, run *next) {
    _Alignas(WITHIN_A_PAGE) entry found[EXINT_SLAB_DEPTH + LANES];
    const size_t count = (size_t)(close_up(codes, depth, zero, found) - found);
    vec_store(found + count, (vi32){0});
    for (size_t i = 0; i < count; i += LANES) vec_store(next + i / RUN_CODES, runs_from_entries(vec_load(found + i)));
    return next + (count + RUN_CODES - 1) / RUN_CODES;
}

INLINE void add_list(const run *r, const run *end, uintptr_t to_next, const uint8_t *slab, vi32 *sums) {
    enum { LINE_VECTORS = COLUMNS / VEC_BYTES, A_PIXEL = 4 * LINE_VECTORS };
    vi32 surplus[TEAM] = {0};
    EXINT_UNROLLED (j, (size_t)TEAM * A_PIXEL) sums[j] = (vi32){0};
    for (; r != end; r++) {
        prefetch_address((uintptr_t)r + to_next, true);
        vi32 x[TEAM];
        EXINT_UNROLLED (p, TEAM) {
            x[p] = vec_splat_word(r->codes[p]);
            if (WEIGHT_BIAS) surplus[p] = dot4(surplus[p], x[p], (vi32)u8_splat(WEIGHT_BIAS));
        }
        EXINT_UNROLLED (v, LINE_VECTORS) {
            vu8 w[4];
            EXINT_UNROLLED (i, 4) w[i] = load_line(slab, r->lines[i], v);
            EXINT_UNROLLED (j, 4) {
                vi16 quads = i16_zip((vi16)u8_zip(w[0], w[1], j / 2), (vi16)u8_zip(w[2], w[3], j / 2), j % 2);
                KEEP(quads);
                EXINT_UNROLLED (p, TEAM) {
                    vi32 *sum = &sums[p * A_PIXEL + 4 * v + j];
                    *sum = dot4(*sum, x[p], (vi32)quads);
                }
            }
        }
    }
    EXINT_UNROLLED (j, (size_t)TEAM * A_PIXEL) sums[j] -= surplus[j / A_PIXEL];
}

#endif
