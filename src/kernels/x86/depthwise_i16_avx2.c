/* Sixteen registers cannot hold a 3 x 3 window of int16, so here the sums slide instead: each column is read once, and
 * added to the three windows that it is in. */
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
        EXINT_UNROLLED (i, (size_t)2 * NV) column[i / NV][i % NV] = s->padding[i % NV];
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
INLINE void slide_along_strip(size_t rows, const exint_depthwise_args *d, slider s, const strip *out, size_t valid,
                              uint8_t *to) {
    vi32 column[2][NV], of_one[2 * NV], of_two[2 * NV], whole[2 * NV]; /* sums over that many columns */
    EXINT_UNROLLED (k, rows) {
        next_column(rows, &s, column);
        EXINT_UNROLLED (i, rows * NV) {
            if (k == 1) of_two[i] = add_column(of_one[i], &s, column, 1, i / NV, i % NV);
            of_one[i] = add_column(out->bias[i % NV], &s, column, 0, i / NV, i % NV);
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
                of_one[i] = add_column(out->bias[j], &s, column, 0, row, j);
            }
        write_sums(out, rows, NV, whole, valid, to, d->row_pitch);
    }
}

INLINE void slide_sums(size_t rows, const exint_depthwise_args *args, size_t c, const vi32 *weights) {
    const exint_depthwise_args d = *args;
    vi32 memory[NV];
    slider s = {.x = (size_t)d.first_column,
                .width = d.input_width,
                .padding = stack_padding(&d, c, memory),
                .weights = weights};
    strip out;
    strip_init(&out, d.out.fused, d.out.channel + c, NV, BLOCK);
    for (size_t row = 0; row < d.output_rows; row += rows) {
        find_pixels(&d, row * (3 - rows), rows + 2, s.x < s.width ? s.x : 0, c, s.pixels, s.pitches);
        slide_along_strip(rows, &d, s, &out, d.output_rows - row, output_at(&d, row, c));
    }
}

static __attribute__((noinline)) void slide_whole(const exint_depthwise_args *d, size_t c, size_t count,
                                                  const vi32 *weights) {
    (void)count;
    if (d->stride == 1)
        slide_sums(2, d, c, weights);
    else
        slide_sums(1, d, c, weights);
}

static void run(const exint_depthwise_args *d) {
    convolve_blocks(d, is_usual_window(d) ? slide_whole : convolve_whole, convolve_part);
}

const exint_depthwise_kernel EXINT_KERNELS(depthwise_i16) = {DEPTHWISE_KERNEL_FIELDS, .run = run};
