#include "kernels/fused_epilogue_simd.h"
#include "kernels/winograd.h"

/* B^T along one axis, in place. No value passes 100 x 255. */
INLINE void input_line(size_t tile, vi16 *d, size_t stride) {
    vi16 d0 = d[0], d1 = d[stride], d2 = d[2 * stride], d3 = d[3 * stride];
    if (tile == 2) {
        d[0] = d0 - d2, d[stride] = d1 + d2, d[2 * stride] = d2 - d1, d[3 * stride] = d1 - d3;
        return;
    }
    vi16 d4 = d[4 * stride], d5 = d[5 * stride];
    vi16 even_at_1 = d4 - d2 * 4, odd_at_1 = d3 - d1 * 4, even_at_2 = d4 - d2, odd_at_2 = (d3 - d1) * 2;
    d[0] = (d0 - d2) * 4 + even_at_2;
    d[stride] = even_at_1 + odd_at_1, d[2 * stride] = even_at_1 - odd_at_1;
    d[3 * stride] = even_at_2 + odd_at_2, d[4 * stride] = even_at_2 - odd_at_2;
    d[5 * stride] = d5 - d3 - odd_at_2 * 2;
}

INLINE void input_channels(size_t tile, const exint_winograd_input *t, const uint8_t *const *pixels, size_t from,
                           size_t c) {
    const size_t side = tile + 2;
    vi16 d[6 * 6];
    EXINT_UNROLLED (y, side) {
        EXINT_UNROLLED (x, side) d[y * side + x] = i16_load_u8(pixels[y * side + x] + from, 2 * LANES);
        input_line(tile, d + y * side, 1);
    }
    EXINT_UNROLLED (x, side) {
        input_line(tile, d + x, side);
        /* A constant patch transforms to this one element, so this takes 128 off every code. */
        if (x == 1) d[side + 1] -= (int16_t)(128 * (tile == 2 ? 2 * 2 : 6 * 6));
        EXINT_UNROLLED (y, side) vec_store((char *)t->v + (y * side + x) * t->v_pitch + 2 * c, (vi32)d[y * side + x]);
    }
}

INLINE void input_tile(size_t tile, const exint_winograd_input *args) {
    const exint_winograd_input t = *args;
    vu8 copies[6 * 6]; /* of codes that are signed, or too few to be read as they are */
    const uint8_t *copied[6 * 6];
    for (size_t c = 0; c < t.channels; c += 2 * LANES) {
        size_t count = vec_left(c, t.channels, 2 * LANES);
        bool is_copied = t.flip || count < 2 * LANES;
        for (size_t i = 0; is_copied && i < (tile + 2) * (tile + 2); i++) {
            copies[i] = (vu8)vec_load_part(t.pixels[i] + c, count) ^ t.flip;
            copied[i] = (const uint8_t *)&copies[i];
        }
        input_channels(tile, &t, is_copied ? copied : t.pixels, is_copied ? 0 : c, c);
    }
}

static void input(const exint_winograd_input *args) {
    assert((args->form->tile == 2 || args->form->tile == 4) && args->form->side == args->form->tile + 2);
    if (args->form->tile == 2)
        input_tile(2, args);
    else
        input_tile(4, args);
}

/* A^T along one axis, modulo 2^32. For tiles of 4, it restores the factor 4 that the weights' last row lacks. */
INLINE void output_line(size_t tile, const vu32 *m, vu32 *y, size_t stride) {
    vu32 even_at_1 = m[1] + m[2], odd_at_1 = m[1] - m[2];
    if (tile == 2) {
        y[0] = m[0] + even_at_1, y[stride] = odd_at_1 - m[3];
        return;
    }
    vu32 even_at_2 = m[3] + m[4], odd_at_2 = (m[3] - m[4]) * 2;
    y[0] = m[0] + even_at_1 + even_at_2;
    y[stride] = odd_at_1 + odd_at_2;
    y[2 * stride] = even_at_1 + even_at_2 * 4;
    y[3 * stride] = odd_at_1 + (odd_at_2 + m[5]) * 4;
}

/* The transforms yield 4, or 576 = 9 x 64, times the sum. */
INLINE vi32 unscale(size_t tile, vu32 y) {
    vu32 inverse_of_9 = (vu32)i32_splat(0x38E38E39);
    return tile == 2 ? (vi32)y >> 2 : (vi32)(y * inverse_of_9) >> 6;
}

INLINE void output_channels(size_t tile, size_t nv, const exint_winograd_output *t, size_t c, size_t count) {
    const size_t side = tile + 2;
    vu32 half_done[4 * 4 * 6];
    const char *column = (const char *)t->m + 4 * c;
    for (size_t x = 0; x < side; x++, column += t->m_pitch)
        EXINT_UNROLLED (j, nv) {
            vu32 m[6];
            EXINT_UNROLLED (y, side) m[y] = (vu32)vec_load(column + y * side * t->m_pitch + j * VEC_BYTES);
            output_line(tile, m, half_done + j * side + x, nv * side);
        }
    strip s;
    strip_init(&s, t->out.fused, t->out.channel + c, nv, count);
    for (size_t y = 0; y < t->height; y++) {
        vi32 sums[4 * 4];
        EXINT_UNROLLED (j, nv) {
            vu32 scaled[4];
            output_line(tile, half_done + (y * nv + j) * side, scaled, 1);
            EXINT_UNROLLED (x, tile) sums[x * nv + j] = i32_add_wrapping(unscale(tile, scaled[x]), s.bias[j]);
        }
        write_tile(&s, tile, nv, sums, t->width, &t->out, y * t->row_pitch + (s.fused ? c : 4 * c),
                   y * t->residual_row_pitch + c);
    }
}

INLINE void output_tile(size_t tile, const exint_winograd_output *args) {
    const size_t nv = VEC_REGISTERS == 32 ? 4 : 2;
    const exint_winograd_output t = *args;
    size_t c = 0;
    for (; t.channels - c >= nv * LANES; c += nv * LANES) output_channels(tile, nv, &t, c, nv * LANES);
    for (; c < t.channels; c += LANES) output_channels(tile, 1, &t, c, vec_left(c, t.channels, LANES));
}

static void output(const exint_winograd_output *args) {
    assert(args->height <= args->form->tile && args->width <= args->form->tile);
    if (args->form->tile == 2)
        output_tile(2, args);
    else
        output_tile(4, args);
}

const exint_winograd_kernel EXINT_KERNELS(winograd_i16) = {.input = input, .output = output};
