/* The kernels of kernels/attention.h that read and copy the cache's rows. */
#ifndef EXINT_KERNELS_ATTENTION_ROWS_H
#define EXINT_KERNELS_ATTENTION_ROWS_H

#include "kernels/attention.h"
#include "kernels/lanes_simd.h"
#include "kernels/stream_simd.h"

enum { TILE_VECTORS = 4, PANEL_KEYS = TILE_VECTORS * LANES };

/* A lookahead, cut into equal steps. Each asks two of the streams for a line, and the next one the other two. */
typedef struct {
    uintptr_t next, gap, leap, turn;
} fetcher;

INLINE fetcher fetcher_for(exint_lookahead ahead, size_t steps) {
    uintptr_t step = ahead.bytes ? exint_divide_up(2 * ahead.bytes, steps) : 0, out = 2 * ahead.gap, back = step - out;
    return (fetcher){.next = ahead.first, .gap = ahead.gap, .leap = out, .turn = out ^ back};
}

INLINE void fetch(fetcher *f) {
    /* NOLINTBEGIN(performance-no-int-to-ptr): they may point at nothing */
    __builtin_prefetch((const void *)f->next, 0, 2);
    __builtin_prefetch((const void *)(f->next + f->gap), 0, 2);
    /* NOLINTEND(performance-no-int-to-ptr) */
    f->next += f->leap;
    f->leap ^= f->turn;
}

/* Four words from `offset` on in each row: words[j] has word j of row i in lane i. */
INLINE void load_turned(const char *const rows[LANES], size_t offset, vi32 words[4]) {
    vi32 v[4];
    EXINT_UNROLLED (j, 4) {
        const void *blocks[VEC_BYTES / 16];
        EXINT_UNROLLED (b, VEC_BYTES / 16) blocks[b] = rows[4 * b + j] + offset;
        v[j] = vec_load_blocks(blocks);
    }
    EXINT_UNROLLED (j, 4) words[j] = i32_zip(i32_zip(v[0], v[2], j / 2), i32_zip(v[1], v[3], j / 2), j % 2);
}

INLINE void turn_floats(bool scales, const char *const rows[LANES], size_t depth, float factor, float *y, fetcher *f) {
    size_t d = 0;
    for (vi32 words[4]; depth - d >= 4; d += 4) {
        fetch(f);
        load_turned(rows, d * sizeof(float), words);
        EXINT_UNROLLED (j, 4) f32_store(y + (d + j) * PANEL_KEYS, scales ? (vf32)words[j] * factor : (vf32)words[j]);
    }
    for (; d < depth; d++)
        EXINT_UNROLLED (i, LANES) y[d * PANEL_KEYS + i] = ((const float *)rows[i])[d] * factor;
}

INLINE void turn_codes(unsigned bits, bool scales, const char *const rows[LANES], size_t depth, float factor, float *y,
                       fetcher *f) {
    const size_t in_word = 32 / bits;
    vi32 header[4], words[4];
    load_turned(rows, 0, header);
    for (size_t d = 0; d < depth; d += 4 * in_word) {
        load_turned(rows, sizeof(exint_row_header) + d * bits / 8, words);
        EXINT_UNROLLED (j, 4) {
            fetch(f);
            EXINT_UNROLLED (i, in_word) {
                vi32 codes = (vi32)((vu32)words[j] >> (unsigned)(i * bits)) & ((1 << bits) - 1);
                vf32 key = f32_fma(f32_from_i32(codes), (vf32)header[1], (vf32)header[0]);
                f32_store(y + (d + j * in_word + i) * PANEL_KEYS, scales ? key * factor : key);
            }
        }
    }
}

/* Missing rows alias the last one. */
INLINE void turn_as(unsigned bits, bool scales, const exint_cache_rows *keys, float factor, float *panel,
                    exint_lookahead ahead) {
    const exint_cache_rows k = *keys;
    fetcher f = fetcher_for(ahead, exint_divide_up(k.count, LANES) * exint_divide_up(k.size, bits == 4 ? 8 : 4));
    for (size_t first = 0; first < k.count; first += LANES) {
        const char *rows[LANES];
        EXINT_UNROLLED (i, LANES) rows[i] = k.data + (ptrdiff_t)exint_min(first + i, k.count - 1) * k.pitch;
        if (bits == 32)
            turn_floats(scales, rows, k.size, factor, panel + first, &f);
        else
            turn_codes(bits, scales, rows, k.size, factor, panel + first, &f);
    }
}

