/* The body of dot/sparse.c where no instruction adds products of bytes into 32 bits. Two lines are zipped and
 * multiplied by their two codes, and a run's products are added up in int16. They fit if its codes add up to at most
 * 256, as a weight is within -128 to 127. The sums leave no registers for a second pixel. */
#ifndef EXINT_KERNELS_SPARSE_BY_PAIRS_H
#define EXINT_KERNELS_SPARSE_BY_PAIRS_H

#include "kernels/sparse_simd.h"

#if defined(EXINT_FOR_portable)
enum { COLUMNS = 16 };
#else
enum { COLUMNS = 64 };
#endif
enum { TEAM = 1, RUN_CODES = 8, LEAST_CODES = 1, MOST_SUM = 256, WEIGHT_BIAS = 0 };

typedef struct {
    uint16_t lines[RUN_CODES];    /* in bytes from the start of the slab */
    uint8_t codes[2 * RUN_CODES]; /* each pair twice on x86, so that one load spreads it over a vector; else as int16 */
} run;

/* A pixel's codes are first closed up into entries, which have a code in the low byte and its channel in the high. */
typedef uint16_t entries __attribute__((vector_size(2 * RUN_CODES)));
typedef uint8_t entry_bytes __attribute__((vector_size(2 * RUN_CODES)));

#if defined(ON_X86)
INLINE uint16_t *close_up_sixteen(__m128i codes, entry_bytes channels, uint16_t *next) {
    const size_t all_bits = bits_of_nonzero(codes);
    EXINT_UNROLLED (half, 2) {
        size_t bits = all_bits >> 8 * half & 0xFF;
        __m128i eight =
            half ? _mm_unpackhi_epi8(codes, (__m128i)channels) : _mm_unpacklo_epi8(codes, (__m128i)channels);
        _mm_storeu_si128((void *)next, close_up_words(eight, bits));
        next += __builtin_popcountll(bits);
    }
    return next;
}

/* Returns the number of entries, past which it may write a run's worth. */
INLINE size_t close_up(const uint8_t *codes, size_t depth, uint8_t zero, uint16_t *found) {
    entry_bytes channels = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    uint16_t *next = found;
    size_t k = 0;
#pragma GCC unroll 4
    for (; k + 16 <= depth; k += 16, channels += 16)
        next = close_up_sixteen(sixteen_codes(codes, k, k + 16, zero), channels, next);
    if (k < depth) next = close_up_sixteen(sixteen_codes(codes, k, depth, zero), channels, next);
    return (size_t)(next - found);
}

INLINE unsigned sum_of_codes(entries e) {
    entry_bytes codes =
        __builtin_shufflevector((entry_bytes)e, (entry_bytes)e, 0, 2, 4, 6, 8, 10, 12, 14, 0, 0, 0, 0, 0, 0, 0, 0);
    return (unsigned)_mm_cvtsi128_si32(_mm_sad_epu8((__m128i)codes, _mm_setzero_si128()));
}

INLINE size_t place_of_largest(entries e) {
    return (size_t)_mm_extract_epi16(_mm_minpos_epu16((__m128i)(~e & 0xFF)), 1);
}
#else
INLINE size_t close_up(const uint8_t *codes, size_t depth, uint8_t zero, uint16_t *found) {
    size_t count = 0;
    for (size_t k = 0; k < depth; k++) {
        uint8_t code = (uint8_t)(codes[k] - zero);
        found[count] = (uint16_t)(k << 8 | code);
        count += code != 0;
    }
    return count;
}

INLINE unsigned sum_of_codes(entries e) {
    unsigned sum = 0;
    EXINT_UNROLLED (i, RUN_CODES) sum += e[i] & 0xFF;
    return sum;
}

INLINE size_t place_of_largest(entries e) {
    size_t place = 0;
    for (size_t i = 1; i < RUN_CODES; i++) place = (e[i] & 0xFF) > (e[place] & 0xFF) ? i : place;
    return place;
}
#endif

static const entries places_in_run = {0, 1, 2, 3, 4, 5, 6, 7};

/* Takes what a run has beyond MOST_SUM from its largest codes, and adds that to the list as further entries.
 * No code reaches MOST_SUM, so the run's smallest stays as it is. Each run therefore leaves fewer entries waiting than
 * there were before it, and a list has no more runs than the pixel has codes. */
INLINE entries shed_excess(entries e, unsigned excess, uint16_t *found, size_t *count) {
    while (excess > 0) {
        size_t place = place_of_largest(e);
        unsigned entry = e[place], code = entry & 0xFF, taken = code < excess ? code : excess;
        found[(*count)++] = (uint16_t)(entry - code + taken);
        e -= (entries)(places_in_run == (uint16_t)place) & (uint16_t)taken;
        excess -= taken;
    }
    return e;
}

