/* The body of depthwise.h, for codes. A template defines STACK as 4 or 2, and includes this. */
#ifndef EXINT_KERNELS_DEPTHWISE_BODY_H
#define EXINT_KERNELS_DEPTHWISE_BODY_H

#include "base/size.h"
#include "kernels/depthwise.h"
#include "kernels/fused_epilogue_simd.h"

enum {
    NV = STACK == 4 || VEC_REGISTERS == 32 ? 4 : 2, /* vectors of sums in a block of channels */
    BLOCK = NV * LANES,
    SUMS = VEC_REGISTERS / 2
};

/* What stacking takes off each code, padding included. */
#if STACK == 4 && defined(VEC_HAS_SIGNED_DOT4)
enum { CENTRE = 128 };
#else
enum { CENTRE = 0 };
#endif

INLINE vi32 multiply_add(vi32 sum, vi32 x, vi32 w) {
#if STACK == 4 && defined(VEC_HAS_SIGNED_DOT4)
    return signed_dot4(sum, x, w);
#elif STACK == 4
    return dot4(sum, x, w);
#elif defined(VEC_HAS_DOT2_PLANAR)
    return dot2_planar(sum, x, w);
#else
    return dot2(sum, x, w);
#endif
}

/* Stacks `count` channels of one pixel in each row. */
INLINE void stack_pixels(size_t nv, const uint8_t *const *pixels, size_t count, uint8_t flip, vi32 *to) {
#if STACK == 4
    vu8 x[4];
    EXINT_UNROLLED (i, 4) x[i] = (vu8)vec_order_for_zip(vec_load_part(pixels[i], count), 2) ^ (uint8_t)(flip ^ CENTRE);
    EXINT_UNROLLED (j, nv)
        to[j] = (vi32)i16_zip((vi16)u8_zip(x[0], x[1], j / 2), (vi16)u8_zip(x[2], x[3], j / 2), j % 2);
#else
    EXINT_UNROLLED (j, nv) {
        size_t first = j / 2 * 2 * LANES, some = j / 2 < (nv - 1) / 2 ? 2 * LANES : count - first;
        vi16 x[2];
        EXINT_UNROLLED (i, 2) x[i] = (vi16)vec_order_for_zip((vi32)i16_load_u8(pixels[i] + first, some), 1) ^ flip;
#ifdef VEC_HAS_DOT2_PLANAR
        to[j] = i64_zip((vi32)x[0], (vi32)x[1], j % 2);
#else
        to[j] = (vi32)i16_zip(x[0], x[1], j % 2);
#endif
    }
#endif
}

/* Columns `inside` to `outside` - 1 of the `spanned` are in the image. */
typedef struct {
    size_t inside, outside, spanned, reserved;
} span;

/* Where a stack's rows have channel c of column x, and how far on the next column is. */
INLINE void find_pixels(const exint_depthwise_args *d, size_t stack, size_t x, size_t c, const uint8_t **pixels,
                        size_t *pitches) {
    EXINT_UNROLLED (i, STACK) {
        const uint8_t *row = d->input_rows[stack * STACK + i];
        pixels[i] = row ? row + x * d->input_pitch + c : d->paddings + c;
        pitches[i] = row ? d->input_pitch : 0;
    }
}

/* The column of a stack that lies in the padding. */
INLINE void stack_padding(size_t nv, const exint_depthwise_args *d, size_t c, uint8_t flip, vi32 *to) {
    const uint8_t *pixels[STACK];
    EXINT_UNROLLED (i, STACK) pixels[i] = d->paddings + c;
    stack_pixels(nv, pixels, STACK == 4 ? (size_t)BLOCK : (nv + 1) / 2 * 2 * LANES, flip, to);
}

