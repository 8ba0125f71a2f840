/* The body of depthwise.h for codes, with any window. A template defines STACK as 4 or 2, includes this, and gives
 * convolve_blocks its ways to do a block of channels. */
#ifndef EXINT_KERNELS_DEPTHWISE_BODY_H
#define EXINT_KERNELS_DEPTHWISE_BODY_H

#include "base/size.h"
#include "kernels/depthwise_stacks.h"
#include "kernels/fused_epilogue_simd.h"
#include "kernels/pinned_simd.h"

enum { SUMS = VEC_REGISTERS / 2 };
enum { OVERLAPS = VEC_BYTES < 64 }; /* without masks, a short block is slow */

/* Does `count` channels from c on, for all rows. */
typedef void block_fn(const exint_depthwise_args *d, size_t c, size_t count, const vi32 *weights);

/* Writes the first `valid` rows of a tile, of which the first is at that place in the output. */
INLINE void write_sums(const strip *s, size_t rows, size_t nv, const vi32 *sums, size_t valid, uint8_t *to,
                       size_t pitch) {
    if (s->fused)
        requantize_tile(s, rows, nv, sums, valid, to, pitch, false, NULL, 0);
    else
        store_sums(rows, nv, sums, valid, to, pitch);
}

INLINE uint8_t *output_at(const exint_depthwise_args *d, size_t row, size_t c) {
    return (uint8_t *)d->out.data + row * d->row_pitch + (d->out.fused ? c : sizeof(int32_t) * c);
}

/* Columns `inside` to `outside` - 1 of the `spanned` are in the image. */
typedef struct {
    size_t inside, outside, spanned;
} span;

INLINE void stack_rows(size_t nv, const exint_depthwise_args *d, span columns, size_t first_row, size_t c, size_t count,
                       uint8_t flip, const vi32 *padding, vi32 *to) {
    size_t x = 0;
    for (; x < columns.inside; x++)
        EXINT_UNROLLED (j, nv) to[x * NV + j] = padding[j];
    if (x < columns.outside) {
        const uint8_t *pixels[STACK];
        size_t pitches[STACK];
        find_pixels(d, first_row, STACK, (size_t)(d->first_column + (ptrdiff_t)x), c, pixels, pitches);
        for (; x < columns.outside; x++) {
            stack_pixels(nv, pixels, true, count, flip, to + x * NV);
            EXINT_UNROLLED (i, STACK) pixels[i] += pitches[i];
        }
    }
    for (; x < columns.spanned; x++)
        EXINT_UNROLLED (j, nv) to[x * NV + j] = padding[j];
}

/* Windows past the last pixel read whatever is in the scratch, and their sums are dropped. */
INLINE void convolve_strip(size_t rows, size_t nv, const exint_depthwise_args *d, const char *stack,
                           const vi32 *weights, const strip *s, uint8_t *to) {
    const size_t fit = SUMS / (rows * nv), together = vec_left(0, fit, EXINT_DEPTHWISE_SPARE + 1);
    const size_t step = d->stride * NV * VEC_BYTES, *const end = d->taps + d->stacks * d->kernel_width;
    for (size_t p = 0; p < d->pixels; p += together, stack += together * step, to += together * d->out.pitch) {
        vi32 sums[2][4 * NV];
        EXINT_UNROLLED (r, rows)
            EXINT_UNROLLED (i, together * nv) sums[r][i] = vec_pin(s->bias[i % nv]);
        const vi32 *w = weights;
        const size_t *tap = d->taps;
        do {
            EXINT_UNROLLED (j, nv) {
                vi32 of_row[2];
                EXINT_UNROLLED (r, rows) of_row[r] = vec_pin(w[r * NV + j]);
                EXINT_UNROLLED (i, together) {
                    vi32 x = vec_pin(((const vi32 *)(stack + i * step + *tap))[j]);
                    EXINT_UNROLLED (r, rows) sums[r][i * nv + j] = multiply_add(sums[r][i * nv + j], x, of_row[r]);
                }
            }
            w += (size_t)2 * NV;
        } while (++tap != end);
        EXINT_UNROLLED (r, rows)
            EXINT_UNROLLED (i, together * nv) sums[r][i] = vec_pin(sums[r][i]);
        EXINT_UNROLLED (r, rows)
            write_sums(s, together, nv, sums[r], d->pixels - p, to + r * d->row_pitch, d->out.pitch);
    }
}

