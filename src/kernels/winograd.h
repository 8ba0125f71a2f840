/* The transforms of Winograd convolution. docs/arithmetic.md proves the integer ones exact. */
#ifndef EXINT_KERNELS_WINOGRAD_H
#define EXINT_KERNELS_WINOGRAD_H

#include "kernels/fused_epilogue.h"

#include <stdbool.h>

/* The side of the largest patch: a tile of 4 under a kernel of 7. And the length of a patch that is one line. */
enum { EXINT_WINOGRAD_MOST = 10, EXINT_WINOGRAD_LINE = 8 };

/* F(tile x tile, r x r), whose patches have side = tile + r - 1. The integer kernels have their own matrices, for a
 * side of 4 and a tile of 2, for a side of 6 and a tile of 3 or 4, and for F(tile, r) on a line, with a tile of 4 to 6.
 */
typedef struct {
    size_t tile, side;
    float input[EXINT_WINOGRAD_MOST][EXINT_WINOGRAD_MOST]; /* B^T */
    float output[4][EXINT_WINOGRAD_MOST];                  /* A^T */
} exint_winograd_form;

/* Where an integer tile of 4 x 4 has at most 2 outputs along an axis, these 4 of that axis's 6 elements make them, as
 * F(2, 3) would. The others need not be multiplied. */
enum { EXINT_WINOGRAD_HALF_ELEMENTS = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 5 };

typedef struct {
    bool y, x;
} exint_winograd_halves;

/* V = B^T d B. Element e of V goes to v + e * v_pitch bytes, in whole vectors whose spare lanes are finite. */
typedef struct {
    const exint_winograd_form *form;
    const uint8_t *const *pixels; /* the patch d, row by row */
    size_t channels;
    exint_winograd_halves halves;
    uint8_t flip; /* 0x80 for int8 codes */
    void *v;
    size_t v_pitch;
} exint_winograd_input;

/* The part of a tile's Y that is wanted, and its first pixel. A line is one row. */
typedef struct {
    size_t pixel;
    uint8_t height, width;
    exint_winograd_halves halves;
} exint_winograd_place;

/* Y = A^T M A. Element e of tile t's M is read in whole vectors at m + e * m_pitch + t * m_row bytes. */
typedef struct {
    const exint_winograd_form *form;
    const void *m;
    size_t m_pitch, m_row, channels;
    const exint_winograd_place *places;
    size_t tiles;
    size_t row_pixels, column_pixels; /* from one of Y's outputs to the next */
    exint_tile_output out;            /* whose rows are pixels */
} exint_winograd_output;

typedef struct {
    void (*input)(const exint_winograd_input *args);
    void (*output)(const exint_winograd_output *args);
} exint_winograd_kernel;

/* On codes: V is int16 and is that of the unsigned codes less 128, M is int32 modulo 2^32 from weights
 * transformed at the points below, and Y is the exact sums provided that they lie within the bound below. */
typedef exint_winograd_kernel exint_winograd_i16_kernels, exint_winograd_f32_kernels;

/* A row of G evaluates the taps at a fraction, times a factor and whatever power of the denominator makes it whole. */
typedef struct {
    int8_t factor, numerator, denominator;
} exint_winograd_point;

/* These two go by the side, which is 1 for an axis that is left as it is. No row of B^T adds up to more than its gain
 * in absolute value. */
// clang-format off
#define EXINT_WINOGRAD_POINTS { \
    [1] = {{1, 0, 1}}, \
    [4] = {{2, 0, 1}, {1, 1, 1}, {1, -1, 1}, {2, 1, 0}}, \
    [6] = {{6, 0, 1}, {-4, 1, 1}, {-4, -1, 1}, {1, 2, 1}, {1, -2, 1}, {6, 1, 0}}, \
    [8] = {{-90, 0, 1}, {-20, 1, 1}, {-20, -1, 1}, {1, 2, 1}, {1, -2, 1}, {1, 1, 2}, {1, -1, 2}, {90, 1, 0}}}
#define EXINT_WINOGRAD_INPUT_GAINS {[1] = 1, [4] = 2, [6] = 10, [8] = 50}
// clang-format on
enum { EXINT_WINOGRAD2_BOUND = 1 << 29, EXINT_WINOGRAD4_BOUND = 1 << 25, EXINT_WINOGRAD1D_BOUND = 1 << 28 };

EXINT_DECLARE_KERNELS(winograd_i16, EXINT_VECTOR_BUILDS)
EXINT_DECLARE_KERNELS(winograd_f32, EXINT_VECTOR_BUILDS)

#endif
