/* Given 32 registers, a 3 x 3 window of bytes slides along in them, and needs no scratch. */
#include "kernels/byte_dot_simd.h"

#ifdef VEC_MULTIPLIES_BYTES
#define STACK 4
#include "kernels/depthwise_body.h"

enum { HOLDS_WEIGHTS = NV == 2 };

/* A stack of rows, read column by column. In the left padding `x` has wrapped, and so is out of range. */
typedef struct {
    const uint8_t *pixels[STACK];
    size_t pitches[STACK], x, width;
    const vi32 *padding;
} column_reader;

/* One output row has no weights for a fourth input row. */
INLINE void read_column(size_t rows, size_t nv, column_reader *r, size_t count, vi32 *column) {
    if (__builtin_expect(r->x++ >= r->width, false)) {
        EXINT_UNROLLED (j, nv) column[j] = r->padding[j];
        return;
    }
    stack_pixels(nv, r->pixels, rows == 2, count, 0, column);
    EXINT_UNROLLED (i, rows + 2) r->pixels[i] += r->pitches[i];
}

/* Sums the window for each of the output's rows, and moves it on. */
INLINE void sum_window(size_t rows, size_t nv, vi32 window[3][NV], const vi32 *weights, const strip *s, vi32 *sums) {
    const size_t stride = 3 - rows;
    EXINT_UNROLLED (i, rows * nv) {
        sums[i] = s->bias[i % nv];
        EXINT_UNROLLED (k, 3)
            sums[i] = multiply_add(sums[i], window[k][i % nv], weights[(2 * k + i / nv) * NV + i % nv]);
    }
    EXINT_UNROLLED (k, 3 - stride)
        EXINT_UNROLLED (j, nv) window[k][j] = window[k + stride][j];
}

/* A turn gives two pixels: one above the other with a stride of 1, and side by side with a stride of 2. They are
 * written in the next turn, while that waits for its first column. */
INLINE void slide_along_strip(size_t rows, size_t nv, const exint_depthwise_args *d, column_reader reader,
                              const vi32 *weights, const strip *s, size_t valid_rows, uint8_t *to) {
    const size_t stride = 3 - rows;
    vi32 window[3][NV], sums[2 * NV] = {0};
    EXINT_UNROLLED (k, 3 - stride) read_column(rows, nv, &reader, s->columns, window[k]);
    for (size_t p = 0;; p += stride) {
        EXINT_UNROLLED (k, stride) read_column(rows, nv, &reader, s->columns, window[3 - stride + k]);
        if (p > 0) {
            write_sums(s, 2, nv, sums, rows == 2 ? valid_rows : d->pixels + 2 - p, to,
                       rows == 2 ? d->row_pitch : d->out.pitch);
            to += stride * d->out.pitch;
            if (p >= d->pixels) return;
        }
        if (!HOLDS_WEIGHTS)
            __asm__("" : "+r"(weights)); /* or the compiler keeps them in registers, and spills the window */
        sum_window(rows, nv, window, weights, s, sums);
        if (rows == 2) continue;
        EXINT_UNROLLED (k, stride) read_column(rows, nv, &reader, s->columns, window[1 + k]);
        sum_window(rows, nv, window, weights, s, sums + nv);
    }
}

/* Two `rows` go with a stride of 1, even if only the first is written, and one with a stride of 2. */
INLINE void slide_window(size_t rows, size_t nv, const exint_depthwise_args *args, size_t c, size_t count,
                         const vi32 *weights) {
    const exint_depthwise_args d = *args;
    vi32 memory[NV], held[3 * 2 * NV];
    column_reader reader = {
        .x = (size_t)d.first_column, .width = d.input_width, .padding = stack_padding(&d, c, memory)};
    strip s;
    strip_init(&s, d.out.fused, d.out.channel + c, nv, count);
    EXINT_UNROLLED (i, (size_t)3 * 2 * NV) held[i] = weights[i];
    for (size_t row = 0; row < d.output_rows; row += rows) {
        find_pixels(&d, row * (3 - rows), rows + 2, reader.x < reader.width ? reader.x : 0, c, reader.pixels,
                    reader.pitches);
        slide_along_strip(rows, nv, &d, reader, HOLDS_WEIGHTS ? held : weights, &s, d.output_rows - row,
                          output_at(&d, row, c));
    }
}

INLINE void slide(size_t nv, const exint_depthwise_args *d, size_t c, size_t count, const vi32 *weights) {
    if (d->stride == 1)
        slide_window(2, nv, d, c, count, weights);
    else
        slide_window(1, nv, d, c, count, weights);
}

static __attribute__((noinline, unused)) void slide_whole(const exint_depthwise_args *d, size_t c, size_t count,
                                                          const vi32 *weights) {
    (void)count;
    slide(NV, d, c, BLOCK, weights);
}

static __attribute__((noinline, unused)) void slide_part(const exint_depthwise_args *d, size_t c, size_t count,
                                                         const vi32 *weights) {
    if (count <= LANES)
        slide(1, d, c, count, weights);
    else if (NV == 2 || count <= 2 * LANES)
        slide(2, d, c, count, weights);
    else if (count <= 3 * LANES)
        slide(NV - 1, d, c, count, weights);
    else
        slide(NV, d, c, count, weights);
}

static void run(const exint_depthwise_args *d) {
    if (VEC_REGISTERS == 32 && is_usual_window(d))
        convolve_blocks(d, slide_whole, slide_part);
    else
        convolve_blocks(d, convolve_whole, convolve_part);
}

const exint_depthwise_kernel EXINT_KERNELS(depthwise_u8) = {DEPTHWISE_KERNEL_FIELDS, .run = run};
#else
#include "kernels/depthwise.h"

const exint_depthwise_kernel EXINT_KERNELS(depthwise_u8) = {0};
#endif