INLINE void stack_rows(size_t nv, const exint_depthwise_args *d, span columns, size_t c, size_t count, uint8_t flip) {
    vi32 padding[NV];
    stack_padding(nv, d, c, flip, padding);
    for (size_t s = 0; s < d->stacks; s++) {
        vi32 *to = (vi32 *)d->scratch + s * columns.reserved * nv;
        size_t x = 0;
        for (; x < columns.inside; x++)
            EXINT_UNROLLED (j, nv) to[x * nv + j] = padding[j];
        if (x < columns.outside) {
            const uint8_t *pixels[STACK];
            size_t pitches[STACK];
            find_pixels(d, s, (size_t)(d->first_column + (ptrdiff_t)x), c, pixels, pitches);
            for (; x < columns.outside; x++) {
                stack_pixels(nv, pixels, count, flip, to + x * nv);
                EXINT_UNROLLED (i, STACK) pixels[i] += pitches[i];
            }
        }
        for (; x < columns.spanned; x++)
            EXINT_UNROLLED (j, nv) to[x * nv + j] = padding[j];
    }
}

/* Windows past the last pixel read whatever is in the scratch, and their sums are dropped. */
INLINE void convolve_rows(size_t rows, size_t nv, const exint_depthwise_args *d, size_t reserved, size_t c,
                          size_t count) {
    const size_t fit = SUMS / (rows * nv), together = fit >= 4 ? 4 : (fit + 1) / 2 + (fit == 2);
    const vi32 *weights = (const vi32 *)d->weights + c / BLOCK * d->stacks * d->kernel_width * 2 * NV;
    strip s;
    strip_init(&s, d->out.fused, d->out.channel + c, nv, count);
    for (size_t p = 0; p < d->pixels; p += together) {
        vi32 sums[2][4 * NV];
        EXINT_UNROLLED (r, rows)
            EXINT_UNROLLED (i, together * nv) sums[r][i] = s.bias[i % nv];
        const vi32 *w = weights;
        for (size_t stack = 0; stack < d->stacks; stack++) {
            const vi32 *x = (const vi32 *)d->scratch + (stack * reserved + p * d->stride) * nv;
            for (size_t k = 0; k < d->kernel_width; k++, x += d->dilation * nv, w += 2 * NV)
                EXINT_UNROLLED (j, nv)
                    EXINT_UNROLLED (i, together)
                        EXINT_UNROLLED (r, rows)
                            sums[r][i * nv + j] =
                                multiply_add(sums[r][i * nv + j], x[i * d->stride * nv + j], w[r * NV + j]);
        }
        EXINT_UNROLLED (r, rows) {
            uint8_t *to = (uint8_t *)d->out.data + r * d->row_pitch + p * d->out.pitch;
            if (s.fused)
                requantize_tile(&s, together, nv, sums[r], d->pixels - p, to + c, d->out.pitch, false, NULL, 0);
            else
                store_sums(together, nv, sums[r], d->pixels - p, to + 4 * c, d->out.pitch);
        }
    }
}

INLINE void convolve_block(size_t nv, const exint_depthwise_args *d, span columns, size_t c, size_t count,
                           uint8_t flip) {
    stack_rows(nv, d, columns, c, count, flip);
    if (d->output_rows == 2)
        convolve_rows(2, nv, d, columns.reserved, c, count);
    else
        convolve_rows(1, nv, d, columns.reserved, c, count);
}

/* A stack of rows, read column by column. In the left padding `x` has wrapped, and so is out of range. */
typedef struct {
    const uint8_t *pixels[STACK];
    size_t pitches[STACK], x, width;
} column_reader;

INLINE void read_column(size_t rows, size_t nv, column_reader *r, size_t count, const vi32 *padding, vi32 *column) {
    if (r->x++ >= r->width) {
        EXINT_UNROLLED (j, nv) column[j] = padding[j];
        return;
    }
    if (rows == 1) r->pixels[STACK - 1] = r->pixels[STACK / 2]; /* its weights are 0: save the load */
    stack_pixels(nv, r->pixels, count, 0, column);
    EXINT_UNROLLED (i, STACK) r->pixels[i] += r->pitches[i];
}

/* Nearly every depthwise layer has a 3 x 3 window, which can slide along in registers, given 32 of them. */
INLINE bool can_slide(const exint_depthwise_args *d) {
    bool fits = d->kernel_height <= 3 && d->kernel_width == 3 && d->dilation == 1 && d->stride + d->output_rows == 3;
    return STACK == 4 && VEC_REGISTERS == 32 && fits && d->out.fused && !d->flip;
}

