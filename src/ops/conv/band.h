/* Blocks of output pixels, and the band of the input that a block sees: a padded copy of a few lines, in which every
 * window is a few stretches at fixed distances from its corner. */
#ifndef EXINT_OPS_CONV_BAND_H
#define EXINT_OPS_CONV_BAND_H

#include "kernels/codes.h"
#include "ops/window.h"

#include <stdbool.h>

/* Whole images, or whole lines of one image, or part of one line: so its pixels are consecutive in the output. */
typedef struct {
    size_t image, images, y, height, x, width;
} exint_pixel_block;

typedef struct {
    size_t image_parts, y_parts, x_parts, count;
    size_t granule;            /* parts of a line are multiples of this */
    exint_pixel_block largest; /* bounds the size of every block */
} exint_grid;

/* Cuts the output into nearly equal blocks of about `pixels`, and if it can, into a multiple of `threads` of them. */
exint_grid exint_cut_output(const exint_window *window, size_t pixels, size_t granule, size_t threads);
exint_pixel_block exint_block_at(const exint_window *window, const exint_grid *grid, size_t index);

static inline size_t exint_first_pixel(const exint_window *window, const exint_pixel_block *block) {
    return (block->image * window->y.output + block->y) * window->x.output + block->x;
}

/* Distances in bytes, in a band or in the input itself. */
typedef struct {
    size_t image, line, pixel; /* between the windows of neighbouring outputs */
    size_t tap_y, tap_x;       /* between the taps of a window */
} exint_strides;

/* Lists where the block's windows start, given the first, and returns their count. */
size_t exint_list_windows(const exint_pixel_block *block, const exint_strides *strides, const uint8_t *corner,
                          const uint8_t **starts);

typedef struct {
    size_t pixel_bytes, line_bytes, lines; /* lines: for each image */
    size_t lines_a_tap;                    /* 0, or how many lines each line of the kernel has to itself */
    bool by_window;                        /* a line holds each window's taps in turn, not the input's columns */
    exint_strides strides;
    size_t bytes; /* with room to read a little past the last pixel */
} exint_band;

exint_band exint_lay_out_band(const exint_window *window, const exint_pixel_block *largest, size_t pixel_bytes);

/* Where the pixels come from: they are `pitch` bytes apart, and each byte is to be xor'ed with `flip`. */
typedef struct {
    const uint8_t *data;
    size_t pitch;
    uint8_t flip, padding;
    const uint8_t *paddings; /* NULL, or a whole pixel of padding, which is yet to be xor'ed */
    const exint_codes_kernels *kernels;
} exint_band_source;

void exint_fill_band(const exint_window *window, const exint_band *band, const exint_pixel_block *block,
                     const exint_band_source *source, uint8_t *to);

#endif
