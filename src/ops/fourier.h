/* Fourier transforms of many signals of one length, in float32 or float64. */
#ifndef EXINT_OPS_FOURIER_H
#define EXINT_OPS_FOURIER_H

#include "base/context.h"
#include "ops/fft.h"

#include <stdbool.h>

/* The operands that are read, which are also the input slots of its step. The window may be absent. */
enum { EXINT_FOURIER_SIGNALS, EXINT_FOURIER_TABLE, EXINT_FOURIER_WINDOW, EXINT_FOURIER_SLOTS };

/* Where the signals are in a tensor. Signals may overlap, as the frames of an STFT do. */
typedef struct {
    size_t count;                /* of samples or bins in each */
    size_t outer, inner, sample; /* strides, in numbers */
    bool is_complex;             /* each real part is followed by an imaginary one */
} exint_signals;

typedef struct {
    exint_fft fft;
    size_t outer, inner; /* how many signals there are, along two axes */
    exint_signals x, y;  /* x is cut, or padded with zeros, to the transform's length; y may be shorter than that */
    bool is_float64;
    bool is_inverse; /* if y is real, only the first half of x is read, and the rest is its mirror image */
} exint_fourier;

size_t exint_fourier_scratch_bytes(const exint_context *context, const exint_fourier *fourier);

/* `table` is from exint_fft_fill_table. `window` has a factor for each sample, or is NULL. */
void exint_transform(const exint_context *context, const exint_fourier *fourier, const exint_complex *table,
                     const double *window, const void *x, void *y, void *scratch);

#endif