INLINE void slide_window(size_t rows, size_t stride, size_t nv, const exint_depthwise_args *d, size_t c, size_t count) {
    vi32 padding[NV];
    stack_padding(nv, d, c, 0, padding);
    __asm__("" ::"r"(padding) : "memory"); /* it is seldom needed, and so stays out of the registers */
    const vi32 *weights = (const vi32 *)d->weights + c / BLOCK * 3 * 2 * NV;
    column_reader reader = {.x = (size_t)d->first_column, .width = d->input_width};
    find_pixels(d, 0, reader.x < reader.width ? reader.x : 0, c, reader.pixels, reader.pitches);
    strip s;
    strip_init(&s, d->out.fused, d->out.channel + c, nv, count);
    uint8_t *to = (uint8_t *)d->out.data + c;
    vi32 window[3][NV];
    EXINT_UNROLLED (k, 3 - stride) read_column(rows, nv, &reader, count, padding, window[k]);
    for (size_t p = 0; p < d->pixels; p++, to += d->out.pitch) {
        EXINT_UNROLLED (k, stride) read_column(rows, nv, &reader, count, padding, window[3 - stride + k]);
        vi32 sums[2 * NV];
        __asm__("" : "+r"(weights)); /* or the compiler keeps the weights in registers, and spills the window */
        EXINT_UNROLLED (i, rows * nv) {
            sums[i] = s.bias[i % nv];
            EXINT_UNROLLED (k, 3)
                sums[i] = multiply_add(sums[i], window[k][i % nv], weights[(2 * k + i / nv) * NV + i % nv]);
        }
        requantize_tile(&s, rows, nv, sums, rows, to, d->row_pitch, false, NULL, 0);
        EXINT_UNROLLED (k, 3 - stride)
            EXINT_UNROLLED (j, nv) window[k][j] = window[k + stride][j];
    }
}

INLINE void slide_block(size_t nv, const exint_depthwise_args *d, size_t c, size_t count) {
    if (d->stride == 1)
        slide_window(2, 1, nv, d, c, count);
    else
        slide_window(1, 2, nv, d, c, count);
}

static __attribute__((noinline, unused)) void slide(const exint_depthwise_args *args) {
    const exint_depthwise_args d = *args;
    size_t c = 0;
    for (; d.channels - c >= BLOCK; c += BLOCK) slide_block(NV, &d, c, BLOCK);
    EXINT_UNROLLED (last, NV)
        if (c < d.channels && last == (d.channels - c - 1) / LANES) slide_block(last + 1, &d, c, d.channels - c);
}

/* Any window, on the channels from c on. */
static __attribute__((noinline)) void convolve_from(const exint_depthwise_args *args, size_t c) {
    const exint_depthwise_args d = *args;
    size_t spanned = (d.pixels - 1) * d.stride + (d.kernel_width - 1) * d.dilation + 1;
    span columns = {.inside = exint_clamp_size(-d.first_column, spanned),
                    .outside = exint_clamp_size((ptrdiff_t)d.input_width - d.first_column, spanned),
                    .spanned = spanned,
                    .reserved = spanned + EXINT_DEPTHWISE_SPARE * d.stride};
    for (; !d.flip && d.channels - c >= BLOCK; c += BLOCK) convolve_block(NV, &d, columns, c, BLOCK, 0);
    for (; c < d.channels; c += BLOCK) {
        size_t count = vec_left(c, d.channels, BLOCK);
        EXINT_UNROLLED (last, NV)
            if (last == (count - 1) / LANES) convolve_block(last + 1, &d, columns, c, count, d.flip);
    }
}

INLINE void assert_args(const exint_depthwise_args *d) {
    assert(d->pixels > 0 && (d->output_rows == 1 || d->output_rows == 2));
    assert(d->kernel_height + d->output_rows - 1 <= d->stacks * STACK);
    assert(!d->out.residual && !d->out.bias && !d->out.floats);
    (void)d;
}

static __attribute__((unused)) void run(const exint_depthwise_args *args) {
    assert_args(args);
    if (can_slide(args))
        slide(args);
    else
        convolve_from(args, 0);
}

#define DEPTHWISE_KERNEL_FIELDS .stack = STACK, .block = BLOCK, .centring = CENTRE ? EXINT_LESS_128 : EXINT_LESS_NOTHING

#endif
