/* The microkernels of the matrix product. One call multiplies a block of rows by one packed panel of columns.
 * Depths are counted in bytes of one row, whatever the type. ops/gemm/ has the loops around them. */
#ifndef EXINT_KERNELS_GEMM_H
#define EXINT_KERNELS_GEMM_H

#include "kernels/fused_epilogue.h"

#include <stdbool.h>

/* The left operand. Row r is the `depth` bytes at starts[r] + offsets[s], for each segment s in turn: the lines of a
 * convolution's window are its segments, so an image needs no im2col. */
typedef struct {
    size_t count; /* at least 1 */
    const uint8_t *const *starts;
    size_t segments;
    const size_t *offsets;
    size_t depth; /* a multiple of the microkernel's `kr_bytes`, unless it `joins_segments` */
} exint_gemm_rows;

typedef struct {
    exint_gemm_rows rows;
    const void *prepared; /* for a microkernel that prepares its rows */

    /* depth / kr_bytes lines of [width][kr_bytes] bytes, aligned to a vector. `width` is `columns` rounded up to
     * whole vectors. Weights past the real ones are 0. */
    const void *panel;
    size_t columns; /* 1 to nr */

    /* For floats: NULL, or the sums [rows][nr] of an earlier part of the depth, from which the accumulators go on. The
     * result may overwrite them. */
    const float *partial_sums;

    /* Memory to fetch into the cache, a little at a time. It is never read, so it need not exist. */
    const void *ahead;
    size_t ahead_bytes;

    exint_tile_output out; /* only a microkernel on codes takes `fused` or a bias, and one on floats `floats` */
} exint_gemm_args;

enum { EXINT_ROW_PANELS = 4 };

/* What a kernel on codes takes off each code of the left operand before it multiplies. */
typedef enum { EXINT_LESS_NOTHING, EXINT_LESS_128, EXINT_LESS_ZERO_POINT } exint_centring;

/* out[r][c] = the sum over k of row r times column c: integers modulo 2^32, and floats by fused multiply-adds in the
 * order of k, from 0. */
typedef struct {
    size_t mr, nr, lanes;  /* a whole tile's rows and columns, and the columns in a vector */
    size_t kr_bytes;       /* of one column's weights that lie together in a panel: 1, 4 or 8 */
    size_t depth_multiple; /* a panel's depth, over all segments, is padded to this */
    void (*multiply)(const exint_gemm_args *args);

    /* Multiply-adds a cycle, for the cost model: an estimate from the instructions of the inner loop, and the vector
     * pipes that a typical core has for them. */
    double speed;

    /* NULL, or what must be done to a block of rows once, before any panel. `split` allows splitting off outliers. */
    void (*prepare)(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared);
    size_t (*prepared_bytes)(size_t rows, size_t depth);
    double split_speed;  /* as `speed`, on real activations; 0 if the microkernel cannot split */
    bool joins_segments; /* so that its panels have no padding between them */
    exint_centring centring;

    /* NULL, or for one row that was prepared without splitting: its plain sums with EXINT_ROW_PANELS whole panels,
     * which start at `args->panel` and are that many bytes apart. Each panel's go to a row of `args->out`. One row
     * reads its weights once and from afar, and a core fetches several distant stretches of memory faster than one. */
    void (*multiply_row)(const exint_gemm_args *args, size_t apart);

    /* NULL, or what a thread must call after its last `multiply`, before it leaves the library. */
    void (*release)(void);
} exint_gemm_kernel;

/* The rules above, as a microkernel of that shape asserts them. */
static inline void exint_assert_gemm_args(const exint_gemm_args *args, size_t nr, size_t lanes,
                                          size_t segment_multiple) {
    assert(args->rows.count > 0 && args->rows.depth % segment_multiple == 0);
    assert(args->columns > 0 && args->columns <= nr);
    assert((uintptr_t)args->panel % (lanes * sizeof(int32_t)) == 0);
    assert(!args->out.fused || !args->out.bias);
    (void)args, (void)nr, (void)lanes, (void)segment_multiple;
}

/* uint8 rows by int8 columns, int16 by int16, and float by float. */
typedef exint_gemm_kernel exint_gemm_u8_kernels, exint_gemm_i16_kernels, exint_gemm_f32_kernels;

EXINT_DECLARE_KERNELS(gemm_u8, EXINT_MATRIX_BUILDS)
EXINT_DECLARE_KERNELS(gemm_i16, EXINT_DOT_I16_BUILDS)
EXINT_DECLARE_KERNELS(gemm_f32, EXINT_VECTOR_BUILDS)

#endif
