#include "kernels/resample.h"

#include "kernels/simd.h"

INLINE void blend_taps(size_t outputs, size_t width, size_t count, const size_t *places, const float *weights,
                       const float *x, size_t pitch, float *y) {
    for (size_t o = 0; o < outputs; o++, places += count, weights += count, y += width) {
        size_t i = 0;
        for (; width - i >= LANES; i += LANES) {
            vf32 sum = f32_load(x + places[0] * pitch + i) * weights[0];
            for (size_t t = 1; t < count; t++)
                sum = f32_fma(f32_load(x + places[t] * pitch + i), f32_splat(weights[t]), sum);
            f32_store(y + i, sum);
        }
        for (; i < width; i++) {
            float sum = x[places[0] * pitch + i] * weights[0];
#pragma GCC unroll 4
            for (size_t t = 1; t < count; t++) sum = fmaf(x[places[t] * pitch + i], weights[t], sum);
            y[i] = sum;
        }
    }
}

static void blend(size_t outputs, size_t width, exint_taps taps, const float *x, size_t pitch, float *y) {
    assert(taps.count > 0);
    if (taps.count == 2 && width == 1 && pitch == 1)
        blend_taps(outputs, 1, 2, taps.places, taps.weights, x, 1, y);
    else if (taps.count == 2)
        blend_taps(outputs, width, 2, taps.places, taps.weights, x, pitch, y);
    else if (taps.count == 4)
        blend_taps(outputs, width, 4, taps.places, taps.weights, x, pitch, y);
    else
        blend_taps(outputs, width, taps.count, taps.places, taps.weights, x, pitch, y);
}

const exint_resample_kernels EXINT_KERNELS(resample) = {.blend = blend};
