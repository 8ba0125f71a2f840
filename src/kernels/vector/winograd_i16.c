#include "kernels/fused_epilogue_simd.h"
#include "kernels/winograd.h"

enum { LINE = EXINT_WINOGRAD_LINE, MOST_ELEMENTS = 6 * 6 };

/* B^T along one axis, in place, for each side. */
INLINE void input_4(vi16 *d, size_t stride) {
    vi16 d0 = d[0], d1 = d[stride], d2 = d[2 * stride], d3 = d[3 * stride];
    d[0] = d0 - d2, d[stride] = d1 + d2, d[2 * stride] = d2 - d1, d[3 * stride] = d1 - d3;
}

INLINE void input_6(bool is_half, vi16 *d, size_t stride) {
    vi16 d0 = d[0], d1 = d[stride], d2 = d[2 * stride], d3 = d[3 * stride], d4 = d[4 * stride], d5 = d[5 * stride];
    if (__builtin_expect(is_half, false)) { /* input_4, scaled to suit the weights of this side */
        d[0] = (d0 - d2) * 4, d[stride] = (d1 + d2) * -3, d[2 * stride] = (d1 - d2) * 3, d[5 * stride] = d3 - d1;
        return;
    }
    vi16 even_at_1 = d4 - d2 * 4, odd_at_1 = d3 - d1 * 4, even_at_2 = d4 - d2, odd_at_2 = (d3 - d1) * 2;
    d[0] = (d0 - d2) * 4 + even_at_2;
    d[stride] = even_at_1 + odd_at_1, d[2 * stride] = even_at_1 - odd_at_1;
    d[3 * stride] = even_at_2 + odd_at_2, d[4 * stride] = even_at_2 - odd_at_2;
    d[5 * stride] = d5 - d3 - odd_at_2 * 2;
}

INLINE void input_8(vi16 *d) {
    vi16 even_at_1 = (d[6] + d[2]) * 4 - d[4] * 17, odd_at_1 = (d[5] + d[1]) * 4 - d[3] * 17;
    vi16 even_at_2 = d[6] * 4 - d[4] * 5 + d[2], odd_at_2 = (d[5] * 4 - d[3] * 5 + d[1]) * 2;
    vi16 even_at_half = (d[6] - d[4] * 5 + d[2] * 4) * 2, odd_at_half = d[5] - d[3] * 5 + d[1] * 4;
    d[0] = (d[6] - d[0]) * 4 + (d[2] - d[4]) * 21;
    d[7] = (d[7] - d[1]) * 4 + (d[3] - d[5]) * 21;
    d[1] = even_at_1 + odd_at_1, d[2] = even_at_1 - odd_at_1;
    d[3] = even_at_2 + odd_at_2, d[4] = even_at_2 - odd_at_2;
    d[5] = even_at_half + odd_at_half, d[6] = even_at_half - odd_at_half;
}

INLINE void input_along(size_t side, bool is_half, vi16 *d, size_t stride) {
    if (side == 4)
        input_4(d, stride);
    else if (side == 6)
        input_6(is_half, d, stride);
    else
        input_8(d);
}

INLINE size_t rows_of(size_t side) { return side == LINE ? 1 : side; }

INLINE void input_channels(size_t side, const exint_winograd_input *t, const uint8_t *const *pixels, size_t from,
                           size_t c) {
    const size_t rows = rows_of(side);
    vi16 d[MOST_ELEMENTS];
    EXINT_UNROLLED (y, rows) {
        EXINT_UNROLLED (x, side) d[y * side + x] = i16_load_u8(pixels[y * side + x] + from, 2 * LANES);
        input_along(side, t->halves.x, d + y * side, 1);
    }
    EXINT_UNROLLED (x, side) {
        if (rows > 1) input_along(side, t->halves.y, d + x, side);
        /* A constant patch transforms to one element, that of the point 1. So this takes 128 off every code. */
        if (x == 1) d[(rows > 1) * side + 1] -= (int16_t)(128 * (side == 4 ? 2 * 2 : side == 6 ? 6 * 6 : -18));
        EXINT_UNROLLED (y, rows) vec_store((char *)t->v + (y * side + x) * t->v_pitch + 2 * c, (vi32)d[y * side + x]);
    }
}