INLINE void convolve_block(size_t nv, const exint_depthwise_args *args, size_t c, size_t count, uint8_t flip,
                           const vi32 *weights) {
    const exint_depthwise_args d = *args;
    const size_t spanned = (d.pixels - 1) * d.stride + (d.kernel_width - 1) * d.dilation + 1;
    const span columns = {.inside = exint_clamp_size(-d.first_column, spanned),
                          .outside = exint_clamp_size((ptrdiff_t)d.input_width - d.first_column, spanned),
                          .spanned = spanned};
    vi32 memory[NV];
    const vi32 *padding = stack_padding(&d, c, memory);
    strip s;
    strip_init(&s, d.out.fused, d.out.channel + c, nv, count);
    __asm__ volatile("" ::"r"(&s) : "memory"); /* the sums need the registers */
    char *scratch = d.scratch;
    for (size_t t = 0, row = 0; row < d.output_rows; t++, row += d.strip_rows) {
        /* All but the last stack were those of the strip that is a stack's height further up, if there is one. */
        for (size_t i = t < STACK / 2 ? 0 : d.stacks - 1; i < d.stacks; i++)
            stack_rows(nv, &d, columns, 2 * t + i * STACK, c, count, flip, padding,
                       (vi32 *)(scratch + (t + i * STACK / 2) * d.stack_pitch));
        s.columns = count; /* which the compiler has forgotten, and may be a constant */
        if (d.strip_rows == 2 && row + 1 < d.output_rows)
            convolve_strip(2, nv, &d, scratch + t * d.stack_pitch, weights, &s, output_at(&d, row, c));
        else
            convolve_strip(1, nv, &d, scratch + t * d.stack_pitch, weights, &s, output_at(&d, row, c));
    }
}

static __attribute__((noinline)) void convolve_whole(const exint_depthwise_args *d, size_t c, size_t count,
                                                     const vi32 *weights) {
    (void)count;
    convolve_block(NV, d, c, BLOCK, 0, weights);
}

/* Also for signed codes. */
static __attribute__((noinline)) void convolve_part(const exint_depthwise_args *d, size_t c, size_t count,
                                                    const vi32 *weights) {
    EXINT_UNROLLED (last, NV)
        if (last == (count - 1) / LANES) convolve_block(last + 1, d, c, count, d->flip, weights);
}

/* Nearly every depthwise layer has a 3 x 3 window, for which a template may have a quicker way. */
INLINE bool is_usual_window(const exint_depthwise_args *d) {
    return d->kernel_height == 3 && d->kernel_width == 3 && d->dilation == 1 && d->stride + d->strip_rows == 3 &&
           !d->flip;
}

INLINE void convolve_blocks(const exint_depthwise_args *d, block_fn *whole, block_fn *part) {
    assert(d->pixels > 0 && d->output_rows > 0 && (d->strip_rows == 1 || d->strip_rows == 2));
    assert(d->kernel_height + d->strip_rows - 1 <= d->stacks * STACK);
    assert(!d->out.residual && !d->out.bias && !d->out.floats);
    const size_t block_vectors = d->stacks * d->kernel_width * 2 * NV;
    const vi32 *weights = d->weights;
    if (d->flip) whole = convolve_part;
    size_t c = 0;
    for (; d->channels - c >= BLOCK; c += BLOCK, weights += block_vectors) whole(d, c, BLOCK, weights);
    if (c == d->channels) return;
    if (OVERLAPS && c > 0)
        whole(d, d->channels - BLOCK, BLOCK, weights + block_vectors);
    else
        part(d, c, d->channels - c, weights);
}

#define DEPTHWISE_KERNEL_FIELDS                                                                                        \
    .stack = STACK, .block = BLOCK, .overlaps = OVERLAPS, .centring = CENTRE ? EXINT_LESS_128 : EXINT_LESS_NOTHING

#endif
