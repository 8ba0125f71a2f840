/* Stockham's algorithm takes one prime factor of the length in each pass, and needs no reordering. A pass costs the
 * square of its factor, so a length with a large one goes by Bluestein's: as 2 j k = j^2 + k^2 - (k - j)^2, the
 * transform is a convolution with the chirp exp(pi i k^2 / n), which transforms of a power of two can compute.
 *
 * The table has the roots of unity of the padded length. For Bluestein's algorithm, the conjugate of the chirp follows,
 * then the chirp's spectrum, and then the room in which that was computed. */
#include "ops/fft.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { LARGEST_RADIX = 61 };

static exint_complex times(exint_complex a, exint_complex b) {
    return (exint_complex){.real = a.real * b.real - a.imaginary * b.imaginary,
                           .imaginary = a.real * b.imaginary + a.imaginary * b.real};
}

static exint_complex plus(exint_complex a, exint_complex b) {
    return (exint_complex){.real = a.real + b.real, .imaginary = a.imaginary + b.imaginary};
}

static exint_complex minus(exint_complex a, exint_complex b) {
    return (exint_complex){.real = a.real - b.real, .imaginary = a.imaginary - b.imaginary};
}

static exint_complex conjugate(exint_complex a) { return (exint_complex){.real = a.real, .imaginary = -a.imaginary}; }

/* Taylor's series around the nearest quarter turn, which is found in integers. */
exint_complex exint_root_of_unity(size_t k, size_t n) {
    size_t quarters = (4 * k + n / 2) / n;
    double r = ((double)(4 * k) - (double)(quarters * n)) / (double)n * M_PI_2, cosine = 1, sine = 1;
    for (int i = 18; i > 0; i -= 2) {
        cosine = 1 - cosine * (r * r / (i * (i - 1)));
        sine = 1 - sine * (r * r / (i * (i + 1)));
    }
    static const exint_complex quarter_turns[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    return times(quarter_turns[quarters % 4], (exint_complex){.real = cosine, .imaginary = -sine * r});
}

exint_fft exint_fft_of(size_t length) {
    assert(length);
    size_t left = length, padded = 1;
    for (size_t radix = 2; radix <= LARGEST_RADIX; radix++)
        while (left % radix == 0) left /= radix;
    if (left == 1)
        return (exint_fft){.length = length, .padded = length, .table_count = length, .work_count = 2 * length};
    while (padded < 2 * length - 1) padded *= 2;
    return (exint_fft){
        .length = length, .padded = padded, .table_count = length + 3 * padded, .work_count = 2 * padded};
}

/* A pass sees `stride` interleaved signals of n / stride samples. It turns each into `radix` shorter ones, of which the
 * k-th has as its spectrum every radix-th bin from bin k on. */
static void pass_of_two(size_t n, size_t stride, const exint_complex *roots, const exint_complex *x, exint_complex *y) {
    for (size_t at = 0; at < n / 2; at += stride)
        for (size_t signal = 0; signal < stride; signal++) {
            exint_complex a = x[at + signal], b = x[at + signal + n / 2];
            y[2 * at + signal] = plus(a, b);
            y[2 * at + signal + stride] = times(minus(a, b), roots[at]);
        }
}

static void pass_of_any(size_t radix, size_t n, size_t stride, const exint_complex *roots, const exint_complex *x,
                        exint_complex *y) {
    const size_t part = n / radix;
    for (size_t k = 0; k < radix; k++) {
        exint_complex weights[LARGEST_RADIX];
        for (size_t j = 0; j < radix; j++) weights[j] = roots[j * k % radix * part];
        for (size_t at = 0; at < part; at += stride)
            for (size_t signal = 0; signal < stride; signal++) {
                exint_complex sum = x[at + signal];
                for (size_t j = 1; j < radix; j++) sum = plus(sum, times(x[at + signal + j * part], weights[j]));
                y[radix * at + signal + k * stride] = times(sum, roots[at * k]);
            }
    }
}

/* From the first half of work[2][n] to either half. */
static exint_complex *stockham(size_t n, const exint_complex *roots, exint_complex *work) {
    exint_complex *x = work, *y = work + n;
    for (size_t stride = 1, radix = 2; stride < n; stride *= radix) {
        while (n / stride % radix) radix++;
        if (radix == 2)
            pass_of_two(n, stride, roots, x, y);
        else
            pass_of_any(radix, n, stride, roots, x, y);
        exint_complex *written = y;
        y = x;
        x = written;
    }
    return x;
}

void exint_fft_fill_table(const exint_fft *fft, exint_complex *table) {
    const size_t n = fft->length, padded = fft->padded;
    for (size_t k = 0; k < padded; k++) table[k] = exint_root_of_unity(k, padded);
    if (padded == n) return;
    exint_complex *unchirp = table + padded, *chirp = unchirp + n;
    memset(chirp, 0, padded * sizeof *chirp);
    for (size_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        unchirp[k] = exint_root_of_unity(square, 2 * n);
        chirp[k] = chirp[k ? padded - k : 0] = conjugate(unchirp[k]);
    }
    memmove(chirp, stockham(padded, table, chirp), padded * sizeof *chirp);
}

exint_complex *exint_fft_run(const exint_fft *fft, const exint_complex *table, exint_complex *work) {
    const size_t n = fft->length, padded = fft->padded;
    if (padded == n) return stockham(n, table, work);
    const exint_complex *unchirp = table + padded, *chirp_spectrum = unchirp + n;
    for (size_t k = 0; k < n; k++) work[k] = times(work[k], unchirp[k]);
    memset(work + n, 0, (padded - n) * sizeof *work);

    /* Between two conjugations, a transform is its own inverse, but for the factor 1 / padded. */
    const exint_complex *spectrum = stockham(padded, table, work), share = {.real = 1 / (double)padded};
    for (size_t k = 0; k < padded; k++) work[k] = conjugate(times(spectrum[k], chirp_spectrum[k]));
    const exint_complex *convolved = stockham(padded, table, work);
    for (size_t k = 0; k < n; k++) work[k] = times(times(conjugate(convolved[k]), share), unchirp[k]);
    return work;
}
