/* The `prepare` of gemm_u8_avx2.c. It cuts a block of rows into slices of 16 bytes a row: either four quads less their
 * outliers, or two widened ones. A vector holds a slice's part of two rows, so an odd last row is taken twice. */
#ifndef EXINT_KERNELS_X86_GEMM_SLICES_H
#define EXINT_KERNELS_X86_GEMM_SLICES_H

#include "base/size.h"
#include "kernels/x86/outliers.h"

enum { SLICE = 16, WIDENED = 0 };

typedef struct {
    size_t group; /* quads, or WIDENED */
    bool swapped;
    size_t pitch;         /* from slice to slice */
    int32_t *corrections; /* by row, if swapped */
    outlier *outliers;    /* by pairs of rows; the last has a row past all */
    _Alignas(EXINT_CACHE_LINE) uint8_t slices[];
} sliced_block;

/* An odd number of cache lines keeps a row's slices out of each other's sets. */
static size_t slice_pitch(size_t rows) { return exint_round_up(rows * SLICE, EXINT_CACHE_LINE) | EXINT_CACHE_LINE; }

typedef struct {
    size_t starts_at, joined_at, corrections_at, outliers_at, bytes;
} block_layout;

static block_layout lay_out_block(size_t rows, size_t depth) {
    size_t padded = exint_round_up(depth, SLICE), paired = exint_round_up(rows, 4);
    block_layout at = {.bytes = sizeof(sliced_block)};
    exint_reserve(&at.bytes, exint_checked_mul(2 * padded / SLICE, slice_pitch(rows)));
    at.starts_at = exint_reserve(&at.bytes, rows * sizeof(uint8_t *));
    at.joined_at = exint_reserve(&at.bytes, exint_checked_mul(rows, padded));
    at.corrections_at = exint_reserve(&at.bytes, paired * sizeof(int32_t));
    at.outliers_at = exint_reserve(&at.bytes, exint_checked_mul(paired * (padded / 4) + 1, sizeof(outlier)));
    return at;
}

static size_t prepared_bytes(size_t rows, size_t depth) { return lay_out_block(rows, depth).bytes; }

/* Copies `bytes`, which are at least `move`, in moves of that size, of which the last may overlap. */
INLINE void copy_in_moves(uint8_t *to, const uint8_t *from, size_t bytes, size_t move) {
    memcpy(to, from, move);
    for (size_t k = move; move == SLICE && k + move < bytes; k += move) memcpy(to + k, from + k, move);
    memcpy(to + bytes - move, from + bytes - move, move);
}

INLINE void copy_segment(const exint_gemm_rows *a, size_t offset, size_t move, uint8_t *to, size_t pitch) {
    for (size_t r = 0; r < a->count; r++, to += pitch) copy_in_moves(to, a->starts[r] + offset, a->depth, move);
}

/* Makes each row one segment of whole slices, padded with the zero point. */
static exint_gemm_rows join_segments(exint_gemm_rows a, uint8_t zero, const uint8_t **starts, uint8_t *to) {
    static const size_t no_offset = 0;
    size_t pitch = exint_round_up(a.segments * a.depth, SLICE);
    for (size_t r = 0; r < a.count; r++) {
        starts[r] = to + r * pitch;
        memset(to + (r + 1) * pitch - SLICE, zero, SLICE);
    }
    for (size_t s = 0; s < a.segments; s++, to += a.depth)
        EXINT_UNROLLED (i, 5) {
            size_t move = SLICE >> i;
            if (a.depth >= move && (i == 0 || a.depth < 2 * move)) copy_segment(&a, a.offsets[s], move, to, pitch);
        }
    return (exint_gemm_rows){.count = a.count, .starts = starts, .segments = 1, .offsets = &no_offset, .depth = pitch};
}

typedef struct {
    const uint8_t *starts[2];
} row_pair;

INLINE row_pair pair_at(const exint_gemm_rows *a, size_t row) {
    return (row_pair){{a->starts[row], a->starts[row + (row + 1 < a->count)]}};
}

INLINE vu8 load_pair(row_pair pair, size_t k) {
    return (vu8)_mm256_loadu2_m128i((const void *)(pair.starts[1] + k), (const void *)(pair.starts[0] + k));
}

/* How many quads to add up in int16 before widening. A larger group takes fewer instructions, but overflows more often,
 * and each outlier is dear. So this counts, in a sample of the rows, the outliers that each size would leave, and takes
 * the size with the fewest instructions in all. The constants are the instructions of gemm_u8_avx2.c's loops for one
 * quad of one row against one panel, in tenths. The sample's period is prime, lest it keep to one column of an image.
 */
