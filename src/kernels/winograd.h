/* The transforms of Winograd convolution, for one tile. docs/arithmetic.md proves the integer ones exact. */
#ifndef EXINT_KERNELS_WINOGRAD_H
#define EXINT_KERNELS_WINOGRAD_H

#include "kernels/fused_epilogue.h"

/* The side of the largest patch: a tile of 4 under a kernel of 7. */
enum { EXINT_WINOGRAD_MOST = 10 };

/* F(tile x tile, r x r), whose patches have side = tile + r - 1. The integer kernels have their own matrices. */
typedef struct {
    size_t tile, side;
    float input[EXINT_WINOGRAD_MOST][EXINT_WINOGRAD_MOST]; /* B^T */
    float output[4][EXINT_WINOGRAD_MOST];                  /* A^T */
} exint_winograd_form;

/* V = B^T d B. Element e of V goes to v + e * v_pitch bytes, in whole vectors whose spare lanes are finite. */
typedef struct {
    const exint_winograd_form *form;
    const uint8_t *const *pixels; /* the patch d, row by row */
    size_t channels;
    uint8_t flip; /* 0x80 for int8 codes */
    void *v;
    size_t v_pitch;
} exint_winograd_input;

/* Y = A^T M A. Element e of M is read in whole vectors at m + e * m_pitch bytes. */
typedef struct {
    const exint_winograd_form *form;
    const void *m;
    size_t m_pitch, channels;
    size_t height, width;  /* of the part of Y that is wanted */
    exint_tile_output out; /* for Y's first row: a pixel is a row of the tile there */
    size_t row_pitch, residual_row_pitch;
} exint_winograd_output;

typedef struct {
    void (*input)(const exint_winograd_input *args);
    void (*output)(const exint_winograd_output *args);
} exint_winograd_kernel;

/* On codes, for r = 3: V is int16 and is that of the unsigned codes less 128, M is int32 modulo 2^32 from weights
 * transformed by the matrix below, and Y is the exact sums provided that they lie within the bound below. */
typedef exint_winograd_kernel exint_winograd_i16_kernels, exint_winograd_f32_kernels;

// clang-format off
#define EXINT_WINOGRAD2_WEIGHTS {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}
#define EXINT_WINOGRAD4_WEIGHTS {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}
// clang-format on
enum { EXINT_WINOGRAD2_BOUND = 1 << 29, EXINT_WINOGRAD4_BOUND = 1 << 25 };

EXINT_DECLARE_KERNELS(winograd_i16, EXINT_VECTOR_BUILDS)
EXINT_DECLARE_KERNELS(winograd_f32, EXINT_VECTOR_BUILDS)

#endif
