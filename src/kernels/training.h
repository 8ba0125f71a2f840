/* Calibrating, rounding and scaling for training, as numerics/training.h defines them. Arrays are dense floats unless
 * said otherwise, and those given as `void` need no alignment. */
#ifndef EXINT_KERNELS_TRAINING_H
#define EXINT_KERNELS_TRAINING_H

#include "kernels/table.h"
#include "numerics/training.h"

/* A number for each element, or the first for all. */
typedef struct {
    const float *numbers;
    bool vary;
} exint_factors;

/* Element i has the counter first_counter + i * counter_stride. */
typedef struct {
    size_t count;
    const void *x;
    exint_factors scales;
    uint32_t first_counter, counter_stride;
} exint_line;

/* Training's epilogue: output = (sum * row's scale) * column's scale, + output, + bias. Each operation is rounded,
 * where epilogue.h fuses the last two, so the one cannot serve for the other. Pitches are in bytes. */
typedef struct {
    size_t rows, columns;
    const void *sums; /* readable in whole vectors, as `excess` is */
    size_t sums_pitch;
    bool has_float_sums;
    const int32_t *excess; /* NULL, or what to take off each column's integer sums, modulo 2^32 */
    const float *row_scales, *column_scales;
    bool columns_first; /* swaps the two multiplications */
    bool accumulates;   /* whether the output is added */
    const float *bias;  /* may be NULL */
    void *output;
    ptrdiff_t output_pitch;
} exint_scaled_tile;

typedef struct {
    /* The largest exint_magnitude_bits, or 0. */
    uint32_t (*largest)(size_t count, const void *x);

    /* Raises each of `largest` to its element's exint_magnitude_bits. */
    void (*raise)(size_t count, const void *x, uint32_t *largest);

    /* y = (x + addend) * factor; y may be x. */
    void (*scale)(size_t count, const void *x, float addend, exint_factors factors, void *y);

    /* exint_whole_code, which must fit. */
    void (*encode_bytes)(const exint_scheme *scheme, const exint_line *line, int8_t *codes);

    /* exint_whole_code + exint_code_fraction. */
    void (*encode_floats)(const exint_scheme *scheme, const exint_line *line, float *codes);

    void (*epilogue)(const exint_scaled_tile *tile);
} exint_training_kernels;

EXINT_DECLARE_KERNELS(training, EXINT_VECTOR_BUILDS)

#endif
