/* Where a Winograd convolution's tiles lie in the output, and their patches in the input. */
#ifndef EXINT_OPS_CONV_WINOGRAD_TILES_H
#define EXINT_OPS_CONV_WINOGRAD_TILES_H

#include "kernels/winograd.h"
#include "ops/conv/winograd_scheme.h"

typedef struct {
    size_t tile, side, tiles;
    size_t spacing; /* between a tile's outputs. With a dilation, that many tiles interleave. */
    size_t step;    /* between a patch's inputs */
    size_t whole;   /* the tiles that the edge does not cut short, which come first */
    size_t span;    /* the inputs that a patch's parts cover together */

    /* A tile that the image's edge cuts short can do without some of a patch's elements. */
    unsigned cut_elements; /* a bit for each that it needs */
    bool is_cut_to_half;   /* as kernels/winograd.h has it */
} exint_tile_axis;

typedef struct {
    exint_window window;
    exint_winograd_scheme scheme;
    exint_tile_axis y, x;
    size_t count;
    size_t row_pixels, column_pixels; /* as exint_winograd_output has them: a line that runs down is a row too */

    /* In bytes. */
    size_t pixel_bytes, pitch, input_bytes;
    size_t distances[EXINT_WINOGRAD_MOST * EXINT_WINOGRAD_MOST]; /* from a patch's corner to each pixel */

    /* A patch of several parts is gathered, and so is one of very few codes. Parts that lie side by side are one run.
     */
    size_t gathered_pitch;
    size_t runs; /* 0 if it is not */
    struct {
        size_t from, to, bytes;
    } run[EXINT_WINOGRAD_MOST_PARTS];
} exint_tiles;

/* One axis alone, which is quicker. */
exint_tile_axis exint_tile_axis_of(const exint_axis *axis, const exint_winograd_axis *scheme, bool is_float);

void exint_lay_out_tiles(const exint_conv_problem *problem, const exint_winograd_scheme *scheme, size_t channels,
                         exint_tiles *tiles);

/* A tile's first output. */
typedef struct {
    size_t image, y, x;
} exint_tile_corner;

/* A block's tiles are sorted by how they are cut, in an order in which those that need any one element lie together. */
typedef enum { EXINT_NARROW, EXINT_WHOLE, EXINT_SHORT, EXINT_NARROW_AND_SHORT, EXINT_TILE_KINDS } exint_tile_kind;

typedef struct {
    exint_tile_corner *corners;
    exint_winograd_place *places;
    size_t first_of[EXINT_TILE_KINDS + 1];
} exint_tile_block;

/* Fills in a block whose arrays have room for the tiles. */
void exint_sort_tiles(const exint_tiles *tiles, size_t first, size_t count, exint_tile_block *block);

/* The tiles of a block that need that element of the patch. */
static inline void exint_tiles_needing(const exint_tiles *tiles, const exint_tile_block *block, size_t y, size_t x,
                                       size_t *first, size_t *end) {
    bool by_short = tiles->y.cut_elements >> y & 1, by_narrow = tiles->x.cut_elements >> x & 1;
    *first = block->first_of[by_narrow ? EXINT_NARROW : EXINT_WHOLE];
    *end = block->first_of[!by_short ? EXINT_SHORT : by_narrow ? EXINT_TILE_KINDS : EXINT_NARROW_AND_SHORT];
}

/* Past its pixel, `padding` must be readable for this many bytes. */
enum { EXINT_SHORT_MOVE = 16 };

/* Finds each pixel of a tile's patch, row by row: in the input, in `padding`, or with all its parts in `gathered`,
 * where it can be read in whole vectors. */
void exint_find_patch(const exint_tiles *tiles, const exint_tile_corner *tile, const uint8_t *input,
                      const uint8_t *padding, uint8_t *gathered, const uint8_t **pixels);

#endif