INLINE void input_patch(size_t side, const exint_winograd_input *args) {
    const exint_winograd_input t = *args;
    vu8 copies[MOST_ELEMENTS]; /* of codes that are signed, or too few to be read as they are */
    const uint8_t *copied[MOST_ELEMENTS];
    for (size_t c = 0; c < t.channels; c += 2 * LANES) {
        size_t count = vec_left(c, t.channels, 2 * LANES);
        bool is_copied = t.flip || count < 2 * LANES;
        for (size_t i = 0; is_copied && i < rows_of(side) * side; i++) {
            copies[i] = (vu8)vec_load_part(t.pixels[i] + c, count) ^ t.flip;
            copied[i] = (const uint8_t *)&copies[i];
        }
        input_channels(side, &t, is_copied ? copied : t.pixels, is_copied ? 0 : c, c);
    }
}

static void input(const exint_winograd_input *args) {
    assert(args->form->side == 4 || args->form->side == 6 || args->form->side == LINE);
    if (args->form->side == 4)
        input_patch(4, args);
    else if (args->form->side == 6)
        input_patch(6, args);
    else
        input_patch(LINE, args);
}

/* A^T along one axis of a square, modulo 2^32. A side of 6 restores the factor 4 that the weights' last row lacks. */
INLINE void output_along(size_t tile, bool is_half, const vu32 *m, vu32 *y, size_t stride) {
    vu32 even_at_1 = m[1] + m[2], odd_at_1 = m[1] - m[2];
    if (tile == 2) {
        y[0] = m[0] + even_at_1, y[stride] = odd_at_1 - m[3];
        return;
    }
    vu32 even_at_2 = m[3] + m[4], odd_at_2 = (m[3] - m[4]) * 2;
    if (tile == 4 && __builtin_expect(is_half, false)) even_at_2 = (vu32){0}, odd_at_2 = m[5] * 4;
    y[0] = m[0] + even_at_1 + even_at_2;
    y[stride] = odd_at_1 + odd_at_2;
    y[2 * stride] = even_at_1 + (tile == 3 ? even_at_2 + m[5] : even_at_2) * 4;
    if (tile == 4) y[3 * stride] = odd_at_1 + (odd_at_2 + m[5]) * 4;
}

/* The transforms yield the sum times 4, or 576 = 9 x 64, or on a line 360 = 45 x 8. */
INLINE vi32 unscale(size_t side, vu32 y) {
    const uint32_t inverse_of_9 = 0x38E38E39, inverse_of_45 = 0xA4FA4FA5;
    return side == 4 ? (vi32)y >> 2 : side == 6 ? (vi32)(y * inverse_of_9) >> 6 : (vi32)(y * inverse_of_45) >> 3;
}

/* What the tiles of one strip of channels have in common. */
typedef struct {
    strip strip;
    exint_tile_output out; /* whose pitches are those along a row of Y */
    size_t m_pitch, row_pitch, residual_row_pitch;
} outputs;

/* The offsets are in bytes, to the tile's first pixel and the strip's first channel. */
typedef struct {
    const char *m;
    exint_winograd_place place;
    size_t offset, residual_offset;
} products;