static void turn(const exint_cache_rows *keys, float factor, float *panel, exint_lookahead ahead) {
    assert(keys->count > 0 && keys->count <= PANEL_KEYS && keys->size > 0);
    EXINT_UNROLLED (scales, 2) {
        if (scales != (factor != 1)) continue;
        if (keys->bits == 32) turn_as(32, scales, keys, factor, panel, ahead);
        if (keys->bits == 8) turn_as(8, scales, keys, factor, panel, ahead);
        if (keys->bits == 4) turn_as(4, scales, keys, factor, panel, ahead);
    }
}

/* Sixteen bytes of codes. */
INLINE void spread_block(unsigned bits, const uint8_t *codes, vf32 min, vf32 step, float *y) {
    EXINT_UNROLLED (j, VIRTUAL_VECTORS) {
        vi32 bytes = i32_load_u8(codes + j * LANES, LANES);
        if (bits == 8) {
            f32_store(y + j * LANES, f32_fma(f32_from_i32(bytes), step, min));
            continue;
        }
        vf32 even = f32_fma(f32_from_i32(bytes & 15), step, min), odd = f32_fma(f32_from_i32(bytes >> 4), step, min);
        f32_store(y + 2 * j * LANES, __builtin_shufflevector(even, odd, ALL_LANES(ZIPPED, 0)));
        f32_store(y + (2 * j + 1) * LANES, __builtin_shufflevector(even, odd, ALL_LANES(ZIPPED, 1)));
    }
}

INLINE void spread_as(unsigned bits, const exint_cache_rows *values, float *y, size_t pitch, exint_lookahead ahead) {
    const exint_cache_rows v = *values;
    fetcher f = fetcher_for(ahead, v.count);
    for (size_t k = 0; k < v.count; k++, y += pitch) {
        const char *row = v.data + (ptrdiff_t)k * v.pitch;
        fetch(&f);
        if (bits == 32) {
            size_t d = 0;
            for (; v.size - d >= LANES; d += LANES) f32_store(y + d, f32_load((const float *)row + d));
            if (d < v.size) f32_store(y + d, f32_load_part((const float *)row + d, v.size - d));
            continue;
        }
        exint_row_header header;
        memcpy(&header, row, sizeof header);
        const uint8_t *codes = (const uint8_t *)row + sizeof header;
        for (size_t d = 0; d < v.size; d += 128 / bits, codes += 16)
            spread_block(bits, codes, f32_splat(header.min), f32_splat(header.step), y + d);
    }
}

static void spread(const exint_cache_rows *values, float *y, size_t pitch, exint_lookahead ahead) {
    assert(values->count > 0 && values->size > 0 && pitch >= exint_round_up(values->size, EXINT_ATTENTION_GRANULE));
    if (values->bits == 32) spread_as(32, values, y, pitch, ahead);
    if (values->bits == 8) spread_as(8, values, y, pitch, ahead);
    if (values->bits == 4) spread_as(4, values, y, pitch, ahead);
}

static void stream(size_t count, const float *x, float *y, exint_lookahead ahead) {
    enum { PAIR = 2 * EXINT_CACHE_LINE / (int)sizeof(float) };
    fetcher f = fetcher_for(ahead, count / PAIR + 1);
    size_t i = 0;
    for (; i < count && (uintptr_t)(y + i) % VEC_BYTES != 0; i++) y[i] = x[i];
    for (; count - i >= PAIR; i += PAIR) {
        fetch(&f);
        EXINT_UNROLLED (j, PAIR / LANES) vec_stream(y + i + j * LANES, vec_load(x + i + j * LANES));
    }
    for (; count - i >= LANES; i += LANES) vec_stream(y + i, vec_load(x + i));
    for (; i < count; i++) y[i] = x[i];
}

static void settle(void) { vec_settle_streams(); }

#endif
