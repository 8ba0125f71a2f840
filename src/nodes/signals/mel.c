/* MelWeightMatrix: a triangle over the bins of a spectrum for each band, at even steps of the mel scale. */
#include "nodes/kinds.h"
#include "numerics/hyperbolic.h"
#include "steps/convert.h"

#include <string.h>

enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST, NUMBERS };

/* The mel scale is log(1 + f / 700), times a factor that cancels here. As in ONNX's reference, the last edge falls a
 * step short of the highest frequency. */
static double edge_bin(const double *numbers, size_t edge) {
    double low = exint_log1p(numbers[LOWEST] / 700), high = exint_log1p(numbers[HIGHEST] / 700);
    double hertz = 700 * exint_expm1(low + (high - low) / (numbers[BANDS] + 2) * (double)edge);
    return floor((numbers[LENGTH] + 1) * hertz / numbers[RATE]);
}

static exint_status prepare_mel(exint_call *call) {
    double numbers[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++) {
        const double *given;
        EXINT_TRY(exint_make_scalar(call, &call->in[i], "an input"));
        EXINT_TRY(exint_read_array(call, &call->in[i], EXINT_FLOAT64, (void *)&given));
        numbers[i] = *given;
    }
    if (!(numbers[BANDS] >= 0 && numbers[LENGTH] >= 0 && numbers[BANDS] + numbers[LENGTH] < 0x1p62 &&
          numbers[RATE] > 0))
        return exint_fail(call->error, EXINT_INVALID, "its sizes or its sample rate are out of range");
    if (!(numbers[LOWEST] >= 0 && numbers[LOWEST] <= numbers[HIGHEST] && numbers[HIGHEST] <= numbers[RATE] / 2))
        return exint_fail(call->error, EXINT_INVALID, "its edges must rise from 0 Hz to at most half the sample rate");
    const size_t bins = (size_t)numbers[LENGTH] / 2 + 1, bands = (size_t)numbers[BANDS];
    EXINT_TRY(
        exint_known_view(call, EXINT_FLOAT64, &(exint_shape){2, {(int64_t)bins, (int64_t)bands}}, NULL, call->out));
    if (!bands) return EXINT_OK;
    double *y = memset(exint_view_data(call->out), 0, bins * bands * sizeof *y);
    double centre = edge_bin(numbers, 0), right = edge_bin(numbers, 1);
    for (size_t band = 0; band < bands; band++) {
        double left = centre;
        centre = right, right = edge_bin(numbers, band + 2);
        for (size_t bin = (size_t)left; bin < bins && (double)bin <= right; bin++) {
            double at = (double)bin;
            y[bin * bands + band] = at == centre  ? 1
                                    : at < centre ? (at - left) / (centre - left)
                                                  : (right - at) / (right - centre);
        }
    }
    return EXINT_OK;
}

const exint_node_kind exint_mel_kind = {.prepare = prepare_mel};
