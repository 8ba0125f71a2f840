/* The fast Fourier transform of one signal of any length, in float64. */
#ifndef EXINT_OPS_FFT_H
#define EXINT_OPS_FFT_H

#include <stddef.h>

typedef struct {
    double real, imaginary;
} exint_complex;

/* exp(-2 pi i k / n), for k <= n. It is exact at each quarter turn, and owes nothing to the C library. */
exint_complex exint_root_of_unity(size_t k, size_t n);

typedef struct {
    size_t length;                  /* at least 1 */
    size_t padded;                  /* the length of the transforms that it is computed by; often the same */
    size_t table_count, work_count; /* of complex numbers */
} exint_fft;

exint_fft exint_fft_of(size_t length);
void exint_fft_fill_table(const exint_fft *fft, exint_complex *table);

/* Transforms the signal at the start of `work`, and returns where in `work` its spectrum is. */
exint_complex *exint_fft_run(const exint_fft *fft, const exint_complex *table, exint_complex *work);

#endif
