/* The `list` of sparse.h. A pixel's codes are first closed up into entries, and each eight entries then make a run. */
#ifndef EXINT_KERNELS_SPARSE_LISTS_H
#define EXINT_KERNELS_SPARSE_LISTS_H

#include "kernels/simd.h"
#include "kernels/sparse.h"

#if defined(EXINT_FOR_portable)
enum { COLUMNS = 16 };
#else
enum { COLUMNS = 64 };
#endif

/* Without an instruction that adds products of bytes into 32 bits, a run's products are added up in int16. They fit if
 * its codes add up to at most 256, as a weight is within -128 to 127. */
#if defined(VEC_HAS_DOT4) || defined(VEC_HAS_SIGNED_DOT4)
#define SUMS_IN_INT16 false
enum { MOST_SUM = EXINT_RUN_CODES * UINT8_MAX };
#else
#define SUMS_IN_INT16 true
enum { MOST_SUM = 256 };
#endif

/* Codes are stored so that one load spreads a multiplier over a vector: four codes, a pair twice, or one as int16. */
typedef struct {
    uint16_t lines[EXINT_RUN_CODES]; /* in bytes from the start of the slab */
    uint8_t codes[EXINT_RUN_CODES * (SUMS_IN_INT16 ? 2 : 1)];
} run;

/* An entry has a code in its low byte, and the code's channel in its high one. Runs are filled up with zeros. */
typedef uint16_t entries __attribute__((vector_size(2 * EXINT_RUN_CODES)));
typedef uint8_t entry_bytes __attribute__((vector_size(2 * EXINT_RUN_CODES)));

#if defined(__AVX2__) && !defined(EXINT_FOR_portable)
#define MULTIPLIES_PAIRS SUMS_IN_INT16

/* For each mask of eight entries, the shuffle that brings them to the front. */
extern const unsigned __int128 exint_closing_orders[256];

INLINE char *close_up_sixteen(__m128i codes, __m128i channels, unsigned wanted, char *next) {
    wanted &= ~(unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(codes, _mm_setzero_si128()));
    EXINT_UNROLLED (half, 2) {
        size_t bits = wanted >> 8 * half & 0xFF;
        __m128i eight = half ? _mm_unpackhi_epi8(codes, channels) : _mm_unpacklo_epi8(codes, channels);
        _mm_storeu_si128((void *)next,
                         _mm_shuffle_epi8(eight, _mm_load_si128((const void *)&exint_closing_orders[bits])));
        next += sizeof(uint16_t) * (size_t)__builtin_popcountll(bits);
    }
    return next;
}

/* Returns the number of entries, past which it may write a run's worth. */
INLINE size_t close_up(const uint8_t *codes, size_t depth, uint8_t zero, uint16_t *found) {
    entry_bytes channels = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, some;
    char *next = (char *)found;
    size_t k = 0;
#pragma GCC unroll 4
    for (; k + sizeof some <= depth; k += sizeof some, channels += (uint8_t)sizeof some) {
        memcpy(&some, codes + k, sizeof some);
        next = close_up_sixteen((__m128i)(some - zero), (__m128i)channels, 0xFFFF, next);
    }
    if (k < depth) {
        const vi32 rest = vec_load_part(codes + k, depth - k);
        memcpy(&some, &rest, sizeof some);
        next = close_up_sixteen((__m128i)(some - zero), (__m128i)channels, (1U << (depth - k)) - 1, next);
    }
    return (size_t)(next - (char *)found) / sizeof *found;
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
#define MULTIPLIES_PAIRS false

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
    EXINT_UNROLLED (i, EXINT_RUN_CODES) sum += e[i] & 0xFF;
    return sum;
}

INLINE size_t place_of_largest(entries e) {
    size_t place = 0;
    for (size_t i = 1; i < EXINT_RUN_CODES; i++) place = (e[i] & 0xFF) > (e[place] & 0xFF) ? i : place;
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
    entry_bytes codes = (entry_bytes)e;
    if (MULTIPLIES_PAIRS)
        codes = __builtin_shufflevector(codes, codes, 0, 2, 0, 2, 4, 6, 4, 6, 8, 10, 8, 10, 12, 14, 12, 14);
    else if (SUMS_IN_INT16)
        codes = (entry_bytes)(e & 0xFF);
    else
        codes = __builtin_shufflevector(codes, codes, 0, 2, 4, 6, 8, 10, 12, 14, 0, 0, 0, 0, 0, 0, 0, 0);
    memcpy(to->lines, &lines, sizeof to->lines);
    memcpy(to->codes, &codes, sizeof to->codes);
}

enum { LEAST_CODES = SUMS_IN_INT16 ? 1 : EXINT_RUN_CODES };

INLINE run *list_pixel(const uint8_t *codes, size_t depth, uint8_t zero, run *next) {
    uint16_t found[(EXINT_SLAB_DEPTH / LEAST_CODES + 2) * EXINT_RUN_CODES];
    size_t count = close_up(codes, depth, zero, found);
    memset(found + count, 0, sizeof(entries));
    for (size_t first = 0; first < count; first += EXINT_RUN_CODES) {
        entries e;
        memcpy(&e, found + first, sizeof e);
        if (SUMS_IN_INT16 && __builtin_expect(sum_of_codes(e) > MOST_SUM, false)) {
            if (count < first + EXINT_RUN_CODES) count = first + EXINT_RUN_CODES;
            e = shed_excess(e, sum_of_codes(e) - MOST_SUM, found, &count);
            memset(found + count, 0, sizeof(entries));
        }
        write_run(e, next++);
    }
    return next;
}

static bool list(exint_listing *listing) {
    enum { PIXELS_AHEAD = 3 };
    const exint_listing l = *listing;
    assert(l.depth > 0 && l.depth <= EXINT_SLAB_DEPTH && l.used <= l.room && l.room <= UINT32_MAX);
    const size_t most_bytes = (l.depth + LEAST_CODES - 1) / LEAST_CODES * sizeof(run);
    size_t used = l.used;
    for (size_t p = 0; p < l.pixels; p++) {
        if (l.room - used < most_bytes) return false;
        const uint8_t *codes = l.codes + p * l.pitch;
        EXINT_UNROLLED (line,
                        EXINT_SLAB_DEPTH / 64) // NOLINTNEXTLINE(performance-no-int-to-ptr): may lie past any object
            __builtin_prefetch((const void *)((uintptr_t)codes + PIXELS_AHEAD * l.pitch + line * 64));
        size_t end = (size_t)((char *)list_pixel(codes, l.depth, l.zero, (run *)(l.runs + used)) - l.runs);
        l.lists[p] = (exint_code_list){.first = (uint32_t)used, .end = (uint32_t)end};
        used = end;
    }
    listing->used = used;
    return true;
}

#endif