INLINE void output_square(size_t tile, size_t nv, const outputs *o, products p) {
    const size_t side = tile == 2 ? 4 : 6;
    vu32 half_done[4 * 4 * 6];
    for (size_t x = 0; x < side; x++, p.m += o->m_pitch)
        EXINT_UNROLLED (j, nv) {
            vu32 m[6];
            EXINT_UNROLLED (y, side) m[y] = (vu32)vec_load(p.m + y * side * o->m_pitch + j * VEC_BYTES);
            output_along(tile, p.place.halves.y, m, half_done + j * side + x, nv * side);
        }
    for (size_t y = 0; y < p.place.height; y++, p.offset += o->row_pitch, p.residual_offset += o->residual_row_pitch) {
        vi32 sums[4 * 4];
        EXINT_UNROLLED (j, nv) {
            vu32 scaled[4];
            output_along(tile, p.place.halves.x, half_done + (y * nv + j) * side, scaled, 1);
            EXINT_UNROLLED (x, tile) sums[x * nv + j] = i32_add_wrapping(unscale(side, scaled[x]), o->strip.bias[j]);
        }
        write_tile(&o->strip, tile, nv, sums, p.place.width, &o->out, p.offset, p.residual_offset);
    }
}

/* Output i has the i-th power of each point. Those of the halves are times 2^(tile - 1), to be whole. */
INLINE void output_line(size_t tile, size_t nv, const outputs *o, products p) {
    vi32 sums[(LINE - 2) * 4];
    EXINT_UNROLLED (j, nv) {
        vu32 m[LINE];
        EXINT_UNROLLED (x, LINE) m[x] = (vu32)vec_load(p.m + x * o->m_pitch + j * VEC_BYTES);
        const vu32 at_1[2] = {m[1] + m[2], m[1] - m[2]}, at_2[2] = {m[3] + m[4], m[3] - m[4]};
        const vu32 at_half[2] = {m[5] + m[6], m[5] - m[6]};
        EXINT_UNROLLED (i, tile) {
            vu32 y = at_1[i % 2] + (at_2[i % 2] << i) + (at_half[i % 2] << (tile - 1 - i));
            if (i == 0 || i == tile - 1) y += m[i == 0 ? 0 : LINE - 1];
            sums[i * nv + j] = i32_add_wrapping(unscale(LINE, y), o->strip.bias[j]);
        }
    }
    write_tile(&o->strip, tile, nv, sums, p.place.width, &o->out, p.offset, p.residual_offset);
}

INLINE void output_channels(bool is_line, size_t tile, size_t nv, const exint_winograd_output *t, size_t c,
                            size_t count) {
    outputs o = {.out = t->out,
                 .m_pitch = t->m_pitch,
                 .row_pitch = t->row_pixels * t->out.pitch,
                 .residual_row_pitch = t->row_pixels * t->out.residual_pitch};
    o.out.pitch *= t->column_pixels;
    o.out.residual_pitch *= t->column_pixels;
    strip_init(&o.strip, t->out.fused, t->out.channel + c, nv, count);
    for (size_t i = 0; i < t->tiles; i++) {
        const exint_winograd_place place = t->places[i];
        assert(place.height <= (is_line ? 1 : tile) && place.width <= tile);
        products p = {.m = (const char *)t->m + i * t->m_row + 4 * c,
                      .place = place,
                      .offset = place.pixel * t->out.pitch + (t->out.fused ? c : 4 * c),
                      .residual_offset = place.pixel * t->out.residual_pitch + c};
        if (is_line)
            output_line(tile, nv, &o, p);
        else
            output_square(tile, nv, &o, p);
    }
}

INLINE void output_tiles(bool is_line, size_t tile, const exint_winograd_output *t) {
    const size_t nv = VEC_REGISTERS == 32 ? 4 : 2;
    size_t c = 0;
    for (; t->channels - c >= nv * LANES; c += nv * LANES) output_channels(is_line, tile, nv, t, c, nv * LANES);
    for (; c < t->channels; c += LANES) output_channels(is_line, tile, 1, t, c, vec_left(c, t->channels, LANES));
}

static void output(const exint_winograd_output *args) {
    const size_t tile = args->form->tile;
    EXINT_UNROLLED (i, 3) {
        if (args->form->side != LINE && tile == 2 + i) output_tiles(false, 2 + i, args);
        if (args->form->side == LINE && tile == 4 + i) output_tiles(true, 4 + i, args);
    }
}

const exint_winograd_kernel EXINT_KERNELS(winograd_i16) = {.input = input, .output = output};
