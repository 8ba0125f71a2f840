/* Convolution with small groups, several of which share a vector.
 *
 * A panel is `nv` vectors of output channels. Each lane has `nv` neighbouring channels, one in each vector, and reads
 * one run of input channels: that of its group. The input is first spread, so that each lane finds its own run in its
 * own place. The product is then a plain one, with a load where a dense microkernel has a broadcast. */
#ifndef EXINT_KERNELS_GROUPED_H
#define EXINT_KERNELS_GROUPED_H

#include "kernels/gemm.h"

typedef struct {
    size_t pixels;
    const uint8_t *data; /* readable for 16 bytes past each run */
    size_t pitch;
    const int32_t *runs; /* for each lane: the bytes from a pixel to its run */
    size_t words;        /* of four bytes, in a run */
    void *spread;        /* gets a vector for each word, or two if they are widened */
    size_t spread_pitch;
} exint_spread_args;

/* Step s multiplies the vector at starts[r] + offsets[s] by `nv` vectors of weights, for each row r. */
typedef struct {
    size_t rows, steps;
    const uint8_t *const *starts; /* for a multiple of EXINT_GROUPED_ROWS; those past `rows` are read and dropped */
    const size_t *offsets;
    size_t apart; /* for floats: 0, or the bytes to the next vector's own input, where a lane spans several groups */
    const void *weights;
    size_t columns;
    exint_tile_output out; /* has no bias; codes have no residual, and floats only whole panels */
} exint_grouped_args;

enum { EXINT_GROUPED_ROWS = 6 };

/* The sums are those of gemm.h. Floats are added in the order of the steps. */
typedef struct {
    size_t lanes, nv;
    bool widens; /* a word of codes becomes two of int16, as its weights are: its channels 0 and 2, then 1 and 3 */
    exint_centring centring; /* nothing, or 128, which the caller takes off */
    double speed;            /* as in gemm.h */
    void (*spread)(const exint_spread_args *args);
    void (*multiply)(const exint_grouped_args *args);
} exint_grouped_kernel;

/* The first of a lane's columns in the panel. In this order, zipping the vectors of sums sorts them. */
static inline size_t exint_grouped_column(const exint_grouped_kernel *kernel, size_t lane) {
    size_t place = lane % 4 * kernel->nv;
    return place / 4 * kernel->lanes + lane / 4 * 4 + place % 4;
}

/* With int8 weights, where all is NULL unless the instruction set multiplies bytes; with int16; and on floats. */
typedef exint_grouped_kernel exint_grouped_u8_kernels, exint_grouped_i16_kernels, exint_grouped_f32_kernels;

EXINT_DECLARE_KERNELS(grouped_u8, EXINT_DOT_BUILDS)
EXINT_DECLARE_KERNELS(grouped_i16, EXINT_VECTOR_BUILDS)
EXINT_DECLARE_KERNELS(grouped_f32, EXINT_VECTOR_BUILDS)

#endif