INLINE void write_run(entries e, run *to) {
    const entries lines = (e >> 8) * COLUMNS;
#if defined(ON_X86)
    const entry_bytes codes =
        __builtin_shufflevector((entry_bytes)e, (entry_bytes)e, 0, 2, 0, 2, 4, 6, 4, 6, 8, 10, 8, 10, 12, 14, 12, 14);
#else
    const entries codes = e & 0xFF;
#endif
    memcpy(to->lines, &lines, sizeof to->lines);
    memcpy(to->codes, &codes, sizeof to->codes);
}

INLINE run *list_team(const uint8_t *const *codes, size_t depth, uint8_t zero, run *next) {
    _Alignas(WITHIN_A_PAGE) uint16_t found[(EXINT_SLAB_DEPTH + 2) * RUN_CODES];
    size_t count = close_up(*codes, depth, zero, found);
    memset(found + count, 0, sizeof(entries));
    for (size_t first = 0; first < count; first += RUN_CODES) {
        entries e;
        memcpy(&e, found + first, sizeof e);
        if (__builtin_expect(sum_of_codes(e) > MOST_SUM, false)) {
            if (count < first + RUN_CODES) count = first + RUN_CODES;
            e = shed_excess(e, sum_of_codes(e) - MOST_SUM, found, &count);
            memset(found + count, 0, sizeof(entries));
        }
        write_run(e, next++);
    }
    return next;
}

/* Each lane's two weights, times the pair of codes at `codes`. */
INLINE vi16 multiply_pair(const uint8_t *codes, vi16 weights) {
#if defined(ON_X86)
    return (vi16)X86(maddubs_epi16)((native)vec_splat_word(codes), (native)weights);
#else
    return ((vi16)((vu16)weights << 8) >> 8) * codes[0] + (weights >> 8) * codes[2];
#endif
}

/* Each lane's first half, plus 256 times its second. */
INLINE vi32 join_halves(vi16 halves) {
#if defined(ON_X86)
    return (vi32)X86(madd_epi16)((native)halves, (native)i32_splat(256 << 16 | 1));
#else
    return ((vi32)((vu32)halves << 16) >> 16) + ((vi32)halves >> 16) * 256;
#endif
}

/* Widening each run's sums would take four instructions, and this takes three. `lows` adds them up modulo 2^16, and
 * `highs` their high bytes. What the latter misses is the sum of the low bytes, which is below 2^16 as a list has at
 * most 256 runs, and so follows from the former. `highs` starts at 128, which moves that remainder into int16; and it
 * cannot wrap, as no list's sum is beyond 256 x 255 x 128. */
INLINE void add_list(const run *r, const run *end, uintptr_t to_next, const uint8_t *slab, vi32 *sums) {
    enum { LINE_VECTORS = COLUMNS / VEC_BYTES, PARTS = 2 * LINE_VECTORS };
    vu16 lows[PARTS];
    vi16 highs[PARTS];
    EXINT_UNROLLED (j, PARTS) lows[j] = (vu16){0}, highs[j] = i16_splat(128);
    for (; r != end; r++) {
        prefetch_address((uintptr_t)r + to_next, true);
        vi16 parts[PARTS];
        EXINT_UNROLLED (pair, RUN_CODES / 2)
            EXINT_UNROLLED (v, LINE_VECTORS) {
                vu8 first = load_line(slab, r->lines[2 * pair], v), second = load_line(slab, r->lines[2 * pair + 1], v);
                vi16 zipped[] = {(vi16)u8_zip(first, second, 0), (vi16)u8_zip(first, second, 1)};
                KEEP(zipped[0]);
                KEEP(zipped[1]);
                EXINT_UNROLLED (half, 2) {
                    vi16 product = multiply_pair(r->codes + 4 * pair, zipped[half]);
                    parts[2 * v + half] = pair ? parts[2 * v + half] + product : product;
                    KEEP(parts[2 * v + half]);
                }
            }
        EXINT_UNROLLED (j, PARTS) lows[j] += (vu16)parts[j], highs[j] += parts[j] >> 8;
    }
    EXINT_UNROLLED (j, (size_t)2 * PARTS) {
        vi16 remainder = (vi16)(lows[j / 2] - ((vu16)highs[j / 2] << 8));
        sums[j] = join_halves(i16_zip(remainder, highs[j / 2], j % 2));
    }
}

#endif
