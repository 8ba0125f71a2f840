/* table[x] for many vectors of bytes. Where an instruction set gains by it, the table is rearranged first. */
#ifndef EXINT_KERNELS_LOOK_UP_SIMD_H
#define EXINT_KERNELS_LOOK_UP_SIMD_H

#include "kernels/simd.h"

enum { LOOK_UPS_TOGETHER = 2 };

#if VEC_BYTES == 64
/* Four registers hold the table, as 128 pairs of entries. */
typedef struct {
    native quarters[4];
} ready_table;

INLINE void make_table_ready(const uint8_t table[256], ready_table *t) {
    EXINT_UNROLLED (i, 4) t->quarters[i] = (native)vec_load(table + i * VEC_BYTES);
}

/* The pair that holds the entry of each word's low or high byte. */
INLINE native pairs_for(const ready_table *t, vu16 words, int byte) {
    native index = (native)(words >> (8 * byte + 1));
    __mmask32 is_upper = _mm512_test_epi16_mask(index, _mm512_set1_epi16(64));
    return _mm512_mask_blend_epi16(is_upper, _mm512_permutex2var_epi16(t->quarters[0], index, t->quarters[1]),
                                   _mm512_permutex2var_epi16(t->quarters[2], index, t->quarters[3]));
}

INLINE void u8_look_up_together(const ready_table *t, vu8 *x) {
    static const uint8_t pair_starts[16] = {0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14};
    EXINT_UNROLLED (j, LOOK_UPS_TOGETHER) {
        native picks = (native)((x[j] & 1) | repeat_block(pair_starts));
        native low = _mm512_shuffle_epi8(pairs_for(t, (vu16)x[j], 0), picks);
        x[j] = (vu8)_mm512_mask_shuffle_epi8(low, 0xAAAAAAAAAAAAAAAA, pairs_for(t, (vu16)x[j], 1), picks);
    }
}
#elif VEC_BYTES == 32
/* In each half of the table, a block of 16 entries is xor'ed with the one before. An entry is then the xor of those at
 * its place in all blocks up to its own, which are the ones in which its index is not yet negative. */
typedef struct {
    vu8 blocks[2][8];
} ready_table;

INLINE void make_table_ready(const uint8_t table[256], ready_table *t) {
    EXINT_UNROLLED (i, 16)
        t->blocks[i / 8][i % 8] = repeat_block(table + 16 * i) ^ (i % 8 ? repeat_block(table + 16 * i - 16) : (vu8){0});
}

INLINE void u8_look_up_together(const ready_table *t, vu8 *x) {
    vu8 indices[LOOK_UPS_TOGETHER], found[2][LOOK_UPS_TOGETHER] = {0};
    EXINT_UNROLLED (j, LOOK_UPS_TOGETHER) indices[j] = x[j] & 0x7F;
    EXINT_UNROLLED (i, 8)
        EXINT_UNROLLED (j, LOOK_UPS_TOGETHER) {
            EXINT_UNROLLED (half, 2) found[half][j] ^= shuffle_bytes(t->blocks[half][i], indices[j]);
            indices[j] -= 16;
            __asm__("" : "+x"(indices[j]), "+x"(found[0][j]), "+x"(found[1][j])); /* or GCC reorders, and spills */
        }
    EXINT_UNROLLED (j, LOOK_UPS_TOGETHER)
        x[j] = (vu8)_mm256_blendv_epi8((native)found[0][j], (native)found[1][j], (native)x[j]);
}
#else
typedef struct {
    const uint8_t *entries;
} ready_table;

INLINE void make_table_ready(const uint8_t table[256], ready_table *t) { t->entries = table; }

INLINE void u8_look_up_together(const ready_table *t, vu8 *x) {
    EXINT_UNROLLED (j, LOOK_UPS_TOGETHER) x[j] = u8_look_up(t->entries, x[j]);
}
#endif

#endif
