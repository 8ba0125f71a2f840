/* The distribution of a tensor's values over any number of samples, in fixed memory. The bins' width is a power of two,
 * which doubles when a value does not fit, so the counts do not depend on the order of the values. */
#ifndef EXINT_QUANTIZER_HISTOGRAM_H
#define EXINT_QUANTIZER_HISTOGRAM_H

#include <exint/quantize.h>

#include <math.h>

enum { EXINT_BINS = 2048 };

/* Starts as zeros. */
typedef struct {
    float min, max; /* widened to hold 0 */
    double limit;   /* the bins cover magnitudes below this */
    uint64_t count; /* of finite values */
    uint64_t zeros; /* which any range holds exactly; they are in the first bins too */
    bool has_non_finite;
    uint64_t bins[2][EXINT_BINS]; /* by sign bit and magnitude */
} exint_histogram;

typedef struct {
    double low, high; /* low <= 0 <= high */
} exint_range;

static inline exint_range exint_range_within(exint_range range, exint_range limit) {
    return (exint_range){fmax(range.low, limit.low), fmin(range.high, limit.high)};
}

void exint_histogram_add(exint_histogram *histogram, const float *values, size_t count);

static inline double exint_bin_centre(const exint_histogram *histogram, size_t bin) {
    return ((double)bin + 0.5) * histogram->limit / EXINT_BINS;
}

/* The range that codes of 8 bits should have. `fineness` is the error of rounding over what one step for all values
 * would give. */
exint_range exint_histogram_range(const exint_histogram *histogram, const exint_quantize_options *options,
                                  double fineness);

#endif