INLINE size_t choose_group(const exint_gemm_rows *a, vu8 zero, bool swapped) {
    enum { IN_FOURS = 63, IN_TWOS = 68, IN_ONES = 78, IN_WORDS = 110, OUTLIER = 340, SAMPLE_EVERY = 23 };
    size_t quads = 0, fours = 0, twos = 0, ones = 0;
    for (size_t row = (a->count - 1) / 2 % SAMPLE_EVERY; row < a->count; row += SAMPLE_EVERY) {
        row_pair pair = pair_at(a, row);
        quads += a->segments * a->depth / 2;
        for (size_t s = 0; s < a->segments; s++)
            for (size_t k = a->offsets[s], end = k + a->depth; k != end; k += SLICE) {
                vu8 codes = load_pair(pair, k);
                fours += count_outliers(codes, zero, swapped, 4);
                twos += count_outliers(codes, zero, swapped, 2);
                ones += count_outliers(codes, zero, swapped, 1);
            }
    }
    size_t in_fours = quads * IN_FOURS + fours * OUTLIER, in_twos = quads * IN_TWOS + twos * OUTLIER;
    size_t least = exint_min(exint_min(in_fours, in_twos), quads * IN_ONES + ones * OUTLIER);
    return least >= quads * IN_WORDS ? WIDENED : least == in_fours ? 4 : least == in_twos ? 2 : 1;
}

/* Notes the outliers of the quads from `quad` on, which lie at offset k, and returns where the next one goes. */
INLINE outlier *note_outliers(unsigned bits, row_pair pair, size_t k, size_t row, size_t quad, uint8_t zero,
                              outlier *next) {
    for (; bits != 0; bits &= bits - 1) {
        size_t lane = (size_t)__builtin_ctz(bits);
        const uint8_t *codes = (lane < 4 ? pair.starts[0] : pair.starts[1]) + k + lane % 4 * 4;
        *next++ = make_outlier(row + lane / 4, quad + lane % 4, codes, zero);
    }
    return next;
}

INLINE void split_rows(const exint_gemm_rows *a, uint8_t zero, bool swapped, size_t group, sliced_block *block) {
    const size_t pitch = block->pitch;
    const vu8 zeros = u8_splat(zero);
    outlier *next = block->outliers;
    for (size_t row = 0; row < a->count; row += 2) {
        row_pair pair = pair_at(a, row);
        uint8_t *to = block->slices + row * SLICE;
        vi32 totals = {0};
        for (size_t s = 0; s < a->segments; s++)
            for (size_t k = a->offsets[s], end = k + a->depth; k != end; k += SLICE, to += pitch) {
                vu8 codes = load_pair(pair, k);
                vi32 found = find_outliers(codes, zeros, swapped, group), safe = (vi32)(codes - zeros) & ~found;
                if (__builtin_expect(lane_bits(found) != 0, false))
                    next = note_outliers(lane_bits(found), pair, k, row, (s * a->depth + k - a->offsets[s]) / 4, zero,
                                         next);
                vec_store(to, safe);
                if (swapped) totals = add_quads(totals, safe);
            }
        if (!swapped) continue;
        EXINT_UNROLLED (i, 2) totals = (vi32)_mm256_hadd_epi32((native)totals, (native)totals);
        vu32 corrections = (vu32)totals * (uint32_t)-128;
        EXINT_UNROLLED (r, 2) block->corrections[row + r] = (int32_t)corrections[4 * r];
    }
    next->row = UINT32_MAX;
}

INLINE void prepare_as(bool swapped, const exint_gemm_rows *a, uint8_t zero, sliced_block *block) {
    block->group = choose_group(a, u8_splat(zero), swapped);
    block->swapped = swapped && block->group != WIDENED;
    EXINT_UNROLLED (i, 3)
        if (block->group == 1U << i) split_rows(a, zero, swapped, 1U << i, block);
}

INLINE void widen_slices(const exint_gemm_rows *a, uint8_t zero, sliced_block *block) {
    static const uint8_t orders[2][16] = {{0, 128, 2, 128, 1, 128, 3, 128, 4, 128, 6, 128, 5, 128, 7, 128},
                                          {8, 128, 10, 128, 9, 128, 11, 128, 12, 128, 14, 128, 13, 128, 15, 128}};
    const size_t pitch = block->pitch;
    for (size_t row = 0; row < a->count; row += 2) {
        row_pair pair = pair_at(a, row);
        uint8_t *to = block->slices + row * SLICE;
        for (size_t s = 0; s < a->segments; s++)
            for (size_t k = a->offsets[s], end = k + a->depth; k != end; k += SLICE, to += 2 * pitch) {
                vu8 codes = load_pair(pair, k);
                EXINT_UNROLLED (half, 2)
                    vec_store(to + half * pitch,
                              (vi32)((vi16)shuffle_bytes(codes, repeat_block(orders[half])) - (int16_t)zero));
            }
    }
    block->outliers->row = UINT32_MAX;
}

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    block_layout at = lay_out_block(rows->count, rows->segments * rows->depth);
    char *base = prepared;
    sliced_block *block = prepared;
    *block = (sliced_block){.group = WIDENED,
                            .pitch = slice_pitch(rows->count),
                            .corrections = (int32_t *)(base + at.corrections_at),
                            .outliers = (outlier *)(base + at.outliers_at)};
    const exint_gemm_rows a =
        rows->depth % SLICE == 0
            ? *rows
            : join_segments(*rows, zero, (const uint8_t **)(base + at.starts_at), (uint8_t *)base + at.joined_at);
    if (split && a.count * a.segments * a.depth < MOST_SPLIT_BYTES) {
        if (zero == 0)
            prepare_as(false, &a, 0, block);
        else
            prepare_as(true, &a, zero, block);
    }
    if (block->group == WIDENED) widen_slices(&a, zero, block);
}

#endif
