#include "quantizer/noise.h"

#include <math.h>

static inline double element(const exint_constant *tensor, size_t index) {
    if (tensor->type == EXINT_FLOAT32) return ((const float *)tensor->data)[index];
    return exint_number_at(tensor->type, tensor->data, (ptrdiff_t)index);
}

void exint_sqnr_sums_add(exint_sqnr_sums *noise, const exint_constant *right, const exint_constant *found) {
    if (!exint_is_float(right->type) || !exint_is_float(found->type)) return;
    bool fits = exint_shape_equal(&right->shape, &found->shape);
    bool is_measured = noise->is_measured || !fits;
    double signal = 0, error = fits ? 0 : INFINITY;
    for (size_t i = 0, count = fits ? exint_shape_count(&right->shape) : 0; i < count; i++) {
        double value = element(right, i), difference = element(found, i) - value;
        if (!isfinite(value)) continue;
        is_measured = true;
        signal += value * value;
        error += difference * difference;
    }
    *noise = (exint_sqnr_sums){.signal = noise->signal + signal,
                               .error = noise->error + (isnan(error) ? INFINITY : error),
                               .is_measured = is_measured};
}

double exint_worst_sqnr(const exint_sqnr_sums *noises, size_t count) {
    double worst = NAN;
    for (const exint_sqnr_sums *noise = noises; noise < noises + count; noise++)
        if (noise->is_measured)
            worst = fmin(worst, noise->error == 0 ? INFINITY : 10 * log10(noise->signal / noise->error));
    return worst;
}
