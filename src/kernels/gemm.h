/* Matrix product kernels. One call multiplies a block of rows by one packed panel of columns. */
#ifndef EXINT_KERNELS_GEMM_H
#define EXINT_KERNELS_GEMM_H

#include "kernels/output.h"

#include <stdbool.h>

/* The left operand. Row r is the `depth` bytes at starts[r] + offsets[s], for each segment s in turn: the rows of a
 * convolution's window are its segments, so nothing is copied to make a matrix of an image. */
typedef struct {
    size_t count; /* at least 1 */
    const uint8_t *const *starts;
    size_t segments;
    const size_t *offsets;
    size_t depth; /* a multiple of the kernel's `step_bytes`, unless it `joins_segments` */
} exint_rows;

typedef struct {
    exint_rows rows;
    const void *prepared; /* for a kernel that prepares its rows */

    /* [k / step][width][step], aligned to a cache line. `step` is step_bytes of elements, and `width` is `columns`
     * rounded up to whole vectors. Weights past the real ones are 0. */
    const void *panel;
    size_t columns; /* 1 to nr */

    /* Memory to fetch into the cache, a little at a time. It is never read, so it need not exist. */
    const void *ahead;
    size_t ahead_bytes;

    exint_tile_output out; /* a requantizer is for kernels on codes only */
} exint_gemm_args;

/* What a kernel on codes takes off each code of the left operand before it multiplies. */
typedef enum { EXINT_LESS_NOTHING, EXINT_LESS_128, EXINT_LESS_ZERO_POINT } exint_centring;

/* out[r][c] = the sum over k of row r times column c: integers modulo 2^32, and floats by fused multiply-adds in the
 * order of k, from 0. */
typedef struct {
    size_t mr, nr, lanes;  /* a whole tile's rows and columns, and the columns in a vector */
    size_t step_bytes;     /* of one column's weights that lie together */
    size_t depth_multiple; /* a panel's depth in bytes, over all segments, is padded to this */
    double speed;          /* multiply-adds a cycle, roughly, for the cost model */
    void (*multiply)(const exint_gemm_args *args);

    /* NULL, or what must be done to a block of rows once, before any panel. `split` allows splitting off outliers. */
    void (*prepare)(const exint_rows *rows, uint8_t zero, bool split, void *prepared);
    size_t (*prepared_bytes)(size_t rows, size_t depth);
    double split_speed;  /* as `speed`, on real activations; 0 if the kernel cannot split */
    bool joins_segments; /* so that its panels have no padding between them */
    exint_centring centring;

    /* NULL, or what a thread must call after its last `multiply`, before it leaves the library. */
    void (*release)(void);
} exint_gemm_kernel;

/* uint8 rows by int8 columns, int16 by int16, and float by float. */
typedef exint_gemm_kernel exint_gemm_u8_kernels, exint_gemm_i16_kernels, exint_gemm_f32_kernels;

EXINT_DECLARE_KERNELS(gemm_u8, EXINT_MATRIX_BUILDS)
EXINT_DECLARE_KERNELS(gemm_i16, EXINT_DOT_I16_BUILDS)
EXINT_DECLARE_KERNELS(gemm_f32, EXINT_VECTOR_BUILDS)

#endif
