/* Depthwise convolution, on a run of pixels in some rows of the output.
 *
 * A kernel on codes first stacks the input: each 32-bit lane gets one channel of `stack` rows (four bytes or two
 * int16), so that a single multiply-add covers that much of a column of the window. Padding is filled in on the way.
 * Where a spare row fits in the stacks, a second set of weights, moved down by one, yields a second output row. The
 * one or two rows that are done together are a strip.
 * The kernel on floats has stacks of one, takes one row, needs no scratch, and passes over the padding. */
#ifndef EXINT_KERNELS_DEPTHWISE_H
#define EXINT_KERNELS_DEPTHWISE_H

#include "kernels/gemm.h"

typedef struct {
    /* The address of each input row's pixel 0, or NULL for padding. Strip t reads stacks x stack of them from 2 t on.
     */
    const uint8_t *const *input_rows;
    size_t stacks;
    size_t input_width, input_pitch; /* pixels in a row, and bytes from one to the next */
    ptrdiff_t first_column;          /* of the first window; may be in the padding */
    uint8_t flip;                    /* 0x80 for int8 codes */
    const uint8_t *paddings;         /* each channel's zero point as it is stored; readable for EXINT_WIDEST more */

    size_t channels, pixels;
    size_t output_rows, strip_rows; /* the last strip may lack its second row */
    size_t kernel_height, kernel_width, stride, dilation;

    /* [channels / block][stacks][kernel_width][2 output rows][block][stack], padded with 0. Floats have one row.
     * If the kernel `overlaps`, a short block after whole ones is followed by a whole block of the last channels. */
    const void *weights;

    /* Has room for the stack that begins at each even row, with 4 x block bytes for each column that pixels +
     * EXINT_DEPTHWISE_SPARE windows span. `taps` has the bytes from a window's corner to each of its stacks' columns.
     */
    void *scratch;
    size_t stack_pitch;
    const size_t *taps;

    exint_tile_output out; /* for the first row; only floats may have a residual */
    size_t row_pitch;
} exint_depthwise_args;

enum { EXINT_DEPTHWISE_SPARE = 3, EXINT_DEPTHWISE_FLOAT_PIXELS = 8 /* that are done together */ };

/* The sums are those of gemm.h. Floats are added in the window's order, row by row. */
typedef struct {
    size_t stack, block;     /* rows in a lane, and channels done together */
    bool overlaps;           /* it would rather do some channels twice than a short block */
    exint_centring centring; /* nothing, or 128 */
    void (*run)(const exint_depthwise_args *args);
} exint_depthwise_kernel;

/* With int8 weights, where `run` is NULL unless the instruction set multiplies bytes; with int16; and on floats. */
typedef exint_depthwise_kernel exint_depthwise_u8_kernels, exint_depthwise_i16_kernels, exint_depthwise_f32_kernels;

EXINT_DECLARE_KERNELS(depthwise_u8, EXINT_DOT_BUILDS)
EXINT_DECLARE_KERNELS(depthwise_i16, EXINT_VECTOR_BUILDS)
EXINT_DECLARE_KERNELS(depthwise_f32, EXINT_VECTOR_BUILDS)

#endif
