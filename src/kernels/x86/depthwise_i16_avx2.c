/* Sixteen registers cannot hold a 3 x 3 window of int16, so here the sums slide instead: each column is read once, and
 * added to the three windows that it is in. Other windows, and the last few channels, go the common way. */
#define STACK 2
#include "kernels/depthwise_body.h"

enum { ROWS = 2 * STACK };

typedef struct {
    const uint8_t *pixels[ROWS];
    size_t pitches[ROWS];
    size_t x, width; /* in the left padding `x` has wrapped, and so is out of range */
    const vi32 *padding, *weights;
} slider;

/* The weights come from memory, and the result may go to another register, which is how the sums move along. */
INLINE vi32 add_products(vi32 sum, vi32 x, const vi32 *weights) {
    vi32 result;
    __asm__ volatile("vpmaddwd %2, %1, %0\n\tvpaddd %3, %0, %0" : "=&x"(result) : "x"(x), "m"(*weights), "x"(sum));
    return result;
}

/* Stacks the next column. One output row has no weights for a fourth input row. */
INLINE void next_column(size_t rows, slider *s, vi32 column[2][NV]) {
    if (__builtin_expect(s->x++ >= s->width, false)) {
        EXINT_UNROLLED (i, 2 * NV) column[i / NV][i % NV] = s->padding[i % NV];
        return;
    }
    EXINT_UNROLLED (stack, 2) {
        if (stack == 1 && rows == 1) {
            EXINT_UNROLLED (j, NV) column[1][j] = i32_load_u8(s->pixels[2] + j * LANES, LANES);
            continue;
        }
        __m128i upper = _mm_loadu_si128((const void *)s->pixels[2 * stack]);
        __m128i lower = _mm_loadu_si128((const void *)s->pixels[2 * stack + 1]);
        column[stack][0] = (vi32)_mm256_cvtepu8_epi16(_mm_unpacklo_epi8(upper, lower));
        column[stack][1] = (vi32)_mm256_cvtepu8_epi16(_mm_unpackhi_epi8(upper, lower));
    }
    EXINT_UNROLLED (i, rows + 2) s->pixels[i] += s->pitches[i];
}

/* Adds a column, as column k of its window, to the sum of one output row and vector of channels. */
INLINE vi32 add_column(vi32 sum, const slider *s, vi32 column[2][NV], size_t k, size_t row, size_t j) {
    EXINT_UNROLLED (stack, 2)
        sum = add_products(sum, column[stack][j], s->weights + ((stack * 3 + k) * 2 + row) * NV + j);
    return sum;
}

/* Two `rows` go with a stride of 1, even if only the first is written, and one with a stride of 2. */
INLINE void slide_sums(size_t rows, const exint_depthwise_args *d, size_t c) {
    vi32 padding[NV];
    stack_padding(NV, d, c, 0, padding);
    __asm__("" ::"r"(padding) : "memory"); /* it is seldom needed, and so stays out of the registers */
    slider s = {.x = (size_t)d->first_column,
                .width = d->input_width,
                .padding = padding,
                .weights = (const vi32 *)d->weights + c / BLOCK * 2 * 3 * 2 * NV};
    EXINT_UNROLLED (stack, 2)
        find_pixels(d, stack, s.x < s.width ? s.x : 0, c, s.pixels + STACK * stack, s.pitches + STACK * stack);
    strip out;
    strip_init(&out, d->out.fused, d->out.channel + c, NV, BLOCK);
    uint8_t *to = (uint8_t *)d->out.data + (out.fused ? c : 4 * c);

    vi32 column[2][NV], of_one[2 * NV], of_two[2 * NV], whole[2 * NV]; /* sums over that many columns */
    EXINT_UNROLLED (k, rows) {
        next_column(rows, &s, column);
        EXINT_UNROLLED (i, rows * NV) {
            if (k == 1) of_two[i] = add_column(of_one[i], &s, column, 1, i / NV, i % NV);
            of_one[i] = add_column(out.bias[i % NV], &s, column, 0, i / NV, i % NV);
        }
    }
    for (size_t p = 0; p < d->pixels; p++, to += d->out.pitch) {
        __asm__("" : "+r"(s.weights)); /* or the compiler keeps a pointer to each weight */
        if (rows == 1) {
            next_column(rows, &s, column);
            EXINT_UNROLLED (j, NV) of_two[j] = add_column(of_one[j], &s, column, 1, 0, j);
        }
        next_column(rows, &s, column);
        EXINT_UNROLLED (j, NV)
            EXINT_UNROLLED (row, rows) {
                size_t i = row * NV + j;
                whole[i] = add_column(of_two[i], &s, column, 2, row, j);
                if (rows == 2) of_two[i] = add_column(of_one[i], &s, column, 1, row, j);
                of_one[i] = add_column(out.bias[j], &s, column, 0, row, j);
            }
        if (out.fused)
            requantize_tile(&out, rows, NV, whole, d->output_rows, to, d->row_pitch, false, NULL, 0);
        else
            store_sums(rows, NV, whole, d->output_rows, to, d->row_pitch);
    }
}

static void slide_or_run(const exint_depthwise_args *args) {
    assert_args(args);
    const exint_depthwise_args d = *args;
    bool slides =
        d.kernel_height == 3 && d.kernel_width == 3 && d.dilation == 1 && d.stride + d.output_rows <= 3 && !d.flip;
    size_t c = 0;
    for (; slides && d.stride == 1 && d.channels - c >= BLOCK; c += BLOCK) slide_sums(2, &d, c);
    for (; slides && d.channels - c >= BLOCK; c += BLOCK) slide_sums(1, &d, c);
    if (c < d.channels) convolve_from(args, c);
}

const exint_depthwise_kernel EXINT_KERNELS(depthwise_i16) = {DEPTHWISE_KERNEL_FIELDS, .run = slide_or_run};
