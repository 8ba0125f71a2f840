#include "quantizer/histogram.h"

#include <math.h>
#include <string.h>

static void widen(exint_histogram *histogram, float magnitude) {
    int exponent, old_exponent;
    (void)frexpf(fmaxf(magnitude, 0x1p-100F), &exponent);
    (void)frexp(histogram->limit / 2, &old_exponent);
    int doublings = histogram->limit != 0 ? exponent - old_exponent : 0;
    for (int side = 0; side < 2 && doublings > 0; side++)
        for (size_t bin = 1; bin < EXINT_BINS; bin++) {
            histogram->bins[side][doublings < 32 ? bin >> doublings : 0] += histogram->bins[side][bin];
            histogram->bins[side][bin] = 0;
        }
    histogram->limit = ldexp(1, exponent);
}

void exint_histogram_add(exint_histogram *histogram, const float *values, size_t count) {
    if (histogram->limit == 0) widen(histogram, 0);
    float min = histogram->min, max = histogram->max, per_width = (float)(EXINT_BINS / histogram->limit);
    uint64_t zeros = 0;
    histogram->count += count;
    for (size_t i = 0; i < count; i++) {
        float value = values[i], place = fabsf(value) * per_width;
        if (!(place < EXINT_BINS)) {
            if (!isfinite(value)) {
                histogram->has_non_finite = true;
                histogram->count--;
                continue;
            }
            widen(histogram, fabsf(value));
            per_width = (float)(EXINT_BINS / histogram->limit);
            place = fabsf(value) * per_width;
        }
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        histogram->bins[bits >> 31][(int)place]++;
        zeros += bits << 1 == 0;
        min = value < min ? value : min;
        max = value > max ? value : max;
    }
    histogram->min = min;
    histogram->max = max;
    histogram->zeros += zeros;
}

/* The least magnitude that at most `allowed` values of one sign exceed. */
static double tail_start(const exint_histogram *histogram, int side, double allowed) {
    size_t end = EXINT_BINS;
    for (uint64_t beyond = 0; end > 1 && (double)(beyond += histogram->bins[side][end - 1]) <= allowed;) end--;
    return (double)end * histogram->limit / EXINT_BINS;
}

static double clipping_error(const exint_histogram *histogram, int side, double edge) {
    double error = 0;
    for (size_t bin = EXINT_BINS; bin-- > 0;) {
        double excess = exint_bin_centre(histogram, bin) - edge;
        if (excess <= 0) break;
        error += (double)histogram->bins[side][bin] * excess * excess;
    }
    return error;
}

/* Each edge in turn moves to where the error of clipping plus that of rounding, a step squared over 12, is least. */
static void minimize_error(const exint_histogram *histogram, double fineness, double edges[2]) {
    enum { CANDIDATES = 128, TURNS = 4 };
    const double extremes[] = {edges[0], edges[1]};
    double rounding = fineness * (double)(histogram->count - histogram->zeros) / (12.0 * UINT8_MAX * UINT8_MAX);
    for (int turn = 0; turn < TURNS; turn++) {
        int side = turn % 2;
        double least = INFINITY;
        for (int candidate = CANDIDATES; candidate > 0; candidate--) {
            double edge = extremes[side] * candidate / CANDIDATES, width = edge + edges[!side];
            double error = clipping_error(histogram, side, edge) + rounding * width * width;
            if (error >= least) break; /* it is convex */
            least = error;
            edges[side] = edge;
        }
    }
}

exint_range exint_histogram_range(const exint_histogram *histogram, const exint_quantize_options *options,
                                  double fineness) {
    exint_range_method method = options->ranges;
    double edges[] = {histogram->max, -histogram->min};
    if (method == EXINT_RANGES_MSE) minimize_error(histogram, fineness, edges);
    for (int side = 0; side < 2 && method == EXINT_RANGES_PERCENTILE; side++)
        edges[side] =
            fmin(edges[side], tail_start(histogram, side, (double)histogram->count * (1 - options->percentile / 100)));
    return (exint_range){-edges[1], edges[0]};
}
